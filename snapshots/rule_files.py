"""Reads a rules file that a person wrote, and refuses what would have no effect on its snapshot."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import chain

from weblica.core.errors import InputError
from weblica.core.exchange import Request
from weblica.core.io.documents import require_keys
from weblica.core.io.files import StrPath, read_json
from weblica.http.fields import general_name, is_browser_header, request_fields
from weblica.http.findings import Findings
from weblica.http.rules import WHOLE_QUERY, Rule, Rules, endpoint, fits, listed_findings, listed_rules
from weblica.snapshots.format.reader import Snapshot

_FIELD = re.compile(r"path\.[1-9]\d{0,5}|header\..+|(query|form|json|frame\d+)(\..*)?|packet(\.id)?|body", re.DOTALL)
_PLACES = ("query", "form", "json", "header")
_WANTED = {"clock": "a time", "time": "a time", "elapsed": "a number"}


def read_rules(path: StrPath, snapshot: Snapshot) -> Rules:
    """Reads and checks a rules file. Rules that the snapshot already has are accepted unchecked.

    A file without `findings` keeps the snapshot's.
    """
    content = read_json(path, "rules file")
    label = str(path)
    if isinstance(content, dict):
        require_keys(content, ("version", "rules", "findings"), label)
    present = set(snapshot.rules.all)
    rules = [rule if rule in present else _in_lower_case(rule) for rule in listed_rules(content, label)]
    _refuse_repeats(rules, label)
    checker = _RuleChecker(snapshot, Rules(rule for rule in rules if rule not in present))
    for number, rule in enumerate(rules, 1):
        if rule not in present and (problem := checker.why_unmatched(rule)):
            raise InputError(f"{label}, rule {number} can never match: {problem}")
    if "findings" not in content:
        return Rules(rules, snapshot.rules.findings)
    findings = listed_findings(content, label)
    _refuse_unknown_visits(findings, len(snapshot.manifest.visits), label)
    return Rules(rules, findings)


def withdrawn(rules: Rules, ids: Collection[str]) -> Rules:
    """The rules without those, and without the findings, that have these ids."""
    known = {*(rule.id for rule in rules.all), *(finding.id for _, finding in rules.findings.each())}
    if unknown := sorted(set(ids) - known):
        raise InputError(f"The snapshot has no rule, finding or visit {unknown[0]}. `weblica audit` names their ids.")
    return Rules((rule for rule in rules.all if rule.id not in ids), rules.findings.without(ids))


def _refuse_unknown_visits(findings: Findings, visits: int, label: str) -> None:
    for number, effect in enumerate(findings.effects, 1):
        if (named := max(effect.visit, effect.since or 0)) >= visits:
            raise InputError(f"{label}, effect {number}: there is no visit {named}. The last is {visits - 1}.")
    for number, join in enumerate(findings.joins, 1):
        if not join.same_as < join.visit < visits:
            raise InputError(f"{label}, join {number}: same_as must be less than visit, and that less than {visits}.")


def _in_lower_case(rule: Rule) -> Rule:
    """Header names are case-insensitive, and fields have them in lower case."""
    if rule.field and rule.field.startswith("header."):
        return rule.model_copy(update={"field": rule.field.lower()})
    return rule


def _refuse_repeats(rules: list[Rule], label: str) -> None:
    first_numbers: dict[tuple[str, str | None], int] = {}
    for number, rule in enumerate(rules, 1):
        first = first_numbers.setdefault((rule.endpoint, rule.field), number)
        if first != number:
            what = f"are both for {rule.field} of" if rule.field else "both give a role to"
            raise InputError(f"{label}: rules {first} and {number} {what} {rule.endpoint}. Keep one of them.")


class _RuleChecker:
    """Explains why a rule can never match any request of a snapshot."""

    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self._endpoints: set[str] = set()
        self._covered: dict[str, set[Request]] = defaultdict(set)
        if not rules.all:
            return
        for entry in snapshot.index.entries():
            request = entry.exchange.request
            self._endpoints.add(endpoint(request))
            for rule in rules.covering(request):
                self._covered[rule.endpoint].add(request)

    def why_unmatched(self, rule: Rule) -> str | None:
        requests = self._covered[rule.endpoint]
        if not requests:
            return self._why_no_request(rule)
        if rule.field is None:
            return None
        values: dict[str, list[str]] = defaultdict(list)
        for name, value in chain.from_iterable(map(request_fields, requests)):
            values[name].append(value)
        return _why_no_field(rule, rule.field, values) or _why_no_value(rule, rule.field, values)

    def _why_no_request(self, rule: Rule) -> str | None:
        method, _, address = rule.endpoint.partition(" ")
        as_get = Rules([Rule(endpoint=f"GET {address}", role="read")])
        recorded = (each.partition(" ") for each in self._endpoints)
        others = {other for other, _, url in recorded if as_get.covering(Request("GET", url))}
        if others:
            return f"{address} was recorded with {' and '.join(sorted(others))}, not with {method}. Mend the method."
        if rule.role == "beacon":  # it also quiets a request that misses
            return None
        hint = _hint(rule.endpoint, self._endpoints) or "`weblica inspect --requests` lists them."
        return f"no recorded request is {rule.endpoint}. {hint}"


def _why_no_field(rule: Rule, field: str, names: Collection[str]) -> str | None:
    if not _FIELD.fullmatch(field):
        meant = [name for place in _PLACES if (name := f"{place}.{field}") in names] or [f"query.{field}"]
        hint = _hint(field, names) if "." in field else ""
        return f"the field {field} does not say where it stands. {hint or f'Write it as {meant[0]}.'}"
    place, _, name = field.partition(".")
    if place == "header" and is_browser_header(name):
        return f"the browser sets the header {name}, so it is no field. Leave the rule out."
    if place == "path":
        return _why_no_segment(rule.endpoint, int(name))
    if any(_is_named(each, field) for each in names):
        return None
    if inner := sorted(each for each in names if each.startswith((f"{field}.", f"{field}="))):
        return f"{field} is no field of {rule.endpoint} by itself. Write {inner[0]}."
    has_place = place in ("query", "header") or any(each.partition(".")[0] == place for each in names)
    if rule.treat == "ignore" and has_place:  # the page may send what the recording lacks
        return None
    hint = _hint(field, names) or f"Its fields are {', '.join(sorted(names)[:20])}."
    return f"no recorded {rule.endpoint} has the field {field}. {hint}"


def _why_no_segment(name: str, number: int) -> str | None:
    segments = name.split("/")[3:]
    if number > len(segments):
        return f"{name} has no path.{number}. Its last segment is path.{len(segments)}."
    if segments[number - 1] != "*":
        return f"path.{number} can only be {segments[number - 1]!r} in {name}. Write * in its place."
    return None


def _why_no_value(rule: Rule, field: str, recorded: dict[str, list[str]]) -> str | None:
    method = rule.endpoint.partition(" ")[0]
    found = [(name, value) for name, values in recorded.items() if _is_named(name, field) for value in values]
    if not rule.treat or not found or any(fits(rule.treat, name, value, method) for name, value in found):
        return None
    wanted = _WANTED.get(rule.treat, "an id")
    return f"{rule.treat} is for {wanted}, and no recorded {field} of {rule.endpoint} is one. Choose another treatment."


def _is_named(name: str, field: str) -> bool:
    return field in (name, general_name(name)) or (field == WHOLE_QUERY and name.partition(".")[0] == "query")


def _hint(given: str, known: Iterable[str]) -> str:
    close = get_close_matches(given[:300], sorted(each for each in known if len(each) <= 300), 1, 0.75)
    return f"Did you mean {close[0]}?" if close else ""
