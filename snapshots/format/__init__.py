"""The snapshot file and the spool: how they are written, and how they are read safely."""
