"""Save the package's own folders and caches, so that an interrupted write loses nothing."""
