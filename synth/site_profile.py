"""Profiles a recorded site for `synth --like`, by replaying a few of its pages offline."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urldefrag

from pydantic import BaseModel, Field, ValidationError

from weblica.browser import scripts
from weblica.core.actions import Goto
from weblica.core.errors import InputError
from weblica.core.observation import Observation
from weblica.core.prompts import filled
from weblica.core.urls import origin_of
from weblica.env.make import replay_config
from weblica.env.session import Session
from weblica.env.web.page_state import BrowserPageState
from weblica.snapshots.format.reader import Snapshot

MOST_PAGES = 4
LEAST_WORDS = 5

Placement = Literal["top", "side", "none"]
_Colour = Annotated[str, Field(pattern=r"^(#[0-9a-f]{6})?$")]
_Texts = Annotated[list[Annotated[str, Field(max_length=120)]], Field(max_length=60)]
_WORD = re.compile(r"[^\W\d_]{3,30}")
_FILLERS = frozenset((files(__package__) / "subjects" / "fillers.txt").read_text(encoding="utf-8").split())


@dataclass(frozen=True)
class SiteProfile:
    """A recorded site's structure, vocabulary and look. Its texts are untrusted, and only ever used as data."""

    names: tuple[str, ...] = ()
    """What the site calls itself. No site that is made like it may use these."""
    navigation: tuple[str, ...] = ()
    placement: Placement = "none"
    widgets: tuple[str, ...] = ()
    """The skills whose widgets it has."""
    items: tuple[str, ...] = ()
    page_length: int = 0
    """How many items its longest listing shows at once."""
    columns: int = 0
    headings: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    """Its characteristic words, the most frequent first."""
    background: str = "#ffffff"
    ink: str = "#000000"
    colour: str = ""
    """The brand's colour. A site in black and white has none."""
    serif: bool = False
    radius: int = 0
    screenshot: bytes = field(default=b"", repr=False)

    @property
    def dark(self) -> bool:
        red, green, blue = bytes.fromhex(self.background[1:])
        return 0.3 * red + 0.59 * green + 0.11 * blue < 110

    def is_named_in(self, text: str) -> bool:
        said = f" {_plain(text)} "
        return any(f" {name} " in said for name in map(_plain, self.names) if name)

    def text(self, most: int = 16) -> str:
        """The profile as part of a prompt, with at most so many entries in each list."""
        data = {
            "navigation": {"placement": self.placement, "labels": self.navigation[:most]},
            "widgets": self.widgets,
            "listing": {"per page": self.page_length, "columns": self.columns, "examples": self.items[: most // 2]},
            "headings": self.headings[: most // 2],
            "links": self.links[: most // 2],
            "frequent words": self.terms[:most],
            "colours": {"background": self.background, "text": self.ink, "brand": self.colour or None},
            "type": "serif" if self.serif else "sans-serif",
            "corner radius": self.radius,
            "theme": "dark" if self.dark else "light",
            "names not to use": self.names,
        }
        return filled(__package__, "prompts/site_profile.txt", data=json.dumps(data, ensure_ascii=False))


class _Page(BaseModel):
    """What `site_profile.js` returns. The page's own scripts could have tampered with it."""

    host: str = Field(max_length=255)
    title: str = Field(max_length=120)
    names: _Texts
    navigation: _Texts
    placement: Placement
    widgets: _Texts
    items: _Texts
    columns: int
    headings: _Texts
    links: _Texts
    targets: list[str]
    background: _Colour = Field(min_length=7)
    ink: _Colour
    colour: _Colour
    font: str
    radius: int


async def profile_site(snapshot_path: Path) -> SiteProfile:
    """Reads the start page and a few other recorded pages, first those that it links to."""
    with Snapshot(snapshot_path) as snapshot:
        config = replay_config(snapshot)
        recorded = recorded_pages(snapshot)
    async with await Session.open(config) as session:
        first, start = await _read(session, config.channel.start_url)
        others = other_pages(start.url, first.targets, recorded)[: MOST_PAGES - 1] if first else []
        visits = [(first, start), *[await _read(session, url) for url in others]]
    texts = [seen.text for page, seen in visits if page]
    if len(_WORD.findall(" ".join(texts))) < LEAST_WORDS:
        remedy = "See what it shows with `weblica replay`, or give a fuller recording."
        raise InputError(f"The start page of {snapshot_path} shows too little to make sites like it. {remedy}")
    return _summarize([page for page, _ in visits if page], texts, start.screenshot)


def terms_of(text: str) -> list[str]:
    """The text's words in lower case, without those that any site has."""
    return [word for word in _WORD.findall(text.lower()) if word not in _FILLERS]


def is_common(label: str) -> bool:
    """Whether any site could have this label, whatever its subject: "About us", "Sign in"."""
    found = [word for word in _WORD.findall(label.lower()) if word != "and"]
    return not found or found[0] in _FILLERS


def recorded_pages(snapshot: Snapshot) -> dict[str, None]:
    """The addresses of the snapshot's HTML pages, as an ordered set."""
    return {
        urldefrag(exchange.request.url).url: None
        for exchange in snapshot.exchanges()
        if (exchange.request.method, exchange.status) == ("GET", 200)
        and any(name.lower() == "content-type" and "text/html" in value.lower() for name, value in exchange.headers)
    }


def other_pages(start: str, targets: list[str], recorded: dict[str, None]) -> list[str]:
    """The other recorded pages of the start page's site, first the `targets` that it links to.

    A start page that is alone on its site may be a portal, so then they are the pages of the sites that it links to.
    """
    linked = [target.partition("#")[0] for target in targets]
    pages = [url for url in dict.fromkeys([*linked, *recorded]) if url in recorded and url != start.partition("#")[0]]
    own = [url for url in pages if origin_of(url) == origin_of(start)]
    return own or [url for url in pages if any(link.startswith(f"{origin_of(url)}/") for link in linked)]


async def _read(session: Session, url: str) -> tuple[_Page | None, Observation]:
    result = await session.do(Goto(url=url))
    seen = result.observation
    if result.error or any(miss["kind"] == "page" and miss["url"] == seen.url for miss in result.report.misses):
        return None, seen
    found = await BrowserPageState(session, seen).evaluate(f"({scripts.source('site_profile', __package__)}\n)()")
    try:
        return _Page.model_validate(found), seen
    except ValidationError:
        return None, seen


def _summarize(pages: list[_Page], texts: list[str], screenshot: bytes) -> SiteProfile:
    first = pages[0]
    menu = first if len(first.navigation) >= 4 else max(pages, key=lambda page: len(page.navigation))
    listing = max(pages, key=lambda page: len(page.items))
    sites = [[page for page in pages if page.host == host] for host in dict.fromkeys(page.host for page in pages)]
    named = SiteProfile(names=tuple(name for site in sites for name in _names(site)))

    def unnamed(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for each in lists for text in each if not named.is_named_in(text)))

    # A title or a heading says more about the subject than a line of the text does.
    stressed = [text for page in pages for text in (page.title, *page.headings[:3])] * 3
    lines = dict.fromkeys(line for text in texts for line in text[:50_000].splitlines())
    counts = Counter(terms_of(" ".join([*stressed, *lines])))
    family = first.font.lower()
    return SiteProfile(
        names=named.names,
        navigation=unnamed([menu.navigation]),
        placement=menu.placement,
        widgets=tuple(dict.fromkeys(widget for page in pages for widget in page.widgets))[:16],
        items=unnamed([listing.items]),
        page_length=len(listing.items),
        columns=listing.columns,
        headings=unnamed(page.headings for page in pages),
        links=unnamed(page.links for page in pages),
        terms=unnamed([(word for word, _ in counts.most_common(80))]),
        background=first.background,
        ink=first.ink,
        colour=next((page.colour for page in pages if page.colour), ""),
        serif="sans" not in family and bool(re.search(r"serif|times|georgia|garamond", family)),
        radius=first.radius,
        screenshot=screenshot,
    )


def _names(pages: list[_Page]) -> tuple[str, ...]:
    """A site's names: from its logo, its host, and the part of its titles that stays the same or repeats the host."""
    owner = [label for label in pages[0].host.split(".")[:-1] if terms_of(label)][-1:]
    titles = [re.split(r"\s+[-|–—·»]\s+|:\s+", title) for title in dict.fromkeys(page.title for page in pages)]
    parts = [part for part in titles[0] if len(titles) > 1 and all(part in title for title in titles)]
    parts += [part for part in titles[0] if any(name in _plain(part).replace(" ", "") for name in owner)]
    return tuple(dict.fromkeys(name for name in (*(parts or titles[0][-1:]), *pages[0].names[:3], *owner) if name))


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
