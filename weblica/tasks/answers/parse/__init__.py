"""Turns a text into tokens, in which each known phrase, date and amount is one token.

`text` runs the passes in order: `tokens` normalizes and splits, `lexicon` gives words their senses, and `quantities`
merges the tokens of each date and amount. `units` converts between amounts.
"""
