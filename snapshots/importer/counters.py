"""Finds the fields that number a page's requests, which come out otherwise as soon as an agent strays.

A page number counts too, but only within one list, and each gets another response. A counter runs on across requests
for different things, or gets the same response twice.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from weblica.core.exchange import Body, Exchange
from weblica.http.fields import names_counter, names_item
from weblica.http.intent import is_viewing_field
from weblica.http.roles import guess_role
from weblica.http.rules import Rule, Rules, endpoint
from weblica.http.values import LARGEST_SEARCHED
from weblica.snapshots.redaction.redact import field_rule

_FIELD = re.compile(r"(query|header|form|json)\.[^.]+")
_COUNT = re.compile(r"\d{1,6}")
_WHY = "it counts the page's requests, whatever they ask for"


class _Count(NamedTuple):
    """One use of a field that may be a counter."""

    exchange: Exchange
    number: int
    rest: Hashable
    """All else that the request asks."""
    loads: int
    """How many pages had been opened. Each may begin to count anew."""
    writes: int
    is_read: bool


def counter_rules(
    exchanges: Sequence[Exchange], rules: Rules, start_url: str, read: Callable[[Body], bytes]
) -> Iterator[Rule]:
    """An `any` rule for each counter, at each endpoint where no two numbers got different responses."""
    for field, counts in _counts(exchanges, rules, start_url).items():
        if not any(count.is_read for count in counts) or not all(_runs_on(*pair) for pair in pairwise(counts)):
            continue
        alike, chosen = _repeats(field, counts, read)
        steps = sum(new.number == old.number + 1 and new.rest != old.rest for old, new in pairwise(counts))
        if _is_counter(field, steps, alike, bool(chosen)):
            for name in {endpoint(count.exchange.request) for count in counts} - chosen:
                yield from field_rule(name, field, "any", _WHY)


def _is_counter(field: str, steps: int, alike: bool, chooses: bool) -> bool:
    """The less its name says, the more the archive must show. `steps` went up by one to a different request."""
    name = field.partition(".")[2]
    if not names_counter(field):
        return steps >= 2 and alike and not chooses and not names_item(field) and not is_viewing_field(name)
    if len(name) == 1 and name.isalpha():
        return steps + (alike and steps > 0) >= 2 and not chooses
    return steps > 0 or alike


def _counts(exchanges: Sequence[Exchange], rules: Rules, start_url: str) -> dict[str, list[_Count]]:
    """The uses of each field that holds a small number in what scripts send, in their order."""
    found = defaultdict(list)
    loads = writes = 0
    for exchange in exchanges:
        request = exchange.request
        role = rules.role(request) or guess_role(request, start_url, acting=exchange.asked.acting, exchange=exchange)
        loads += request.is_navigation
        fields = () if request.is_navigation or role == "beacon" else rules.signature(request).fixed
        for name, value in fields:
            if _FIELD.fullmatch(name) and _COUNT.fullmatch(value):
                rest = endpoint(request), hash(tuple(field for field in fields if field[0] != name))
                found[name].append(_Count(exchange, int(value), rest, loads, writes, role == "read"))
        writes += role == "write"
    return found


def _runs_on(old: _Count, new: _Count) -> bool:
    return new.number > old.number or new.loads != old.loads


def _repeats(field: str, counts: list[_Count], read: Callable[[Body], bytes]) -> tuple[bool, set[str]]:
    """Of requests that differ only in this field: whether any got the same content, and the endpoints of the others."""
    alike, chosen = False, set()
    latest: dict[Hashable, _Count] = {}
    for count in counts:
        earlier, latest[count.rest, count.writes] = latest.get((count.rest, count.writes)), count
        if earlier and earlier.number != count.number:
            if _answer(field, earlier, read) != _answer(field, count, read):
                chosen.add(endpoint(count.exchange.request))
            elif count.exchange.status == 200 and count.exchange.body.size > len("null"):  # any two may be empty
                alike = True
    return alike, chosen


def _answer(field: str, count: _Count, read: Callable[[Body], bytes]) -> Hashable:
    """The response without the number, where JSON repeats it under the field's name."""
    body = count.exchange.body
    if body.size > LARGEST_SEARCHED:
        return count.exchange.status, body
    name = re.escape(field.partition(".")[2].encode(errors="replace"))
    return count.exchange.status, re.sub(rb'"%b":\s*"?%d\b' % (name, count.number), b"", read(body), count=1)
