"""Chromium: its time, its input and what it shows."""
