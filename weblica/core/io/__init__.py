"""Reads the files that users give, and writes ours so that each is whole or absent."""
