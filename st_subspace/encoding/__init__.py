"""Texts to tokens, with ids and offsets. Only this layer knows kinds of module."""
