"""Finds and starts Chromium, and speaks DevTools to it."""
