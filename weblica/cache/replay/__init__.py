"""Chooses the recorded response for each request, and fits it to the episode."""
