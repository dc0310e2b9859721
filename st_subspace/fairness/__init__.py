"""Measure how a model reacts when an attribute is flipped in its texts."""
