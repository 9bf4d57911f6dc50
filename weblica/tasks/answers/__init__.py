"""Compares answers by their value. Form is forgiven. A bound, a denial, a guess or a choice of values is not."""

from weblica.tasks.answers.compare import expectation_problem, is_right, is_shown, why_wrong
from weblica.tasks.answers.parse.text import amounts, dates
from weblica.tasks.answers.parse.tokens import words

__all__ = ["amounts", "dates", "expectation_problem", "is_right", "is_shown", "why_wrong", "words"]
