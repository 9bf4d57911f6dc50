"""Learns a snapshot's rules: replays each flow with another seed, clock and pace, and weighs what changed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from weblica.cache.protocol import Pairing
from weblica.core.errors import EnvError
from weblica.core.flow import Flow
from weblica.env.making import replay_plan
from weblica.env.session import Session
from weblica.env.web import episode_seed
from weblica.recorder.evidence import Case, judge
from weblica.recorder.play import StepFailed, play
from weblica.recorder.probe import Prober
from weblica.snapshots.contents import read_body
from weblica.snapshots.fields import general_name
from weblica.snapshots.reader import Snapshot
from weblica.snapshots.rules import Rule, endpoint
from weblica.snapshots.values import was_sent

CLOCK_SHIFT_S = 67
"""Past the next whole minute, and too short for a sign-in to expire."""


async def gather_pairings(snapshot: Snapshot, visit: int, flow: Flow, attempt: int) -> tuple[list[Pairing], bool]:
    """The near misses of one lenient replay, and whether the flow came to its end."""
    plan = replay_plan(snapshot)
    line = replace(plan.line, clock=plan.line.clock + CLOCK_SHIFT_S, lenient_visit=visit)
    pairings = []
    with suppress(EnvError):
        async with await Session.open(
            replace(plan, line=line, seed=episode_seed(snapshot.manifest.seed, -1 - attempt))
        ) as session:
            try:
                async for result in play(session, flow, waits=True):
                    pairings += result.report.pairings
            except StepFailed as failure:
                return pairings + failure.result.report.pairings, False
            return pairings, True
    return pairings, False


async def rules_from(snapshot: Snapshot, pairings: Iterable[Pairing], prober: Prober | None) -> list[Rule]:
    """A pairing gives rules only if all that differed in it can be ignored. Otherwise it was another request."""
    rules: dict[tuple[str, str], Rule] = {}
    refuted = set()
    for pairing in pairings:
        name, found = _endpoint(pairing), {}
        earlier = (
            [
                entry.exchange
                for entry in snapshot.index.in_visit(pairing.exchange.visit)
                if entry.exchange.answered.order < pairing.exchange.asked.order
            ]
            if any((name, general_name(change["field"])) not in rules for change in pairing.differences)
            else []
        )
        sent_then = partial(was_sent, exchanges=earlier, read=partial(read_body, snapshot))
        for change in pairing.differences:
            key = name, general_name(change["field"])
            if key in rules:
                continue
            case = Case(pairing, change, snapshot.manifest.started.timestamp(), sent_then)
            if key in refuted or not (verdict := await judge(case, prober)):
                refuted.add(key)
            else:
                found[key] = Rule(endpoint=name, field=key[1], **vars(verdict))
        rules |= found
    return [rule for key, rule in rules.items() if key not in refuted]


def _endpoint(pairing: Pairing) -> str:
    segments = endpoint(pairing.exchange.request).split("/")
    for change in pairing.differences:
        if change["field"].startswith("path."):
            segments[2 + int(change["field"].split(".")[1])] = "*"
    return "/".join(segments)
