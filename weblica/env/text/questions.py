"""`math:` and `qa:`: one question, one reply."""

import math
from abc import abstractmethod
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from weblica.core.extras import require
from weblica.env.text.answers import ANSWER_FORM, boxed, is_equivalent, is_match, last_boxed, last_tagged, strip_latex
from weblica.env.text.base import TextTransition, format_error
from weblica.env.text.datasets import DatasetEnv, Problem, Source

_DATA = Path(__file__).parent / "data"
_IN_VERL = AliasPath("reward_model", "ground_truth")


def _as_answers(value: object) -> list[object]:
    """A cell as a list of answers. SQuAD keeps them under `text`."""
    given = value.get("text", value) if isinstance(value, dict) else value
    return list(map(_as_written, given if isinstance(given, list | tuple) else [given]))


def _as_written(answer: object) -> object:
    """An answer as a person would write it: 0.00001 for 1e-05, 1945 for 1945.0, and nothing for a table's NaN."""
    if answer is None or (isinstance(answer, float) and math.isnan(answer)):
        return ""
    if isinstance(answer, float):
        return f"{Decimal(repr(answer)).normalize():f}"
    return str(answer) if isinstance(answer, bool) else answer


class QaProblem(Problem):
    """A question and its accepted answers."""

    answer: Annotated[tuple[Annotated[str, Field(pattern=r"\S")], ...], BeforeValidator(_as_answers)] = Field(
        min_length=1,
        validation_alias=AliasChoices("answer", "answers", "golden_answers", "final_answer", _IN_VERL, "solution"),
    )


class _QuestionEnv(DatasetEnv[QaProblem]):
    """Asks one question, and pays 1 for any of its accepted answers."""

    problem_type = QaProblem
    form: str
    """How an answer is to be given."""

    @abstractmethod
    def extract_answer(self, reply: str) -> str | None:
        """The reply's final answer, or None if it has none."""

    @abstractmethod
    def is_correct(self, given: str, expected: str) -> bool:
        """Whether the given answer means the same as an accepted one."""

    def pose(self) -> tuple[str, dict[str, Any]]:
        return f"{self.problem.question.strip()}\nGive your final answer as {self.form}.", {}

    def respond(self, reply: str) -> TextTransition:
        if (given := self.extract_answer(reply)) is None:
            return format_error(self.form, 0.0)
        right = any(self.is_correct(given, expected) for expected in self.problem.answer)
        return "Right." if right else "Wrong.", float(right), True, False, {"success": right, "answer": given}


class MathEnv(_QuestionEnv):
    """A maths problem. Any equivalent answer is right."""

    sample = _DATA / "math.jsonl"
    form = boxed("answer")

    def __init__(self, source: Source, **options: Any) -> None:
        require("math", "Judging maths", "math_verify")
        super().__init__(source, **options)

    def extract_answer(self, reply: str) -> str | None:
        return last_boxed(reply)

    def is_correct(self, given: str, expected: str) -> bool:
        return is_equivalent(given, _final_answer(expected))

    def solve(self) -> str:
        return boxed(_final_answer(self.problem.answer[0]))


class QaEnv(_QuestionEnv):
    """A question with a short answer."""

    sample = _DATA / "qa.jsonl"
    form = ANSWER_FORM

    def extract_answer(self, reply: str) -> str | None:
        box = last_boxed(reply)
        return last_tagged(reply) or (box and strip_latex(box))

    def is_correct(self, given: str, expected: str) -> bool:
        return is_match(given, expected)

    def solve(self) -> str:
        return f"<answer>{self.problem.answer[0]}</answer>"


def _final_answer(solution: str) -> str:
    """The result of a worked solution: its last box, as in MATH, or what follows ####, as in GSM8K."""
    return last_boxed(solution) or solution.rpartition("####")[2].strip().removeprefix("$").removesuffix("$")
