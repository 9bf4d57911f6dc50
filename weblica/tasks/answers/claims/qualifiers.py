"""Finds the words beside a value that qualify it: bounds ("at least 10", "10ページ以下") and denials ("not Oak").

A `step` is a direction through the tokens: -1 for backwards and 1 for forwards.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from weblica.tasks.answers.parse.text import parse_text
from weblica.tasks.answers.parse.tokens import MINUS, NO_TOKEN, Amount, Date, Name, Quantity, Token, at, text_of

_BOUNDS = {name: name for name in ("at_least", "more_than", "at_most", "less_than", "about")}
_TIME_BOUNDS = {"onward": "at_least", "after": "more_than", "by": "at_most", "before": "less_than"}
DECORATION = frozenset("*_'\"“”„«»「」『』#")
REACH = 8
"""A word qualifies a value only if it is fewer than this many tokens away."""
_CLAUSE_ENDS = frozenset(".,;:!?。、\n()[]") | {""}
_NAME_ROLES = frozenset(
    {"month", "weekday", "cardinal", "nth", "scale", "asks_least", "asks_most", "asks_onward", "asks_by", "asks_range"}
)
"""A word with only these roles may still be a name, as "May" is."""


class Bound(NamedTuple):
    """Words that make a value a limit or an estimate."""

    kind: str
    phrase: str
    """The bound's words together with the value."""


def bound_on(tokens: Sequence[Token], index: int) -> Bound | None:
    """The bound on the value at `index`. Words such as "before" and "after" bound only a time."""
    kinds = _BOUNDS | _TIME_BOUNDS if is_time(tokens[index]) else _BOUNDS
    return _bound_before(tokens, index, kinds) or _bound_after(tokens, index, kinds)


def bound_of_expected(expected: Sequence[Token], value: Token) -> str | None:
    """The kind of bound that an expected value such as "at least 10" has. `value` is one of the `expected` tokens."""
    bound = bound_on(expected, expected.index(value))
    return bound.kind if bound else None


def is_time(token: Token) -> bool:
    """Whether the token is a date, a time of day, or a number that may be a year."""
    if isinstance(token, Amount):
        return not token.units - {"year"} and token.digits.isdigit() and 1500 <= token.value <= 2200
    return isinstance(token, Date) or ":" in token.text or is_date_name(token)


def _bound_before(tokens: Sequence[Token], index: int, kinds: dict[str, str]) -> Bound | None:
    """A phrase such as "at least" reaches past common words. A single word such as "over" does not."""
    estimate = None
    passed = 0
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
                return None  # it bounds the next value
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


def denial_of(tokens: Sequence[Token], index: int, asks_negative: bool) -> Token | None:
    """The word that denies the value at `index`: in "not Oak" and "東京ではなく", but not in "Oak, not Elm".

    `asks_negative` says that the instruction has a denial, which the answer may repeat. A denial then counts only right
    beside the value.
    """
    return _denial_before(tokens, index, asks_negative) or _denial_after(tokens, index, asks_negative)


def _denial_before(tokens: Sequence[Token], index: int, asks_negative: bool) -> Token | None:
    near = next_index(tokens, index, -1, also="(")
    if at(tokens, near).sense.before & {"denial", "unlike"}:
        return tokens[near]
    room = 0 if asks_negative else 2  # for content words, as in "does not seem to weigh 15 kg"
    for near in range(index - 1, index - REACH, -1):
        token = at(tokens, near)
        if "denial" in token.sense.before:
            return token
        room -= is_content(token)
        is_new_statement = token.has("copula") and not at(tokens, near - 1).has("denial")
        if room < 0 or is_new_statement or ends_clause(token) or is_value(token):
            break
    return None


def _denial_after(tokens: Sequence[Token], index: int, asks_negative: bool) -> Token | None:
    """Finds one in "10ではない" and "10 is not right", but not in "10 items are not in stock"."""
    passed = 0.0
    for near in range(index + 1, index + REACH):
        token = at(tokens, near)
        if "unlike" in token.sense.after and near == index + 1:
            return token
        if "denial" in token.sense.after:
            return token if passed <= (0 if asks_negative else 1) else None
        if token.has("denial"):
            is_about_value = not passed and not asks_negative and at(tokens, near - 1).has("copula")
            is_bare = not any(is_content(later) or is_value(later) for later in rest_of_clause(tokens, near, 1))
            return token if is_about_value or is_bare else None
        if ends_clause(token) or is_value(token):
            break
        if is_content(token):
            passed += 0.25 if token.kind == "letter" else 1
    return None


def is_value(token: Token) -> bool:
    """Whether the token is a name, an amount or a date."""
    return type(token) is not Token


def is_numeric(token: Token) -> bool:
    """Whether the token is a number or a date. So are names such as "10 pages" and "March 5"."""
    return isinstance(token, Quantity) or token.text.lstrip(MINUS)[:1].isdigit() or is_date_name(token)


def is_date_name(token: Token) -> bool:
    """Whether the token is a name that is a weekday, or a month with a day or a year."""
    if not isinstance(token, Name) or not token.value:
        return False
    parts = parse_text(token.text).tokens
    has_number = any(isinstance(part, Amount) for part in parts)
    return all(part.has("weekday") for part in parts) or (has_number and any(part.sense.month for part in parts))


def is_content(token: Token) -> bool:
    """Whether the token is a content word: one that the vocabulary lacks, and that so may name something."""
    is_word = type(token) is Token and token.kind != "mark"
    return is_word and not token.sense.roles - _NAME_ROLES


def joins_range(token: Token) -> bool:
    return token.has("or", "to") or (token.text in ("-", "~", "/") and not token.gap)


def ends_clause(token: Token) -> bool:
    return token.text in _CLAUSE_ENDS or token.has("but")


def next_index(tokens: Sequence[Token], index: int, step: int, also: str = "") -> int:
    """The next index in that direction, skipping quotation marks, emphasis, articles and the marks in `also`."""
    for near in range(index + step, index + step * REACH, step):
        token = at(tokens, near)
        is_article = token.has("article") and not token.has("or", "to")
        if token is NO_TOKEN or not (is_article or token.text in DECORATION or token.text in also):
            break
    return near


def rest_of_clause(tokens: Sequence[Token], index: int, step: int) -> list[Token]:
    """The tokens from beside `index` to that end of its clause, within `REACH`."""
    nearby = (at(tokens, index + step * distance) for distance in range(1, REACH))
    return list(takewhile(lambda token: not ends_clause(token), nearby))


def text_between(tokens: Sequence[Token], one: int, other: int) -> str:
    """The text from one index to the other, including both."""
    return " ".join(text_of(tokens[max(0, min(one, other)) : max(one, other) + 1]).split())
