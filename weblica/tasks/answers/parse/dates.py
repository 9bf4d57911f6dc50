"""Finds dates that have a day, a month and a year."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

import regex

from weblica.tasks.answers.parse.tokens import Date, Token, at, text_of

_DOTTED = regex.compile(r"(\d{1,4})\.(\d\d?)\.(\d{1,4})")
_MOST_FILLERS = 2


def merge_dates(tokens: Sequence[Token], language: str) -> list[Token]:
    """Merges the tokens of each date, and a weekday before it, into one `Date`."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        readings, end = _date_at(tokens, index, language) if _is_date_part(tokens[index]) else (frozenset(), index)
        if readings:
            weekday = _weekday_length(result)
            del result[len(result) - weekday :]
            parts = tokens[index - weekday : end]
            result.append(Date("phrase", text_of(parts), parts[0].gap, readings=readings))
            index = end
        else:
            result.append(tokens[index])
            index += 1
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
    """The readings of the date that begins at `start`, and its end. There are none if no date begins there."""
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
    """The index of the date's next part, after any fillers such as "th of"."""
    for later in range(index + 1, index + 2 + _MOST_FILLERS):
        if not at(tokens, later).has("date_part", "ordinal"):
            return later if _is_date_part(at(tokens, later)) else None
    return None


def _is_year(text: str) -> bool:
    return len(text) == 4 and text.isdigit()


def _is_suffix(token: Token) -> bool:
    """Whether it is attached to the day's number, as the 日 of 10日 is."""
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


def _valid_dates(*readings: tuple[int, int, int]) -> Iterator[date]:
    """The dates that exist, of these readings of year, month and day."""
    for reading in readings:
        with suppress(ValueError, OverflowError):
            yield date(*reading)
