"""From what an agent sees to what it does."""
