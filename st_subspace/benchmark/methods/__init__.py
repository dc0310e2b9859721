"""Our methods and their peers, for each kind of task."""
