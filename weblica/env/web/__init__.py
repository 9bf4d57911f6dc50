"""The web environment, on a snapshot or on a live site."""
