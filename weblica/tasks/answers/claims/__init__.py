"""Reads the words around a value, to tell whether the answer really claims that value."""
