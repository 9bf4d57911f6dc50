"""Where a collector's web environments live: in its own process, in child processes, or on a Ray cluster."""
