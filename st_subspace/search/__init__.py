"""A persistent index of documents' spans."""
