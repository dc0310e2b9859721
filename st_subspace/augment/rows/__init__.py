"""Extract the texts of dataset rows, and write the edits back to their cells and labels."""
