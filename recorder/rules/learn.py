"""Learns a snapshot's rules: replays each flow with another seed, clock and pace, and weighs what changed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import pairwise, takewhile

from weblica.cache.proxy.protocol import Pairing
from weblica.core.exchange import Exchange, Request
from weblica.core.flow import Flow
from weblica.core.progress import Progress
from weblica.core.traffic import Difference
from weblica.http.fields import general_name, names_counter, request_fields
from weblica.http.rules import Rule, Rules, endpoint
from weblica.http.value_encodings import UUID, is_binary, unwrap
from weblica.http.value_parts import WHOLE, shape
from weblica.http.values import as_number, was_sent, words
from weblica.recorder.rules.evidence import Case, hiding_content, judge
from weblica.recorder.rules.probe import Prober
from weblica.recorder.rules.trials import ReplayTrial, typed_texts
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.reader import Snapshot

_TIMED = re.compile(rf"{UUID}|\d{{4}}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)?|\d?\d:\d\d:\d\d|\d{{10}}\.\d+")


async def learn_from(
    snapshot: Snapshot, flows: dict[int, Flow], attempt: int, prober: Prober | None, progress: Progress
) -> tuple[list[Rule], dict[int, Flow]]:
    """The rules that one trial of each visit's flow bears out, and the flows that did not come to their end."""
    outcomes = {}
    for place, (visit, flow) in enumerate(flows.items(), 1):
        progress(f"Learning what varies ({place} of {len(flows)})")
        trial = ReplayTrial(snapshot, visit, flow, attempt)
        outcomes[trial] = await trial.run()
    learner = _Learner(snapshot, [pairing for outcome in outcomes.values() for pairing in outcome.pairings])
    rules = await learner.rules(prober)
    hiding = await hiding_content(rules, learner.cases, outcomes)
    unfinished = {trial.visit: trial.flow for trial, outcome in outcomes.items() if not outcome.finished}
    return [rule for rule in rules if rule not in hiding], unfinished


class _Learner:
    """Groups the pairings of all trials by endpoint and field, and makes a rule for each volatile field."""

    def __init__(self, snapshot: Snapshot, pairings: Iterable[Pairing]) -> None:
        self._snapshot = snapshot
        self._in_visit = cache(lambda visit: [entry.exchange for entry in snapshot.index.in_visit(visit)])
        self._read = lru_cache(maxsize=256)(partial(read_body, snapshot))
        self.cases: dict[tuple[str, str], list[Case]] = defaultdict(list)
        """By endpoint and field."""
        for pairing in pairings:
            exchange = pairing.exchange
            name = _starred(exchange.request, [change["field"] for change in pairing.differences])
            started = snapshot.manifest.setting_of(exchange.visit).started.timestamp()
            for change in pairing.differences:
                case = Case(pairing, change, started, partial(self._earlier, exchange), self._read)
                self.cases[name, general_name(change["field"])].append(case)
        self._varied = {value for seen in self.cases.values() for case in seen for value in case.values}

    async def rules(self, prober: Prober | None) -> list[Rule]:
        """A rule for each field that changed and that, by the evidence, does not choose the response."""
        rules = await _counter_rules(self._snapshot, prober) if prober else []
        for (name, field), seen in self.cases.items():
            if not (decision := await judge(seen[0], prober)):
                continue
            rule = Rule(endpoint=name, field=field, **vars(decision))
            if decision.treat == "token":
                tokens = {value for case in seen for value in case.values}
                rules += [rule, *_wherever_sent(self._snapshot, rule, tokens)]
            elif decision.treat == "random":
                rules.append(_narrowed(rule, seen).model_copy(update={"keep": self._content_values(rule, seen)}))
            elif decision.treat == "clock":
                rules.append(rule.model_copy(update={"keep": self._content_values(rule, seen)}))
            else:
                rules.append(rule)
        return rules

    def _earlier(self, exchange: Exchange) -> Iterator[Exchange]:
        return (other for other in self._in_visit(exchange.visit) if other.answered.order < exchange.asked.order)

    def _content_values(self, rule: Rule, seen: list[Case]) -> tuple[str, ...]:
        """The values for a rule's `keep`: those that the site gave or the user typed, and those too plain to be random."""
        shortest = min(len(value) for case in seen for value in case.values)
        visits = self._snapshot.manifest.visits
        typed = {text for visit in visits if visit.flow for text in typed_texts(visit.flow).values()}
        kept = set()
        for exchange, value in _recorded_values(self._snapshot, rule):
            if value in self._varied or value in kept:
                continue
            is_too_plain = len(value) < shortest / 2 or (shortest >= 16 and value.isalpha())
            is_content = value in typed or (rule.treat == "random" and is_too_plain)
            if is_content or was_sent(value, self._earlier(exchange), self._read):
                kept.add(value)
        return tuple(sorted(kept))


def _narrowed(rule: Rule, seen: list[Case]) -> Rule:
    """The rule, limited to the parts that varied, and with the words at either end that did not as prefix and suffix."""
    alike = [case for case in seen if case.changes]
    parts = {change.part for case in alike for change in case.changes}
    if parts == {WHOLE} and all(shape(case.values[0]) == shape(case.values[1]) for case in alike):
        parts = set()  # a plain id, which its look tells
    # Two times, or two UUIDs that begin with one, have words in common too, but not for long.
    plain = [case.values for case in alike if _has_several_words(case)]
    ends = [(_TIMED.sub("a", recorded), _TIMED.sub("b", asked)) for recorded, asked in plain]
    prefix = min((_common_words(recorded, asked) for recorded, asked in ends), default=0)
    suffix = min((_common_words(recorded[::-1], asked[::-1]) for recorded, asked in ends), default=0)
    return rule.model_copy(update={"parts": tuple(sorted(parts)), "prefix": prefix, "suffix": suffix})


def _has_several_words(case: Case) -> bool:
    """Whether a part that varied has several words, as `report-7-x8Kq2` has."""
    recorded = case.values[0]
    if unwrap(recorded) or is_binary(recorded) or " " in recorded or as_number(recorded) is not None:
        return False
    return any(len(words(_TIMED.sub("a", change.recorded))) > 1 for change in case.changes)


def _common_words(one: str, other: str) -> int:
    """How many words at their start agree. The 0 of `0.123` names nothing."""
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(words(one), words(other), strict=False))
    common = [word for word, _ in pairs]
    return len(common) if re.search(r"[^\W_0]", "".join(common)) else 0


def _recorded_values(snapshot: Snapshot, rule: Rule) -> Iterator[tuple[Exchange, str]]:
    alone = Rules([rule])
    for exchange in snapshot.exchanges():
        if alone.covering(exchange.request):
            fields = request_fields(exchange.request)
            yield from ((exchange, value) for name, value in fields if general_name(name) == rule.field)


def _wherever_sent(snapshot: Snapshot, rule: Rule, tokens: set[str]) -> Iterator[Rule]:
    """The rule again for every field that held one of the tokens.

    An episode may get its token from one visit's page, and use it in a request that only another visit made.
    """
    for exchange in snapshot.exchanges():
        for name, value in request_fields(exchange.request):
            if value in tokens:
                yield rule.model_copy(
                    update={"endpoint": _starred(exchange.request, [name]), "field": general_name(name)}
                )


async def _counter_rules(snapshot: Snapshot, prober: Prober) -> list[Rule]:
    """Rules for the fields that number a page's requests. They agree in every trial, but not for an agent that strays."""
    counts: dict[tuple[int, str], list[tuple[Exchange, str]]] = defaultdict(list)
    for entry in snapshot.index.entries():
        for name, value in snapshot.rules.signature(entry.exchange.request).fixed if entry.role == "read" else ():
            if names_counter(name) and re.fullmatch(r"\d{1,6}", value):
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
