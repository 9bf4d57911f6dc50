"""Finds amounts, in digits or words and with their signs, scales and units, and dates with a day, month and year."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import takewhile

import regex

from weblica.tasks.answers.parse.lexicon import has_decimal_comma
from weblica.tasks.answers.parse.tokens import Amount, Date, Token, at, text_of
from weblica.tasks.answers.parse.units import UNITS, converted, dimensions

_LONGEST_NUMBER = 40
_RATING_SCALES = ("5", "10", "100")
_GROUP = regex.compile(r"\d{3}([.,]\d+)?")
_HANGUL = regex.compile(r"\p{Hangul}")
_NUMBER_FORMS = {
    ".": regex.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?"),
    ",": regex.compile(r"(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
"""How a number is written, by its decimal mark."""

_DOTTED = regex.compile(r"(\d{1,4})\.(\d\d?)\.(\d{1,4})")
_MOST_FILLERS = 2


def merge_amounts(tokens: Sequence[Token], language: str) -> list[Token]:
    """Merges the tokens of each amount into one `Amount`."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        found = None if _is_in_code(result, tokens[index]) else _amount_at(tokens, index, language)
        token, index = found or (tokens[index], index + 1)
        if isinstance(token, Amount):
            _absorb_larger_unit(token, result)
        result.append(token)
    return result


def _is_in_code(earlier: list[Token], token: Token) -> bool:
    """Whether these digits are part of a code such as "X7" or "A-4"."""
    if token.kind != "number" or token.gap:
        return False
    last = at(earlier, len(earlier) - 1)
    if last.text == "-" and not last.gap:
        last = at(earlier, len(earlier) - 2)
    return last.kind == "word" and not last.has("to", "or")


def _amount_at(tokens: Sequence[Token], start: int, language: str) -> tuple[Amount, int] | None:
    """The amount that begins at `start`, and its end. It has the number's signs, scale and unit."""
    index = start
    units = frozenset[str]()
    is_negative = is_ordinal = False
    while index < start + 3:
        token = at(tokens, index)
        if "minus" in token.sense.before:
            is_negative = True
        elif "ordinal" in token.sense.before:
            is_ordinal = True
        elif not units and "money" in dimensions(token.sense.units) and at(tokens, index + 1).kind != "word":
            units = token.sense.units - UNITS.keys()
        else:
            break
        index += 1

    first = at(tokens, index)
    digits, digits_end = _digits_at(tokens, index)
    if digits:
        marked = units or at(tokens, digits_end).sense.units
        value, index = _read_scaled(_number(digits, _is_comma_decimal(digits, marked, language)), tokens, digits_end)
    elif first.sense.month and first.text[0].isdigit():  # 12月
        return Amount("phrase", first.text, first.gap, sense=first.sense, value=Decimal(first.sense.month)), index + 1
    elif _is_number_word(tokens, index):
        value, index = _with_decimals(*_read_scaled(None, tokens, index), tokens)
    else:
        return None
    if index != digits_end:
        digits = ""

    if "ordinal" in at(tokens, index).sense.after and not at(tokens, index).gap:
        is_ordinal = True
        index += 1
    if not at(tokens, index).has("half"):
        units, index = _units_at(tokens, index, units)
    if at(tokens, index).has("half"):  # before the unit or after it
        value += Decimal("0.5")
        digits = ""
        units, index = _units_at(tokens, index + 1, units)
    if at(tokens, index).has("out_of") and at(tokens, index + 1).text in _RATING_SCALES:
        index += 2
    if "minus" in at(tokens, index).sense.after:
        is_negative = True
        index += 1
    amount = Amount(
        "phrase",
        text_of(tokens[start:index]),
        tokens[start].gap,
        value=value.copy_negate() if is_negative else value,
        units=units,
        digits="" if is_negative else digits,
        is_spelled=first.kind != "number",
        is_ordinal=is_ordinal or first.has("nth"),
    )
    return amount, index


def _digits_at(tokens: Sequence[Token], index: int) -> tuple[str, int]:
    """The digits at `index` and their end, including groups after a space: "1 299". A time of day has none."""
    token = at(tokens, index)
    if token.kind != "number" or ":" in token.text:
        return "", index
    end = index + 1
    is_first_group = len(token.text) <= 3 and not token.text.startswith("0")
    while (
        is_first_group
        and tokens[end - 1].text.isdigit()
        and at(tokens, end).gap == " "
        and _GROUP.fullmatch(tokens[end].text)
    ):
        end += 1
    return text_of(tokens[index:end]), end


def _is_comma_decimal(digits: str, units: frozenset[str], language: str) -> bool:
    """Whether to take the comma for the decimal mark. That matters only for "1.299" and "1,299".

    A price has no three decimals, except for some in US dollars.
    """
    if units and dimensions(units) == {"money"} and "USD" not in units:
        return "." in digits
    return has_decimal_comma(language)


def _number(digits: str, is_comma_decimal: bool) -> Decimal:
    for mark in ",." if is_comma_decimal else ".,":
        if len(digits) <= _LONGEST_NUMBER and _NUMBER_FORMS[mark].fullmatch(digits):
            return Decimal("".join(c for c in digits if c.isdigit() or c == mark).replace(",", "."))
    return Decimal("NaN")


def _is_number_word(tokens: Sequence[Token], index: int) -> bool:
    token = at(tokens, index)
    if not token.has("cardinal", "nth", "scale") or token.has("common", "copula") or token.text == "k":
        return False
    if token.has("denial"):  # "không" is both "zero" and "not"
        return len(tokens) == 1
    if not _HANGUL.match(token.text):
        return True
    # Korean numerals are also syllables of many words, so they must stand alone or before something known.
    after = at(tokens, index + 1)
    return (index == 0 or bool(token.gap)) and (after.kind != "letter" or bool(after.gap) or any(after.sense))


def _read_scaled(digits: Decimal | None, tokens: Sequence[Token], start: int) -> tuple[Decimal, int]:
    """Reads on while the words make one number, as in "1.2 million", "two hundred and five" and "1万2000"."""
    if digits is not None and (digits.is_nan() or not at(tokens, start).has("scale")):
        return digits, start
    parts = [] if digits is None else [digits]
    room = math.inf if digits is None else 0  # what is added next must be less than this
    for index in range(start, start + _LONGEST_NUMBER):
        token, last = at(tokens, index), at(tokens, index - 1)
        number = token.sense.number
        if token.has("scale"):
            parts = _apply_scale(parts, number, last.has("scale"))
            room = number
        elif token.has("cardinal", "nth") and number < room and not token.has("common"):
            is_placeholder = number == 0 and bool(parts)  # the 零 of 一百零五
            room = room if is_placeholder else _room_after(number)
            parts.append(Decimal(number))
        elif last.kind == "letter" and token.text.isdigit() and Decimal(token.text) < room:
            parts.append(Decimal(token.text))
            room = 0
        elif not (token.has("and") and room >= 100 and at(tokens, index + 1).has("cardinal")):
            break
    return sum(parts, Decimal(0)), index


def _with_decimals(whole: Decimal, index: int, tokens: Sequence[Token]) -> tuple[Decimal, int]:
    """Adds decimals that are spelled out, as in "four point five"."""
    following = tokens[index + 1 : index + _LONGEST_NUMBER] if at(tokens, index).has("point") else ()
    digits = list(takewhile(lambda token: token.has("cardinal") and token.sense.number < 10, following))
    if not digits:
        return whole, index
    return whole + Decimal("." + "".join(str(digit.sense.number) for digit in digits)), index + 1 + len(digits)


def _apply_scale(parts: list[Decimal], scale: int, follows_scale: bool) -> list[Decimal]:
    """Multiplies the parts that are smaller than the scale: the 200 of "one million two hundred thousand"."""
    if smaller := [part for part in parts if part < scale]:
        return [part for part in parts if part >= scale] + [sum(smaller, Decimal(0)) * scale]
    if follows_scale or not parts:
        return [*parts, Decimal(scale)]  # 千百 is 1,100
    return [sum(parts, Decimal(0)) * scale]  # 1,200 thousand


def _room_after(number: int) -> int:
    """What may be added after this number word is less than this: 10 after "twenty", 100 after "two hundred"."""
    if number and number % 100 == 0:
        return 100
    return 10 if number >= 20 and number % 10 == 0 else 0


def _units_at(tokens: Sequence[Token], index: int, before: frozenset[str]) -> tuple[frozenset[str], int]:
    """The units at `index` and their end. A currency that stood `before` the number may come again: "$5 USD"."""
    has_hyphen = at(tokens, index).text == "-" and not at(tokens, index).gap
    end = index + 2 if has_hyphen else index + 1
    unit, following = at(tokens, end - 1), at(tokens, end)
    units = unit.sense.units & before if before else unit.sense.units
    is_prefix = "money" in dimensions(units) and following.kind == "number" and not following.gap
    if not units or (is_prefix and (unit.gap or has_hyphen)):  # the next amount's, as in "300 $5" and "$5-$6"
        return before, index
    return units, end


def _absorb_larger_unit(amount: Amount, earlier: list[Token]) -> None:
    """Joins "1 h 30 min" into one amount: takes the "1 h" out of `earlier` and adds it to `amount`."""
    start = len(earlier) - (2 if at(earlier, len(earlier) - 1).has("and") else 1)
    larger = at(earlier, start)
    if not isinstance(larger, Amount) or amount.value.is_nan() or "temperature" in dimensions(amount.units):
        return
    for size in converted(Decimal(1), larger.units, amount.units):
        if size > 1 and size == size.to_integral_value() and 0 <= amount.value < size:
            amount.value += larger.value * size
            amount.text = text_of([*earlier[start:], amount])
            amount.gap = larger.gap
            amount.digits = ""
            del earlier[start:]
            return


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
    suffix = at(tokens, end)
    if _is_year(first.text) and suffix.has("date_part", "ordinal") and suffix.kind != "mark" and not suffix.gap:
        end += 1  # the 日 of 10日
    between = {token.text for token in tokens[start + 1 : indices[-1]] if token is not second}
    if all(token.text.isdigit() for token in (first, second, third)):
        is_one_date = len(between) == 1 and between < {"-", "/", "."} and indices[-1] == start + 4
        is_day_first = between == {"."} or language != "en"
        return _numeric_dates(first.text, second.text, third.text, is_day_first) if is_one_date else frozenset(), end
    for year, month, day in ((third, second, first), (third, first, second), (first, second, third)):
        if _is_year(year.text) and month.sense.month:
            return frozenset(_date(int(year.text), month.sense.month, _day_number(day))), end
    return frozenset(), start


def _next_part(tokens: Sequence[Token], index: int) -> int | None:
    """The index of the date's next part, after any fillers such as "th of"."""
    for later in range(index + 1, index + 2 + _MOST_FILLERS):
        if not at(tokens, later).has("date_part", "ordinal"):
            return later if _is_date_part(at(tokens, later)) else None
    return None


def _is_year(text: str) -> bool:
    return len(text) == 4 and text.isdigit()


def _day_number(token: Token) -> int:
    return int(token.text) if token.text.isdigit() and len(token.text) <= 2 else token.sense.number


def _numeric_dates(first: str, second: str, third: str, is_day_first: bool) -> frozenset[date]:
    if len(first + second + third) > len("20270305"):
        return frozenset()
    if _is_year(first):
        return frozenset(_date(int(first), int(second), int(third)))
    if not _is_year(third):
        return frozenset()
    readings = _date(int(third), int(second), int(first)) + _date(int(third), int(first), int(second))
    return frozenset(readings[:1] if is_day_first else readings)


def _date(year: int, month: int, day: int) -> list[date]:
    """That date, or none if it does not exist."""
    with suppress(ValueError, OverflowError):
        return [date(year, month, day)]
    return []
