"""`terminal:` is a shell in a scratch folder, with a check at the end."""

from pathlib import Path
from typing import Any

from pydantic import Field

from weblica.core.errors import BrokenCheck
from weblica.env.text.base import MOST_TURNS, TextTransition, unreadable, within
from weblica.env.text.datasets import DatasetEnv, Problem, Source
from weblica.env.text.replies import last_tagged
from weblica.env.tools.calls import clipped, fenced, first_call, prompt
from weblica.env.tools.running import in_short, told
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

    def __init__(self, source: Source, *, max_turns: int = 20, **options: Any) -> None:
        require_sandbox()
        super().__init__(source, **options)
        self.max_turns, self._sandbox = within("max_turns", max_turns, 1, MOST_TURNS), Sandbox()
        self._outputs: list[str] = []

    def pose(self) -> tuple[str, dict[str, Any]]:
        self.close()
        self._outputs, limits = [], self._sandbox.limits
        if not (ran := self._sandbox.shell(f"set -e\n{self.problem.setup}")).ok:
            raise BrokenCheck(f"The task's setup fails: {in_short(ran, limits)} Mend it.")
        return prompt("terminal", question=self.problem.question, turns=self.max_turns, seconds=limits.seconds), {}

    def respond(self, reply: str) -> TextTransition:
        block = first_call(reply, ("shell",)) or next(fenced(reply, "bash", "sh", "shell", ""), None)
        if not block:
            if (answer := last_tagged(reply)) is not None:
                return self._checked(answer, out_of_turns=False)
            self.close()
            return unreadable("command and no answer")
        self._outputs.append(clipped(told(self._sandbox.shell(block.text), self._sandbox.limits).text))
        if len(self._outputs) >= self.max_turns:
            return self._checked("", out_of_turns=True)
        return self._outputs[-1], 0.0, False, False, {"parsed_action": reply[: block.end]}

    def solve(self) -> str:
        if not self.problem.solution:
            return super().solve()
        return f"<answer>{self._outputs[-1]}</answer>" if self._outputs else f"```bash\n{self.problem.solution}\n```"

    def close(self) -> None:
        super().close()
        self._sandbox.close()

    def _checked(self, answer: str, out_of_turns: bool) -> TextTransition:
        ran = self._sandbox.shell(f"set -e\nANSWER=$(cat)\n{self.problem.check}", stdin=answer)
        self.close()
        if ran.ok:
            return "The check passes.", 1.0, True, False, {"success": True}
        info = {"success": False, "reason": f"The check fails: {in_short(ran, self._sandbox.limits)}"}
        return "The check fails.", 0.0, not out_of_turns, out_of_turns, info
