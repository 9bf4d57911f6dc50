"""Looks at the control that an action is about to use, since its requests can leave before the action ends."""

import json
from contextlib import suppress
from typing import Any

from playwright.async_api import Locator
from pydantic import TypeAdapter, ValidationError

from weblica.browser import scripts
from weblica.browser.locate import Point
from weblica.browser.process.devtools import CommandError
from weblica.browser.tab import Tab
from weblica.core.trigger import Trigger

_TRIGGER = TypeAdapter(Trigger)
_FOCUSED = """(() => {
  let focused = document.hasFocus() ? document.activeElement : null;
  while (focused?.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;
  return focused?.matches("iframe, frame, body") ? null : focused;
})()"""


async def trigger_at(tab: Tab, point: Point) -> Trigger:
    with suppress(CommandError, KeyError):
        node = await node_at(tab, point)
        world = tab.worlds[node["frameId"]]
        found = await tab.cdp.send("DOM.resolveNode", backendNodeId=node["backendNodeId"], executionContextId=world)
        described = await tab.cdp.send(
            "Runtime.callFunctionOn",
            objectId=found["object"]["objectId"],
            functionDeclaration=f"function () {{ return ({scripts.source('trigger')}\n)(this) }}",
            returnByValue=True,
        )
        return _parsed(described["result"]["value"])
    return Trigger()


async def trigger_in_focus(tab: Tab, *, enter: bool) -> Trigger:
    return await _in_any_frame(tab, _FOCUSED, enter)


async def trigger_of_link(tab: Tab, url: str) -> Trigger:
    """To open a link's address is to follow that link."""
    return await _in_any_frame(tab, f"[...document.links].find(link => link.href === {json.dumps(url)})", enter=False)


async def trigger_of(field: Locator) -> Trigger:
    return _parsed(await field.evaluate(scripts.source("trigger")))


async def node_at(tab: Tab, point: Point) -> dict[str, Any]:
    """The `backendNodeId` and `frameId` of what is drawn at this point of the screen."""
    view = (await tab.cdp.send("Page.getLayoutMetrics"))["cssVisualViewport"]
    x, y = round(point[0] + view["pageX"]), round(point[1] + view["pageY"])
    return await tab.cdp.send("DOM.getNodeForLocation", x=x, y=y)


async def _in_any_frame(tab: Tab, element: str, enter: bool) -> Trigger:
    script = f"(element => element && ({scripts.source('trigger')}\n)(element, {json.dumps(enter)}))({element})"
    for world in list(tab.worlds.values()):
        with suppress(CommandError):
            if described := await tab.evaluate(script, world):
                return _parsed(described)
    return Trigger()


def _parsed(described: object) -> Trigger:
    try:
        return _TRIGGER.validate_python(described)
    except ValidationError:  # the page has replaced what the script needs
        return Trigger()
