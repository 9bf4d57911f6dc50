"""The base class of tools, and the parser of the calls in a reply. The syntax is GEM's."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from weblica.core.prompts import filled

MCP = "tool_call"
MCP_FORM = '<tool_call><tool_name>NAME</tool_name><arguments>{"argument": "value"}</arguments></tool_call>'
MAX_OUTPUT_CHARACTERS = 4000

_MCP_CALL = re.compile(r"\s*<tool_name>([^<]*)</tool_name>\s*(?:<arguments>(.*)</arguments>\s*)?", re.DOTALL)


class Call(NamedTuple):
    """A tool call or a block of code, which stands from `start` to `end` in a reply."""

    start: int
    end: int
    tag: str
    text: str
    function: str = ""
    """The name of the tool, in a call to an MCP server."""


class Result(NamedTuple):
    """A tool's output for the model, and whether the call succeeded."""

    text: str
    ok: bool = True


class Tool(ABC):
    """A tool of one environment. It raises `EnvError` for a failure that is not the model's fault."""

    tag: str
    """A reply calls it with <tag>text</tag>."""

    @abstractmethod
    def begin(self) -> str:
        """Starts an episode. Returns how to call the tool, for the model, in a line that begins with <tag>."""

    @abstractmethod
    def run(self, call: Call) -> Result:
        """Carries out a call."""

    def takes(self, call: Call) -> bool:
        return call.tag == self.tag

    def close(self) -> None:  # noqa: B027 - a tool need not have anything to close
        """Ends an episode. Another may begin."""


def offered_tags(manual: str) -> tuple[str, ...]:
    """The tags of the tools that a manual describes."""
    return tuple(re.findall(r"^<(\w+)>", manual, re.MULTILINE))


def first_call(reply: str, tags: tuple[str, ...], fenced_python: bool = False, on_page: bool = True) -> Call | None:
    """The first call in a reply. On a page Qwen's form is not one, since those models write their actions so."""
    calls = [call for tag in tags if (call := _tagged_call(reply, tag, on_page))]
    if fenced_python and "python" in tags:
        calls += [block._replace(tag="python") for block in code_blocks(reply, "python", "py")]
    return min(calls, default=None)


def code_blocks(reply: str, *languages: str) -> Iterator[Call]:
    """The fenced Markdown blocks in these languages."""
    opening = None
    for fence in re.finditer(r"```(\w*)[ \t]*\r?$", reply, re.MULTILINE):
        if fence[1] or not opening:
            opening = fence
            continue
        if opening[1].lower() in languages:
            yield Call(opening.start(), fence.end(), opening[1], reply[opening.end() + 1 : fence.start()])
        opening = None


def clip_output(text: str) -> str:
    """Leaves out the middle of a long output. The end stays, since an error is printed there."""
    if (extra := len(text) - MAX_OUTPUT_CHARACTERS) <= 0:
        return text
    return f"{text[: MAX_OUTPUT_CHARACTERS // 2]}\n[{extra} characters left out]\n{text[-MAX_OUTPUT_CHARACTERS // 2 :]}"


def prompt(name: str, **values: object) -> str:
    return filled(__package__, f"prompts/{name}.txt", **values)


def _tagged_call(reply: str, tag: str, on_page: bool) -> Call | None:
    opening, closing = f"<{tag}>", f"</{tag}>"
    if (first := reply.find(opening)) < 0 or (end := reply.find(closing, first)) < 0:
        return None
    call = Call(first, end + len(closing), tag, reply[first + len(opening) : end])
    if tag != MCP:
        return call
    if named := _MCP_CALL.fullmatch(call.text):
        return call._replace(text=named[2] or "", function=named[1].strip())
    return None if on_page else _qwen_call(call)


def _qwen_call(call: Call) -> Call:
    """Reads a call in Qwen's JSON form. One that cannot be read comes back with no function."""
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        given = json.loads(call.text, strict=False)
        function, arguments = str(given["name"]), given.get("arguments") or {}
        return call._replace(text=arguments if isinstance(arguments, str) else json.dumps(arguments), function=function)
    return call
