"""Reads what a page shows: its text, its accessibility tree and its controls."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from weblica.browser import scripts
from weblica.browser.process.devtools import CommandError, Params
from weblica.browser.tab import Tab
from weblica.browser.window import Window
from weblica.core.observation import Mark

_SKIPPED_ROLES = ("none", "generic", "InlineTextBox", "LineBreak", "LabelText", "ListMarker", "MenuListPopup")
_STATES = ("checked", "selected", "expanded", "pressed", "disabled", "focused", "level")


async def read_text(window: Window) -> tuple[str, str, str]:
    """The URL, the title, and the visible text of all frames."""
    tab = window.tab
    documents = []
    for frame in await _frames(tab):
        with suppress(CommandError, KeyError):
            documents.append(await tab.evaluate(scripts.call("text"), tab.worlds[frame]))
    if not documents:
        return "about:blank", "", ""
    url = documents[0]["url"]
    if url.startswith("chrome-error:"):
        history = await tab.cdp.send("Page.getNavigationHistory")
        url = history["entries"][history["currentIndex"]]["url"]
    return url, documents[0]["title"], "\n".join(document["text"] for document in documents if document["text"])


async def read_tree(window: Window) -> str:
    """The accessibility tree of all frames. One node a line, indented: `role "name" [states]`."""
    lines: list[str] = []
    tab = window.tab
    for frame in await _frames(tab):
        with suppress(CommandError):
            nodes = (await tab.cdp.send("Accessibility.getFullAXTree", frameId=frame))["nodes"]
            lines += _tree_lines({node["nodeId"]: node for node in nodes}, nodes[0])
    return "\n".join(lines)


async def read_marks(window: Window) -> tuple[Mark, ...]:
    """The controls that can be seen and hit, numbered from 1."""
    marks: list[Mark] = []
    tab = window.tab
    for frame in await _frames(tab):
        with suppress(CommandError, KeyError):
            left, top = await _corner(tab, frame)
            for found in json.loads(await tab.evaluate(scripts.call("marks"), tab.worlds[frame])):
                x, y, width, height = left + found["x"], top + found["y"], found["width"], found["height"]
                if 0 <= x + width / 2 < window.profile.width and 0 <= y + height / 2 < window.profile.height:
                    box = round(x), round(y), round(width), round(height)
                    marks.append(
                        Mark(len(marks) + 1, found["role"], found["name"], *box, found["url"], tuple(found["choices"]))
                    )
    return tuple(marks)


async def _frames(tab: Tab) -> list[str]:
    """The ids of the tab's frames, the main frame first."""
    if len(tab.worlds) <= 1:
        return [tab.target]

    def walk(tree: Params) -> Iterator[str]:
        yield tree["frame"]["id"]
        for child in tree.get("childFrames", ()):
            yield from walk(child)

    return list(walk((await tab.cdp.send("Page.getFrameTree"))["frameTree"]))


async def _corner(tab: Tab, frame: str) -> tuple[float, float]:
    """Where the frame's top left corner is on the screen. Raises CommandError if the frame is not shown."""
    if frame == tab.target:
        return 0, 0
    owner = await tab.cdp.send("DOM.getFrameOwner", frameId=frame)
    quad = (await tab.cdp.send("DOM.getBoxModel", backendNodeId=owner["backendNodeId"]))["model"]["content"]
    return min(quad[::2]), min(quad[1::2])


def _tree_lines(nodes: dict[str, Params], root: Params) -> Iterator[str]:
    def value(node: Params, key: str) -> Any:
        return node.get(key, {}).get("value", "")

    stack = [(root, 0, "")]
    while stack:
        node, depth, parent_text = stack.pop()
        role = value(node, "role")
        name = " ".join(str(value(node, "name")).split())
        repeats = role == "StaticText" and name in parent_text
        if not (node["ignored"] or role in _SKIPPED_ROLES or repeats):
            states = [_state_text(state) for state in node.get("properties", ()) if state["name"] in _STATES]
            content = f": {value(node, 'value')}" if value(node, "value") != "" else ""
            label = f' "{name}"' if name else ""
            yield f"{'  ' * depth}{'text' if role == 'StaticText' else role}{label}{''.join(states)}{content}"
            parent_text = f"{name} {content}" if depth else ""
            depth += 1
        children = [nodes[child] for child in node.get("childIds", ()) if child in nodes]
        stack += [(child, depth, parent_text) for child in reversed(children)]


def _state_text(state: Params) -> str:
    """` [checked]` or ` [level=2]`, and nothing for a state that is off."""
    name, setting = state["name"], state["value"].get("value")
    if setting in (False, "false"):
        return ""
    return f" [{name}]" if setting in (True, "true") and name != "level" else f" [{name}={setting}]"
