"""`terminal:` is a shell in a scratch folder, with a check at the end."""

from pathlib import Path
from typing import Any

from pydantic import Field

from weblica.core.errors import BrokenCheck
from weblica.env.text.answers import last_tagged
from weblica.env.text.base import MAX_TURNS, TextTransition, checked_int, format_error
from weblica.env.text.datasets import DatasetEnv, Problem, Source
from weblica.env.tools.calls import clip_output, code_blocks, first_call, prompt
from weblica.env.tools.running import describe_result, summarize_result
from weblica.env.tools.sandbox import Sandbox, require_sandbox


class TerminalProblem(Problem):
    """A task for a shell. Its `setup`, `check` and `solution` are bash scripts, which run in the sandbox."""

    setup: str = ""
    check: str = Field(pattern=r"\S")
    """Runs with `set -e`, and passes with status 0. The model's answer is in $ANSWER."""
    solution: str | None = None
    """Solves the task, and prints the answer."""


class TerminalEnv(DatasetEnv[TerminalProblem]):
    """Gives a model a shell. The check enters the sandbox only when every process of the model's is gone."""

    problem_type = TerminalProblem
    sample = Path(__file__).with_name("samples") / "terminal.jsonl"
    runs_code = True

    def __init__(self, source: Source, *, max_turns: int = 20, **options: Any) -> None:
        require_sandbox()
        super().__init__(source, **options)
        self.max_turns = checked_int("max_turns", max_turns, 1, MAX_TURNS)
        self._sandbox = Sandbox()

    def pose(self) -> tuple[str, dict[str, Any]]:
        self.close()
        self._outputs: list[str] = []
        limits = self._sandbox.limits
        if not (ran := self._sandbox.shell(f"set -e\n{self.problem.setup}")).ok:
            raise BrokenCheck(f"The task's setup fails: {summarize_result(ran, limits)} Mend it.")
        return prompt("terminal", question=self.problem.question, turns=self.max_turns, seconds=limits.seconds), {}

    def respond(self, reply: str) -> TextTransition:
        block = first_call(reply, ("shell",)) or next(code_blocks(reply, "bash", "sh", "shell", ""), None)
        if not block:
            if (answer := last_tagged(reply)) is not None:
                return self._run_check(answer, out_of_turns=False)
            self.close()
            return format_error("command and no answer")
        self._outputs.append(clip_output(describe_result(self._sandbox.shell(block.text), self._sandbox.limits).text))
        if len(self._outputs) >= self.max_turns:
            return self._run_check("", out_of_turns=True)
        return self._outputs[-1], 0.0, False, False, {"parsed_action": reply[: block.end]}

    def solve(self) -> str:
        if not self.problem.solution:
            return super().solve()
        return f"<answer>{self._outputs[-1]}</answer>" if self._outputs else f"```bash\n{self.problem.solution}\n```"

    def close(self) -> None:
        super().close()
        self._sandbox.close()

    def _run_check(self, answer: str, out_of_turns: bool) -> TextTransition:
        ran = self._sandbox.shell(f"set -e\nANSWER=$(cat)\n{self.problem.check}", stdin=answer)
        self.close()
        if ran.ok:
            return "The check passes.", 1.0, True, False, {"success": True}
        info = {"success": False, "reason": f"The check fails: {summarize_result(ran, self._sandbox.limits)}"}
        return "The check fails.", 0.0, not out_of_turns, out_of_turns, info
