"""Surveys a snapshot's pages and flows, to show a model what it holds."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urljoin

from weblica.core.actions import Action, Drag, Goto, Target, Wait, action_json
from weblica.core.errors import EnvError
from weblica.core.flow import Flow, Step, shows
from weblica.core.observation import Observation
from weblica.core.prompts import inert_json
from weblica.core.traffic import is_missed_page
from weblica.env.make import replay_config
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.env.web.page_state import BrowserPageState
from weblica.snapshots.format.reader import Snapshot
from weblica.synth.site_profile import other_pages, recorded_pages

MOST_STEPS = 20

_MOST_TRIES = 20
_LONGEST_FIELD = 200

MOST_PAGES = 12
MOST_FLOWS = 4

_LINKS = "[...document.links].slice(0, 2000).map(link => [link.href, link.innerText])"
_LONGEST_LABEL = 80
_LONGEST_LINE = 200


@dataclass(frozen=True)
class DescribedStep:
    """One step of a flow, described for a model."""

    step: dict[str, str]
    """The action, with names in place of coordinates, and the address that it `leads_to` if that is another."""
    appears: str
    """The text that was not on the page before."""


async def describe_flow(config: SessionConfig, flow: Flow) -> list[DescribedStep]:
    """Describes the flow's steps from its start, as far as it replays."""
    walked = []
    before = Observation(b"", "", "", "")
    start = Step(action=Goto(url=urljoin(config.channel.start_url, flow.start or "")))
    with suppress(EnvError):
        async with await Session.open(replace(config, marks=True)) as session:
            for number, step in enumerate((start, *flow.steps[:MOST_STEPS])):
                result = await _play_step(session, step, number)
                after = result.observation
                known = set(before.text.splitlines())
                if result.error or is_missed_page(after.url, result.report.misses):
                    break
                fields = _in_words(step.action, before) | ({"leads_to": after.url} if after.url != before.url else {})
                appears = " ".join(" ".join(line for line in after.text.splitlines() if line not in known).split())
                if appears or step.action.do not in ("scroll", "wait"):
                    walked.append(
                        DescribedStep({name: value[:_LONGEST_FIELD] for name, value in fields.items()}, appears)
                    )
                before = after
    return walked


async def _play_step(session: Session, step: Step, number: int) -> StepResult:
    """Takes a step, waiting for its target and for the text that it expects."""
    result = await session.do(step.action, number)
    for _ in range(_MOST_TRIES):
        if result.retry:
            result = await session.do(step.action)
        elif not result.error and step.expect and not shows(result.observation.text, step.expect):
            result = await session.do(Wait())
        else:
            break
    return result


def _in_words(action: Action, screen: Observation) -> dict[str, str]:
    fields = {name: str(value) for name, value in action_json(action).items() if name not in Target.model_fields}
    if isinstance(action, Target) and action.has_target:
        fields["on"] = _named(action, screen)
    if isinstance(action, Drag):
        fields["to"] = _named(action.to, screen)
    return fields


def _named(target: Target, screen: Observation) -> str:
    """The target's selector, or else the role and name of the smallest control there."""
    x, y = (-1, -1) if target.x is None or target.y is None else (target.x, target.y)
    there = [
        mark
        for mark in screen.marks or ()
        if mark.number == target.element or (0 <= x - mark.x <= mark.width and 0 <= y - mark.y <= mark.height)
    ]
    mark = min(there, key=lambda mark: mark.width * mark.height, default=None)
    return target.selector or (f"{mark.role} {mark.name}".strip() if mark else "the page")


@dataclass(frozen=True)
class SurveyedPage:
    """A recorded page's text and links."""

    url: str
    title: str
    text: str
    links: dict[str, str]
    """The label of each link that leads to a recorded page, by its address."""


@dataclass
class Survey:
    """What a model is shown of a snapshot."""

    flows: list[list[DescribedStep]] = field(default_factory=list)
    pages: list[SurveyedPage] = field(default_factory=list)
    """The start page first. Empty if that does not load."""
    screenshot: bytes = b""

    def to_prompt(self, characters: int) -> str:
        """The survey as JSON, with at most so many characters of the site's text. Fewer also means fewer pages."""
        pages = self.pages[: max(characters // 1500, 2)]
        shown = {page.url for page in pages}
        told = {"", *(page.text for page in pages)}
        screens = sum(walked.appears not in told for flow in self.flows for walked in flow)
        for_flows = min(characters // 3, screens * characters // len(pages))
        data = {
            "pages": [
                {
                    "url": page.url[:_LONGEST_LINE],
                    "title": page.title[:_LONGEST_LINE],
                    "text": page.text[: (characters - for_flows) // len(pages)],
                    "links": [[label, url[:_LONGEST_LINE]] for url, label in page.links.items() if url in shown],
                }
                for page in pages
            ],
            "flows": [
                [
                    walked.step
                    | ({} if walked.appears in told else {"appears": walked.appears[: for_flows // screens]})
                    for walked in flow
                ]
                for flow in self.flows
            ],
        }
        return inert_json(data)


async def survey(path: Path) -> Survey:
    """Reads the start page and a few other recorded ones, first those that it links to, and plays a few flows."""
    with Snapshot(path) as snapshot:
        config = replay_config(snapshot)
        recorded = recorded_pages(snapshot)
        flows = [visit.flow for visit in snapshot.manifest.visits if visit.flow]
    acting = [flow for flow in flows if any(step.action.do != "scroll" for step in flow.steps)]
    found = Survey()
    async with await Session.open(config) as session:

        async def read(url: str) -> None:
            result = await session.do(Goto(url=url))
            seen = result.observation
            if not result.error and not is_missed_page(seen.url, result.report.misses):
                links = _links(await BrowserPageState(session, seen).evaluate(_LINKS), recorded)
                found.pages.append(SurveyedPage(seen.url, seen.title, " ".join(seen.text.split()), links))
                found.screenshot = found.screenshot or seen.screenshot

        await read(config.channel.start_url)
        for first in found.pages[:1]:
            for url in other_pages(first.url, list(first.links), recorded)[: MOST_PAGES - 1]:
                await read(url)
    found.flows = [await describe_flow(config, flow) for flow in acting[:MOST_FLOWS] if found.pages]
    return found


def _links(pairs: object, recorded: dict[str, None]) -> dict[str, str]:
    """The links to recorded pages. `pairs` is checked, since the page's own scripts could have tampered with it."""
    links: dict[str, str] = {}
    for pair in pairs if isinstance(pairs, list) else ():
        match pair:
            case [str(address), str(label)] if (url := address.partition("#")[0]) in recorded:
                links[url] = links.get(url) or " ".join(label.split())[:_LONGEST_LABEL]
    return links
