"""The applications that users host: starting them, pooling them, and playing episodes on them."""
