"""Decides whether a field that changed between two runs of one flow is volatile, or may choose the response.

`judge` weighs the values and the probes. `hiding_content` then vetoes the rules for values that only look random:
hashes and ciphertexts of what the user entered or chose.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from weblica.cache.proxy.protocol import Pairing
from weblica.core.exchange import Body, Exchange
from weblica.core.traffic import Difference
from weblica.http.fields import names_item
from weblica.http.rules import DURATION_WHY, Rule, Rules, Treatment
from weblica.http.spellings import to_bytes, to_text
from weblica.http.value_encodings import from_base64, is_binary, unwrap
from weblica.http.value_parts import PartChange, changes
from weblica.http.values import (
    FAR_S,
    LARGEST_SEARCHED,
    SHORTEST_ID,
    as_number,
    as_time,
    far_apart,
    grain,
    holds_clock,
    looks_random,
    was_sent,
)
from weblica.recorder.rules.probe import Finding, Prober
from weblica.recorder.rules.trials import CLOCK_SHIFT_S, Digest, Outcome, ReplayTrial, typed_texts

_SLACK_S = 2
_WIDE_TOLERANCE_S = 30
_CONTEXT_BYTES = 14
TOKEN_NAME = re.compile(
    r"tok|nonce|\bsig|signature|sess|sid$|csrf|verif|viewstate|validation|form_?(key|id)|build_id|visitor|guest|ticket|auth\b"
    r"|cart_?(id)?s?$|basket_?(id)?s?$",
    re.IGNORECASE,
)
_CONTENT_NAME = re.compile(r"product|item|sku|article|post|offer|variant|choice|answer|slug|\.id$", re.IGNORECASE)
_DURATION_NAME = re.compile(r"elapsed|duration|dwell|uptime|time_?(on|spent|stamp)|[._](ms|t|ts|time)$|[a-z]Ms$")

MOST_RETYPED = 8
"""How many of a flow's steps are replayed with other text: those nearest before the requests in question."""

_TELLING_BYTES = 8
"""How much of a hash is looked for, since a page may cut it short."""
_WORD = re.compile(r"[\w+/.~-]+")
_NO_CONTENT = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[147][0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}|0\.\d+", re.IGNORECASE)
"""A UUID that is not a hash, or `Math.random()` itself."""


@dataclass(frozen=True)
class RuleDecision:
    """How a rule should treat a field, and the evidence for that in words."""

    treat: Treatment
    why: str
    tolerance: float = _SLACK_S


@dataclass(frozen=True)
class Case:
    """One field of a recorded request, which a trial sent with another value."""

    pairing: Pairing
    change: Difference
    started: float
    """The page's clock at the start of the recorded visit."""
    earlier: Callable[[], Iterator[Exchange]]
    """The exchanges of that visit which had been answered before this request."""
    read: Callable[[Body], bytes]

    def sent_then(self, value: str) -> bool:
        """Whether the site had given out a value in the recorded visit."""
        return was_sent(value, self.earlier(), self.read)

    @cached_property
    def changes(self) -> list[PartChange]:
        return changes(*self.values) or []

    @property
    def values(self) -> tuple[str, str]:
        """The recorded value, and the trial's."""
        return self.change["recorded"] or "", self.change["asked"] or ""

    @property
    def then(self) -> float:
        """The page's clock when the request was recorded."""
        return self.started + self.pairing.exchange.asked.ms / 1000

    @property
    def label(self) -> str:
        """The field's name. A path segment is named by the segment before it."""
        place, _, name = self.change["field"].partition(".")
        return self.pairing.exchange.request.url.split("/")[1 + int(name)] if place == "path" else f"{place}.{name}"

    async def probe(self, prober: Prober | None, value: str, *, echoed: bool) -> Finding:
        """Whether the site's response to the recorded request changes with this value in the field."""
        if not prober or self.pairing.role != "read" or is_binary(self.values[0] + value):
            return "unknown"
        change = Difference(field=self.change["field"], recorded=self.values[0], asked=value)
        return await prober.compare(self.pairing.exchange, change, echoed=echoed)


async def judge(case: Case, prober: Prober | None) -> RuleDecision | None:
    """How to treat the field, or None if it may choose content. Without a prober, only clear cases are decided."""
    recorded, asked = case.values
    given_then, given_now = case.sent_then(recorded), asked in case.pairing.served
    then, now = as_time(recorded), as_time(asked)
    if then is not None and now is not None and _follows_clock(case, then, now) and not (given_then and given_now):
        return await _judge_time(case, then, now, prober)
    if min(len(recorded), len(asked)) >= SHORTEST_ID and (given_then or given_now):
        return await _judge_given(case, prober)
    # The response for the next number may differ in that number alone, so only a wide draw counts as echoed.
    drawn = _is_drawn(case)
    finding = await case.probe(prober, asked, echoed=drawn)
    if finding == "same" and not drawn:  # two products may both be "in stock"
        finding = await case.probe(prober, "987654321" if asked.isdigit() else f"{asked}x7q", echoed=False)
    if finding == "same":
        return RuleDecision("random", "the origin gave the same answer to another value")
    if finding == "differs" and _is_new_id(case):
        return RuleDecision("random", "the page makes it up, and the origin had not heard of it before")
    field = case.change["field"]
    if finding == "unknown" and _DURATION_NAME.search(field) and _grew_with_the_pauses(case):
        return RuleDecision("elapsed", DURATION_WHY)
    if finding == "unknown" and drawn and (case.pairing.role != "read" or not names_item(field) or len(asked) >= 16):
        return RuleDecision("random", "the page makes it up anew each time")
    return None


async def _judge_given(case: Case, prober: Prober | None) -> RuleDecision | None:
    """Judges a value that came from the site. It names content, unless each visitor got their own to send back."""
    recorded, asked = case.values
    if recorded in case.pairing.served or case.sent_then(asked) or not far_apart(recorded, asked):
        return None
    field = case.change["field"]
    unguessable = looks_random(recorded) and looks_random(asked)
    aside = field.startswith("header.") or (case.pairing.role == "write" and not names_item(field) and unguessable)
    is_token = TOKEN_NAME.search(case.label) or (
        aside and not _CONTENT_NAME.search(case.label) and not _was_one_of_several(case)
    )
    if is_token or await case.probe(prober, asked, echoed=False) == "same":
        return RuleDecision("token", "a token that each visitor is given")
    return None


def _was_one_of_several(case: Case) -> bool:
    """Whether a page offered other values like it, as the options of a list. Then it says which was chosen."""
    value = to_bytes(case.values[0])
    for exchange in case.earlier():
        body = case.read(exchange.body) if exchange.body.size <= LARGEST_SEARCHED else b""
        if (place := body.find(value)) >= _CONTEXT_BYTES:
            before, after = body[place - _CONTEXT_BYTES : place], body[place + len(value) : place + len(value) + 1]
            pattern = re.escape(before) + rb"([\w+/=.:-]{%d})" % len(value) + re.escape(after)
            if len(set(re.findall(pattern, body))) > 1:
                return True
    return False


def _is_drawn(case: Case) -> bool:
    """Whether all that changed comes from a wide range. One id may be a wide draw and a narrow one together."""

    def is_wide(recorded: str, asked: str) -> bool:
        is_time = as_time(recorded) is not None and abs((as_time(recorded) or 0) - case.then) <= FAR_S
        is_clock = holds_clock(recorded, case.then, _WIDE_TOLERANCE_S)
        return far_apart(recorded, asked) or is_clock or is_binary(recorded + asked) or (is_time and is_wrapped)

    is_wrapped = bool(unwrap(case.values[0])) or is_binary(case.values[0])
    if not is_wrapped and is_wide(*case.values):
        return True
    return bool(case.changes) and all(is_wide(change.recorded, change.asked) for change in case.changes)


def _is_new_id(case: Case) -> bool:
    """Whether the page made up this id for something new, such as its cart.

    By the time of a probe the site knows the recorded id, and so responds otherwise to another.
    """
    recorded = to_bytes(case.values[0])
    is_unguessable = all(_is_unguessable(change) for change in case.changes)
    requests = (exchange.request for exchange in case.earlier())
    was_brought = any(recorded in to_bytes(f"{each.url} {each.headers}") + each.body for each in requests)
    return bool(case.changes) and is_unguessable and not was_brought


def _is_unguessable(change: PartChange) -> bool:
    shortest = 16 if as_number(change.recorded) else 8
    is_long = len(change.recorded) >= shortest and as_time(change.recorded) is None
    return is_long and far_apart(change.recorded, change.asked)


def _grew_with_the_pauses(case: Case) -> bool:
    """Whether it can be a number of seconds or milliseconds since something that happened in the visit."""
    recorded, asked = map(as_number, case.values)
    if recorded is None or asked is None:
        return False
    age_then, age_now = case.then - case.started, case.pairing.now - CLOCK_SHIFT_S - case.started
    return any(recorded / unit <= age_then + _SLACK_S and asked / unit <= age_now + _SLACK_S for unit in (1, 1000))


def _follows_clock(case: Case, then: float, now: float) -> bool:
    """Whether a time moved between the recording and the trial as the page's clock did."""
    if abs(then - case.then) > FAR_S:  # more likely an id, unless it moved exactly as the clock did
        return abs((now - case.pairing.now) - (then - case.then)) <= 1
    step = grain(then, now) or _SLACK_S
    least, most = CLOCK_SHIFT_S - step - _SLACK_S, case.pairing.now - case.then + step + _WIDE_TOLERANCE_S
    return max(0, least) < now - then <= most


async def _judge_time(case: Case, then: float, now: float, prober: Prober | None) -> RuleDecision:
    """Tells a plain reading of the clock (`clock`) from a time that chooses content (`time`)."""
    drift = abs((now - case.pairing.now) - (then - case.then))
    tolerance = max(grain(then, now), _SLACK_S if drift <= _SLACK_S else _WIDE_TOLERANCE_S)
    if not case.started - _SLACK_S <= then <= case.then + _SLACK_S:
        return RuleDecision("time", "a time that is worked out from the page's clock", tolerance)
    finding = await case.probe(prober, _much_earlier(case.values[0]), echoed=True)
    if finding == "differs":
        return RuleDecision("time", "the page's clock, and the origin answers otherwise for another time", tolerance)
    shown = "the origin gave the same answer for another time" if finding == "same" else "it stamps the request"
    return RuleDecision("clock", f"the page's clock; {shown}")


def _much_earlier(value: str) -> str:
    """A time at least a month before this one, in the same notation."""
    if value[4] == "-":
        return f"{datetime.fromisoformat(value[:10]) - timedelta(days=30):%Y-%m-%d}{value[10:]}"
    if not value[0].isdigit() or re.fullmatch(r"20\d{6}T?\d{6}(\d{3})?Z?", value):
        return re.sub(r"\d{4}", lambda year: str(int(year[0]) - 4), value, count=1)
    return f"{int(value[:10]) - 30 * 86_400}{value[10:]}"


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
    """The rules that would let other content match. `cases` are those of the outcomes, by endpoint and field.

    Nothing in a hash tells it from an id, so it is watched as it is made. What the browser hashes or encrypts is seen
    going in. For a script's own means, the flow is played with other text: an id comes out the same, and content does
    not.
    """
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
