"""Finds dates that have a day, a month and a year."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

import regex

from weblica.tasks.answers.parse.tokens import Date, Token, at, text_of

_DOTTED = regex.compile(r"(\d{1,4})\.(\d\d?)\.(\d{1,4})")
_MOST_FILLERS = 2

_Reading = tuple[int, int, int]
"""Year, month and day."""


def merge_dates(tokens: Sequence[Token], language: str) -> list[Token]:
    """Each date as one token."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        readings, end = _date_at(tokens, index, language) if _is_date_part(token) else (frozenset(), index)
        if readings:
            start = index - _weekday_length(result)
            del result[len(result) - (index - start) :]
            token = Date("phrase", text_of(tokens[start:end]), tokens[start].gap, readings=readings)
        result.append(token)
        index = end if readings else index + 1
    return result


def _weekday_length(earlier: Sequence[Token]) -> int:
    """How many of the last tokens are a weekday, such as "Thursday,", and so belong to the date that follows."""
    for length in range(1, 2 + _MOST_FILLERS):
        token = at(earlier, len(earlier) - length)
        if token.has("weekday"):
            return length
        if not token.has("date_part", "article"):
            break
    return 0


def _is_date_part(token: Token) -> bool:
    return token.kind == "number" or token.has("month", "cardinal", "nth")


def _date_at(tokens: Sequence[Token], start: int, language: str) -> tuple[frozenset[date], int]:
    if dotted := _DOTTED.fullmatch(tokens[start].text):
        return _numeric_dates(dotted[1], dotted[2], dotted[3], is_day_first=True), start + 1
    indices = [start]
    while len(indices) < 3 and (index := _next_part(tokens, indices[-1])):
        indices.append(index)
    if len(indices) < 3:
        return frozenset(), start
    first, second, third = (tokens[index] for index in indices)
    end = indices[-1] + 1
    if _is_year(first.text) and _is_suffix(at(tokens, end)):
        end += 1
    between = {token.text for token in tokens[start + 1 : indices[-1]] if token is not second}
    if all(token.text.isdigit() for token in (first, second, third)):
        is_one_date = len(between) == 1 and between < {"-", "/", "."} and indices[-1] == start + 4
        is_day_first = between == {"."} or language != "en"
        return _numeric_dates(first.text, second.text, third.text, is_day_first) if is_one_date else frozenset(), end
    for year, month, day in ((third, second, first), (third, first, second), (first, second, third)):
        if _is_year(year.text) and month.sense.month:
            return frozenset(_valid_dates((int(year.text), month.sense.month, _day_number(day)))), end
    return frozenset(), start


def _next_part(tokens: Sequence[Token], index: int) -> int | None:
    for later in range(index + 1, index + 2 + _MOST_FILLERS):
        token = at(tokens, later)
        if token.has("date_part", "ordinal"):
            continue
        return later if _is_date_part(token) else None
    return None


def _is_year(text: str) -> bool:
    return len(text) == 4 and text.isdigit()


def _is_suffix(token: Token) -> bool:
    """Such as the 日 of 10日."""
    return token.has("date_part", "ordinal") and token.kind != "mark" and not token.gap


def _day_number(token: Token) -> int:
    return int(token.text) if token.text.isdigit() and len(token.text) <= 2 else token.sense.number


def _numeric_dates(first: str, second: str, third: str, is_day_first: bool) -> frozenset[date]:
    if len(first + second + third) > len("20270305"):
        return frozenset()
    if _is_year(first):
        return frozenset(_valid_dates((int(first), int(second), int(third))))
    if not _is_year(third):
        return frozenset()
    readings = list(_valid_dates((int(third), int(second), int(first)), (int(third), int(first), int(second))))
    return frozenset(readings[:1] if is_day_first else readings)


def _valid_dates(*readings: _Reading) -> Iterator[date]:
    for reading in readings:
        with suppress(ValueError, OverflowError):
            yield date(*reading)
