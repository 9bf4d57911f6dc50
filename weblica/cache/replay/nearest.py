"""Compares requests field by field: to explain a miss, and to pair one up while rules are being learned."""

import re
from collections import Counter
from collections.abc import Iterable

from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Request
from weblica.core.traffic import Difference
from weblica.core.urls import origin_of
from weblica.http.rules import Signature
from weblica.http.value_encodings import is_binary
from weblica.http.value_parts import WHOLE, PartChange, changes
from weblica.http.values import as_time, could_be_random
from weblica.snapshots.format.entries import Entry

_NEIGHBOURS = 25
_SHOWN_CHARACTERS = 200
_PRIVATE = re.compile(r"pass|pwd|secret|token|key|auth", re.IGNORECASE)


def differences(recorded: Iterable[tuple[str, str]], asked: Iterable[tuple[str, str]]) -> list[Difference]:
    theirs, mine = _numbered(recorded), _numbered(asked)
    return [
        Difference(field=place[0], recorded=theirs.get(place), asked=mine.get(place))
        for place in sorted(theirs.keys() | mine.keys())
        if theirs.get(place) != mine.get(place)
    ]


def loose_pairs(recorded: Signature, asked: Signature) -> list[Difference]:
    """For two requests with one key: each value that the page made up, also if both drew the same."""
    pairs = zip(recorded.loose, asked.loose, strict=False)
    return [
        Difference(field=mine.name, recorded=theirs.value, asked=mine.value)
        for theirs, mine in pairs
        if mine.treat == "random" and mine.name == theirs.name
    ]


def loose_differences(recorded: Signature, asked: Signature) -> list[Difference]:
    return differences((field[:2] for field in recorded.loose), (field[:2] for field in asked.loose))


def for_showing(found: list[Difference]) -> list[Difference]:
    """Short enough to read, and with nothing that may be a secret: reports end up in logs."""

    def shown(field: str, value: str | None) -> str | None:
        if value and _PRIVATE.search(field):
            return "(hidden)"
        return value and value[:_SHOWN_CHARACTERS].encode("utf-8", "replace").decode()

    return [
        Difference(
            field=shown("", d["field"]) or "",
            recorded=shown(d["field"], d["recorded"]),
            asked=shown(d["field"], d["asked"]),
        )
        for d in found[:20]
    ]


def nearest(shelf: SnapshotCache, request: Request, signature: Signature) -> Entry | None:
    def gap(entry: Entry) -> tuple[int, int, int]:
        recorded = entry.exchange.request
        found = differences(shelf.signature(recorded).fixed, signature.fixed)
        other_path = any(difference["field"].startswith("path.") for difference in found)
        return other_path, recorded.method != request.method, len(found)

    origin = origin_of(request.url)
    around = shelf.index.around(request.url, _NEIGHBOURS)
    return min((entry for entry in around if origin_of(entry.exchange.request.url) == origin), key=gap, default=None)


def counterpart(
    shelf: SnapshotCache, request: Request, signature: Signature, visit: int, step: int, used: set[int]
) -> tuple[Entry, list[Difference]] | None:
    """The request that this visit made at about this step, if only stamps and ids set the two apart."""
    options = []
    for entry in shelf.in_visit(visit):
        recorded = entry.exchange.request
        if recorded.method == request.method and origin_of(recorded.url) == origin_of(request.url):
            found = differences(shelf.signature(recorded).fixed, signature.fixed)
            if found and all(_could_vary(difference) for difference in found):
                moved = any(difference["field"].startswith("path.") for difference in found)
                away = abs(entry.exchange.asked.step - step)
                if not moved or (away <= 1 and entry.id not in used):
                    options.append(((moved, entry.id in used, away, len(found), entry.id), entry, found))
    return min(options, key=lambda option: option[0])[1:] if options else None


def _could_vary(difference: Difference) -> bool:
    recorded, asked = difference["recorded"], difference["asked"]
    found = changes(recorded, asked) if recorded and asked else None
    return found is not None and all(map(_could_be_drawn, found))


def _could_be_drawn(change: PartChange) -> bool:
    part, recorded, asked = change
    if as_time(recorded) is not None and as_time(asked) is not None:
        return True
    if all(re.fullmatch(r"-?[\d.:]+", value) for value in (recorded, asked)):
        return True
    if could_be_random(recorded) or could_be_random(asked) or is_binary(recorded + asked):
        return True
    is_in_text = part != WHOLE and "/" in part  # there, two words of one length are just other words
    return len(recorded) == len(asked) and not is_in_text


def _numbered(fields: Iterable[tuple[str, str]]) -> dict[tuple[str, int], str]:
    seen: Counter[str] = Counter()
    numbered = {}
    for name, value in fields:
        numbered[name, seen[name]] = value
        seen[name] += 1
    return numbered
