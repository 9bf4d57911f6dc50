"""The Python and shell tools."""

import textwrap

from weblica.env.tools.calls import Call, Result, Tool, code_blocks, prompt
from weblica.env.tools.sandbox import CommandResult, Limits, Sandbox


class _Sandboxed(Tool):
    def __init__(self, sandbox: Sandbox | None = None) -> None:
        """Tools that share a sandbox share their files."""
        self.sandbox = sandbox or Sandbox()

    def begin(self) -> str:
        self.sandbox.start()
        return prompt(self.tag, seconds=f"{self.sandbox.limits.seconds:g}")

    def close(self) -> None:
        self.sandbox.close()


class PythonTool(_Sandboxed):
    tag = "python"

    def run(self, call: Call) -> Result:
        code = (
            next(code_blocks(call.text, "python", "py", ""), call).text if call.text.strip()[:3] == "```" else call.text
        )
        return describe_result(self.sandbox.python("-", stdin=textwrap.dedent(code)), self.sandbox.limits)


class ShellTool(_Sandboxed):
    tag = "shell"

    def run(self, call: Call) -> Result:
        return describe_result(self.sandbox.shell(call.text), self.sandbox.limits)


def describe_result(ran: CommandResult, limits: Limits) -> Result:
    """What a model is told of a command."""
    endings = {
        "time": f"[Stopped after {limits.seconds:g} seconds.]",
        "memory": f"[Stopped for using more than {limits.memory_mb} MB of memory.]",
        "output": "[Stopped for printing too much.]",
        None: f"[Exit status {ran.status}.]" if ran.status else "",
    }
    parts = (ran.stdout.rstrip(), ran.stderr.rstrip(), endings[ran.limit])
    return Result("\n".join(filter(None, parts)) or "[Nothing was printed.]", ran.ok)


def summarize_result(ran: CommandResult, limits: Limits) -> str:
    """One line for a person. The error is at the end."""
    return " ".join(describe_result(ran, limits).text.split())[-300:]
