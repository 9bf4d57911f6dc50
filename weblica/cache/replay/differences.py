"""Compares two requests field by field."""

import re
from collections import Counter
from collections.abc import Iterable

from weblica.core.traffic import Difference
from weblica.http.rules import Signature

_SHOWN_CHARACTERS = 200
_PRIVATE = re.compile(r"pass|pwd|secret|token|key|auth", re.IGNORECASE)


def differences(recorded: Iterable[tuple[str, str]], asked: Iterable[tuple[str, str]]) -> list[Difference]:
    """The fields whose values differ. Repeats of a name are compared in order, and a missing field is None."""
    old, new = _numbered(recorded), _numbered(asked)
    return [
        Difference(field=place[0], recorded=old.get(place), asked=new.get(place))
        for place in sorted(old.keys() | new.keys())
        if old.get(place) != new.get(place)
    ]


def random_fields(recorded: Signature, asked: Signature) -> list[Difference]:
    """For two requests with one key: the fields that a `random` rule covers, even where the values are equal."""
    pairs = zip(recorded.loose, asked.loose, strict=False)
    return [
        Difference(field=new.name, recorded=old.value, asked=new.value)
        for old, new in pairs
        if new.treat == "random" and new.name == old.name
    ]


def volatile_differences(recorded: Signature, asked: Signature) -> list[Difference]:
    return differences((field[:2] for field in recorded.loose), (field[:2] for field in asked.loose))


def for_report(found: list[Difference]) -> list[Difference]:
    """The differences, shortened, and without anything that may be a secret: reports end up in logs."""
    return [
        Difference(
            field=_shown("", each["field"]) or "",
            recorded=_shown(each["field"], each["recorded"]),
            asked=_shown(each["field"], each["asked"]),
        )
        for each in found[:20]
    ]


def _shown(field: str, value: str | None) -> str | None:
    if value and _PRIVATE.search(field):
        return "(hidden)"
    return value and value[:_SHOWN_CHARACTERS].encode("utf-8", "replace").decode()


def _numbered(fields: Iterable[tuple[str, str]]) -> dict[tuple[str, int], str]:
    seen: Counter[str] = Counter()
    numbered = {}
    for name, value in fields:
        numbered[name, seen[name]] = value
        seen[name] += 1
    return numbered
