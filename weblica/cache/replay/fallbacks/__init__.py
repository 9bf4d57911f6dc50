"""Other ways to find a recording, for a request that misses as it is."""
