"""Writes a snapshot in a format that other tools read."""
