"""Grades an agent's answer against an `AnswerCheck`, by value: "It weighs seven kilos" is right for `7 kg`.

Form is forgiven, in 22 languages. A bound, a denial, a guess or a choice of values is not. `why_wrong` is the entry
point, and an answer goes through three steps:

1. `parse/` turns it into tokens, so that each known phrase, date and amount is one token.
2. `compare` picks the comparison for the check's type, which finds the expected value among the tokens:
   `compare_names` for `text`, `list` and `contains`, and `compare_quantities` for `number`, `money` and `date`.
   `find_names` finds the names for it.
3. `claims/` reads the words around that value, to tell whether the answer claims it and claims nothing else.

A function named `why_...` returns the reason why the answer is wrong, or None if it finds none. The words of each
language are data, in `weblica/core/vocabulary`. The cases are in `tests/tasks/answers/*.txt`.
"""

from weblica.tasks.answers.compare import expectation_problem, is_right, is_shown, why_wrong
from weblica.tasks.answers.parse.text import amounts, dates
from weblica.tasks.answers.parse.tokens import words

__all__ = ["amounts", "dates", "expectation_problem", "is_right", "is_shown", "why_wrong", "words"]
