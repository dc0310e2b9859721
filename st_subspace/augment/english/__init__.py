"""English rules. Each takes a sentence and a listed word in it, and returns a change or None.

The word lists in this folder are model-labelled. When a rule is in doubt, it leaves the word.
"""
