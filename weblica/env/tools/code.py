"""`code:` asks for a program, and runs its tests in the sandbox."""

import ast
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, JsonValue, field_validator, model_validator

from weblica.env.text.base import TextTransition, format_error
from weblica.env.text.datasets import DatasetEnv, Problem, Source
from weblica.env.tools.calls import code_blocks, prompt
from weblica.env.tools.running import summarize_result
from weblica.env.tools.sandbox import Limits, Sandbox, require_sandbox, script

# The sets that name a function wrap some of the expected values in a list, and not others.
_CALLS = """
import json
for arguments, expected in json.loads({cases!r}):
    returned = json.loads(json.dumps({name}(*arguments)))
    assert expected in (returned, [returned]), (arguments, returned)
"""


class Cases(BaseModel):
    """Test cases: what a program reads and must print, or what the function `fn_name` is given and must return."""

    inputs: list[JsonValue] = Field(min_length=1)
    outputs: list[JsonValue]
    fn_name: str | None = Field(None, pattern=r"^\w*$")

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.inputs) != len(self.outputs):
            raise ValueError("give as many outputs as inputs")
        return self


class CodeProblem(Problem):
    """A programming problem and its tests."""

    tests: Cases | str = Field(validation_alias=AliasChoices("tests", "test", "test_list", "input_output"))
    """Cases, or Python source that calls the solution's functions."""
    entry_point: str | None = None
    example: str | None = None
    solution: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_mbpp(cls, row: Any) -> Any:
        """Reads a row of MBPP. Its first test is shown as an example, since nothing else names the function."""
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
        if not _can_fail(tests):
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
    """Asks for a program, and pays 1 if the reply's last block of code passes every test."""

    problem_type = CodeProblem
    sample = Path(__file__).with_name("samples") / "code.jsonl"
    runs_code = True

    def __init__(self, source: Source, **options: Any) -> None:
        require_sandbox()
        super().__init__(source, **options)

    def pose(self) -> tuple[str, dict[str, Any]]:
        return prompt("code", question=self.problem.question.strip(), form=self.problem.form), {}

    def respond(self, reply: str) -> TextTransition:
        if not (blocks := list(code_blocks(reply, "python", "python3", "py")) or list(code_blocks(reply, ""))):
            return format_error("block of code")
        if reason := run_tests(blocks[-1].text, self.problem):
            return "A test fails.", 0.0, True, False, {"success": False, "reason": reason}
        return "All tests pass.", 1.0, True, False, {"success": True}

    def solve(self) -> str:
        return f"```python\n{self.problem.solution}\n```" if self.problem.solution else super().solve()


def run_tests(code: str, problem: CodeProblem) -> str | None:
    """Why the code does not pass, or None if it does."""
    tests, entry = problem.tests, problem.entry_point
    if isinstance(tests, Cases):
        cases = list(zip(tests.inputs, tests.outputs, strict=True))
        entry = tests.fn_name
        if not entry:
            return _run_stdio_cases(code, [(_as_text(given), _as_text(expected)) for given, expected in cases])
        tests = _CALLS.format(cases=json.dumps(cases), name=entry)
    # A question that is itself code, as in HumanEval, has imports and helpers that both sides count on.
    preamble = problem.question if f"def {entry}(" in problem.question and _nodes(problem.question) else ""
    given = json.dumps({"code": code, "tests": tests, "entry_point": entry, "preamble": preamble})
    with Sandbox() as sandbox:
        ran = sandbox.python("-I", "-c", script("test_runner.py"), stdin=given)
        return None if ran.ok else summarize_result(ran, sandbox.limits)


def _run_stdio_cases(code: str, cases: list[tuple[str, str]]) -> str | None:
    """Why the program's output is wrong, or None. The expected output never enters the sandbox."""
    output_limit = Limits.output_bytes + 2 * max(len(expected.encode(errors="replace")) for _, expected in cases)
    with Sandbox(Limits(output_bytes=output_limit)) as sandbox:
        sandbox.shell("cat > solution.py", stdin=code)
        for given, expected in cases:
            ran = sandbox.python("solution.py", stdin=given)
            if not ran.ok or _lines(ran.stdout) != _lines(expected):
                return f"For {given!r:.80} it must print {expected!r:.80}, and gives: {summarize_result(ran, sandbox.limits)}"
    return None


def _as_text(value: JsonValue) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.strip().splitlines()]


def _nodes(text: str) -> list[ast.AST]:
    """The nodes of the text's syntax tree, or none if it is not Python."""
    try:
        return list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _can_fail(tests: str) -> bool:
    """Whether the tests can fail. A bare comparison is a forgotten `assert`, so tests with one do not count."""
    nodes = _nodes(tests)
    if any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare) for node in nodes):
        return False
    called = (ast.unparse(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call))
    has_statement = any(isinstance(node, ast.Assert | ast.Raise) for node in nodes)
    return has_statement or any(name.startswith(("assert", "raises", "fail", "exit")) for name in called)
