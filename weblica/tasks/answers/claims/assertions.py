"""Tells whether a sentence asserts a value, or only bounds it, denies it, guesses it or offers it among others."""

from collections.abc import Sequence

from weblica.tasks.answers.claims.bounds import bound_on
from weblica.tasks.answers.claims.clauses import (
    beside,
    clause,
    is_content,
    is_numeric,
    joins_range,
    span,
)
from weblica.tasks.answers.claims.denials import denial_of, takes_back
from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.parse.amounts import Amount
from weblica.tasks.answers.parse.dates import Day
from weblica.tasks.answers.parse.text import Name, read_text
from weblica.tasks.answers.parse.tokens import Token, at


def why_not_asserted(said: Sequence[Token], place: int, asked: Instruction, own: str | None = None) -> str | None:
    """About the value at this place. `own` is the kind of bound that the expected value has."""
    if denial := denial_of(said, place, asked):
        return f'it denies the value, with "{denial.text}"'
    if not (is_numeric(said[place]) and (bound := bound_on(said, place))):
        return None
    if bound.kind == own or (own is None and bound.kind in asked.allowed_bounds(said[place], at(said, place + 1))):
        return None
    what = "an estimate" if bound.kind == "about" else "a bound"
    return f'it gives {what}, "{bound.phrase}", not a value'


def why_doubted(said: Sequence[Token], places: Sequence[int], asked: Instruction) -> str | None:
    """About the answer as a whole, whose values stand at these places."""
    is_no = any(token.has("no") for token in read_text(said[places[0]].text).tokens)  # "No, it is not."
    for place, token in enumerate(said):
        if token.has("guess") and not asked.has(token):
            return f'it is a guess, with "{token.text}"'
        if token.has("denial") and not is_no and takes_back(said, place, asked, is_late=place > places[0]):
            return f'it takes the value back, with "{token.text}"'
    for place in places:
        value = said[place]
        if at(said, beside(said, place, 1)).text == "?" and not (isinstance(value, Name) and "?" in value.value):
            return "it asks, and does not state"
        far_denials = [token for token in clause(said, place, -1) if "denial" in token.sense.before]
        if far_denials and isinstance(value, Name) and not asked.denies:  # "It is not true that it is Oak."
            return f'it denies the value, with "{far_denials[0].text}"'
        for step in (-1, 1):
            joiner = beside(said, place, step, also=",(")
            if at(said, joiner).has("or"):
                return f'it offers a choice, "{span(said, place, beside(said, joiner, step))}"'
    return None


def why_one_of_several(said: Sequence[Token], place: int, asked: Instruction, values: set[Token]) -> str | None:
    """Whether a number or date stands in a range or a row of its like, as in "8 9 10" and "10 to 12"."""
    for step in (-1, 1):
        near = beside(said, place, step)
        if step == 1 and is_content(at(said, near)) and at(said, near + 1).has("or", "to"):
            near += 1  # 10 pages or 12
        if at(said, near).text == "," and at(said, near + step).has("or", "and"):
            near += step
        joiner = at(said, near)
        is_range = joins_range(joiner)
        is_row = joiner.has("and") or joiner.text in (",", "、", ";", "-", "~", "/")
        far = beside(said, near, step) if is_range or is_row else near
        other = at(said, far)
        is_repeated = not is_range and asked.has(other) and not isinstance(at(said, far + step), Amount)
        if is_repeated or not _is_alike(said[place], other, step):
            continue
        if other not in values or (joiner.has("or") and other.text != said[place].text):
            return f'it gives more than one value, "{span(said, place, far)}"'
    return None


def _is_alike(value: Token, other: Token, step: int) -> bool:
    """Whether `other`, which stands on that side, could be given for the same question."""
    if isinstance(value, Day):
        if not isinstance(other, Amount):
            return isinstance(other, Day)
        is_day = not other.units - {"day"} and other.value in range(1, 32)
        return is_day and (step < 0 or other.is_ordinal)
    if ":" in value.text:
        return other.kind == "number" and ":" in other.text
    if not isinstance(other, Amount) or other.is_vague:
        return False
    units = value.units if isinstance(value, Amount) else frozenset()
    return not other.units or bool(other.units & units)
