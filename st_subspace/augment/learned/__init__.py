"""Attributes that are learned from pairs of sentences, without rules for any language."""
