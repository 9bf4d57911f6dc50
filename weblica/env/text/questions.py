"""`math:` and `qa:`: one question, one reply."""

import re
import unicodedata
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from weblica.core.errors import WeblicaError
from weblica.core.extras import require
from weblica.env.text.base import TextTransition
from weblica.env.text.datasets import DatasetEnv, Problem, Source
from weblica.env.text.equivalence import is_equivalent
from weblica.env.text.replies import boxed, last_boxed, last_tagged, undressed

_DATA = Path(__file__).parent / "data"


def _listed(value: object) -> object:
    """SQuAD keeps its answers under `text`."""
    given = value.get("text", value) if isinstance(value, dict) else value
    return [
        str(one) if isinstance(one, bool) else one for one in (given if isinstance(given, list | tuple) else [given])
    ]


class Question(Problem):
    answer: Annotated[tuple[Annotated[str, Field(pattern=r"\S")], ...], BeforeValidator(_listed)] = Field(
        min_length=1, validation_alias=AliasChoices("answer", "answers", "golden_answers", "final_answer", "solution")
    )
    """Any of them is right."""


class _QuestionEnv(DatasetEnv[Question]):
    shape = Question
    form: str
    """How an answer is to be given."""
    _is_asked = False

    @abstractmethod
    def found_in(self, reply: str) -> str | None: ...

    @abstractmethod
    def agree(self, given: str, expected: str) -> bool: ...

    def pose(self) -> tuple[str, dict[str, Any]]:
        self._is_asked = True
        return f"{self.problem.question.strip()}\nGive your final answer as {self.form}.", {}

    def step(self, action: str) -> TextTransition:
        if not self._is_asked:
            raise WeblicaError("No episode is running. Call reset() first.")
        self._is_asked = False
        if (given := self.found_in(action)) is None:
            error = f"The reply has no {self.form}."
            return error, 0.0, True, False, {"success": False, "error": error}
        right = any(self.agree(given, expected) for expected in self.problem.answer)
        return "Right." if right else "Wrong.", float(right), True, False, {"success": right, "answer": given}


class MathEnv(_QuestionEnv):
    """A maths problem. Any equivalent answer is right."""

    sample, form = _DATA / "math.jsonl", boxed("answer")

    def __init__(self, source: Source, **options: Any) -> None:
        require("math", "Judging maths", "math_verify")
        super().__init__(source, **options)

    def found_in(self, reply: str) -> str | None:
        return last_boxed(reply)

    def agree(self, given: str, expected: str) -> bool:
        return is_equivalent(given, _result(expected))

    def solve(self) -> str:
        return boxed(_result(self.problem.answer[0]))


class QaEnv(_QuestionEnv):
    """A question with a short answer. Case, punctuation, articles and spacing do not count."""

    sample, form = _DATA / "qa.jsonl", "<answer>answer</answer>"

    def found_in(self, reply: str) -> str | None:
        box = last_boxed(reply)
        return last_tagged(reply) or (box and undressed(box))

    def agree(self, given: str, expected: str) -> bool:
        return _plain(given) == _plain(expected)

    def solve(self) -> str:
        return f"<answer>{self.problem.answer[0]}</answer>"


def _result(solution: str) -> str:
    """A worked solution has it in a box, as in MATH, or after ####, as in GSM8K."""
    return last_boxed(solution) or solution.rpartition("####")[2].strip().removeprefix("$").removesuffix("$")


def _plain(answer: str) -> str:
    """An answer that is nothing but an article or punctuation stays, or all such would be one."""
    folded = unicodedata.normalize("NFKC", answer).casefold()
    bare = "".join(letter for letter in folded if unicodedata.category(letter)[0] not in "PS").split()
    return " ".join([word for word in bare if not re.fullmatch("a|an|the", word)] or bare or folded.split())
