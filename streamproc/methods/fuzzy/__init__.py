"""Incremental fuzzy clustering."""
