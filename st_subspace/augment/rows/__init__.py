"""From rows to their texts, and from the edits back to cells and labels."""
