"""How a snapshot grows by the visits that episodes make when they miss."""
