"""What a request means: its fields, its role, and the rules by which it is matched."""
