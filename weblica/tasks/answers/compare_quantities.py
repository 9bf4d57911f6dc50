"""Grades an answer that should be one number, one amount of money or one date."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from weblica.tasks.answers.claims.assertions import why_doubted, why_not_asserted, why_one_of_several
from weblica.tasks.answers.claims.bounds import bound_on
from weblica.tasks.answers.claims.clauses import (
    beside,
    is_content,
)
from weblica.tasks.answers.claims.denials import denial_of
from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.parse.amounts import Amount
from weblica.tasks.answers.parse.dates import Day
from weblica.tasks.answers.parse.text import Name
from weblica.tasks.answers.parse.tokens import Token, at
from weblica.tasks.answers.parse.units import dimensions


def why_not_amount(
    said: list[Token], wanted: Amount, own: str | None, asked: Instruction, is_money: bool
) -> str | None:
    """`own` is the kind of bound that the expected value has."""
    said = without_conversions(said, wanted)
    claims = _best_evidence(said, wanted, asked, is_money)
    if not claims:
        return None if _is_year_of_date(said, wanted, asked) else "it gives no number of its own"
    right = [place for place, amount in claims.items() if _is_right_amount(amount, wanted, asked, is_money)]
    wrong = [amount for place, amount in claims.items() if place not in right]
    if not right:
        return f'it gives "{wrong[0].text}"'
    if problem := _why_not_stated(said, right, asked, own):
        return problem
    return f'it also gives "{wrong[0].text}"' if wrong else None


def why_not_day(said: list[Token], wanted: Day, own: str | None, asked: Instruction) -> str | None:
    days = {place: token for place, token in enumerate(said) if isinstance(token, Day)}
    right = [place for place, day in days.items() if wanted.readings <= day.readings]
    others = {
        place: day.text for place, day in days.items() if not wanted.readings <= day.readings and not asked.has(day)
    }
    wrong = [text for place, text in others.items() if not denial_of(said, place, asked)]
    if not right:
        return f'it gives "{wrong[0]}"' if wrong else "it gives no date of its own with a day, a month and a year"
    for place, token in enumerate(said):
        is_dated = any(isinstance(at(said, place + step), Amount) for step in (-1, 1))
        if token.sense.month and is_dated and not asked.has(token):
            wrong.append(token.text)
    return _why_not_stated(said, right, asked, own) or (f'it also gives a date in "{wrong[0]}"' if wrong else None)


def without_conversions(said: list[Token], wanted: Amount) -> list[Token]:
    """The "33 lb" of "15 kg, or 33 lb" says nothing more. Nor does a rough price in another currency."""
    first = next(
        (place for place, token in enumerate(said) if isinstance(token, Amount) and token.equals(wanted)), None
    )
    if first is None or not isinstance(value := said[first], Amount) or not value.units:
        return said
    result = said.copy()
    for place, token in enumerate(said):
        if not isinstance(token, Amount) or place == first or (place < first and not wanted.units):
            continue
        is_aside = at(said, place - 1).text == "(" or at(said, place - 1).has("about")
        is_exchanged = wanted.is_money and token.is_money and is_aside and not token.units & value.units
        if is_exchanged or token.rounds(value):
            result[place] = Name("phrase", token.text, token.gap)
            for near in range(min(place, first), max(place, first)) if abs(place - first) <= 4 else ():
                if said[near].has("or"):
                    result[near] = Token("mark", ",")
    return result


def contradiction(said: Sequence[Token], place: int) -> str | None:
    """Of the amount at this place by one in brackets, as in "15 kg (40 lb)". Conversions must have been taken out."""
    value, opening = said[place], beside(said, place, 1)
    other = at(said, opening + 1 + at(said, opening + 1).has("about"))
    if at(said, opening).text != "(" or not isinstance(value, Amount) or not isinstance(other, Amount):
        return None
    is_comparable = value.units == other.units or dimensions(value.units) & dimensions(other.units)
    return f'"{other.text}" is not "{value.text}"' if is_comparable and not other.equals(value) else None


def _why_not_stated(said: Sequence[Token], places: list[int], asked: Instruction, own: str | None) -> str | None:
    values = {said[place] for place in places}
    for place in places:
        if problem := why_not_asserted(said, place, asked, own) or why_one_of_several(said, place, asked, values):
            return problem
    return why_doubted(said, places, asked)


def _best_evidence(said: Sequence[Token], wanted: Amount, asked: Instruction, is_money: bool) -> dict[int, Amount]:
    """The amounts that the answer claims, by their places. Digits outweigh words, and "one" may be an article."""
    claims = {
        place: token
        for place, token in enumerate(said)
        if isinstance(token, Amount) and _is_claimed(said, place, token, wanted, asked)
    }
    kinds = dimensions(wanted.units)
    preferences: tuple[Callable[[Amount], bool], ...] = (
        lambda amount: not amount.is_spelled,
        lambda amount: not amount.is_vague,
        lambda amount: amount.is_money == (is_money or wanted.is_money) or bool(amount.units & wanted.units),
        lambda amount: not amount.units or not kinds or bool(dimensions(amount.units) & kinds),
    )
    for is_better in preferences:
        claims = {place: amount for place, amount in claims.items() if is_better(amount)} or claims
    return claims


def _is_claimed(said: Sequence[Token], place: int, amount: Amount, wanted: Amount, asked: Instruction) -> bool:
    """Not if it repeats the instruction, or is only denied or compared with, as in "7, less than 9"."""
    if amount.equals(wanted):
        return not _is_echo(said, place, amount, asked)
    is_other_unit = bool(amount.units & wanted.units) and not any(
        own.equals(amount) and own.units for own in asked.reading.amounts
    )
    if asked.has(amount) and not is_other_unit:
        return False
    bound = bound_on(said, place)
    return not denial_of(said, place, asked) and not (bound and bound.kind in ("more_than", "less_than"))


def _is_echo(said: Sequence[Token], place: int, amount: Amount, asked: Instruction) -> bool:
    """The instruction may have the expected number for another thing: "the 10th document" has not 10 pages for that."""
    for own_place, own in enumerate(asked.tokens):
        if isinstance(own, Amount) and own.equals(amount):
            before, after = (at(said, place + step).key == at(asked.tokens, own_place + step).key for step in (-1, 1))
            if after and is_content(at(said, place + 1)) and (before or (own.is_ordinal and amount.is_ordinal)):
                return True
    return False


def _is_right_amount(amount: Amount, wanted: Amount, asked: Instruction, is_money: bool) -> bool:
    if wanted.units:
        return amount.equals(wanted)
    if is_money and amount.units:
        return amount.is_money and amount.equals(wanted)
    for place, token in enumerate(asked.tokens):
        is_asked_for = at(asked.tokens, place - 1).has("asks_unit")
        if is_asked_for and dimensions(token.sense.units) & dimensions(amount.units):
            return amount.equals(replace(wanted, units=token.sense.units))
    return amount.equals(wanted)


def _is_year_of_date(said: Sequence[Token], wanted: Amount, asked: Instruction) -> bool:
    """Whether a year was wanted, and the answer states a date in it."""
    days = {place: token for place, token in enumerate(said) if isinstance(token, Day) and not asked.has(token)}
    years = {reading.year for day in days.values() for reading in day.readings}
    return not wanted.units and years == {wanted.value} and not _why_not_stated(said, list(days), asked, None)
