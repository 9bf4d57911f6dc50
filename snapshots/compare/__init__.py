"""Compares and joins snapshots: `diff` and `merge`."""
