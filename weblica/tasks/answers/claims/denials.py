"""Finds what a denial speaks of: "not Oak" and "東京ではなく" deny the value, and "Oak, not Elm" does not."""

from collections.abc import Sequence

from weblica.tasks.answers.claims.clauses import (
    REACH,
    beside,
    clause,
    ends_clause,
    is_content,
    is_value,
)
from weblica.tasks.answers.claims.instruction import Instruction
from weblica.tasks.answers.parse.tokens import Token, at


def denial_of(said: Sequence[Token], place: int, asked: Instruction) -> Token | None:
    """The word that denies the value at this place."""
    return _denial_before(said, place, asked) or _denial_after(said, place, asked)


def takes_back(said: Sequence[Token], place: int, asked: Instruction, is_late: bool) -> bool:
    """A denial with nothing to deny but the answer itself: "10. Actually, no", or "Not these: Oak, Elm"."""
    earlier, later = clause(said, place, -1), clause(said, place, 1)
    if not is_late and at(said, place + len(later) + 1).text != ":":
        return False
    if is_content(at(said, place + 1)) or (is_content(at(said, place - 1)) and "denial" in said[place].sense.after):
        return False
    named = [token for token in (*earlier, *later) if is_content(token) or is_value(token)]
    is_the_question = is_late and not asked.denies and all(is_content(token) and asked.has(token) for token in named)
    return not named or is_the_question  # "Oak, which is not the wood"


def _denial_before(said: Sequence[Token], place: int, asked: Instruction) -> Token | None:
    near = beside(said, place, -1, also="(")
    if at(said, near).sense.before & {"denial", "unlike"}:
        return said[near]
    room = 0 if asked.denies else 2  # for content words, as in "does not seem to weigh 15 kg"
    for near in range(place - 1, place - REACH, -1):
        token = at(said, near)
        if "denial" in token.sense.before:
            return token
        room -= is_content(token)
        is_new_statement = token.has("copula") and not at(said, near - 1).has("denial")
        if room < 0 or is_new_statement or ends_clause(token) or is_value(token):
            break
    return None


def _denial_after(said: Sequence[Token], place: int, asked: Instruction) -> Token | None:
    """In "10ではない" and "10 is not right", but not in "10 items are not in stock"."""
    passed = 0.0
    for near in range(place + 1, place + REACH):
        token = at(said, near)
        if "unlike" in token.sense.after and near == place + 1:
            return token
        if "denial" in token.sense.after:
            return token if passed <= (0 if asked.denies else 1) else None
        if token.has("denial"):
            is_about_value = not passed and not asked.denies and at(said, near - 1).has("copula")
            is_bare = not any(is_content(later) or is_value(later) for later in clause(said, near, 1))
            return token if is_about_value or is_bare else None
        if ends_clause(token) or is_value(token):
            break
        passed += is_content(token) * (0.25 if token.kind == "letter" else 1)
    return None
