"""Environments whose observations and actions are text, as in GEM."""
