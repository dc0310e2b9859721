"""`SubspaceJohnson`, and how it is saved."""
