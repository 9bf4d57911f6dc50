"""The one proof for tasks from any source: the solution earns 1, and no cheat does."""
