"""Finds the random-looking values that hold what the user entered or chose, as a hash or a ciphertext does.

Nothing in such a value tells it from an id, so it is watched as it is made. What the browser hashes or encrypts is seen
going in. For a script's own means, the flow is played with other text: an id comes out the same, and content does not.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from weblica.http.rules import Rule, Rules
from weblica.http.spellings import to_bytes, to_text
from weblica.http.value_encodings import from_base64, is_binary
from weblica.http.values import SHORTEST_ID, as_time, looks_random
from weblica.recorder.rules.evidence import Case
from weblica.recorder.rules.trials import Digest, Outcome, ReplayTrial, typed_texts

MOST_RETYPED = 8
"""How many of a flow's steps are replayed with other text: those nearest before the requests in question."""

_TELLING_BYTES = 8
"""How much of a hash is looked for, since a page may cut it short."""
_WORD = re.compile(r"[\w+/.~-]+")
_NO_CONTENT = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[147][0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}|0\.\d+", re.IGNORECASE)
"""A UUID that is not a hash, or `Math.random()` itself."""


class _Suspect(NamedTuple):
    """A `random` rule, with a case whose value may hold content."""

    rule: Rule
    case: Case
    fixed: tuple[tuple[str, str], ...]
    """What its request must still agree in, under the new rules."""

    @property
    def step(self) -> int:
        return self.case.pairing.exchange.asked.step


async def hiding_content(
    rules: list[Rule], cases: Mapping[tuple[str, str], list[Case]], outcomes: Mapping[ReplayTrial, Outcome]
) -> set[Rule]:
    """The rules that would let other content match. `cases` are those of the outcomes, by endpoint and field."""
    hiding: set[Rule] = set()
    opaque: dict[int, list[tuple[Rule, Case]]] = defaultdict(list)
    for rule in rules:
        if rule.treat == "random":
            for case in filter(_is_opaque, cases[rule.endpoint, rule.field or ""]):
                opaque[case.pairing.exchange.visit].append((rule, case))
    for trial, first in outcomes.items():
        if not opaque[trial.visit]:
            continue
        signature = Rules([*rules, *trial.snapshot.rules.all]).signature
        suspects = [
            _Suspect(rule, case, signature(case.pairing.exchange.request).fixed) for rule, case in opaque[trial.visit]
        ]
        hiding |= {suspect.rule for suspect in suspects if any(_conceals(suspect, each) for each in first.digests)}
        for step, later in _steps_to_retype(trial, suspects):
            if left := [suspect for suspect in later if suspect.rule not in hiding]:
                second = await trial.run_retyped(step, until=max(suspect.step for suspect in left))
                hiding |= {suspect.rule for suspect in left if _has_changed(suspect, first, second)}
    return hiding


def _is_opaque(case: Case) -> bool:
    values = [part.recorded for part in case.changes if len(part.recorded) >= SHORTEST_ID]
    return any(as_time(value) is None and not _NO_CONTENT.fullmatch(value) for value in values)


def _conceals(suspect: _Suspect, digest: Digest) -> bool:
    """Whether the value came from this digest, whose input had something neither random nor shown in the request."""
    if not any(_holds(part.asked, digest.output[:_TELLING_BYTES]) for part in suspect.case.changes):
        return False
    text = to_text(digest.input)
    if is_binary(re.sub(r"\s", " ", text)):
        return digest.operation == "encrypt"
    for change in suspect.case.pairing.differences:
        text = text.replace(change["asked"] or " ", " ")
    words = {word for word in _WORD.findall(text) if not looks_random(word)}
    content = [value for name, value in suspect.fixed if not name.startswith(("path.", "header."))]
    shown = set(_WORD.findall(" ".join(content)))
    if digest.operation != "encrypt" and words & shown:
        return False  # a signature of what is shown, and the other words are its recipe
    request = suspect.case.pairing.exchange.request
    described = f"{request.method} {request.url} {suspect.fixed}"
    return any(word not in shown and (word.isdigit() or word not in described) for word in words)


def _holds(value: str, data: bytes) -> bool:
    if data in to_bytes(value) or data.hex() in value.lower():
        return True
    for piece in value.split("."):
        with suppress(ValueError):
            if data in from_base64(piece.encode()):
                return True
    return False


def _steps_to_retype(trial: ReplayTrial, suspects: list[_Suspect]) -> list[tuple[int, list[_Suspect]]]:
    """The steps that type text, each with the later suspects whose requests do not show that text."""
    found = []
    for step, text in typed_texts(trial.flow).items():
        if later := [suspect for suspect in suspects if suspect.step >= step and not _shows(suspect, text)]:
            found.append((step, later))
    found.sort(key=lambda option: min(suspect.step for suspect in option[1]) - option[0])
    return found[:MOST_RETYPED]


def _shows(suspect: _Suspect, text: str) -> bool:
    return len(text) >= SHORTEST_ID and any(text in value for _, value in suspect.fixed)


def _has_changed(suspect: _Suspect, first: Outcome, second: Outcome) -> bool:
    """Whether other text gave another value, from the same random draws, in a request that would still match."""
    if not first.drew_alike(second, suspect.step):
        return False
    rule, case, _ = suspect
    recorded, before = case.values
    values = []
    for pairing in second.pairings:
        asked = {(change["field"], change["recorded"] or ""): change["asked"] for change in pairing.differences}
        if pairing.exchange == case.pairing.exchange and asked.keys().isdisjoint(suspect.fixed):
            values.append(asked.get((case.change["field"], recorded)) or recorded)
    shape = rule.shape_of(recorded).text
    return before not in values and any(rule.shape_of(value).text == shape for value in values)
