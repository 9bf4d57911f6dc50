"""Environments: `reset` and `step`."""
