"""The Python and shell tools."""

import textwrap

from weblica.env.tools.calls import Call, Result, Tool, code_blocks, prompt
from weblica.env.tools.sandbox import CommandResult, Limits, Sandbox


class _Sandboxed(Tool):
    """A tool that runs commands in a sandbox."""

    def __init__(self, sandbox: Sandbox | None = None) -> None:
        """Tools that share a sandbox share their files."""
        self.sandbox = sandbox or Sandbox()

    def begin(self) -> str:
        self.sandbox.start()
        return prompt(self.tag, seconds=f"{self.sandbox.limits.seconds:g}")

    def close(self) -> None:
        self.sandbox.close()


class PythonTool(_Sandboxed):
    """Runs the program in `<python>`, in a sandbox."""

    tag = "python"

    def run(self, call: Call) -> Result:
        code = (
            next(code_blocks(call.text, "python", "py", ""), call).text if call.text.strip()[:3] == "```" else call.text
        )
        return describe_result(self.sandbox.python("-", stdin=textwrap.dedent(code)), self.sandbox.limits)


class ShellTool(_Sandboxed):
    """Runs the command in `<shell>` with bash, in a sandbox."""

    tag = "shell"

    def run(self, call: Call) -> Result:
        return describe_result(self.sandbox.shell(call.text), self.sandbox.limits)


def describe_result(ran: CommandResult, limits: Limits) -> Result:
    """A command's output and how it ended, as the model sees them."""
    endings = {
        "time": f"[Stopped after {limits.seconds:g} seconds.]",
        "memory": f"[Stopped for using more than {limits.memory_mb} MB of memory.]",
        "output": "[Stopped for printing too much.]",
        None: f"[Exit status {ran.status}.]" if ran.status else "",
    }
    parts = (ran.stdout.rstrip(), ran.stderr.rstrip(), endings[ran.limit])
    return Result("\n".join(filter(None, parts)) or "[Nothing was printed.]", ran.ok)


def summarize_result(ran: CommandResult, limits: Limits) -> str:
    """The end of a command's output, where an error is, in one line for a person."""
    return " ".join(describe_result(ran, limits).text.split())[-300:]
