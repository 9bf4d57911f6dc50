"""Finds the words that make a value a limit or an estimate, such as "at least 10" and "10ページ以下"."""

from collections.abc import Sequence
from typing import NamedTuple

from weblica.tasks.answers.claims.clauses import (
    DECORATION,
    REACH,
    ends_clause,
    is_date_name,
    is_value,
    next_index,
    text_between,
)
from weblica.tasks.answers.parse.amounts import Amount
from weblica.tasks.answers.parse.dates import Date
from weblica.tasks.answers.parse.text import ParsedText, Quantity
from weblica.tasks.answers.parse.tokens import Token, at

_BOUNDS = {name: name for name in ("at_least", "more_than", "at_most", "less_than", "about")}
_TIME_BOUNDS = {"onward": "at_least", "after": "more_than", "by": "at_most", "before": "less_than"}


class Bound(NamedTuple):
    """Words that make a value a limit or an estimate."""

    kind: str
    phrase: str
    """With the value."""


def bound_on(tokens: Sequence[Token], index: int) -> Bound | None:
    kinds = _BOUNDS | _TIME_BOUNDS if is_time(tokens[index]) else _BOUNDS
    return _bound_before(tokens, index, kinds) or _bound_after(tokens, index, kinds)


def bound_of_expected(expected: ParsedText, value: Token) -> str | None:
    """The kind of bound that an expected value such as "at least 10" has."""
    bound = bound_on(expected.tokens, expected.tokens.index(value)) if value in expected.tokens else None
    return bound.kind if bound else None


def is_time(token: Token) -> bool:
    if isinstance(token, Amount):
        return not token.units - {"year"} and token.digits.isdigit() and 1500 <= token.value <= 2200
    return isinstance(token, Date) or ":" in token.text or is_date_name(token)


def _bound_before(tokens: Sequence[Token], index: int, kinds: dict[str, str]) -> Bound | None:
    """A phrase such as "at least" reaches past common words. A single word such as "over" does not."""
    estimate, passed = None, 0
    for near in range(index - 1, index - REACH, -1):
        token = at(tokens, near)
        roles = sorted(token.sense.before & kinds.keys())
        if roles and (not passed or token.kind == "phrase"):
            bound = Bound(kinds[roles[0]], text_between(tokens, near, index))
            if bound.kind != "about":
                return bound
            estimate = bound
        elif token.has("from") and not passed and (ends_clause(at(tokens, near - 1)) or tokens[near - 1].has("copula")):
            return Bound("at_least", text_between(tokens, near, index))
        elif token.has("article") or token.text in DECORATION or token.text in (":", "(", "\n"):
            continue
        elif token.has("common", "copula") and passed < 2:
            passed += 1
        else:
            break
    return estimate


def _bound_after(tokens: Sequence[Token], index: int, kinds: dict[str, str]) -> Bound | None:
    """What is counted may come between, as in "10 pages or more"."""
    passed = 0.0
    for near in range(index + 1, index + REACH):
        token, following = at(tokens, near), at(tokens, next_index(tokens, near, 1))
        if roles := sorted(token.sense.after & kinds.keys()):
            if isinstance(following, Quantity) and token.sense.before:
                return None  # it speaks of the next value
            is_attached = near == index + 1 and not token.gap
            if token.kind == "phrase" or is_attached or ends_clause(following) or following.has("common"):
                is_loose = token.kind != "phrase" and passed > 1
                return None if is_loose else Bound(kinds[roles[0]], text_between(tokens, index, near))
        if token.text in DECORATION or token.text in (",", "(", "-"):
            continue
        passed += 0.5 if token.kind == "letter" else 1
        if passed > 2 or ends_clause(token) or is_value(token):
            break
    return None
