"""Rewrite texts and datasets. The engine is here, and what it knows of English is in `english`."""
