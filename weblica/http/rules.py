"""Rules say which fields of a request do not choose its response, and so turn a request into a lookup key.

They are data: no rule holds a pattern or code.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError, model_validator

from weblica.core.errors import InputError, first_problem
from weblica.core.exchange import Request
from weblica.core.io.versions import read_version
from weblica.http.fields import general_name, names_item, request_fields
from weblica.http.findings import Findings, id_of
from weblica.http.kinds import operation_of
from weblica.http.spellings import to_bytes
from weblica.http.value_parts import Shape, shape
from weblica.http.values import SHORTEST_ID, as_number, as_time, could_be_random, words

RULES_VERSION = 3
WHOLE_QUERY = "query.**"
"""As a rule's field, every field of the query."""
DURATION_WHY = "it measures how long the user took"
"""The `why` that marks an `any` rule as a duration in version 1 of the format, which has no `elapsed`."""

Role = Literal["read", "write", "beacon"]
Treatment = Literal["random", "token", "clock", "time", "elapsed", "any", "ignore"]

# Guards against forgery and tracing labels never choose content, on any site. A sign-in's `state` must come back.
NEVER_MATTERS = re.compile(
    r"(?!query\.state\.)(header|form|query|json)\.(.*[cx]srf.*|authenticity_token|__requestverificationtoken)"
    r"|header\.(traceparent|tracestate|baggage|sentry-trace|newrelic|b3|x-b3-.+|x-datadog-.+|x-amzn-trace-id)",
    re.IGNORECASE,
)

_FUNCTION = re.compile(r"[A-Za-z_$][\w$.]*")

# A stored rule is known for one of these by its `why`, so the two texts are part of the format.
PASSWORD_WHY = "It held a password, which is not stored, so any will do."
TOKEN_WHY = "It held a token that the site did not give out, and that is not stored."

_SHORTEST_BUSTER = 10
_HASHES = ("md5", "sha1", "sha256", "sha512")


class Rule(BaseModel, frozen=True, extra="forbid"):
    """For one endpoint, either how to treat a field or what role its requests have.

    - `random`: a value that differs only in its random parts matches, and is echoed where the response repeats it.
    - `token`: any value matches, and is echoed, for a value that the site gives each visitor. It never names an item.
    - `clock`: any reading of the page's clock matches.
    - `time`: a time matches if it is as far from the page's clock, give or take `tolerance` seconds.
    - `elapsed`: any number of seconds or milliseconds that can have passed in the episode matches.
    - `any`: any value matches, and is echoed.
    - `ignore`: the same, but the field may be absent too and is not echoed.
    """

    endpoint: str
    """A method and a URL without its query. `*` stands for one whole path segment."""
    field: str | None = None
    treat: Treatment | None = None
    tolerance: float = Field(2, ge=0)
    prefix: int = Field(0, ge=0)
    """How many words at the start of a `random` value still count, as the 2 of `report-7-x8Kq2`."""
    suffix: int = Field(0, ge=0)
    """How many at its end."""
    parts: tuple[str, ...] = ()
    """Which parts of a `random` value are random. Without any, their look decides."""
    keep: tuple[str, ...] = ()
    """Values that match only themselves, such as the ids of items that the site already had."""
    role: Role | None = None
    why: str = ""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not re.fullmatch(r"[A-Z]+ https?://[^/\s?]+/[^\s?]*", self.endpoint):
            raise ValueError('give the endpoint as in "GET https://shop.example/api/items", with no query')
        if (self.field is None) != (self.treat is None) or (self.field is None) == (self.role is None):
            raise ValueError("give either field and treat, or role")
        return self

    @property
    def id(self) -> str:
        return id_of(self)

    def treatment_of(self, value: str) -> Treatment | None:
        """How the rule treats this value. That is `treat`, except for a duration of version 1."""
        if self.treat == "any" and self.why == DURATION_WHY:
            return "random" if as_number(value) is None else "elapsed"
        return self.treat

    def shape_of(self, value: str) -> Shape:
        """The value with its random parts masked, which is what must agree for a `random` rule to match."""
        found = shape(value, self.parts)
        if not (self.prefix or self.suffix) or re.search(r"\s", value):
            return found
        start, end = words(value)[: self.prefix], words(value[::-1])[: self.suffix]
        return found._replace(text=f"{''.join(start)} {found.text} {''.join(end)[::-1]}")


class VolatileField(NamedTuple):
    """A field that may change from visit to visit, and whose value a rule therefore took out of the key."""

    name: str
    value: str
    treat: Treatment
    tolerance: float
    times: tuple[str, ...] = ()
    """The timestamps among the random parts of the value."""

    @property
    def is_item_id(self) -> bool:
        """Whether the page made this value up to name an item, which later requests may name again."""
        return self.treat in ("random", "clock") and len(self.value) >= SHORTEST_ID and names_item(self.name)


@dataclass(frozen=True, slots=True)
class Signature:
    """A request as the rules see it. Equal keys ask for the same thing, provided that their `time` fields agree."""

    key: str
    """A hash of the method, the origin and `fixed`, by which the snapshot's index is searched."""
    fixed: tuple[tuple[str, str], ...]
    """The fields that must agree. A volatile field stands here with its value masked."""
    volatile: tuple[VolatileField, ...]
    """The volatile fields, with their values."""


class Rules:
    """A snapshot's rules, indexed by endpoint, and its findings. Of two for one field of an endpoint, the later wins."""

    def __init__(self, rules: Iterable[Rule] = (), findings: Findings | None = None) -> None:
        self.findings = findings or Findings()
        self._roles = {found.name: found.does for found in self.findings.operations if found.does != "message"}
        unique = {(rule.endpoint, rule.field or ""): rule for rule in rules}
        self.all = tuple(rule for _, rule in sorted(unique.items()))
        self._exact: dict[str, list[Rule]] = defaultdict(list)
        self._starred: list[tuple[list[str], Rule]] = []
        self._kept = {(rule.endpoint, rule.field, value) for rule in self.all for value in rule.keep}
        for rule in self.all:
            if "*" in (segments := rule.endpoint.split("/")):
                self._starred.append((segments, rule))
            else:
                self._exact[rule.endpoint].append(rule)

    def covering(self, request: Request) -> list[Rule]:
        """The rules of this request's endpoint, the most specific last."""
        name = endpoint(request)
        segments = name.split("/")
        starred = [
            rule
            for pattern, rule in self._starred
            if len(pattern) == len(segments) and all(a in ("*", b) for a, b in zip(pattern, segments, strict=True))
        ]
        return starred + self._exact.get(name, [])

    def role(self, request: Request) -> Role | None:
        """The role that a rule gives this request, or else an experiment, if any."""
        by_rule = next((rule.role for rule in reversed(self.covering(request)) if rule.role), None)
        return by_rule or (self._roles.get(operation_of(request)) if self._roles else None)

    def signature(self, request: Request, values: Mapping[tuple[str, str], str] | None = None) -> Signature:
        """Sorts the request's fields into fixed and volatile ones, and makes its key. `values` replace some fields'."""
        by_field = {rule.field: rule for rule in self.covering(request)}
        fields = request_fields(request)
        if values:
            fields = [(name, values.get((name, value), value)) for name, value in fields]
        names = {name for name, _ in fields}
        fixed, volatile = [], []
        for name, value in fields:
            rule = _rule_for(name, by_field) if by_field else None
            treat = rule.treatment_of(value) if rule else _by_convention(name, value, names)
            kept = rule and (rule.endpoint, rule.field, value) in self._kept
            if treat is None or kept or not fits(treat, name, value, request.method):
                fixed.append((name, value))
            elif treat != "ignore":
                masked = rule.shape_of(value) if rule and treat == "random" else Shape(treat)
                volatile.append(VolatileField(name, value, treat, rule.tolerance if rule else 0, masked.times))
                fixed.append((name, f"<{masked.text}>"))
        parts = urlsplit(request.url)
        text = json.dumps([request.method, parts.scheme, parts.netloc, fixed])
        return Signature(hashlib.sha256(text.encode()).hexdigest()[:32], tuple(fixed), tuple(volatile))

    def to_json(self) -> dict[str, Any]:
        """The rules in the oldest version of the format that can hold them, so that those of version 1 keep their
        digest.
        """
        needs_second = any(rule.parts or rule.suffix or rule.treat == "elapsed" for rule in self.all)
        findings = self.findings.model_dump(mode="json", exclude_defaults=True)
        return {
            "version": 3 if findings else 2 if needs_second else 1,
            "rules": [rule.model_dump(exclude_defaults=True) for rule in self.all],
        } | ({"findings": findings} if findings else {})

    @classmethod
    def from_json(cls, content: Any, source: str) -> Self:
        return cls(listed_rules(content, source), listed_findings(content, source))


def listed_rules(content: Any, source: str) -> list[Rule]:
    """Validates the content of a rules file, and returns its rules in their order."""
    if not isinstance(content, dict) or not isinstance(content.get("rules"), list):
        raise InputError(f'{source} has no list of rules. It should look like {{"version": 1, "rules": [...]}}.')
    read_version(content.get("version"), RULES_VERSION, source)
    rules: list[Rule] = []
    try:
        for rule in content["rules"]:
            rules.append(Rule.model_validate(rule))
    except ValidationError as error:
        raise InputError(f"{source}, rule {len(rules) + 1}: {first_problem(error, Rule)}.") from None
    return rules


def listed_findings(content: dict[str, Any], source: str) -> Findings:
    try:
        return Findings.model_validate(content.get("findings", {}))
    except ValidationError as error:
        raise InputError(f"{source}, findings: {first_problem(error)}.") from None


def endpoint(request: Request) -> str:
    return f"{request.method} {request.url.partition('?')[0]}"


def is_callback(name: str, value: str) -> bool:
    """Whether this field names the function that a JSONP response calls. `cb` may also be a checkbox."""
    named = re.fullmatch(r"query\.(callback|jsonp|json_?callback|jsonp_?callback)", name, re.IGNORECASE)
    return bool(named or (name == "query.cb" and re.search(r"\d", value))) and bool(_FUNCTION.fullmatch(value))


def _rule_for(name: str, by_field: dict[str | None, Rule]) -> Rule | None:
    whole_query = by_field.get(WHOLE_QUERY) if name.partition(".")[0] == "query" else None
    return by_field.get(name) or by_field.get(general_name(name)) or whole_query


def fits(treat: Treatment, name: str, value: str, method: str) -> bool:
    """Whether a rule with this treatment applies to this value. If not, the value matches only itself."""
    if treat in ("clock", "time"):
        return as_time(value) is not None
    if treat == "elapsed":
        return as_number(value) is not None
    if treat == "random" and re.search(r"\.\d+$", name) and not name.startswith("path."):
        return len(value) >= SHORTEST_ID  # the items of a list share a rule, and may be a call's arguments
    in_path = treat in ("random", "token") and name.startswith("path.")
    # A word is another endpoint, but the path of a PUT names an item, whose id may spell a word by chance.
    return not in_path or could_be_random(value) or (method == "PUT" and len(value) >= SHORTEST_ID)


def _by_convention(name: str, value: str, names: set[str]) -> Treatment | None:
    """The treatment of a field whose purpose a protocol fixes, and which therefore needs no rule."""
    engine_io = "query.EIO" in names
    hashes_headers = name == "query._rsc" and "header.rsc" in names  # Next.js adds it for caches that ignore `Vary`
    repeats_action = "header.next-action" in names and "$ACTION_ID_" in name  # only in a form that the server drew
    if NEVER_MATTERS.fullmatch(name) or (engine_io and name == "query.t") or hashes_headers or repeats_action:
        return "ignore"
    json_rpc = re.fullmatch(r"json(\.\d+)?\.id", name) and f"{name[:-2]}jsonrpc" in names
    # A function's name and a cache buster go by this name alike, and each may begin with a digit or have none.
    is_drawn = name == "query.cb" and len(value) >= _SHORTEST_BUSTER and value.isalnum() and not value.isdigit()
    call_id = is_drawn or (name == "packet.id" and value) or json_rpc
    return "any" if is_callback(name, value) or call_id or (engine_io and name == "query.sid") else None


def password_hashes(password: str) -> list[str]:
    """The hashes that some pages send in place of the password."""
    return [hashlib.new(kind, to_bytes(password)).hexdigest() for kind in _HASHES]
