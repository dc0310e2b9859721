"""Mirrors that flip an attribute of words: fitting them, and decoding what they give."""
