"""Turns a text into tokens, in which each known phrase, date and amount is one token."""
