"""Find the edits that flip an attribute in a text. Nothing here is specific to a language."""
