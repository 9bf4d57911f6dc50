"""Runs the passes that parse a text, and lists a text's amounts and dates."""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from weblica.tasks.answers.parse.lexicon import merge_phrases
from weblica.tasks.answers.parse.quantities import merge_amounts, merge_dates
from weblica.tasks.answers.parse.tokens import Amount, Date, Quantity, Token, normalize, tokenize


class ParsedText(NamedTuple):
    """A text's tokens, and its language."""

    tokens: list[Token]
    language: str


def parse_tokens(tokens: Sequence[Token], default_language: str = "en") -> ParsedText:
    """Merges phrases, dates and amounts. `default_language` is assumed if the words show no other."""
    known, language = merge_phrases(tokens, default_language)
    return ParsedText(merge_amounts(merge_dates(known, language), language), language)


@lru_cache(maxsize=256)
def parse_text(text: str) -> ParsedText:
    return parse_tokens(tokenize(normalize(text)))


def amounts(text: str) -> tuple[Amount, ...]:
    """The text's amounts that are in digits, including a date's numbers. If it has none, those in words."""
    found = all_amounts(text)
    return tuple(amount for amount in found if not amount.is_spelled) or found


@lru_cache(maxsize=64)
def all_amounts(text: str) -> tuple[Amount, ...]:
    found = merge_amounts(*merge_phrases(tokenize(normalize(text)), "en"))
    return tuple(token for token in found if isinstance(token, Amount) and not token.value.is_nan())


@lru_cache(maxsize=64)
def dates(text: str) -> tuple[frozenset[date], ...]:
    """The readings of each date in the text: 03/04/2027 has two."""
    found = merge_dates(*merge_phrases(tokenize(normalize(text)), "en"))
    return tuple(token.readings for token in found if isinstance(token, Date))


def is_same(given: Token, wanted: Quantity) -> bool:
    """Whether the token has the wanted value. An ambiguous date has it if one of its readings does."""
    if isinstance(wanted, Date):
        return isinstance(given, Date) and wanted.readings <= given.readings
    return isinstance(given, Amount) and given.equals(wanted)
