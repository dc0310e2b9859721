"""The SubspaceJohnson model, and what it needs to work with sentence-transformers."""
