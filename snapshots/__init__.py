"""Snapshots: their format, their index, and what makes two requests the same."""
