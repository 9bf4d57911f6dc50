"""Holds snapshots against each other: `diff` and `merge`."""
