"""Reads a text into tokens in which each known phrase, date and amount is one."""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from weblica.tasks.answers.parse.amounts import merge_amounts
from weblica.tasks.answers.parse.dates import merge_dates
from weblica.tasks.answers.parse.lexicon import merge_phrases
from weblica.tasks.answers.parse.tokens import Amount, Date, Quantity, Token, normalize, tokenize


class ParsedText(NamedTuple):
    """A text's tokens, and its language."""

    tokens: list[Token]
    language: str

    @property
    def amounts(self) -> list[Amount]:
        return [token for token in self.tokens if isinstance(token, Amount)]

    @property
    def days(self) -> list[Date]:
        return [token for token in self.tokens if isinstance(token, Date)]


def parse_tokens(tokens: Sequence[Token], default_language: str = "en") -> ParsedText:
    """`usual` is the language to assume if the words do not tell."""
    known, language = merge_phrases(tokens, default_language)
    return ParsedText(merge_amounts(merge_dates(known, language), language), language)


@lru_cache(maxsize=256)
def parse_text(text: str) -> ParsedText:
    return parse_tokens(tokenize(normalize(text)))


def amounts(text: str) -> tuple[Amount, ...]:
    """Those in digits, a date's among them; or, if there are none, those in words."""
    found = all_amounts(text)
    return tuple(amount for amount in found if not amount.is_spelled) or found


@lru_cache(maxsize=64)
def all_amounts(text: str) -> tuple[Amount, ...]:
    found = merge_amounts(*merge_phrases(tokenize(normalize(text)), "en"))
    return tuple(token for token in found if isinstance(token, Amount) and not token.value.is_nan())


@lru_cache(maxsize=64)
def dates(text: str) -> tuple[frozenset[date], ...]:
    """Each date's readings: 03/04/2027 has two."""
    found = merge_dates(*merge_phrases(tokenize(normalize(text)), "en"))
    return tuple(token.readings for token in found if isinstance(token, Date))


def is_same(given: Token, wanted: Quantity) -> bool:
    if isinstance(wanted, Date):
        return isinstance(given, Date) and wanted.readings <= given.readings
    return isinstance(given, Amount) and given.equals(wanted)
