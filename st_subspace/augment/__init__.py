"""Rewrite texts, datasets and files. `augmenter` is what users call.

A row goes cells → text (`rows.cells`) → candidate words (`text.lookup`) → choices and their
repairs (`english`, run by `text.attribute`) → edits (`text.versions`) → cells and labels
(`rows.rewriter`). `builtin/` holds the word lists.
"""
