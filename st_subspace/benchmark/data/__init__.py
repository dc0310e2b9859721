"""Readers for each kind of task's data."""
