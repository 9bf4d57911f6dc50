"""Finds the random-looking values that hold what the user entered, as a hash or a ciphertext does.

Nothing in such a value tells it from an id. But with the same seed and clock an id comes out the same, whatever is
entered, and a value that holds content does not.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from weblica.cache.protocol import Pairing
from weblica.recorder.evidence import PROBED_WHY, Case
from weblica.recorder.trials import Trial, typed_texts
from weblica.snapshots.rules import Rule, Rules
from weblica.snapshots.values import as_time

MOST_RETYPED = 8
"""Of a flow's steps, those nearest to the requests in question."""

_SHORTEST_SEEN = 5
"""A shorter text may stand in a request by chance."""
_NO_CONTENT = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[147][0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}|0\.\d+", re.IGNORECASE)
"""A UUID that is not a hash, or `Math.random()` itself."""


class _Suspect(NamedTuple):
    rule: Rule
    case: Case


async def hiding_content(
    rules: list[Rule], cases: Mapping[tuple[str, str], list[Case]], trials: Mapping[int, Trial]
) -> set[Rule]:
    """Those of the rules that would let other content through. `cases` are the trials', by endpoint and field."""
    suspects: dict[int, list[_Suspect]] = defaultdict(list)
    for rule in rules:
        if rule.treat == "random" and rule.why != PROBED_WHY:
            for case in filter(_is_opaque, cases[rule.endpoint, rule.field or ""]):
                suspects[case.pairing.exchange.visit].append(_Suspect(rule, case))
    hiding: set[Rule] = set()
    for visit, in_visit in suspects.items():
        trial = trials[visit]
        learned = Rules([*rules, *trial.snapshot.rules.all])
        for step, later in _steps_to_retype(trial, in_visit, learned):
            if later := [suspect for suspect in later if suspect.rule not in hiding]:
                until = max(suspect.case.pairing.exchange.asked.step for suspect in later)
                pairings = await trial.run_retyped(step, until)
                hiding |= {suspect.rule for suspect in later if _has_changed(suspect, pairings, learned)}
    return hiding


def _is_opaque(case: Case) -> bool:
    return any(as_time(part.recorded) is None and not _NO_CONTENT.fullmatch(part.recorded) for part in case.changes)


def _steps_to_retype(trial: Trial, suspects: list[_Suspect], rules: Rules) -> list[tuple[int, list[_Suspect]]]:
    """Each with the suspects that come after it, and whose requests do not show its text."""
    found = []
    for step, text in typed_texts(trial.flow).items():
        later = [suspect for suspect in suspects if suspect.case.pairing.exchange.asked.step >= step]
        if len(text) >= _SHORTEST_SEEN and later:
            first = min(suspect.case.pairing.exchange.asked.step for suspect in later)
            if any(text in value for value in _matched_values(trial, rules, range(step, first + 1))):
                continue  # another text would miss there
        if later:
            distance = min(suspect.case.pairing.exchange.asked.step for suspect in later) - step
            found.append((distance, step, later))
    found.sort(key=lambda option: option[:2])
    return [(step, later) for _, step, later in found[:MOST_RETYPED]]


def _matched_values(trial: Trial, rules: Rules, steps: range) -> Iterator[str]:
    """What the requests of these steps must agree in."""
    for entry in trial.snapshot.index.in_visit(trial.visit):
        if entry.exchange.asked.step in steps and entry.role != "beacon":
            yield from (value for _, value in rules.signature(entry.exchange.request).fixed)


def _has_changed(suspect: _Suspect, pairings: list[Pairing], rules: Rules) -> bool:
    """Whether the value came out otherwise in a request that would still match."""
    rule, case = suspect
    recorded, before = case.values
    exchange = case.pairing.exchange
    fixed = rules.signature(exchange.request).fixed
    values = []
    for pairing in (pairing for pairing in pairings if pairing.exchange == exchange):
        asked = {(change["field"], change["recorded"]): change["asked"] for change in pairing.differences}
        if not asked.keys() & set(fixed):
            values.append(asked.get((case.change["field"], recorded)) or recorded)
    shape = rule.shape_of(recorded).text
    return before not in values and any(rule.shape_of(value).text == shape for value in values)
