"""Compares an answer with a check, by the check's type."""

import json
import re

from weblica.core.checks import AnswerCheck, Check, singles
from weblica.tasks.answers.claims.instruction import Instruction, parse_instruction
from weblica.tasks.answers.claims.qualifiers import bound_of_expected
from weblica.tasks.answers.compare_names import has_respelled, why_not_contained, why_not_names
from weblica.tasks.answers.compare_quantities import why_not_amount, why_not_date
from weblica.tasks.answers.find_names import answer_tokens, is_named
from weblica.tasks.answers.parse.text import all_amounts, amounts, dates, is_same, parse_text, parse_tokens
from weblica.tasks.answers.parse.tokens import Date, words

LONGEST_ANSWER = 10_000


def why_wrong(check: AnswerCheck, answer: str | None, instruction: str = "") -> str | None:
    """Why the answer is wrong, as a short clause for people, or None if it is right.

    Words and numbers that the answer repeats from the task's `instruction` do not count against it.
    """
    if not answer or not answer.strip():
        return "no answer was given"
    if len(answer) > LONGEST_ANSWER:
        return f"it is over {LONGEST_ANSWER:,} characters long"
    expected = check.values[0]
    match check.type:
        case "exact":
            return None if answer.strip() == expected.strip() else "it is not exactly the expected text"
        case "caseless":
            return None if _caseless(answer) == _caseless(expected) else "it is not the expected text, in any case"
        case "json":
            given = _as_json(answer)
            if given is NotImplemented:
                return "it is not JSON"
            return None if given == _as_json(expected) else "it is another JSON value"
        case "contains":
            return why_not_contained(check, answer, answer_tokens(answer, ()), parse_instruction(instruction))
        case "text" | "list":
            # A mention that is part of a value is not masked, or "navy" would turn "navy blue" into "blue".
            names = "\n".join((*check.values, *check.rivals))
            mentions = [mention for mention in check.mentions if not is_named(names, mention)]
            return why_not_names(check, answer_tokens(answer, mentions), parse_instruction(instruction))
        case "number" | "money" | "date":
            return _why_not_quantity(check, answer, parse_instruction(instruction))


def is_right(check: AnswerCheck, answer: str | None, instruction: str = "") -> bool:
    return why_wrong(check, answer, instruction) is None


def is_shown(check: AnswerCheck, text: str) -> bool:
    """Whether the expected value stands anywhere in a text, such as a page's, whatever else that holds."""
    expected = check.values[0]
    if check.type in ("number", "money"):
        # On a page, "2 150" may be one number or two.
        found = all_amounts(text) + all_amounts(re.sub(r"(?<=\d) (?=\d)", "  ", text))
        wanted = amounts(expected)[0]
        return any(amount.equals(wanted) and (wanted.is_spelled or not amount.is_vague) for amount in found)
    if check.type == "date":
        return any(dates(expected)[0] <= readings for readings in dates(text))
    return all(is_named(text, value) or has_respelled(text, value) for value in check.values)


def expectation_problem(checks: tuple[Check, ...]) -> str | None:
    """Why the expected value of one of these checks is unusable, or None if all can be compared with."""
    for check in (check for check in singles(checks) if isinstance(check, AnswerCheck)):
        expected = check.values[0]
        if check.type in ("number", "money") and len(amounts(expected)) != 1:
            return f"the expected answer {expected!r} is not one number"
        if check.type == "date" and [len(readings) for readings in dates(expected)] != [1]:
            return f"the expected answer {expected!r} is not one clear date, such as 2027-03-05"
        if check.type == "json" and _as_json(expected) is NotImplemented:
            return f"the expected answer {expected!r} is not JSON"
        if check.type in ("text", "list") and not all(words(value) for value in check.values):
            return f'the expected answer {expected!r} has no word in it, so it needs the type "exact"'
    return None


def _why_not_quantity(check: AnswerCheck, answer: str, instruction: Instruction) -> str | None:
    tokens = parse_tokens(answer_tokens(answer, check.mentions), instruction.language).tokens
    expected = parse_text(check.values[0]).tokens
    if check.type == "date":
        date = next(token for token in expected if isinstance(token, Date))
        return why_not_date(tokens, date, bound_of_expected(expected, date), instruction)
    amount = amounts(check.values[0])[0]
    bounds = (bound_of_expected(expected, token) for token in expected if is_same(token, amount))
    return why_not_amount(tokens, amount, next(bounds, None), instruction, check.type == "money")


def _caseless(text: str) -> str:
    """The text without case, and without quotes around it."""
    return re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", text.strip()).casefold()


def _as_json(text: str) -> object:
    """The value of JSON text, which may be in a code fence. `NotImplemented` if it is not JSON, as None is `null`."""
    try:
        return json.loads(re.sub(r"^```\w*|```$", "", text.strip()))
    except (ValueError, RecursionError):
        return NotImplemented
