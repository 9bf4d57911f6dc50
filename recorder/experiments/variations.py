"""Lists what an agent may write one step away from a flow, the likeliest first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from urllib.parse import urlsplit

from weblica.core.actions import Action, Click, Fill, Goto, Select, Type
from weblica.core.exchange import Exchange
from weblica.http.intent import has_token
from weblica.http.kinds import page_address, page_kind, template_of
from weblica.recorder.experiments.free_text import MarkedFlow
from weblica.recorder.experiments.run import Run
from weblica.recorder.explore.explorer import Writer
from weblica.recorder.lab.pages import SUBMIT, Form, Page
from weblica.recorder.lab.state import KnownState

MOST_SIGN_OUTS = 3
MOST_BUTTONS = 2

Place = tuple[str, list[Action]]
"""A page, and the actions that make a write on it."""


@dataclass(frozen=True)
class Variation:
    """After the flow's step `fork`, these actions, and then as much of `then` as works."""

    title: str
    fork: int
    actions: Sequence[Action]
    then: Sequence[Action] = ()
    stands_for: int | None = None
    """The flow's step whose write it makes in another way, and to whose state it may lead."""
    leaves_out: int | None = None
    is_other_item: bool = False


@dataclass(frozen=True)
class FlowWrite:
    """A step of a flow that writes, with the steps that prepared it on its page."""

    record: Run
    exchange: Exchange
    previous: int
    """The step of the write before it, or 0."""
    following: int
    """The step of the next write, or the one after the flow's last."""

    @property
    def step(self) -> int:
        return self.exchange.asked.step

    @property
    def has_secret(self) -> bool:
        return self.record.lab.has_secret(self.exchange)

    @cached_property
    def arrived(self) -> int:
        """The step that brought up its page."""
        screens, shown = self.record.screens, self.record.shown_page(self.step - 1)
        moves = [step for step in range(1, self.step) if page_address(screens[step]) != page_address(screens[step - 1])]
        return max([self.previous, shown.asked.step if shown else 0, *moves])

    @property
    def url(self) -> str:
        return page_address(self.record.screens[self.step - 1])


class Variations:
    """The variations of one recorded flow. `states` are the studied ones, by the flow's steps."""

    def __init__(self, record: Run, states: dict[int, KnownState], marked: MarkedFlow | None) -> None:
        self._record = record
        self._states = states
        self._marked = marked
        self._own = [step.action for step in record.flow.steps]
        self._actions = list(marked.actions) if marked else self._own
        firsts = {write.asked.step: write for write in record.writes()[::-1] if write.asked.step}
        steps = [0, *sorted(firsts), len(self._own) + 1]
        self._writes = [
            FlowWrite(record, firsts[step], previous, following)
            for previous, step, following in zip(steps, steps[1:], steps[2:], strict=False)
        ]

    def state_at(self, step: int) -> KnownState:
        return self._states[max(studied for studied in self._states if studied <= step)]

    def of_the_flow(self) -> Iterator[Variation]:
        """The flow with a write left out, made twice, or made with another button or a checkbox the other way."""
        for write in self._writes:
            step, previous = write.step, write.previous
            if write.following <= len(self._own):
                versions = [self._actions, self._own][: 2 if self._marked and not self._marked.takes_own_text else 1]
                for actions in versions:
                    rest = [*actions[previous : step - 1], *actions[step:]]
                    yield Variation(
                        f"without step {step}", previous, rest, leaves_out=step if actions == self._own else None
                    )
            if not write.has_secret:
                back = [] if page_address(self._record.screens[step]) == write.url else [Goto(url=write.url)]
                yield Variation(f"step {step} twice", step, [*back, *self._segment(write)], self._after(write))
            yield from self._by_other_buttons(write)
            if not (form := self._form_of(write)):
                continue
            for name in form.checkboxes:
                toggle = Click(selector=f'{form.selector} input[type=checkbox][name="{name}"]')
                actions = [*self._actions[previous : step - 1], toggle, self._actions[step - 1]]
                yield Variation(f"step {step} with {name} changed", previous, actions, self._after(write), step)

    def _by_other_buttons(self, write: FlowWrite) -> Iterator[Variation]:
        """A script may have changed where the form is sent, so it is known by the button that the flow used."""
        click, shown = self._own[write.step - 1], self._record.shown_page(write.step - 1)
        page = self._record.lab.page(shown) if shown else None
        if not isinstance(click, Click) or not click.selector or not page or write.has_secret:
            return
        sent = write.exchange.request.body
        form = max(page.forms, key=lambda form: sum(name.encode() in sent for name in form.names), default=None)
        for place in range(min(form.buttons - 1, MOST_BUTTONS) if form else 0):
            others = f"form:has({click.selector}) :is({SUBMIT}):not({click.selector}):visible"
            actions = [
                *self._actions[write.previous : write.step - 1],
                Click(selector=f":nth-match({others}, {place + 1})"),
            ]
            yield Variation(f"step {write.step} by another button", write.previous, actions)

    def siblings(self) -> Iterator[tuple[FlowWrite, Iterator[Variation]]]:
        """For each write and each state from which it may be made, the same write for other items."""
        for write in self._writes:
            signed_in = [each.step for each in self._writes if each.step < write.step and each.has_secret]
            for fork in dict.fromkeys([*signed_in[-1:], 0, write.previous]):
                yield write, self._siblings(write, fork)

    def of_controls(self, writers: Sequence[Writer]) -> Iterator[Variation]:
        """The controls that the explorer left alone: one of each kind, then a second of each, and so on."""
        forks = {state: step for step, state in self._states.items()}
        seen: Counter[tuple[str, str]] = Counter()
        ranked: list[tuple[int, bool, int, Writer]] = []
        order = {url: place for place, url in enumerate(self._states[0].pages)}
        own = (writer for writer in writers if writer.state in forks)
        for writer in sorted(own, key=lambda writer: order.get(writer.page, len(order))):
            seen[kind := (writer.control.name, template_of(writer.control.url or writer.page))] += 1
            if writer.control.signs_out and seen[kind] > MOST_SIGN_OUTS:
                continue
            ranked.append((seen[kind], not writer.control.signs_out, len(ranked), writer))
        for *_, writer in sorted(ranked):
            control = writer.control
            # An address with a token in it is of no use in another instance.
            is_clicked = control.shown or (control.selector and has_token(control.url, as_page=True))
            use = Click(selector=control.selector) if is_clicked else Goto(url=control.url)
            yield Variation(
                f"{control.name} on {writer.page}" if control.name else f"opening {control.url}",
                forks[writer.state],
                [Goto(url=writer.page), use],
            )

    def _siblings(self, write: FlowWrite, fork: int) -> Iterator[Variation]:
        if write.arrived == write.previous and write.previous and self._came_by_post(write):
            return
        stands_for = write.step if fork == write.previous else None
        for url, actions in self._places(write, self.state_at(fork)):
            if url != write.url or (not stands_for and write.exchange.request.body):
                title = f"step {write.step} on {url}"
                is_item = url != write.url and not write.has_secret
                actions = [Goto(url=url), *actions]
                yield Variation(title, fork, actions, self._after(write), stands_for, is_other_item=is_item)

    def _came_by_post(self, write: FlowWrite) -> bool:
        shown = self._record.shown_page(write.step - 1)
        return bool(shown and shown.request.method != "GET")

    def _places(self, write: FlowWrite, state: KnownState) -> list[Place]:
        """Where the write can be made, beginning with what the flow's screens link to."""
        pages, segment = state.known_pages(), self._segment(write)
        screens = filter(None, map(pages.get, map(page_address, self._record.screens)))
        likeliest = [*screens] if write.has_secret else [*screens][::-1]  # most sign in from the start page
        near = {link.url: None for page in likeliest for link in page.links if link.url in pages}
        ordered = [pages[url] for url in {write.url: None, **near, **pages} if url in pages]
        if not (form := self._form_of(write)):
            return [(page.url, segment) for page in ordered if page_kind(page.url) == page_kind(write.url)]
        only_clicks = not any(isinstance(action, Fill | Type | Select) for action in segment)
        alike: list[Place] = []
        same_item: list[Place] = []
        in_lists: list[Place] = []
        for page in ordered:
            forms = [other for other in page.forms if _is_alike(other, form)]
            if len(forms) == 1 and (template_of(page.url) == template_of(write.url) or not only_clicks):
                alike.append((page.url, segment))
            elif only_clicks:
                for other in (other for other in forms if other.selector != "form"):
                    place: Place = page.url, [Click(selector=f"{other.selector} :is({SUBMIT})")]
                    (same_item if other.action == form.action else in_lists).append(place)
        mixed = [place for pair in zip_longest(alike, same_item[:3]) for place in pair if place]
        return [*mixed, *same_item[3:], *in_lists]

    def _form_of(self, write: FlowWrite) -> Form | None:
        """The form that sent the write."""
        shown = self._record.shown_page(write.step - 1)
        page: Page | None = self.state_at(write.step - 1).known_pages().get(write.url)
        if shown and shown.request.url == write.url:
            page = self._record.lab.page(shown)
        path = urlsplit(write.exchange.request.url).path
        forms = (
            [form for form in page.forms if form.method == "POST" and urlsplit(form.action).path == path]
            if page
            else []
        )
        body = write.exchange.request.body
        return max(forms, key=lambda form: sum(name.encode() in body for name in form.names), default=None)

    def _segment(self, write: FlowWrite) -> list[Action]:
        return self._actions[write.arrived : write.step]

    def _after(self, write: FlowWrite) -> list[Action]:
        """What the flow does before its next write, as far as that is not typing."""
        between = self._own[write.step : write.following - 1]
        return between[: next((place for place, each in enumerate(between) if isinstance(each, Fill | Type)), None)]


def _is_alike(one: Form, other: Form) -> bool:
    return (one.method, template_of(one.action), one.names) == (other.method, template_of(other.action), other.names)
