"""Snapshots: the file format, the user's library, stores, redaction, import, export, diff and merge."""
