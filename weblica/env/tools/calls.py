"""What a tool is, and how a reply calls one. The spelling is GEM's."""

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
"""Characters of a tool's output."""

_MCP_CALL = re.compile(r"\s*<tool_name>([^<]*)</tool_name>\s*(?:<arguments>(.*)</arguments>\s*)?", re.DOTALL)


class Call(NamedTuple):
    start: int
    end: int
    """Its place in the reply."""
    tag: str
    text: str
    function: str = ""
    """Which of an MCP server's tools."""


class Result(NamedTuple):
    text: str
    ok: bool = True


class Tool(ABC):
    """It serves one environment. A failure that is not the model's fault is an `EnvError`."""

    tag: str
    """A reply calls it with <tag>text</tag>."""

    @abstractmethod
    def begin(self) -> str:
        """Starts an episode, and tells a model how to call it, in a line that begins with <tag>."""

    @abstractmethod
    def run(self, call: Call) -> Result: ...

    def takes(self, call: Call) -> bool:
        return call.tag == self.tag

    def close(self) -> None:
        """Ends an episode. Another may begin."""
        return


def offered(manual: str) -> tuple[str, ...]:
    """The tags of the tools that it describes."""
    return tuple(re.findall(r"^<(\w+)>", manual, re.MULTILINE))


def first_call(reply: str, tags: tuple[str, ...], fenced_python: bool = False, on_page: bool = True) -> Call | None:
    """On a page, Qwen's models put their actions in MCP's tag too, so there only GEM's form is a call."""
    calls = [call for tag in tags if (call := _tagged_call(reply, tag, on_page))]
    if fenced_python and "python" in tags:
        calls += [block._replace(tag="python") for block in code_blocks(reply, "python", "py")]
    return min(calls, default=None)


def code_blocks(reply: str, *languages: str) -> Iterator[Call]:
    """Markdown's blocks of code in these languages."""
    opening = None
    for fence in re.finditer(r"```(\w*)[ \t]*\r?$", reply, re.MULTILINE):
        if fence[1] or not opening:
            opening = fence
            continue
        if opening[1].lower() in languages:
            yield Call(opening.start(), fence.end(), opening[1], reply[opening.end() + 1 : fence.start()])
        opening = None


def clip_output(text: str) -> str:
    """Its start and its end, where an error is."""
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
    """If it is not in that either, it names no function."""
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        given = json.loads(call.text, strict=False)
        function, arguments = str(given["name"]), given.get("arguments") or {}
        return call._replace(text=arguments if isinstance(arguments, str) else json.dumps(arguments), function=function)
    return call
