"""Grades an answer that should be one number, one amount of money or one date."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from weblica.tasks.answers.claims.assertions import why_doubted, why_not_asserted, why_one_of_several
from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.claims.qualifiers import bound_on, denial_of, is_content, next_index
from weblica.tasks.answers.parse.tokens import Amount, Date, Name, Token, at
from weblica.tasks.answers.parse.units import dimensions


def why_not_amount(
    tokens: list[Token], wanted: Amount, own: str | None, instruction: Instruction, is_money: bool
) -> str | None:
    """`own` is the kind of bound that the expected value has."""
    tokens = without_conversions(tokens, wanted)
    claims = _claimed_amounts(tokens, wanted, instruction, is_money)
    if not claims:
        return None if _is_year_of_date(tokens, wanted, instruction) else "it gives no number of its own"
    right = [index for index, amount in claims.items() if _is_right_amount(amount, wanted, instruction, is_money)]
    wrong = [amount for index, amount in claims.items() if index not in right]
    if not right:
        return f'it gives "{wrong[0].text}"'
    if problem := _why_not_stated(tokens, right, instruction, own):
        return problem
    return f'it also gives "{wrong[0].text}"' if wrong else None


def why_not_date(tokens: list[Token], wanted: Date, own: str | None, instruction: Instruction) -> str | None:
    days = {index: token for index, token in enumerate(tokens) if isinstance(token, Date)}
    right = [index for index, day in days.items() if wanted.readings <= day.readings]
    others = {
        index: day.text
        for index, day in days.items()
        if not wanted.readings <= day.readings and not instruction.has(day)
    }
    wrong = [text for index, text in others.items() if not denial_of(tokens, index, instruction.denies)]
    if not right:
        return f'it gives "{wrong[0]}"' if wrong else "it gives no date of its own with a day, a month and a year"
    for index, token in enumerate(tokens):
        is_dated = any(isinstance(at(tokens, index + step), Amount) for step in (-1, 1))
        if token.sense.month and is_dated and not instruction.has(token):
            wrong.append(token.text)
    return _why_not_stated(tokens, right, instruction, own) or (
        f'it also gives a date in "{wrong[0]}"' if wrong else None
    )


def without_conversions(tokens: list[Token], wanted: Amount) -> list[Token]:
    """The "33 lb" of "15 kg, or 33 lb" says nothing more. Nor does a rough price in another currency."""
    first = next(
        (index for index, token in enumerate(tokens) if isinstance(token, Amount) and token.equals(wanted)), None
    )
    if first is None or not isinstance(value := tokens[first], Amount) or not value.units:
        return tokens
    result = tokens.copy()
    for index, token in enumerate(tokens):
        if not isinstance(token, Amount) or index == first or (index < first and not wanted.units):
            continue
        is_aside = at(tokens, index - 1).text == "(" or at(tokens, index - 1).has("about")
        is_exchanged = wanted.is_money and token.is_money and is_aside and not token.units & value.units
        if is_exchanged or token.is_conversion_of(value):
            result[index] = Name("phrase", token.text, token.gap)
            for near in range(min(index, first), max(index, first)) if abs(index - first) <= 4 else ():
                if tokens[near].has("or"):
                    result[near] = Token("mark", ",")
    return result


def contradiction(tokens: Sequence[Token], index: int) -> str | None:
    """Of the amount at this place by one in brackets, as in "15 kg (40 lb)". Conversions must have been taken out."""
    value, opening = tokens[index], next_index(tokens, index, 1)
    other = at(tokens, opening + 1 + at(tokens, opening + 1).has("about"))
    if at(tokens, opening).text != "(" or not isinstance(value, Amount) or not isinstance(other, Amount):
        return None
    is_comparable = value.units == other.units or dimensions(value.units) & dimensions(other.units)
    return f'"{other.text}" is not "{value.text}"' if is_comparable and not other.equals(value) else None


def _why_not_stated(
    tokens: Sequence[Token], indices: list[int], instruction: Instruction, own: str | None
) -> str | None:
    values = {tokens[index] for index in indices}
    for index in indices:
        if problem := why_not_asserted(tokens, index, instruction, own) or why_one_of_several(
            tokens, index, instruction, values
        ):
            return problem
    return why_doubted(tokens, indices, instruction)


def _claimed_amounts(
    tokens: Sequence[Token], wanted: Amount, instruction: Instruction, is_money: bool
) -> dict[int, Amount]:
    """The amounts that the answer claims, by their places. Digits outweigh words, and "one" may be an article."""
    claims = {
        index: token
        for index, token in enumerate(tokens)
        if isinstance(token, Amount) and _is_claimed(tokens, index, token, wanted, instruction)
    }
    kinds = dimensions(wanted.units)
    preferences: tuple[Callable[[Amount], bool], ...] = (
        lambda amount: not amount.is_spelled,
        lambda amount: not amount.is_vague,
        lambda amount: amount.is_money == (is_money or wanted.is_money) or bool(amount.units & wanted.units),
        lambda amount: not amount.units or not kinds or bool(dimensions(amount.units) & kinds),
    )
    for is_better in preferences:
        claims = {index: amount for index, amount in claims.items() if is_better(amount)} or claims
    return claims


def _is_claimed(tokens: Sequence[Token], index: int, amount: Amount, wanted: Amount, instruction: Instruction) -> bool:
    """Not if it repeats the instruction, or is only denied or compared with, as in "7, less than 9"."""
    if amount.equals(wanted):
        return not _is_echo(tokens, index, amount, instruction)
    is_other_unit = bool(amount.units & wanted.units) and not any(
        own.equals(amount) and own.units for own in instruction.parsed.amounts
    )
    if instruction.has(amount) and not is_other_unit:
        return False
    bound = bound_on(tokens, index)
    return not denial_of(tokens, index, instruction.denies) and not (bound and bound.kind in ("more_than", "less_than"))


def _is_echo(tokens: Sequence[Token], index: int, amount: Amount, instruction: Instruction) -> bool:
    """The instruction may have the expected number for another thing: "the 10th document" has not 10 pages for that."""
    for own_index, own in enumerate(instruction.tokens):
        if isinstance(own, Amount) and own.equals(amount):
            before, after = (
                at(tokens, index + step).key == at(instruction.tokens, own_index + step).key for step in (-1, 1)
            )
            if after and is_content(at(tokens, index + 1)) and (before or (own.is_ordinal and amount.is_ordinal)):
                return True
    return False


def _is_right_amount(amount: Amount, wanted: Amount, instruction: Instruction, is_money: bool) -> bool:
    if wanted.units:
        return amount.equals(wanted)
    if is_money and amount.units:
        return amount.is_money and amount.equals(wanted)
    for index, token in enumerate(instruction.tokens):
        is_asked_for = at(instruction.tokens, index - 1).has("asks_unit")
        if is_asked_for and dimensions(token.sense.units) & dimensions(amount.units):
            return amount.equals(replace(wanted, units=token.sense.units))
    return amount.equals(wanted)


def _is_year_of_date(tokens: Sequence[Token], wanted: Amount, instruction: Instruction) -> bool:
    """Whether a year was wanted, and the answer states a date in it."""
    days = {
        index: token for index, token in enumerate(tokens) if isinstance(token, Date) and not instruction.has(token)
    }
    years = {parsed.year for day in days.values() for parsed in day.readings}
    return not wanted.units and years == {wanted.value} and not _why_not_stated(tokens, list(days), instruction, None)
