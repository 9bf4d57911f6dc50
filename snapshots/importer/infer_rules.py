"""Infers rules from an archive alone. There is no live site to probe, so doubt means no rule, and so a miss."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from pydantic import ValidationError

from weblica.core.exchange import Body, Exchange, media_type
from weblica.http.fields import general_name, names_item, request_fields
from weblica.http.roles import SAFE_METHODS, guess_role, is_analytics
from weblica.http.rules import Rule, Rules, Treatment, endpoint, is_callback
from weblica.http.values import as_time, could_be_random, far_apart, looks_random, was_sent
from weblica.snapshots.importer.counters import counter_rules
from weblica.snapshots.importer.visits import is_first_party
from weblica.snapshots.redaction.redact import field_rule

_BUSTER = re.compile(
    r"query\.(_+|_?cb|_dc|cache_?bust(er)?|bust|no_?cache|prevent_?cache|rand(om)?|rnd)", re.IGNORECASE
)
_CALL_ID = re.compile(r".*[.-](nonce|(request|req|correlation|trace)[_-]?id|idempotency[_-]?key)", re.IGNORECASE)
_SELECTS = re.compile(
    r".*\.(q|query|search|term|text|name|title|code|sku|slug|url|path|file|cursor|page)", re.IGNORECASE
)
_FRACTION = re.compile(r"0\.\d{12,}")
_STAMP_S = 60
_COUNTED_STAMP_S = 86_400
"""jQuery reads the clock once, and counts on from there."""
_MOST_SEARCHED, _MOST_TRIED = 60, 3


class _Use(NamedTuple):
    """One value of a field: the index of its exchange, the value, and all the fields of that request."""

    place: int
    value: str
    fields: list[tuple[str, str]]


def infer_rules(
    exchanges: Sequence[Exchange], started: float, start_url: str, read: Callable[[Body], bytes]
) -> list[Rule]:
    rules = list(_endpoint_rules(exchanges, started, start_url, read))
    return [*rules, *counter_rules(exchanges, Rules(rules), start_url, read)]


def _endpoint_rules(
    exchanges: Sequence[Exchange], started: float, start_url: str, read: Callable[[Body], bytes]
) -> Iterator[Rule]:
    places: dict[str, list[int]] = defaultdict(list)
    for place, exchange in enumerate(exchanges):
        request = exchange.request
        has_fields = "?" in request.url or request.method not in SAFE_METHODS or _has_call_id(exchange)
        if has_fields and not is_analytics(request, start_url):
            places[endpoint(request)].append(place)
    classifier = _FieldClassifier(exchanges, started, read)
    for name, group in places.items():
        for field, (treat, why) in classifier.verdicts(group).items():
            yield from field_rule(name, field, treat, why)
        if any(_is_foreign_write(exchanges[place], start_url) for place in group):
            with suppress(ValidationError):
                yield Rule(endpoint=name, role="read", why="it goes to another site")


def _has_call_id(exchange: Exchange) -> bool:
    return any(name.lower().endswith(("id", "nonce")) for name, _ in exchange.request.headers)


def _is_foreign_write(exchange: Exchange, start_url: str) -> bool:
    request = exchange.request
    if request.method in SAFE_METHODS or is_first_party(request, start_url):
        return False
    return guess_role(request, start_url, acting=False, exchange=exchange) == "write"


class _FieldClassifier:
    """Decides which fields vary by chance or with the clock."""

    def __init__(self, exchanges: Sequence[Exchange], started: float, read: Callable[[Body], bytes]) -> None:
        self._exchanges, self._started, self._read = exchanges, started, read

    def verdicts(self, group: list[int]) -> dict[str, tuple[Treatment, str]]:
        """A treatment and a reason for each such field of one endpoint. All its requests must bear it out."""
        uses: dict[str, list[_Use]] = defaultdict(list)
        for place in group:
            fields = request_fields(self._exchanges[place].request)
            for name, value in fields:
                if not (name.startswith("path.") or name in ("body", "query") or is_callback(name, value)):
                    uses[general_name(name)].append(_Use(place, value, fields))
        candidates = {
            name: found for name, found in uses.items() if not names_item(name) and not _SELECTS.fullmatch(name)
        }
        verdicts = {
            name: verdict
            for name, found in candidates.items()
            if (verdict := self._by_look(name, found)) and (_BUSTER.fullmatch(name) or not self._came_from_site(found))
        }
        clocks = {name for name, (treat, _) in verdicts.items() if treat == "clock"}
        for name, found in candidates.items():
            if name in verdicts:
                continue
            if clocks and all(_follows_clock(use, clocks) for use in found):
                verdicts[name] = "time", "it lay whole minutes from a reading of the clock"
            elif self._made_no_difference(found, {name, *verdicts}) and not self._came_from_site(found):
                verdicts[name] = "random", "the archive has the same answer for unrelated values"
        return verdicts

    def _by_look(self, name: str, uses: list[_Use]) -> tuple[Treatment, str] | None:
        buster = _BUSTER.fullmatch(name)
        if all(self._is_stamp(use, _COUNTED_STAMP_S if buster else _STAMP_S) for use in uses):
            return "clock", "it was the time of the request"
        if name.startswith("query.") and all(_FRACTION.fullmatch(use.value) for use in uses):
            named_like_a_measure = not buster and len(name) > len("query.xy")
            return None if named_like_a_measure else ("random", "it looks like Math.random()")
        if (buster and all(could_be_random(use.value) for use in uses)) or (
            _CALL_ID.fullmatch(name) and all(looks_random(use.value) for use in uses) and self._labels_calls(name, uses)
        ):
            return "random", "it is named as a cache buster or a request's label, and looks random"
        return None

    def _labels_calls(self, name: str, uses: list[_Use]) -> bool:
        """Whether the id labels its own request. `GET /status?request_id=` asks about another."""
        return name.startswith("header.") or name.endswith("nonce") or self._exchanges[uses[0].place].asked.acting

    def _is_stamp(self, use: _Use, age: float) -> bool:
        moment = as_time(use.value)
        asked = self._started + self._exchanges[use.place].asked.ms / 1000
        return moment is not None and -_STAMP_S <= asked - moment <= age

    def _made_no_difference(self, uses: list[_Use], loose: set[str]) -> bool:
        """Whether reads that differ only in this field got the same response.

        An empty response or an error does not count, since it would be the same for any two items.
        """
        if len(uses) < 2 or not all(looks_random(use.value) and as_time(use.value) is None for use in uses):
            return False
        alike: dict[tuple[tuple[str, str], ...], dict[str, Body]] = defaultdict(dict)
        for use in uses:
            exchange = self._exchanges[use.place]
            if exchange.status != 200 or exchange.asked.acting or exchange.body.size <= len("null"):
                return False
            others = tuple(field for field in use.fields if general_name(field[0]) not in loose)
            if alike[others].setdefault(use.value, exchange.body) != exchange.body:
                return False
        if any(len(set(bodies.values())) > 1 for bodies in alike.values()):
            return False
        pairs = [pair for bodies in alike.values() for pair in pairwise(bodies)]
        return bool(pairs) and all(far_apart(*pair) for pair in pairs)

    def _came_from_site(self, uses: list[_Use]) -> bool:
        """Whether the site sent the value. Then it names content, and the page will send it again as it is."""
        for use in uses[:_MOST_TRIED]:
            earlier = self._exchanges[max(0, use.place - _MOST_SEARCHED) : use.place]
            texts = (e for e in earlier if not media_type(e.headers).startswith(("image/", "video/", "font/")))
            if was_sent(use.value, texts, self._read):
                return True
        return False


def _follows_clock(use: _Use, clocks: set[str]) -> bool:
    """Whether the value lies whole minutes from a clock reading, as the start of "the last hour" does."""
    readings = [as_time(value) for name, value in use.fields if general_name(name) in clocks]
    moment = as_time(use.value)
    return moment is not None and any(now and abs((now - moment + 30) % 60 - 30) < 0.05 for now in readings)
