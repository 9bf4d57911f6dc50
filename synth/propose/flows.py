"""Plays a stored flow, to tell a model what its steps do and what they bring up."""

from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from weblica.core.actions import Action, Drag, Goto, Target, Wait, action_json
from weblica.core.errors import EnvError
from weblica.core.flow import Flow, Step, shows
from weblica.core.observation import Observation
from weblica.core.traffic import is_missed_page
from weblica.env.session import Session, SessionConfig, StepResult

MOST_STEPS = 20

_MOST_TRIES = 20
_LONGEST_FIELD = 200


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
