"""Measure how a classifier reacts when an attribute is flipped in its texts."""
