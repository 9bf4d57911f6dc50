"""Detects a bot wall: a CAPTCHA or another challenge that a site shows in place of a page."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from html.parser import HTMLParser

from weblica.core.exchange import Headers, header, media_type
from weblica.http.charset import body_text
from weblica.http.vocabulary import mentions

# A page with more than this has content of its own, whatever it says about robots.
MOST_CHARACTERS, MOST_LINKS = 1000, 8

_VENDOR_HEADERS = {
    "cf-mitigated": ("challenge",),
    "x-vercel-mitigated": ("challenge",),
    "x-amzn-waf-action": ("challenge", "captcha"),
}
_CHALLENGE_PAGES = (
    "/orchestrate/chl_page", "challenge-form", "captcha-delivery.com", "px-captcha", "_incapsula_resource?swudnsai",
    "_incapsula_resource?cwudnsai", "anubis_challenge", "sec-if-cpt-container", "ddos-guard/js-challenge",
)  # fmt: skip
"""Ids and addresses that only a vendor's own challenge page has."""
_WIDGETS = ("captcha", "turnstile", "challenges.cloudflare.com", "geetest", "arkoselabs", "altcha")
_VENDOR_SCRIPTS = (*_WIDGETS, "awswaf.com", "datadome", "perimeterx", "_incapsula_resource", "kpsdk")
_TURNED_AWAY = (401, 403, 405, 503)
_NO_ENTRY = ("hidden", "submit", "button", "image", "reset", "checkbox")
_UNSHOWN = ("script", "style", "template")


@dataclass
class PageOutline:
    """What a page consists of. Each element is given by its id, classes, name and address, in lower case."""

    text: str = ""
    links: int = 0
    fields: list[tuple[str, str]] = field(default_factory=list)
    """The type of each field that a visitor would fill in, and the field."""
    scripts: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def add(self, tag: str, attributes: Iterable[tuple[str, str | None]]) -> None:
        given = {name: (value or "").lower() for name, value in attributes}
        element = " ".join(given.get(name, "") for name in ("id", "class", "name", "src", "data-size"))
        if tag == "a":
            self.links += "href" in given
        elif tag in ("input", "textarea", "select"):
            kind = given.get("type", "text") if tag == "input" else tag
            if kind not in _NO_ENTRY:
                self.fields.append((kind, element))
        elif tag == "script":
            self.scripts.append(element)
        elif tag == "img":
            self.images.append(element)
        elif tag in ("div", "iframe", "form") or "-" in tag:
            self.others.append(f"{tag} {element}")


def is_bot_wall(status: int, headers: Headers, body: bytes) -> bool:
    """Whether a response is a bot wall, judged by its HTML as it was sent, without a browser."""
    outliner = _Outliner()
    if media_type(headers) == "text/html":
        outliner.feed(body_text(body, headers))
        outliner.close()
    return is_wall(status, headers, outliner.outline)


def is_wall(status: int, headers: Headers, page: PageOutline) -> bool:
    """Whether a page is a bot wall: by a vendor's header, or by having a challenge and little else."""
    if any(header(headers, name).lower() in values for name, values in _VENDOR_HEADERS.items()):
        return True
    if len(page.text) > MOST_CHARACTERS or page.links > MOST_LINKS:
        return False
    kinds = [kind for kind, element in page.fields if not _any_has([element], _WIDGETS)]
    if _any_has([*page.scripts, *page.others], _CHALLENGE_PAGES) and not kinds:
        return True
    asks_only_for_answer = kinds in ([], ["text"]) and len(page.fields) <= 1
    if page.fields and _any_has(page.images, _WIDGETS):
        return asks_only_for_answer
    widgets = [element for element in page.others if "invisible" not in element and "grecaptcha-" not in element]
    if _any_has(widgets, _WIDGETS):
        return not kinds  # with fields of its own, it is an ordinary form
    if status in _TURNED_AWAY and _any_has(page.scripts, _VENDOR_SCRIPTS) and not kinds:
        return True
    return asks_only_for_answer and mentions(page.text, "challenges")


def _any_has(elements: list[str], marks: tuple[str, ...]) -> bool:
    return any(mark in element for element in elements for mark in marks)


class _Outliner(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.outline = PageOutline()
        self._is_shown = True

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.outline.add(tag, attrs)
        self._is_shown = tag not in _UNSHOWN

    def handle_endtag(self, tag: str) -> None:
        self._is_shown = True

    def handle_data(self, data: str) -> None:
        if self._is_shown and data.strip() and len(self.outline.text) <= MOST_CHARACTERS:
            self.outline.text += " " + " ".join(data.split())
