"""Tells whether a sentence asserts a value, or only bounds it, denies it, guesses it or offers it among others."""

from collections.abc import Sequence

from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.claims.qualifiers import (
    bound_on,
    denial_of,
    is_content,
    is_numeric,
    is_value,
    joins_range,
    next_index,
    rest_of_clause,
    text_between,
)
from weblica.tasks.answers.parse.text import parse_text
from weblica.tasks.answers.parse.tokens import Amount, Date, Name, Token, at


def why_not_asserted(
    tokens: Sequence[Token], index: int, instruction: Instruction, expected_bound: str | None = None
) -> str | None:
    """Why the value at `index` is denied or only a bound. The expected value's own bound is allowed."""
    if denial := denial_of(tokens, index, instruction.denies):
        return f'it denies the value, with "{denial.text}"'
    bound = bound_on(tokens, index) if is_numeric(tokens[index]) else None
    if not bound or bound.kind == expected_bound:
        return None
    if expected_bound is None and bound.kind in instruction.allowed_bounds(tokens[index], at(tokens, index + 1)):
        return None
    what = "an estimate" if bound.kind == "about" else "a bound"
    return f'it gives {what}, "{bound.phrase}", not a value'


def why_doubted(tokens: Sequence[Token], indices: Sequence[int], instruction: Instruction) -> str | None:
    """Why the answer as a whole guesses, asks, retracts or offers a choice. Its values are at `indices`."""
    is_no = any(token.has("no") for token in parse_text(tokens[indices[0]].text).tokens)  # "No, it is not."
    for index, token in enumerate(tokens):
        if token.has("guess") and not instruction.has(token):
            return f'it is a guess, with "{token.text}"'
        if token.has("denial") and not is_no and _takes_back(tokens, index, instruction, is_late=index > indices[0]):
            return f'it takes the value back, with "{token.text}"'
    for index in indices:
        value = tokens[index]
        if at(tokens, next_index(tokens, index, 1)).text == "?" and not (
            isinstance(value, Name) and "?" in value.value
        ):
            return "it asks, and does not state"
        far_denials = [token for token in rest_of_clause(tokens, index, -1) if "denial" in token.sense.before]
        if far_denials and isinstance(value, Name) and not instruction.denies:  # "It is not true that it is Oak."
            return f'it denies the value, with "{far_denials[0].text}"'
        for step in (-1, 1):
            joiner = next_index(tokens, index, step, also=",(")
            if at(tokens, joiner).has("or"):
                return f'it offers a choice, "{text_between(tokens, index, next_index(tokens, joiner, step))}"'
    return None


def why_one_of_several(tokens: Sequence[Token], index: int, instruction: Instruction, values: set[Token]) -> str | None:
    """Why the number or date at `index` is only one of a range or a row, as in "10 to 12" and "8 9 10"."""
    for step in (-1, 1):
        near = next_index(tokens, index, step)
        if step == 1 and is_content(at(tokens, near)) and at(tokens, near + 1).has("or", "to"):
            near += 1  # 10 pages or 12
        if at(tokens, near).text == "," and at(tokens, near + step).has("or", "and"):
            near += step
        joiner = at(tokens, near)
        is_range = joins_range(joiner)
        is_row = joiner.has("and") or joiner.text in (",", "、", ";", "-", "~", "/")
        far = next_index(tokens, near, step) if is_range or is_row else near
        other = at(tokens, far)
        is_repeated = not is_range and instruction.has(other) and not isinstance(at(tokens, far + step), Amount)
        if is_repeated or not _is_alike(tokens[index], other, step):
            continue
        if other not in values or (joiner.has("or") and other.text != tokens[index].text):
            return f'it gives more than one value, "{text_between(tokens, index, far)}"'
    return None


def _takes_back(tokens: Sequence[Token], index: int, instruction: Instruction, is_late: bool) -> bool:
    """Whether the denial at `index` can only deny the answer: "10. Actually, no", or "Not these: Oak, Elm".

    `is_late` says that it comes after the first value.
    """
    earlier, later = rest_of_clause(tokens, index, -1), rest_of_clause(tokens, index, 1)
    if not is_late and at(tokens, index + len(later) + 1).text != ":":
        return False
    if is_content(at(tokens, index + 1)) or (
        is_content(at(tokens, index - 1)) and "denial" in tokens[index].sense.after
    ):
        return False
    named = [token for token in (*earlier, *later) if is_content(token) or is_value(token)]
    is_the_question = (
        is_late and not instruction.denies and all(is_content(token) and instruction.has(token) for token in named)
    )
    return not named or is_the_question  # "Oak, which is not the wood"


def _is_alike(value: Token, other: Token, step: int) -> bool:
    """Whether `other`, which stands in that direction from `value`, could answer the same question."""
    if isinstance(value, Date):
        if not isinstance(other, Amount):
            return isinstance(other, Date)
        is_day = not other.units - {"day"} and other.value in range(1, 32)
        return is_day and (step < 0 or other.is_ordinal)
    if ":" in value.text:
        return other.kind == "number" and ":" in other.text
    if not isinstance(other, Amount) or other.is_vague:
        return False
    units = value.units if isinstance(value, Amount) else frozenset()
    return not other.units or bool(other.units & units)
