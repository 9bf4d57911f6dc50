"""The tools of one environment, with the count of their uses and what each use pays."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Annotated, Any

from pydantic import Field, FiniteFloat
from typing_extensions import TypedDict

from weblica.core.errors import InputError
from weblica.core.step_info import StepInfo
from weblica.env.tools.calls import MCP, MCP_FORM, Call, Result, Tool, clip_output, first_call, prompt
from weblica.env.tools.mcp import McpTool, without_secrets
from weblica.env.tools.running import PythonTool, ShellTool
from weblica.env.tools.sandbox import Sandbox
from weblica.env.tools.search import SearchTool

ToolSpec = str | Callable[[], Tool]
"""`python`, `shell`, `search:PATH_OR_URL`, `mcp:COMMAND_OR_URL`, or a function that makes a tool."""


class ToolOptions(TypedDict, total=False):
    """The options of `make` that are for tools. Only the caller gives them: no task and no stored run can."""

    tools: Sequence[ToolSpec]
    max_tool_uses: Annotated[int, Field(gt=0)]
    tool_reward: FiniteFloat
    tool_success_reward: FiniteFloat


class Toolbox:
    """Routes each call to its tool, counts the uses, and pays for them. Python and the shell share a sandbox."""

    def __init__(
        self, tools: Sequence[ToolSpec], max_tool_uses: int = 10, tool_reward: float = 0, tool_success_reward: float = 0
    ) -> None:
        sandbox = Sandbox()
        self._tools = [_make_tool(spec, sandbox) if isinstance(spec, str) else spec() for spec in tools]
        self.tags = tuple(tool.tag for tool in self._tools)
        if twice := [tag for tag in self.tags if tag != MCP and self.tags.count(tag) > 1]:
            raise InputError(f"The tool {twice[0]} is given twice. Give it once.")
        self.max_uses = max_tool_uses
        self._reward, self._success_reward = tool_reward, tool_success_reward
        self._uses = self._successes = 0

    @property
    def counts(self) -> StepInfo:
        """The uses and the successful uses so far, under GEM's names for `info`."""
        return {"tool_use_counter": self._uses, "tool_success_counter": self._successes}

    def begin(self) -> str:
        """Starts an episode that shares no file and no session with the last. Returns the manual."""
        self.close()
        self._uses = self._successes = 0
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            manuals = "\n".join(tool.begin() for tool in self._tools)
            names = [name for tool in self._tools if isinstance(tool, McpTool) for name in tool.functions]
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"Two MCP servers have a tool named {twice[0]}. Leave one of them out.")
            on_failure.pop_all()
        return prompt("tools", manuals=manuals, uses=self.max_uses)

    def find_call(self, reply: str, fenced_python: bool = False, on_page: bool = True) -> Call | None:
        """The reply's first call. None if it has none, or no use is left."""
        return first_call(reply, self.tags, fenced_python, on_page) if self._uses < self.max_uses else None

    def use(self, call: Call, reply: str) -> tuple[str, float, StepInfo]:
        """Runs a call. Returns the output, the reward and `info`."""
        tool = next((tool for tool in self._tools if tool.takes(call)), None)
        refusal = f"There is no tool {call.function!r:.80}." if call.function else f"Write a call as {MCP_FORM}."
        text, ok = tool.run(call) if tool else Result(refusal, ok=False)
        self._uses += 1
        self._successes += ok
        output = clip_output(text)
        if self._uses == self.max_uses:
            output += f"\n\n{prompt('spent')}"
        info: StepInfo = {"tool": call.function or call.tag, "tool_ok": ok, "parsed_action": reply[: call.end]}
        return output, float(self._reward + (self._success_reward if ok else 0)), info | self.counts

    def close(self) -> None:
        with ExitStack() as stack:
            for tool in self._tools:
                stack.callback(tool.close)


def make_toolbox(options: ToolOptions) -> Toolbox | None:
    """The toolbox that `make`'s options ask for, or None if they name no tool."""
    given: dict[str, Any] = {name: value for name, value in options.items() if name in ToolOptions.__annotations__}
    if not given.get("tools") and (idle := sorted(given.keys() - {"tools"})):
        raise InputError(f"The option {idle[0]} is for tools, and there are none. Add one, or leave it out.")
    return Toolbox(**given) if given.get("tools") else None


def check_tools(options: ToolOptions) -> None:
    """Starts each tool once, so that one that cannot work stops a job before it begins."""
    if toolbox := make_toolbox(options):
        with closing(toolbox):
            toolbox.begin()


def tool_names(tools: Sequence[ToolSpec]) -> str:
    """The tools' names without secrets, for a run's settings. No tool is ever started from them."""
    named = (getattr(spec, "func", spec) for spec in tools)
    return ", ".join(
        without_secrets(spec) if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__)
        for spec in named
    )


def _make_tool(spec: str, sandbox: Sandbox) -> Tool:
    kind, _, source = (part.strip() for part in spec.partition(":"))
    match kind.lower(), bool(source):
        case "python", False:
            return PythonTool(sandbox)
        case "shell", False:
            return ShellTool(sandbox)
        case "search", True:
            return SearchTool(source)
        case "mcp", True:
            return McpTool(source)
    raise InputError(f"There is no tool {spec!r:.60}. Give python, shell, search:PATH_OR_URL or mcp:COMMAND_OR_URL.")
