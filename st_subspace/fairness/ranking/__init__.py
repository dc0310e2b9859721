"""Audit a ranker: how far a document moves among the others when it is rewritten."""
