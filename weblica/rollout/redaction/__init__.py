"""Keeps secrets out of a run, in such a way that its episodes still repeat."""
