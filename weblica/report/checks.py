"""Puts a check into words. A kind or a field that has no phrase here is shown by its name."""

import json
from collections.abc import Iterable
from string import Formatter
from typing import Any, NamedTuple

from weblica.core.checks import AnyCheck, Check

_SENTENCES = {
    "answer": "The answer is {expected}",
    "url": "The address is {url}",
    "url within": "The address is {url} or below it",
    "url exact": "The address is exactly {url}",
    "text": "The page shows {text}",
    "text exact": "The page shows only {text}",
    "text absent": "The page does not show {text}",
    "storage": "The stored item {key} is {value}",
    "request": "The page sent {method} {url}",
    "script": "The expression {expression} is true",
    "nothing_else": "The page made no other write",
}
"""By a check's kind, or by its kind and its `match`."""
_CLAUSES = {
    "type": "compared as {type}",
    "rivals": "and not {rivals}",
    "mentions": "and may mention {mentions}",
    "ordered": "in this order",
    "expression": "in the value of {expression}",
    "at": "at {at}",
    "area": "in {area} storage",
    "fields": "with {fields}",
    "count": "exactly {count}×",
    "redirects": "and the site redirected",
    "allow": "apart from {allow}",
}
"""For the fields that the sentence leaves out. Only those that differ from their defaults are shown."""


class Span(NamedTuple):
    """A piece of a sentence: our own words, or one of the check's values."""

    text: str
    is_value: bool = False


def in_words(check: Check) -> list[Span]:
    """What the check wants, as a sentence without its full stop."""
    if isinstance(check, AnyCheck):
        return _joined(map(in_words, check.of), ". Or: ")
    values = check.model_dump(mode="json")
    variant = f"{check.kind} {values.get('match')}"
    sentence = _SENTENCES.get(variant) or _SENTENCES.get(check.kind, f"The check “{check.kind}” holds")
    said = {"kind", "match"} if variant in _SENTENCES else {"kind"}
    clauses = [
        _CLAUSES.get(name, f"with {name} {{{name}}}")
        for name in check.model_dump(exclude_defaults=True)
        if name not in said and f"{{{name}}}" not in sentence
    ]
    spans = []
    for words, name, _, _ in Formatter().parse(", ".join([sentence, *clauses])):
        spans.append(Span(words))
        if name:
            spans += _field(name, values[name])
    return spans


def _field(name: str, value: Any) -> list[Span]:
    if name == "fields":
        return _joined(([_value(key), Span(" = "), _value(item)] for key, item in value.items()), " and ")
    if name == "allow":
        return _joined(_request(pattern) for pattern in value)
    is_listing = isinstance(value, list) and name != "value"  # a stored value is JSON, also if it is a list
    return _joined([_value(item)] for item in value) if is_listing else [_value(value)]


def _request(pattern: dict[str, Any]) -> list[Span]:
    endpoint = _value(f"{pattern['method']} {pattern['url']}")
    return [endpoint, Span(" with "), *_field("fields", pattern["fields"])] if pattern["fields"] else [endpoint]


def _value(value: Any) -> Span:
    return Span(value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False), is_value=True)


def _joined(parts: Iterable[list[Span]], joiner: str = ", ") -> list[Span]:
    return [span for part in parts for span in (Span(joiner), *part)][1:]
