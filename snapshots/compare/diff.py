"""Says which pages and responses differ between two recordings of a site."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from os.path import commonprefix
from typing import Any

from weblica.core.io.documents import map_texts
from weblica.core.io.files import StrPath
from weblica.core.progress import Progress, quiet
from weblica.core.urls import origin_of
from weblica.http.fields import general_name, request_fields
from weblica.http.findings import Findings
from weblica.http.rules import Rule, Rules, Treatment, endpoint
from weblica.http.values import as_time
from weblica.snapshots.compare.responses import ComparedResponse, first_difference, moved, responses_of
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.redaction.secrecy import is_sent_token
from weblica.snapshots.redaction.standins import is_password_stand_in

MOST_LINES = 12
_MOST_COMPARED_LINES = 400
_MOST_WRITES_SHOWN = 20
_WIDTH = 140
_CLOCK_SLACK_S = 300


@dataclass
class Change:
    """One response that was added, removed or changed."""

    method: str
    url: str
    page: bool
    """Whether a page or frame was opened, as opposed to data or an asset."""
    status: int
    after: list[str]
    """The last of the writes that came before it."""
    body: str = ""
    """The start of what the request carried."""
    lines: list[str] = field(default_factory=list)
    """The first lines that differ, each after `-` or `+`."""


@dataclass
class Diff:
    """The result of `diff`. In each list, pages come first."""

    identical: bool
    """No response was added, removed or changed."""
    digests: list[str]
    added: list[Change]
    removed: list[Change]
    changed: list[Change]
    unchanged: int
    notes: list[str]


def diff(old: StrPath, new: StrPath, *, progress: Progress = quiet) -> Diff:
    """Compares two snapshots. Responses are paired by their key, under both sets of rules, and by earlier writes."""
    with Snapshot(find_snapshot(old)) as first, Snapshot(find_snapshot(new)) as second:
        site = origin_of(first.manifest.start_url)
        progress("Pairing the requests")
        guessed = [rule for snapshot in (first, second) for rule in _moved(snapshot, _guessed_rules(snapshot), site)]
        findings = Findings(operations=first.rules.findings.operations + second.rules.findings.operations)
        rules = Rules([*guessed, *_moved(second, second.rules.all, site), *first.rules.all], findings)
        before, after = responses_of(first, rules), responses_of(second, rules, site)
        shared = [place for place in before if place in after]
        changed = []
        for number, place in enumerate(shared):
            if number % 2000 == 0:
                progress(f"Comparing response {number + 1:,} of {len(shared):,}")
            if texts := first_difference(before[place], after[place]):
                changed.append(_change(after[place][0], _lines(*texts)))
        added = [_change(responses[0], []) for place, responses in after.items() if place not in before]
        removed = [_change(responses[0], []) for place, responses in before.items() if place not in after]
        for changes in (added, removed, changed):
            changes.sort(key=lambda change: not change.page)
        return Diff(
            identical=not (added or removed or changed),
            digests=[first.digest, second.digest],
            added=added,
            removed=removed,
            changed=changed,
            unchanged=len(shared) - len(changed),
            notes=list(_notes(first, second)),
        )


def _guessed_rules(snapshot: Snapshot) -> Iterator[Rule]:
    """Rules for the fields that look like tokens or clock readings. Unlike replay, a diff needs no evidence."""
    for exchange in snapshot.exchanges():
        now = snapshot.manifest.time_of(exchange).timestamp()
        for name, value in request_fields(exchange.request):
            treat: Treatment
            if abs((as_time(value) or 0) - now) <= _CLOCK_SLACK_S and not name.startswith("path."):
                treat = "clock"
            elif len(value) <= 4096 and is_sent_token(name.rpartition(".")[2], value):
                treat = "token"
            else:
                continue
            yield Rule.model_construct(endpoint=endpoint(exchange.request), field=general_name(name), treat=treat)


def _moved(snapshot: Snapshot, rules: Iterable[Rule], site: str) -> Iterator[Rule]:
    """The rules, as if the snapshot had been recorded at the origin `site`."""
    own = origin_of(snapshot.manifest.start_url)
    for rule in rules:
        method, _, url = rule.endpoint.partition(" ")
        yield rule.model_copy(update={"endpoint": f"{method} {moved(url, own, site)}"})


def _change(response: ComparedResponse, lines: list[str]) -> Change:
    request, state = response.entry.exchange.request, response.entry.state
    return Change(
        method=request.method,
        url=moved(request.url, response.site, origin_of(response.snapshot.manifest.start_url)),
        page=request.is_navigation,
        status=response.entry.exchange.status,
        after=response.writes[max(0, state - _MOST_WRITES_SHOWN) : state],
        body=request.body[:_WIDTH].decode(errors="replace"),
        lines=lines,
    )


def _lines(old: str, new: str) -> list[str]:
    """The first lines that differ. Each tag starts a line, so that a page of one long line gives a short diff."""
    before, after = (re.split(r"\n|(?=<(?!time>|token>)[A-Za-z])", text) for text in (old, new))
    same = len(commonprefix([before, after]))
    before, after = before[same : same + _MOST_COMPARED_LINES], after[same : same + _MOST_COMPARED_LINES]
    cut = _MOST_COMPARED_LINES in (len(before), len(after))
    steps = difflib.SequenceMatcher(None, before, after).get_opcodes()
    if cut and len(steps) > 1:  # the last only shows where the two were cut
        steps.pop()

    def differing() -> Iterator[str]:
        for kind, start, end, other_start, other_end in steps:
            if kind != "equal":
                for gone, come in zip_longest(before[start:end], after[other_start:other_end]):
                    skip = max(0, len(commonprefix([gone or "", come or ""])) - _WIDTH // 2)
                    if gone is not None:
                        yield f"- {_cut(gone, skip)}"
                    if come is not None:
                        yield f"+ {_cut(come, skip)}"

    lines = list(islice(differing(), MOST_LINES + 1))
    return [*lines[:MOST_LINES], "..."] if len(lines) > MOST_LINES else lines


def _cut(line: str, skip: int) -> str:
    shown = line[skip : skip + _WIDTH].strip().encode(errors="replace").decode()
    return ("..." if skip else "") + shown + ("..." if len(line) > skip + _WIDTH else "")


def _notes(first: Snapshot, second: Snapshot) -> Iterator[str]:
    one, other = first.manifest, second.manifest
    if origin_of(one.start_url) != origin_of(other.start_url):
        yield f"{origin_of(other.start_url)} is taken for {origin_of(one.start_url)}."
    for name in ("width", "height", "locale", "timezone"):
        mine, theirs = getattr(one.profile, name), getattr(other.profile, name)
        if mine != theirs:
            yield f"The browser's {name} was {mine} for the first and {theirs} for the second."
    if bool(one.profile.storage) != bool(other.profile.storage):
        yield "Only one of them starts with cookies or storage."
    if _flows(one) != _flows(other):
        yield "Their flows differ, so what is added or removed may only have been visited in one of them."


def _flows(manifest: Manifest) -> Any:
    """The steps of each flow as JSON, without the stand-ins of passwords, which each recording draws anew."""
    flows = [visit.flow.model_dump()["steps"] for visit in manifest.visits if visit.flow]
    return map_texts(flows, lambda text: "" if is_password_stand_in(text) else text)
