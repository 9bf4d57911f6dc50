"""Grades an answer that should be one number, one amount of money or one date."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from weblica.tasks.answers.claims.assertions import why_doubted, why_not_asserted, why_one_of_several
from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.claims.qualifiers import bound_on, denial_of, is_content, next_index
from weblica.tasks.answers.parse.text import is_same
from weblica.tasks.answers.parse.tokens import Amount, Date, Name, Token, at
from weblica.tasks.answers.parse.units import dimensions


def why_not_amount(
    tokens: list[Token], wanted: Amount, expected_bound: str | None, instruction: Instruction, is_money: bool
) -> str | None:
    """For the types `number` and `money`. `expected_bound` is the kind of bound that the expected value has."""
    tokens = without_conversions(tokens, wanted)
    claims = _claimed_amounts(tokens, wanted, instruction, is_money)
    if not claims:
        return None if _is_year_of_date(tokens, wanted, instruction) else "it gives no number of its own"
    right = [index for index, amount in claims.items() if _is_right_amount(amount, wanted, instruction, is_money)]
    wrong = [amount for index, amount in claims.items() if index not in right]
    if not right:
        return f'it gives "{wrong[0].text}"'
    another = f'it also gives "{wrong[0].text}"' if wrong else None
    return _why_not_stated(tokens, right, instruction, expected_bound) or another


def why_not_date(tokens: list[Token], wanted: Date, expected_bound: str | None, instruction: Instruction) -> str | None:
    """For the type `date`. Another date makes the answer wrong, unless it is denied or is the instruction's."""
    days = {index: token for index, token in enumerate(tokens) if isinstance(token, Date)}
    right = [index for index, day in days.items() if is_same(day, wanted)]
    others = [index for index, day in days.items() if index not in right and not instruction.has(day)]
    wrong = [tokens[index].text for index in others if not denial_of(tokens, index, instruction.denies)]
    if not right:
        return f'it gives "{wrong[0]}"' if wrong else "it gives no date of its own with a day, a month and a year"
    for index, token in enumerate(tokens):
        is_dated = any(isinstance(at(tokens, index + step), Amount) for step in (-1, 1))
        if token.sense.month and is_dated and not instruction.has(token):
            wrong.append(token.text)
    another = f'it also gives a date in "{wrong[0]}"' if wrong else None
    return _why_not_stated(tokens, right, instruction, expected_bound) or another


def without_conversions(tokens: list[Token], wanted: Amount) -> list[Token]:
    """Masks the amounts that only restate the wanted one: the "33 lb" of "15 kg, or 33 lb", or a price in euros."""
    found = {index: token for index, token in enumerate(tokens) if isinstance(token, Amount)}
    first = next((index for index, amount in found.items() if amount.equals(wanted)), None)
    if first is None or not found[first].units:
        return tokens
    result = tokens.copy()
    for index, amount in found.items():
        if index == first or (index < first and not wanted.units):
            continue
        is_aside = at(tokens, index - 1).text == "(" or at(tokens, index - 1).has("about")
        is_exchanged = wanted.is_money and amount.is_money and is_aside and not amount.units & found[first].units
        if is_exchanged or amount.is_conversion_of(found[first]):
            result[index] = Name("phrase", amount.text, amount.gap)
            for between in range(min(index, first), max(index, first)) if abs(index - first) <= 4 else ():
                if tokens[between].has("or"):  # it offers no choice
                    result[between] = Token("mark", ",")
    return result


def contradiction(tokens: Sequence[Token], index: int) -> str | None:
    """Why an amount in brackets contradicts the one at `index`, as in "15 kg (40 lb)".

    Conversions must have been masked before.
    """
    value = tokens[index]
    opening = next_index(tokens, index, 1)
    other = at(tokens, opening + 2 if at(tokens, opening + 1).has("about") else opening + 1)
    if at(tokens, opening).text != "(" or not isinstance(value, Amount) or not isinstance(other, Amount):
        return None
    is_comparable = value.units == other.units or dimensions(value.units) & dimensions(other.units)
    return f'"{other.text}" is not "{value.text}"' if is_comparable and not other.equals(value) else None


def _why_not_stated(
    tokens: Sequence[Token], indices: list[int], instruction: Instruction, expected_bound: str | None
) -> str | None:
    values = {tokens[index] for index in indices}
    for index in indices:
        if problem := why_not_asserted(tokens, index, instruction, expected_bound):
            return problem
        if problem := why_one_of_several(tokens, index, instruction, values):
            return problem
    return why_doubted(tokens, indices, instruction)


def _claimed_amounts(
    tokens: Sequence[Token], wanted: Amount, instruction: Instruction, is_money: bool
) -> dict[int, Amount]:
    """The amounts that the answer claims, by index.

    Weaker evidence counts only if there is no better: digits outweigh number words, and "one" may be an article.
    """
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
    """An amount is not claimed if it repeats the instruction, is denied, or is a comparison: "7, less than 9"."""
    if amount.equals(wanted):
        return not _is_echo(tokens, index, amount, instruction)
    is_other_unit = bool(amount.units & wanted.units) and not any(
        isinstance(asked, Amount) and asked.equals(amount) and asked.units for asked in instruction.tokens
    )
    if instruction.has(amount) and not is_other_unit:
        return False
    bound = bound_on(tokens, index)
    return not denial_of(tokens, index, instruction.denies) and not (bound and bound.kind in ("more_than", "less_than"))


def _is_echo(tokens: Sequence[Token], index: int, amount: Amount, instruction: Instruction) -> bool:
    """Whether the expected number only repeats the instruction, as the 10 of "the 10th document" may."""
    for asked_index, asked in enumerate(instruction.tokens):
        if isinstance(asked, Amount) and asked.equals(amount):
            same_before = at(tokens, index - 1).key == at(instruction.tokens, asked_index - 1).key
            same_after = at(tokens, index + 1).key == at(instruction.tokens, asked_index + 1).key
            both_ordinal = asked.is_ordinal and amount.is_ordinal
            if same_after and is_content(at(tokens, index + 1)) and (same_before or both_ordinal):
                return True
    return False


def _is_right_amount(amount: Amount, wanted: Amount, instruction: Instruction, is_money: bool) -> bool:
    """If the expected number has no unit, it is in the unit that the instruction asks for, if any."""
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
    years = {reading.year for day in days.values() for reading in day.readings}
    return not wanted.units and years == {wanted.value} and not _why_not_stated(tokens, list(days), instruction, None)
