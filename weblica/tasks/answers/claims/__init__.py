"""Tells whether an answer really claims a value that stands in it.

`qualifiers` finds the bounds and denials beside a value. `assertions` judges those, and catches guesses and lists of
candidates. `instruction` knows what the answer only repeats from its task, which never counts against it.
"""
