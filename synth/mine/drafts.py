"""A mined task before its proof, and the answer check for a value that a page shows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from weblica.core.actions import Action, Stop
from weblica.core.checks import AnswerCheck, AnswerType, Check, NothingElseCheck
from weblica.core.task import Task
from weblica.http.values import looks_random
from weblica.synth.mine.survey import Survey
from weblica.tasks.answers import expectation_problem, is_right, is_shown

MOST_RIVALS = 6
MONEY = re.compile(r"[$€£¥₹] ?\d[\d,]*(?:\.\d+)?|\d[\d.,]* ?[€£]")
_NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?( ?[a-zA-Z%]{1,3})?")
_TIME = re.compile(r"\d:\d\d|\d{4}[-/]\d\d|\b(ago|now|today|yesterday)\b|\b\d+ ?ms\b|\b20\d\d\b", re.IGNORECASE)
_MOST_WORDS = 6


@dataclass(frozen=True)
class Draft:
    """A task with its solution. `evidence` is a selector of what must show its answer at the end."""

    task: Task
    evidence: str = ""


def draft(
    survey: Survey,
    instruction: str,
    skills: Iterable[str],
    steps: Sequence[Action],
    checks: Sequence[Check],
    evidence: str = "",
) -> list[Draft]:
    """The draft, unless its instruction gives away the answer. It forbids all writes that `checks` do not name."""
    answer = next((check for check in checks if isinstance(check, AnswerCheck)), None)
    if answer and (expectation_problem((answer,)) or is_shown(answer, instruction)):
        return []
    allowed = [*survey.harmless.values()]
    allowed += [
        each for check in checks if isinstance(check, NothingElseCheck) for each in check.allow if each not in allowed
    ]
    fields = {
        "instruction": instruction,
        "skills": tuple(dict.fromkeys(skills)),
        "checks": (*(c for c in checks if not isinstance(c, NothingElseCheck)), NothingElseCheck(allow=tuple(allowed))),
        "solution": (*steps, Stop(answer=answer.values[0] if answer else None)),
        "difficulty": max(1, len(steps)),
    }
    return [Draft(survey.start.model_copy(update=fields), evidence)]


def is_askable(value: str) -> bool:
    """Whether a value is short, says one thing, and the same whenever and on whichever instance it is read."""
    is_drawn = any(looks_random(word) and "@" not in word for word in value.split())
    return (
        bool(re.fullmatch(r"[^()]*\w[^()]*", value))
        and len(value.split()) <= _MOST_WORDS
        and not _TIME.search(value)
        and not is_drawn
    )


def answer_check(value: str, others: Iterable[str] = (), mentions: Iterable[str] = ()) -> AnswerCheck:
    """`others` are values of the same sort. Those that cannot be taken for this one become its rivals."""
    kind: AnswerType = "money" if MONEY.fullmatch(value) else "number" if _NUMBER.fullmatch(value) else "text"
    bare = AnswerCheck(type=kind, expected=value, mentions=tuple(each for each in mentions if each))
    if kind != "text" or expectation_problem((bare,)):
        return bare
    distinct = (each for each in dict.fromkeys(others) if each and each.casefold() not in value.casefold())
    rivals = [each for each in distinct if not is_right(bare, each)]
    return bare.model_copy(update={"rivals": tuple(rivals[:MOST_RIVALS])})
