"""Finds what a denial speaks of: "not Oak" and "東京ではなく" deny the value, and "Oak, not Elm" does not."""

from collections.abc import Sequence

from weblica.tasks.answers.claims.clauses import (
    REACH,
    ends_clause,
    is_content,
    is_value,
    next_index,
    rest_of_clause,
)
from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.parse.tokens import Token, at


def denial_of(tokens: Sequence[Token], index: int, instruction: Instruction) -> Token | None:
    """The word that denies the value at this place."""
    return _denial_before(tokens, index, instruction) or _denial_after(tokens, index, instruction)


def takes_back(tokens: Sequence[Token], index: int, instruction: Instruction, is_late: bool) -> bool:
    """A denial with nothing to deny but the answer itself: "10. Actually, no", or "Not these: Oak, Elm"."""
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


def _denial_before(tokens: Sequence[Token], index: int, instruction: Instruction) -> Token | None:
    near = next_index(tokens, index, -1, also="(")
    if at(tokens, near).sense.before & {"denial", "unlike"}:
        return tokens[near]
    room = 0 if instruction.denies else 2  # for content words, as in "does not seem to weigh 15 kg"
    for near in range(index - 1, index - REACH, -1):
        token = at(tokens, near)
        if "denial" in token.sense.before:
            return token
        room -= is_content(token)
        is_new_statement = token.has("copula") and not at(tokens, near - 1).has("denial")
        if room < 0 or is_new_statement or ends_clause(token) or is_value(token):
            break
    return None


def _denial_after(tokens: Sequence[Token], index: int, instruction: Instruction) -> Token | None:
    """In "10ではない" and "10 is not right", but not in "10 items are not in stock"."""
    passed = 0.0
    for near in range(index + 1, index + REACH):
        token = at(tokens, near)
        if "unlike" in token.sense.after and near == index + 1:
            return token
        if "denial" in token.sense.after:
            return token if passed <= (0 if instruction.denies else 1) else None
        if token.has("denial"):
            is_about_value = not passed and not instruction.denies and at(tokens, near - 1).has("copula")
            is_bare = not any(is_content(later) or is_value(later) for later in rest_of_clause(tokens, near, 1))
            return token if is_about_value or is_bare else None
        if ends_clause(token) or is_value(token):
            break
        passed += is_content(token) * (0.25 if token.kind == "letter" else 1)
    return None
