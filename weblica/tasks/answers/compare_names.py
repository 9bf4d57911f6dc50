"""Grades an answer that should name things: one text, all the items of a list, or some words among others.

A name that is only a number or a date is compared by its value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import permutations, takewhile
from typing import NamedTuple

from weblica.core.checks import AnswerCheck
from weblica.core.vocabulary import concepts, terms
from weblica.tasks.answers.claims.assertions import (
    why_doubted,
    why_more_than_asked,
    why_not_asserted,
    why_one_of_several,
)
from weblica.tasks.answers.claims.instruction import Instruction, parse_instruction
from weblica.tasks.answers.claims.qualifiers import (
    bound_of_expected,
    bound_on,
    denial_of,
    is_content,
    is_numeric,
    joins_range,
    next_index,
)
from weblica.tasks.answers.compare_quantities import contradiction, without_conversions
from weblica.tasks.answers.find_names import cached_tokens, enclosing_word, find_spans, is_named, merge_names
from weblica.tasks.answers.parse.text import all_amounts, is_same, parse_text, parse_tokens
from weblica.tasks.answers.parse.tokens import (
    Amount,
    Date,
    Name,
    Quantity,
    Token,
    at,
    is_significant,
    name_tokens,
    words,
)

_LONGEST_OPTION = 3


class _ExpectedQuantity(NamedTuple):
    """An expected text that is nothing but a number or a date, and so may be written in other ways."""

    quantity: Quantity
    bound: str | None


def why_not_names(check: AnswerCheck, raw: list[Token], instruction: Instruction) -> str | None:
    """For the types `text` and `list`. Each value must be claimed wherever it stands, and no rival may be."""
    tokens, found = _locate_values(check, raw, instruction)
    for value, indices in found.items():
        indices[:] = _without_echo(tokens, indices, value, check.values, instruction)
        if not indices:
            return _why_missing(tokens, value, instruction)
    indices = sorted(index for indices in found.values() for index in indices)
    values = {tokens[index] for index in indices}
    for value in found:
        for index in found[value]:
            if problem := _why_not_given(tokens, index, value, instruction, values):
                return problem
    if check.ordered and sorted(found, key=lambda value: found[value][0]) != list(found):
        return "its items are in another order"
    for index, token in enumerate(tokens):
        if not isinstance(token, Name) or not token.is_rival or is_named(instruction.text, token.value):
            continue
        if not denial_of(tokens, index, instruction.denies):
            return f'it also names "{token.value}"'
    return why_doubted(tokens, indices, instruction) or why_more_than_asked(tokens, indices, instruction, len(found))


def why_not_contained(check: AnswerCheck, answer: str, raw: list[Token], instruction: Instruction) -> str | None:
    """For the type `contains`. Each value must be claimed once, and the rest of the answer does not matter."""
    for value in check.values:
        if not name_tokens(value):  # it has no word, as "$" has none
            if not is_named(answer, value):
                return f'it lacks "{value}"'
            continue
        tokens, found = _locate_values(check.model_copy(update={"expected": value, "rivals": ()}), raw, instruction)
        values = {token for token in tokens if any(_gives_value(token, other, instruction) for other in check.values)}
        problems = [_why_not_contained_at(tokens, index, value, instruction, values) for index in found[value]]
        if problems and all(problems):
            return problems[0]
        if not problems and not _is_in_code(tokens, value):
            return _why_missing(tokens, value, instruction)
    return None


def has_respelled(text: str, value: str) -> bool:
    """Whether the value is a number that the text has in words instead of digits, or the other way round."""
    instruction = parse_instruction("")
    wanted = _as_quantity(value, instruction.language)
    if not wanted or not isinstance(wanted.quantity, Amount):
        return False
    respelled = (amount for amount in all_amounts(text) if amount.is_spelled != wanted.quantity.is_spelled)
    return any(not amount.is_vague and _gives_value(amount, value, instruction) for amount in respelled)


@lru_cache(maxsize=1024)
def _as_quantity(value: str, language: str) -> _ExpectedQuantity | None:
    """The expected text as a number or date, if that is all that it is."""
    expected = parse_text(value)
    quantities = [token for token in expected.tokens if isinstance(token, Quantity)]
    if len(quantities) != 1:
        return None
    quantity = quantities[0]
    bound = bound_of_expected(expected.tokens, quantity)
    rest = [token for token in expected.tokens if token is not quantity and is_significant(token)]
    if len(rest) > (1 if bound else 0) or any(map(is_content, rest)):
        return None
    if isinstance(quantity, Date):
        return _ExpectedQuantity(quantity, bound) if len(quantity.readings) == 1 else None
    is_name = quantity.is_spelled and (expected.language != language or quantity.is_ordinal)  # as "Quattro" is
    is_version = not quantity.units and "." in quantity.digits and quantity.digits.endswith("0")  # 3.10 is not 3.1
    is_grouped = not quantity.units and quantity.digits.count(" ") > 1  # as a telephone number is
    if is_name or is_version or is_grouped or quantity.value.is_nan():
        return None
    return _ExpectedQuantity(quantity, bound)


def _locate_values(
    check: AnswerCheck, raw: list[Token], instruction: Instruction
) -> tuple[list[Token], dict[str, list[int]]]:
    """The parsed answer, and the indices at which it gives each expected value."""
    values = list({words(value): value for value in check.values}.values())
    rivals = (*check.rivals, *_opposites(values[0])) if check.type == "text" else check.rivals
    quantities = {
        text: wanted.quantity for text in (*values, *rivals) if (wanted := _as_quantity(text, instruction.language))
    }
    names = [(rival, True) for rival in rivals] + [(value, False) for value in values]
    named = merge_names(raw, [(text, is_rival) for text, is_rival in names if text not in quantities])
    tokens = parse_tokens(named, instruction.language).tokens
    if _opposites(values[0]):
        tokens = _as_yes_or_no(tokens, instruction)
    for value in values:
        if isinstance(amount := quantities.get(value), Amount):
            tokens = without_conversions(tokens, amount)
    found: dict[str, list[int]] = {value: [] for value in values}
    for index, token in enumerate(tokens):
        if (
            isinstance(token, Name)
            and token.value
            and not token.is_rival
            and not enclosing_word(tokens, index, instruction)
        ):
            found[token.value].append(index)
        elif isinstance(token, Quantity):
            given = [text for text in quantities if _gives_value(token, text, instruction)]
            for value in found.keys() & given:
                found[value].append(index)
            if given and given[0] not in found:
                tokens[index] = Name("phrase", token.text, token.gap, value=given[0], is_rival=True)
    return tokens, found


@lru_cache(maxsize=1024)
def _opposites(value: str) -> list[str]:
    """If the value is a "yes" or a "no", the words for the other one in its language."""
    opposites: list[str] = []
    for language, yes in concepts("answers")["yes"].items():
        for own, others in permutations((yes, concepts("answers")["no"][language])):
            if words(value) in map(words, own):
                opposites += others
    return opposites


def _as_yes_or_no(tokens: Sequence[Token], instruction: Instruction) -> list[Token]:
    """Adjusts the tokens of a yes-or-no answer: a dash after it is a comma, and "no idea" holds no "no"."""
    result = list(tokens)
    for index, token in enumerate(tokens):
        if not isinstance(token, Name):
            continue
        after = next_index(tokens, index, 1)
        following = at(tokens, after)
        if following.text == "-" and following.gap:
            result[after] = Token("mark", ",", "")
        elif (
            token.text == "no"
            and instruction.language == "en"
            and after == index + 1
            and _is_denied_thing(following, instruction)
        ):
            result[index] = replace(parse_text(token.text).tokens[0], gap=token.gap)
    return result


def _is_denied_thing(token: Token, instruction: Instruction) -> bool:
    """Whether a "no" before this word only negates it. Not in "No it is not", or for a word that was asked."""
    is_word = is_content(token) or token.has("common")
    return is_word and not instruction.has_text(token.text) and token.text not in terms("answers", "subject")


def _gives_value(token: Token, value: str, instruction: Instruction) -> bool:
    """Whether the token is the number or date that the expected `value` stands for."""
    wanted = _as_quantity(value, instruction.language)
    if wanted is None or not is_same(token, wanted.quantity):
        return False
    if not isinstance(token, Amount) or not isinstance(wanted.quantity, Amount):
        return True
    if token.is_spelled and token.is_ordinal and not wanted.quantity.is_ordinal:
        return False
    has_unit_word = bool(wanted.quantity.units) and len(words(value)) > 1  # a sign such as $ or % may be left out
    return bool(token.units) or not has_unit_word


def _why_not_given(
    tokens: Sequence[Token], index: int, value: str, instruction: Instruction, values: set[Token]
) -> str | None:
    if problem := _why_qualified(tokens, index, value, instruction) or contradiction(tokens, index):
        return problem
    return why_one_of_several(tokens, index, instruction, values) if is_numeric(tokens[index]) else None


def _why_not_contained_at(
    tokens: Sequence[Token], index: int, value: str, instruction: Instruction, values: set[Token]
) -> str | None:
    """Laxer than `_why_not_given`: other checks may want the numbers nearby, and "about" is allowed."""
    asks_range = any(token.has("asks_range") for token in instruction.tokens)
    bound = bound_on(tokens, index)
    if bound and (asks_range or bound.kind == "about") and not denial_of(tokens, index, instruction.denies):
        return None
    if problem := _why_qualified(tokens, index, value, instruction):
        return problem
    neighbours = at(tokens, index - 1), at(tokens, index + 1)
    is_ranged = not asks_range and any(joins_range(token) or token.text == "-" for token in neighbours)
    in_row = any(
        all(is_numeric(at(tokens, start + step)) for step in range(3)) for start in range(index - 2, index + 1)
    )
    return (
        why_one_of_several(tokens, index, instruction, values)
        if is_numeric(tokens[index]) and (is_ranged or in_row)
        else None
    )


def _why_qualified(tokens: Sequence[Token], index: int, value: str, instruction: Instruction) -> str | None:
    wanted = _as_quantity(value, instruction.language)
    expected_bound = wanted.bound if wanted else None
    if expected_bound and not bound_on(tokens, index):
        return f'it lacks the bound of "{value}"'
    return why_not_asserted(tokens, index, instruction, expected_bound)


def _why_missing(tokens: Sequence[Token], value: str, instruction: Instruction) -> str:
    for index, token in enumerate(tokens):
        if isinstance(token, Name) and token.value == value:
            longer = enclosing_word(tokens, index, instruction)
            return f'it has "{value}" only within "{longer}"' if longer else "it only repeats the instruction"
    return f'it lacks "{value}"'


def _is_in_code(tokens: Sequence[Token], value: str) -> bool:
    """Digits count as a word in a date and in a reference such as "ORD-170"."""
    parts = (token.text for token in tokens if isinstance(token, Date) or token.kind == "number")
    return value.isdigit() and any(is_named(part, value) for part in parts)


def _without_echo(
    tokens: Sequence[Token], indices: list[int], value: str, expected: Sequence[str], instruction: Instruction
) -> list[int]:
    """The value's indices, without the first if that only repeats the options that the instruction lists."""
    asked = cached_tokens(instruction.text)
    right = {word for text in expected for word in words(text)}
    options: set[str] = set()
    for start, end in find_spans(asked, name_tokens(value)):
        options.update(_option_beside(asked, start, -1), _option_beside(asked, end - 1, 1))
    for step in (-1, 1) if indices else ():
        neighbour = at(tokens, _past_joiners(tokens, indices[0], step))
        if not neighbour.has("common", "copula", "denial", "unlike") and set(words(neighbour.text)) & (options - right):
            return indices[1:]
    return indices


def _option_beside(tokens: Sequence[Token], index: int, step: int) -> Iterator[str]:
    """If `index` is in a list, the nearest words of the next option in that direction."""
    if _is_joiner(at(tokens, next_index(tokens, index, step))):
        start = _past_joiners(tokens, index, step)
        member = (at(tokens, start + step * count) for count in range(_LONGEST_OPTION))
        yield from (token.key for token in takewhile(is_significant, member))


def _past_joiners(tokens: Sequence[Token], index: int, step: int) -> int:
    near = next_index(tokens, index, step)
    while _is_joiner(at(tokens, near)) or at(tokens, near).text in terms("answers", "article"):
        near = next_index(tokens, near, step)
    return near


def _is_joiner(token: Token) -> bool:
    """Whether it is a comma, "and" or "or". This goes by spelling, since the tokens may have no senses."""
    return token.text in (",", "、") or any(token.text in terms("answers", concept) for concept in ("and", "or"))
