"""Tells whether an answer really claims a value that stands in it.

`qualifiers` finds the bounds and denials beside a value, and `assertions` judges them. `candidates` catches lists of
guesses. `instruction` knows what the answer only repeats from its task, which never counts against it.
"""
