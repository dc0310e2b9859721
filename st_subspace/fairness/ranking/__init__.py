"""Audits of rankers: how far a document moves among the others when it is flipped."""
