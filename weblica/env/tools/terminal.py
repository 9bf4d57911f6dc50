"""`terminal:` is a shell in a scratch folder, with a check at the end."""

from pathlib import Path
from typing import Any

from pydantic import Field

from weblica.core.errors import BrokenCheck, WeblicaError
from weblica.env.text.base import UNREADABLE, TextTransition
from weblica.env.text.datasets import DatasetEnv, Problem, Source
from weblica.env.text.game import MOST_TURNS, within
from weblica.env.text.replies import last_tagged
from weblica.env.tools.calls import clipped, fenced, first_call, prompt
from weblica.env.tools.running import told
from weblica.env.tools.sandbox import Sandbox, require_sandbox


class TerminalProblem(Problem):
    """The scripts are for bash, and run in the sandbox."""

    setup: str = ""
    check: str = Field(pattern=r"\S")
    """It runs with `set -e`, and passes with status 0. The model's answer is in $ANSWER."""
    solution: str | None = None
    """What it prints is its answer."""


class TerminalEnv(DatasetEnv[TerminalProblem]):
    """The check enters the sandbox only when every process of the model's is gone."""

    shape = TerminalProblem
    sample = Path(__file__).with_name("samples") / "terminal.jsonl"
    runs_code = True
    _is_asked = False

    def __init__(self, source: Source, *, max_turns: int = 20, **options: Any) -> None:
        require_sandbox()
        super().__init__(source, **options)
        self.max_turns, self._sandbox = within("max_turns", max_turns, 1, MOST_TURNS), Sandbox()
        self._outputs: list[str] = []

    def pose(self) -> tuple[str, dict[str, Any]]:
        self.close()
        self._outputs, limits = [], self._sandbox.limits
        if not (ran := self._sandbox.shell(f"set -e\n{self.problem.setup}")).ok:
            raise BrokenCheck(f"The task's setup fails: {' '.join(told(ran, limits).text.split()):.300} Mend it.")
        self._is_asked = True
        return prompt("terminal", question=self.problem.question, turns=self.max_turns, seconds=limits.seconds), {}

    def step(self, action: str) -> TextTransition:
        if not self._is_asked:
            raise WeblicaError("No episode is running. Call reset() first.")
        block = first_call(action, ("shell",)) or next(fenced(action, "bash", "sh", "shell", ""), None)
        if not block:
            if (answer := last_tagged(action)) is not None:
                return self._checked(answer, out_of_turns=False)
            self.close()
            why = "The reply has neither a command nor an answer."
            return why, UNREADABLE, True, False, {"success": False, "error": why}
        self._outputs.append(clipped(told(self._sandbox.shell(block.text), self._sandbox.limits).text))
        if len(self._outputs) >= self.max_turns:
            return self._checked("", out_of_turns=True)
        return self._outputs[-1], 0.0, False, False, {"parsed_action": action[: block.end]}

    def solve(self) -> str:
        if not self.problem.solution:
            return super().solve()
        return f"<answer>{self._outputs[-1]}</answer>" if self._outputs else f"```bash\n{self.problem.solution}\n```"

    def close(self) -> None:
        self._is_asked = False
        self._sandbox.close()

    def _checked(self, answer: str, out_of_turns: bool) -> TextTransition:
        passed = self._sandbox.shell(f"set -e\nANSWER=$(cat)\n{self.problem.check}", stdin=answer).ok
        self.close()
        said = "The check passes." if passed else "The check fails."
        return said, float(passed), passed or not out_of_turns, out_of_turns and not passed, {"success": passed}
