"""Reads what a page shows: its text, its accessibility tree and its controls."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import Image, ImageDraw, ImageFont
from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame

from weblica.browser import scripts
from weblica.browser.devtools import CommandError, Params
from weblica.browser.tab import Tab
from weblica.browser.window import Window
from weblica.core.observation import Mark

_MARK_COLOURS = ("#d81b60", "#1e66d0", "#00796b", "#6a1b9a", "#bf4b00")
_UNSPOKEN_ROLES = ("none", "generic", "InlineTextBox", "LineBreak", "LabelText", "ListMarker", "MenuListPopup")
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
        history = await tab.session.send("Page.getNavigationHistory")
        url = history["entries"][history["currentIndex"]]["url"]
    return url, documents[0]["title"], "\n".join(document["text"] for document in documents if document["text"])


async def read_tree(window: Window) -> str:
    """One node a line, indented: `role "name" [states]`."""
    lines: list[str] = []
    for frame in await _frames(tab := window.tab):
        with suppress(CommandError):
            nodes = (await tab.session.send("Accessibility.getFullAXTree", frameId=frame))["nodes"]
            lines += _tree_lines({node["nodeId"]: node for node in nodes}, nodes[0])
    return "\n".join(lines)


async def read_marks(window: Window) -> tuple[Mark, ...]:
    marks: list[Mark] = []
    for frame in (await window.page()).frames:
        with suppress(PlaywrightError):
            if not (corner := await _corner(frame)):
                continue
            for found in await frame.evaluate(scripts.source("marks")):
                x, y, width, height = found["x"] + corner[0], found["y"] + corner[1], found["width"], found["height"]
                if 0 <= x + width / 2 < window.profile.width and 0 <= y + height / 2 < window.profile.height:
                    box = round(x), round(y), round(width), round(height)
                    marks.append(Mark(len(marks) + 1, found["role"], found["name"], *box, found["url"]))
    return tuple(marks)


def draw_marks(screenshot: bytes, marks: tuple[Mark, ...]) -> bytes:
    picture, font = Image.open(io.BytesIO(screenshot)).convert("RGB"), ImageFont.load_default(13)
    pen = ImageDraw.Draw(picture)
    for mark in marks:
        colour, top = _MARK_COLOURS[mark.number % len(_MARK_COLOURS)], max(0, mark.y - 14)
        pen.rectangle((mark.x, mark.y, mark.x + mark.width, mark.y + mark.height), outline=colour, width=2)
        pen.rectangle((mark.x, top, mark.x + font.getlength(str(mark.number)) + 4, top + 14), fill=colour)
        pen.text((mark.x + 2, top - 1), str(mark.number), fill="white", font=font)
    picture.save(result := io.BytesIO(), "PNG", compress_level=1)
    return result.getvalue()


async def _frames(tab: Tab) -> list[str]:
    """The main frame first."""
    if len(tab.worlds) <= 1:
        return [tab.target]

    def walk(tree: Params) -> Iterator[str]:
        yield tree["frame"]["id"]
        for child in tree.get("childFrames", ()):
            yield from walk(child)

    return list(walk((await tab.session.send("Page.getFrameTree"))["frameTree"]))


async def _corner(frame: Frame) -> tuple[float, float] | None:
    if not frame.parent_frame:
        return 0, 0
    element = await frame.frame_element()
    box, border = await element.bounding_box(), await element.evaluate("frame => [frame.clientLeft, frame.clientTop]")
    return (box["x"] + border[0], box["y"] + border[1]) if box else None


def _tree_lines(nodes: dict[str, Params], root: Params) -> Iterator[str]:
    def value(node: Params, key: str) -> Any:
        return node.get(key, {}).get("value", "")

    stack = [(root, 0, "")]
    while stack:
        node, depth, said = stack.pop()
        role, name = value(node, "role"), " ".join(str(value(node, "name")).split())
        repeats = role == "StaticText" and name in said
        if not (node["ignored"] or role in _UNSPOKEN_ROLES or repeats):
            states = [
                f" [{state['name']}{'' if setting in (True, 'true') and state['name'] != 'level' else f'={setting}'}]"
                for state in node.get("properties", ())
                if state["name"] in _STATES and (setting := state["value"].get("value")) not in (False, "false")
            ]
            content = f": {value(node, 'value')}" if value(node, "value") != "" else ""
            label = f' "{name}"' if name else ""
            yield f"{'  ' * depth}{'text' if role == 'StaticText' else role}{label}{''.join(states)}{content}"
            depth, said = depth + 1, f"{name} {content}" if depth else ""
        children = [nodes[child] for child in node.get("childIds", ()) if child in nodes]
        stack += [(child, depth, said) for child in reversed(children)]
