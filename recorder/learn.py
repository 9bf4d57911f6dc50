"""Learns a snapshot's rules: replays each flow with another seed, clock and pace, and weighs what changed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import pairwise, takewhile

from weblica.cache.protocol import Pairing
from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange, Request
from weblica.core.flow import Flow
from weblica.core.traffic import Difference
from weblica.env.making import replay_plan
from weblica.env.session import Session
from weblica.env.web import episode_seed
from weblica.recorder.evidence import CLOCK_SHIFT_S, Case, judge
from weblica.recorder.play import StepFailed, play
from weblica.recorder.probe import Prober
from weblica.snapshots.contents import read_body
from weblica.snapshots.fields import general_name, request_fields
from weblica.snapshots.reader import Snapshot
from weblica.snapshots.rules import Rule, Rules, endpoint
from weblica.snapshots.values import was_sent, words

_COUNTER_NAME = re.compile(
    r"(query|header)\.(x-)?(_|r|n|rid|seq|sequence|draw|s?echo|counter|nonce|call|tick|(req|request)[_-]?(id|no|num|n)?)",
    re.IGNORECASE,
)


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
    """A rule for each field that changed and that, by the evidence, does not choose the answer."""
    in_visit = cache(lambda visit: [entry.exchange for entry in snapshot.index.in_visit(visit)])
    read = lru_cache(maxsize=256)(partial(read_body, snapshot))

    def sent_before(exchange: Exchange, value: str) -> bool:
        earlier = (e for e in in_visit(exchange.visit) if e.answered.order < exchange.asked.order)
        return was_sent(value, earlier, read)

    cases: dict[tuple[str, str], list[Case]] = defaultdict(list)
    started = snapshot.manifest.started.timestamp()
    for pairing in pairings:
        name = _starred(pairing.exchange.request, [change["field"] for change in pairing.differences])
        for change in pairing.differences:
            case = Case(pairing, change, started, partial(sent_before, pairing.exchange))
            cases[name, general_name(change["field"])].append(case)

    rules = await _counter_rules(snapshot, prober) if prober else []
    for (name, field), seen in cases.items():
        if not (verdict := await judge(seen[0], prober)):
            continue
        rule = Rule(endpoint=name, field=field, **vars(verdict))
        varied = {value for case in seen for value in case.values}
        if verdict.treat == "token":
            rules += [rule, *_wherever_sent(snapshot, rule, varied)]
        elif verdict.treat in ("random", "clock"):
            others = {(e, value) for e, value in _recorded_values(snapshot, rule) if value not in varied}
            keep = tuple(sorted({value for exchange, value in others if sent_before(exchange, value)}))
            prefix = _common_words(seen) if verdict.treat == "random" else 0
            rules.append(rule.model_copy(update={"keep": keep, "prefix": prefix}))
        else:
            rules.append(rule)
    return rules


def _common_words(seen: list[Case]) -> int:
    """How many words at the start of a value stayed as they were. Numbers alone, as in `0.123`, name nothing."""
    counts = []
    for case in seen:
        common = list(takewhile(lambda pair: pair[0] == pair[1], zip(*map(words, case.values), strict=False)))
        counts.append(len(common) if any(re.search("[A-Za-z]", word) for word, _ in common) else 0)
    return min(counts)


def _recorded_values(snapshot: Snapshot, rule: Rule) -> Iterator[tuple[Exchange, str]]:
    alone = Rules([rule])
    for exchange in snapshot.exchanges():
        if alone.covering(exchange.request):
            fields = request_fields(exchange.request)
            yield from ((exchange, value) for name, value in fields if general_name(name) == rule.field)


def _wherever_sent(snapshot: Snapshot, rule: Rule, tokens: set[str]) -> Iterator[Rule]:
    """An episode may get its token from one visit's page and use it for what only another visit did."""
    for exchange in snapshot.exchanges():
        for name, value in request_fields(exchange.request):
            if value in tokens:
                yield rule.model_copy(
                    update={"endpoint": _starred(exchange.request, [name]), "field": general_name(name)}
                )


async def _counter_rules(snapshot: Snapshot, prober: Prober) -> list[Rule]:
    """A page that numbers its requests does so alike in every replay of a flow, but not for an agent that strays."""
    counts: dict[tuple[int, str], list[tuple[Exchange, str]]] = defaultdict(list)
    for entry in snapshot.index.entries():
        for name, value in snapshot.rules.signature(entry.exchange.request).fixed if entry.role == "read" else ():
            if _COUNTER_NAME.fullmatch(name) and re.fullmatch(r"\d{1,6}", value):
                counts[entry.exchange.visit, name].append((entry.exchange, value))
    firsts: dict[tuple[str, str], tuple[Exchange, str]] = {}
    for (_, name), seen in counts.items():
        if any(int(later) == int(earlier) + 1 for (_, earlier), (_, later) in pairwise(seen)):
            for exchange, value in seen:
                firsts.setdefault((endpoint(exchange.request), name), (exchange, value))
    rules = []
    for (name, field), (exchange, value) in firsts.items():
        changes = [Difference(field=field, recorded=value, asked=other) for other in ("0", "987654") if other != value]
        if {await prober.compare(exchange, change, echoed=False) for change in changes} == {"same"}:
            why = "it counts the page's requests; the origin gave the same answer to other numbers"
            rules.append(Rule(endpoint=name, field=field, treat="any", why=why))
    return rules


def _starred(request: Request, fields: Iterable[str]) -> str:
    """The request's endpoint, with `*` for those of these fields that are path segments."""
    segments = endpoint(request).split("/")
    for field in fields:
        if field.startswith("path."):
            segments[2 + int(field.partition(".")[2])] = "*"
    return "/".join(segments)
