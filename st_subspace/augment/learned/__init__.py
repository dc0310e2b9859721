"""An attribute that is learned from pairs of sentences, and needs no rule of any language."""
