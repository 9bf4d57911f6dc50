"""Estimates how far an agent gets off the recorded path before a request misses."""
