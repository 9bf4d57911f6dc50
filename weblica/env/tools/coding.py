"""`code:` asks for a program, and runs its tests in the sandbox."""

import ast
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, JsonValue, field_validator, model_validator

from weblica.core.errors import WeblicaError
from weblica.env.text.base import UNREADABLE, TextTransition
from weblica.env.text.datasets import DatasetEnv, Problem, Source
from weblica.env.tools.calls import fenced, prompt
from weblica.env.tools.sandbox import Limits, Sandbox, require_sandbox, script

# The sets that name a function wrap some of the expected values in a list, and not others.
_CALLS = """
import json
for arguments, expected in json.loads({cases!r}):
    returned = json.loads(json.dumps({name}(*arguments)))
    assert expected in (returned, [returned])
"""


class Cases(BaseModel):
    """What a program reads and must print. With `fn_name`, what that function is given and must return."""

    inputs: list[JsonValue] = Field(min_length=1)
    outputs: list[JsonValue]
    fn_name: str | None = Field(None, pattern=r"^\w*$")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.inputs) != len(self.outputs):
            raise ValueError("give as many outputs as inputs")
        return self


class CodeProblem(Problem):
    tests: Cases | str = Field(validation_alias=AliasChoices("tests", "test", "test_list", "input_output"))
    """As a text, they are Python that calls the solution's functions."""
    entry_point: str | None = None
    example: str | None = None
    solution: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_mbpp(cls, row: Any) -> Any:
        """Only the first of its tests tells the function's name."""
        if isinstance(row, dict) and isinstance(listed := row.get("test_list"), list) and listed:
            tests = [*(row.get("test_imports") or ()), *listed]
            return {"question": row.get("text", row.get("prompt")), "example": listed[0], "tests": tests} | row
        return row

    @field_validator("tests", mode="before")
    @classmethod
    def _read(cls, tests: Any) -> Cases | str:
        with suppress(TypeError, ValueError):
            tests = json.loads(tests)
        if isinstance(tests, list) and all(isinstance(line, str) for line in tests):
            tests = "\n".join(tests)
        elif isinstance(tests, list) and all(isinstance(case, dict) for case in tests):
            tests = {f"{side}s": [case.get(side, "") for case in tests] for side in ("input", "output")}
        if not isinstance(tests, str):
            return Cases.model_validate(tests)
        if not (_is_python(tests) and tests.strip()):
            raise ValueError('give Python that asserts, or {"inputs": [...], "outputs": [...]}')
        return tests

    @property
    def form(self) -> str:
        name = self.tests.fn_name if isinstance(self.tests, Cases) else self.entry_point
        if isinstance(self.tests, Cases) and not name:
            return "Write a Python program that reads standard input and prints the answer."
        wanted = f"Write the Python function {name}." if name else "Write it in Python."
        return f"{wanted} It must pass `{self.example}`." if self.example else wanted


class CodeEnv(DatasetEnv[CodeProblem]):
    """The last block of code in the reply gets 1 if it passes every test."""

    shape = CodeProblem
    sample = Path(__file__).with_name("samples") / "code.jsonl"
    runs_code = True
    _is_asked = False

    def __init__(self, source: Source, **options: Any) -> None:
        require_sandbox()
        super().__init__(source, **options)

    def pose(self) -> tuple[str, dict[str, Any]]:
        self._is_asked = True
        return prompt("code", question=self.problem.question.strip(), form=self.problem.form), {}

    def step(self, action: str) -> TextTransition:
        if not self._is_asked:
            raise WeblicaError("No episode is running. Call reset() first.")
        self._is_asked = False
        if not (blocks := list(fenced(action, "python", "python3", "py")) or list(fenced(action, ""))):
            why = "There is no block of code in the reply."
            return why, UNREADABLE, True, False, {"success": False, "error": why}
        passed = passes(blocks[-1].text, self.problem)
        return "All tests pass." if passed else "A test fails.", float(passed), True, False, {"success": passed}

    def solve(self) -> str:
        return f"```python\n{self.problem.solution}\n```" if self.problem.solution else super().solve()


def passes(code: str, problem: CodeProblem) -> bool:
    tests, entry = problem.tests, problem.entry_point
    if isinstance(tests, Cases):
        cases = list(zip(tests.inputs, tests.outputs, strict=True))
        if not (entry := tests.fn_name):
            return _prints(code, [(_as_text(given), _as_text(expected)) for given, expected in cases])
        tests = _CALLS.format(cases=json.dumps(cases), name=entry)
    # A question that is itself code, as in HumanEval, has imports and helpers that both sides count on.
    preamble = problem.question if f"def {entry}(" in problem.question and _is_python(problem.question) else ""
    given = json.dumps({"code": code, "tests": tests, "entry_point": entry, "preamble": preamble})
    with Sandbox() as sandbox:
        return sandbox.python("-I", "-c", script("examiner.py"), stdin=given).ok


def _prints(code: str, cases: list[tuple[str, str]]) -> bool:
    """What is expected never enters the sandbox."""
    room = Limits.output_bytes + 2 * max(len(expected.encode(errors="replace")) for _, expected in cases)
    with Sandbox(Limits(output_bytes=room)) as sandbox:
        sandbox.shell("cat > solution.py", stdin=code)
        runs = ((sandbox.python("solution.py", stdin=given), expected) for given, expected in cases)
        return all(ran.ok and _lines(ran.stdout) == _lines(expected) for ran, expected in runs)


def _as_text(value: JsonValue) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)


def _lines(text: str) -> Iterable[str]:
    return [line.rstrip() for line in text.strip().splitlines()]


def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
