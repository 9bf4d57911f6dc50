"""Exercises the page on the screen: scrolls, and uses its lists, search boxes, menus and tabs."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from weblica.core.actions import Click, Fill, Press, Scroll, Select
from weblica.core.trigger import Trigger
from weblica.http.kinds import template_of
from weblica.recorder.explore.controls import Control
from weblica.recorder.explore.visitor import Visitor
from weblica.recorder.lab.lab import Lab, ReadKey
from weblica.recorder.reading.searches import NONSENSE, SearchBox, boxes_of_reads

MOST_SCROLLS = 12
MOST_CLICKS = 20
"""The limit for one page, and for the options of one list."""
MOST_REPEATS = 3
"""How often one button on one page is clicked, such as "more"."""
IDLE_TRIES = 2
"""A control that came to nothing this often is not tried again."""
IDLE_LOOKS = 6
"""The same for controls that look alike, whatever they say, if they came to nothing in a row."""
REVEALING_TRIES = 16
"""The same for one control that only shows more links."""
MOST_FRUITLESS = 150
"""After this many clicks that fetched nothing and led nowhere, no control is tried that looks like one of those."""

_HAS_LAZY_PICTURES = "() => document.querySelector('[loading=lazy], [data-src]') !== null"


@dataclass
class Found:
    """What exercising a page has brought to light."""

    controls: dict[Control, None] = field(default_factory=dict)
    targets: list[tuple[str, Trigger]] = field(default_factory=list)
    """Where buttons would have led."""
    search_boxes: list[SearchBox] = field(default_factory=list)
    search_pages: list[str] = field(default_factory=list)
    """Where a search for nonsense would have led."""


class Exerciser:
    """Uses what looks safe, and remembers what came to nothing on earlier pages."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._idle: dict[tuple[str, str], float] = defaultdict(float)
        self._idle_looks: Counter[str] = Counter()
        self._fruitless: Counter[str] = Counter()
        """By look."""
        self._fruitful: set[str] = set()
        self._found = Found()

    async def exercise(self, visitor: Visitor) -> Found:
        self._found = Found()
        await self._scroll(visitor)
        await self._try_fields(visitor)
        await self._try_buttons(visitor)
        return self._found

    async def _look(self, visitor: Visitor) -> None:
        self._found.controls |= dict.fromkeys(await visitor.look())

    async def _return_to(self, visitor: Visitor, url: str) -> bool:
        controls = visitor.controls
        is_back = await visitor.open(url)
        visitor.controls = controls if is_back else []
        return is_back

    async def _scroll(self, visitor: Visitor) -> None:
        key = "scroll", template_of(visitor.url)
        if self._idle[key] >= IDLE_TRIES and not await visitor.session.page.call(_HAS_LAZY_PICTURES):
            return
        scrolled = fetched = False
        for _ in range(MOST_SCROLLS):
            result = await visitor.try_out(Scroll())
            fetched |= visitor.fetched
            if result.error or not result.scrolled:
                break
            scrolled = True
        if fetched:
            await self._look(visitor)
        elif scrolled:
            self._idle[key] += 1

    async def _try_fields(self, visitor: Visitor) -> None:
        """Uses the lists and search boxes that a script answers. Those of plain forms need no browser."""
        here = visitor.url
        for control in [each for each in visitor.controls if each.is_field and not each.may_write(self._lab.site)]:
            if self._idle[key := (control.name, control.look)] >= IDLE_TRIES:
                continue
            if control.is_search_box:
                self._idle[key] = IDLE_TRIES  # once is enough to know its requests
                await self._search(visitor, control)
            elif not await self._choose(visitor, control):
                self._idle[key] = IDLE_TRIES
            if not await self._return_to(visitor, here):
                return

    async def _choose(self, visitor: Visitor, control: Control) -> bool:
        """Takes each option in turn, for as long as that fetches something. Returns whether the first did."""
        for place, option in enumerate(control.options[:MOST_CLICKS]):
            await visitor.try_out(Select(selector=control.selector, value=option))
            if not visitor.fetched or visitor.left_for:
                return bool(place)
            await self._look(visitor)
        return bool(control.options)

    async def _search(self, visitor: Visitor, control: Control) -> None:
        """Searches to see which requests carry the query, and again from the results, where a router may ask otherwise."""
        here = visitor.url
        boxes: dict[ReadKey, SearchBox] = {}
        for query in NONSENSE, NONSENSE[::-1]:
            before = len(visitor.exchanges)
            await visitor.try_out(Fill(selector=control.selector, text=query))
            await visitor.try_out(Press(selector=control.selector, key="Enter"))
            for box in boxes_of_reads([*filter(self._lab.is_own, visitor.exchanges[before:])], query, here):
                boxes.setdefault(self._lab.key(box.asking(NONSENSE)), box)
            self._found.search_pages += visitor.left_for if query == NONSENSE else []
            if not boxes or visitor.url == here:
                break
        self._found.search_boxes += boxes.values()

    async def _try_buttons(self, visitor: Visitor) -> None:
        """Clicks them to record what menus and tabs fetch, and to find more links."""
        here = visitor.url
        clicks: Counter[str] = Counter()
        spent: set[str] = set()
        while clicks.total() < MOST_CLICKS:
            fresh = [each for each in visitor.controls if each.selector not in spent and self._is_promising(each)]
            if not fresh:
                return
            control = min(fresh, key=lambda each: clicks[each.selector])
            before = {(each.name, each.url) for each in visitor.controls}
            result = await visitor.try_out(Click(selector=control.selector))
            fetched = visitor.fetched
            moved = visitor.url != here
            targets = [*visitor.left_for, visitor.url] if moved else visitor.left_for
            clicks[control.selector] += 1
            if not fetched or moved or visitor.session.trigger.confirmed or clicks[control.selector] >= MOST_REPEATS:
                spent.add(control.selector)
            self._found.targets += [(url, visitor.session.trigger) for url in targets]
            covered = result.retry and clicks.total() > 1  # perhaps by what an earlier click opened
            if (moved or covered) and not await self._return_to(visitor, here):
                return
            if covered and clicks[control.selector] == 1:
                spent.discard(control.selector)
                continue
            if not result.error:
                await self._look(visitor)
            if fetched or targets:
                self._idle_looks[control.general_look] = 0
                self._fruitful.add(control.general_look)
            elif clicks[control.selector] == 1 or result.error:
                self._fruitless[control.general_look] += 1
                revealed = any((each.name, each.url) not in before for each in visitor.controls if each.url)
                self._idle[control.name, control.look] += IDLE_TRIES / REVEALING_TRIES if revealed else 1
                self._idle_looks[control.general_look] += 0 if revealed else 1

    def _is_promising(self, control: Control) -> bool:
        is_button = not (control.url or control.consent or control.is_field)
        look = control.general_look
        is_idle = self._idle[control.name, control.look] >= IDLE_TRIES or self._idle_looks[look] >= IDLE_LOOKS
        is_spent = self._fruitless.total() >= MOST_FRUITLESS and look in self._fruitless and look not in self._fruitful
        return is_button and not is_idle and not is_spent and not control.may_write(self._lab.site)
