"""The controls of a page, and whether using one may write."""

import json
import re
from dataclasses import dataclass
from typing import Literal, Self

from playwright.async_api import Frame
from pydantic import TypeAdapter, ValidationError

from weblica.browser import scripts
from weblica.cache.guards import control_signs
from weblica.cache.guards.writes import get_may_write
from weblica.core.trigger import Trigger
from weblica.env.session import Session
from weblica.http import intent
from weblica.recorder.lab.pages import Link

_SURVEY = f"() => ({scripts.source('survey', 'weblica.recorder.explore')}\n)({scripts.source('trigger')}\n)"


@dataclass(frozen=True)
class Control:
    """A link, a button, a list or a search box, as survey.js describes it."""

    selector: str
    name: str
    url: str
    """Empty unless it is a link, or sends a GET form."""
    shown: bool
    look: str
    """Its tag, id and classes."""
    posts: bool
    trigger: Trigger
    routable: bool
    """A link that a script could open in place."""
    consent: Literal["agree", "decline"] | None
    options: tuple[str, ...] = ()
    """For a list, the labels that are not chosen."""
    is_search_box: bool = False

    @classmethod
    def of_link(cls, link: Link) -> Self:
        """A link that was read from HTML, where nothing tells whether it is shown."""
        trigger = Trigger("input", label=link.name, link=link.url)
        text = f":text-is({json.dumps(link.name, ensure_ascii=False)})"
        selector = f"a{text}, a:has({text})" if link.name else ""
        return cls(selector, link.name, link.url, False, link.look, False, trigger, routable=True, consent=None)

    @property
    def is_field(self) -> bool:
        return self.is_search_box or self.look.startswith("select ")

    @property
    def general_look(self) -> str:
        """Its look without numbers, which it shares with the same control for other items."""
        return " ".join(re.sub(r"\d+", "0", self.look).split())

    @property
    def signs_out(self) -> bool:
        return intent.signs_out(self.url) or control_signs.is_sign_out(self.trigger)

    def may_write(self, site: str) -> bool:
        """A link is judged as the guard will judge it, and a button by its looks."""
        trigger = self.trigger
        if self.signs_out:
            return True
        if self.url:
            return control_signs.sends_stored_text(trigger) or get_may_write(self.url, as_page=True, trigger=trigger)
        return self.posts or control_signs.insists(trigger) or control_signs.orders_write(trigger, site)


_CONTROLS = TypeAdapter(list[Control])


async def survey(session: Session, frame: Frame | None = None) -> list[Control]:
    """The controls of the page on the screen."""
    try:
        return _CONTROLS.validate_json(str(await session.page.call(_SURVEY, frame=frame)))
    except ValidationError:  # the page is gone, or has replaced what the script needs
        return []
