"""From one text to its edits, in any language."""
