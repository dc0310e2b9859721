"""Users' tables and the project's saved folders. Nothing here imports another layer."""
