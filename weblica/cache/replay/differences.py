"""Compares requests field by field: to explain a miss, and to pair one up while rules are being learned."""

import re
from collections import Counter
from collections.abc import Iterable

from weblica.core.traffic import Difference
from weblica.http.rules import Signature

_SHOWN_CHARACTERS = 200
_PRIVATE = re.compile(r"pass|pwd|secret|token|key|auth", re.IGNORECASE)


def differences(recorded: Iterable[tuple[str, str]], asked: Iterable[tuple[str, str]]) -> list[Difference]:
    theirs, mine = _numbered(recorded), _numbered(asked)
    return [
        Difference(field=place[0], recorded=theirs.get(place), asked=mine.get(place))
        for place in sorted(theirs.keys() | mine.keys())
        if theirs.get(place) != mine.get(place)
    ]


def random_fields(recorded: Signature, asked: Signature) -> list[Difference]:
    """For two requests with one key: each value that the page made up, also if both drew the same."""
    pairs = zip(recorded.loose, asked.loose, strict=False)
    return [
        Difference(field=mine.name, recorded=theirs.value, asked=mine.value)
        for theirs, mine in pairs
        if mine.treat == "random" and mine.name == theirs.name
    ]


def volatile_differences(recorded: Signature, asked: Signature) -> list[Difference]:
    return differences((field[:2] for field in recorded.loose), (field[:2] for field in asked.loose))


def for_report(found: list[Difference]) -> list[Difference]:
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


def _numbered(fields: Iterable[tuple[str, str]]) -> dict[tuple[str, int], str]:
    seen: Counter[str] = Counter()
    numbered = {}
    for name, value in fields:
        numbered[name, seen[name]] = value
        seen[name] += 1
    return numbered
