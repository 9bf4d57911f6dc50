"""A list that a page has built of ordinary elements, in which `select` must click as a person would."""

from dataclasses import dataclass
from typing import Any, Self

from weblica.browser import scripts
from weblica.browser.locate import Point, node_at
from weblica.browser.tab import Tab


@dataclass(frozen=True)
class CustomList:
    """Made before the list's control is clicked, since its options may be known only by their coming into view."""

    _tab: Tab
    _handle: str

    @classmethod
    async def at(cls, tab: Tab, point: Point) -> Self:
        node = await node_at(tab, point)
        world = tab.worlds.get(node["frameId"])
        where = {"executionContextId": world} if world else {}
        found = await tab.cdp.send("DOM.resolveNode", backendNodeId=node["backendNodeId"], **where)
        made = await _call(tab, found["object"]["objectId"], f"({scripts.source('custom_list')}\n)(this)")
        return cls(tab, made["objectId"])

    async def is_open(self) -> bool:
        return (await _call(self._tab, self._handle, "this.isOpen()")).get("value") is True

    async def labels(self) -> list[str]:
        return list((await _call(self._tab, self._handle, "this.labels()", by_value=True)).get("value") or ())

    async def point_of(self, wanted: str) -> Point | None:
        """Scrolls to the option that has this value or label. None if it is not there, or cannot be hit yet."""
        option = await _call(self._tab, self._handle, "this.option(arguments[0])", wanted)
        if option.get("subtype") != "node":
            return None
        aimed = await _call(self._tab, option["objectId"], f"({scripts.source('aim')}\n)(this)", by_value=True)
        if "x" not in (aim := aimed.get("value", {})):
            return None
        left, top, *_ = (await self._tab.cdp.send("DOM.getBoxModel", objectId=option["objectId"]))["model"]["border"]
        return left + aim["x"], top + aim["y"]


async def _call(tab: Tab, this: str, expression: str, *arguments: str, by_value: bool = False) -> dict[str, Any]:
    reply = await tab.cdp.send(
        "Runtime.callFunctionOn",
        objectId=this,
        functionDeclaration=f"function () {{ return {expression} }}",
        arguments=[{"value": argument} for argument in arguments],
        returnByValue=by_value,
    )
    result: dict[str, Any] = reply["result"]
    return result
