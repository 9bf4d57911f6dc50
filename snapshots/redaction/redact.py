"""Replaces a recording's secrets with stand-ins, and adds the rules by which it still replays as the original does."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from random import Random, SystemRandom
from typing import IO, Any

from pydantic import ValidationError

from weblica.core.actions import Goto
from weblica.core.exchange import Body, Exchange, Headers, Request, header, without
from weblica.core.io.scratch import scratch_folder
from weblica.core.profile import StorageState
from weblica.http.fields import request_fields
from weblica.http.rules import PASSWORD_WHY, TOKEN_WHY, Rule, Rules, Treatment, endpoint
from weblica.http.spellings import to_bytes, to_text
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.manifest import Manifest, Visit, screen_name
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.redaction.given import Given, add_environment, read_given
from weblica.snapshots.redaction.mask import Mask, hash_stand_ins, rewriter_for
from weblica.snapshots.redaction.rewrite import RedactedBodies
from weblica.snapshots.redaction.search import Secrets, from_base64, own_name, sent_requests
from weblica.snapshots.redaction.secrecy import is_word, names_token
from weblica.snapshots.redaction.sightings import password_steps, read_sightings, redacted_flow
from weblica.snapshots.redaction.standins import password_stand_in, token_stand_ins

# A hash of the original bytes would confirm a guess.
_CHECKSUMS = ("etag", "digest", "content-md5", "content-digest", "repr-digest", "x-amz-content-sha256", "x-goog-hash")


@contextmanager
def redacted(contents: Contents, rng: Random | None = None, *, given: Given | None = None) -> Iterator["Redacted"]:
    """The contents with their secrets replaced, readable while the block lasts and `contents` is open.

    `given` is what the user gave beside the recording. A spool brings its own.
    With a seeded `rng` it repeats: stand-ins then depend on the order and shape of the secrets, not on their values.
    """
    beside = contents.folder if isinstance(contents, Spool) else None  # the system's temporary folder may be RAM
    with scratch_folder(beside) as folder:
        yield Redacted(contents, folder, rng or SystemRandom(), given or read_given(contents))


class Redacted:
    """A recording's contents, as they are once each secret has its stand-in."""

    def __init__(self, source: Contents, folder: Path, rng: Random, given: Given) -> None:
        self._source = source
        self._sightings = read_sightings(source)
        manifest = source.manifest
        exchanges = list(source.exchanges())
        found = self._found = Secrets()
        found.search(source, exchanges)
        for seen in self._sightings.values():  # a script may have put a key together
            found.by_shape(to_bytes(seen.text))
        given.add_to(found)
        recorded = found.passwords.keys() | found.tokens.keys()
        add_environment(found)
        typed = self._add_typed(found, manifest)
        if any(map(is_word, found.passwords)):  # such a one is replaced only beside the names of its fields
            for request in sent_requests(source, exchanges):
                for field, password in found.password_fields(request).items():
                    found.passwords[password].add(own_name(field))
        self._passwords: dict[str, str] = {}
        self._tokens: dict[str, str] = {}
        for batch in recorded, (found.passwords.keys() | found.tokens.keys()) - recorded:
            # The environment's come last, so that a key which the recording lacks changes no other stand-in.
            self._passwords |= {word: password_stand_in(word, rng) for word in found.passwords if word in batch}
            hashes = hash_stand_ins(self._passwords)
            others = (token for token in found.tokens if token in batch and token not in self._passwords)
            self._tokens |= token_stand_ins((token for token in others if token not in hashes), manifest.redacted, rng)
        self._rewriter = rewriter_for(found, self._tokens | self._passwords | hashes)
        self._bodies = RedactedBodies(source, self._rewriter, folder)
        self._bodies.renew_hashes(exchanges)

        self._served: set[str] = set()
        """The secrets that a page gets from the snapshot, and so will send as their stand-ins."""
        self._known_rules = source.rules
        self._added_rules: list[Rule] = []
        changed = [exchange for exchange in exchanges if self._bodies.rewrite(exchange).body != exchange.body]
        self._stale_tags = {header(exchange.headers, "etag") for exchange in changed}
        self._header = lru_cache(maxsize=4096)(self._rewrite_header)
        self._exchanges = [self._exchange(exchange) for exchange in exchanges]
        self.manifest = self._manifest(manifest, typed)
        passwords = self._passwords.keys() | hashes.keys()
        unserved = self._tokens.keys() - self._served
        needed = secret_rules(sent_requests(source, exchanges), self._known_rules, found, passwords, unserved)
        findings = self._known_rules.findings.rewritten(self._rewriter.text)
        self.rules = Rules(map(self._rule, [*self._known_rules.all, *self._added_rules, *needed]), findings)

    def mask(self) -> Mask:
        """A mask that puts the same stand-ins into other texts, such as a task on this recording."""
        kept = {token: token for token in self._found.tokens}
        return Mask(stand_ins=kept | self._tokens | self._passwords, found=self._found)

    def exchanges(self) -> Iterator[Exchange]:
        return iter(self._exchanges)

    def open_body(self, body: Body) -> IO[bytes]:
        return self._bodies.open(body)

    def screens(self) -> Iterator[tuple[str, bytes]]:
        """The screens, except those that show a secret, or the dots that tell a password's length."""
        revealing = {
            screen_name(*place)
            for place, seen in self._sightings.items()
            if seen.passwords or self._rewriter.text(seen.text) != seen.text
        }
        return ((name, png) for name, png in self._source.screens() if name not in revealing)

    def _add_typed(self, found: Secrets, manifest: Manifest) -> dict[int, dict[int, str]]:
        """Adds the secrets of the flows. Returns the passwords that each visit's steps enter."""
        sent = set(found.passwords)
        typed = {}
        for name, password in (field for seen in self._sightings.values() for field in seen.passwords):
            found.passwords[password].update(filter(None, [name, "password"]))
        for number, visit in enumerate(manifest.visits):
            if flow := visit.flow:
                found.in_text(flow.model_dump_json().encode())
                for address in flow.start, *(step.action.url for step in flow.steps if isinstance(step.action, Goto)):
                    found.in_address(address or "")
                typed[number] = password_steps(flow, number, self._sightings, sent)
                for password in typed[number].values():
                    found.passwords[password].add("password")
        return typed

    def _exchange(self, exchange: Exchange) -> Exchange:
        sent: set[str] = set()
        request = self._request(exchange.request, sent)
        rewritten = self._bodies.rewrite(exchange)
        received = set(rewritten.secrets)
        headers = self._headers(exchange.headers, received)
        if exchange.status == 101:
            for message in sent_requests(self._source, [exchange]):
                self._rewriter.data(message.body, sent)
        self._served |= received - sent
        if rewritten.body != exchange.body:
            size = str(rewritten.body.size)
            kept = without(headers, *_CHECKSUMS)
            headers = tuple((name, size if name.lower() == "content-length" else value) for name, value in kept)
        note = self._rewriter.text(exchange.note)
        headers = exchange.headers if headers == exchange.headers else headers  # one copy in memory will do
        return replace(
            exchange, request=request, headers=headers, body=rewritten.body, pieces=rewritten.pieces, note=note
        )

    def _request(self, request: Request, seen: set[str]) -> Request:
        headers, body = self._headers(request.headers, seen), self._rewriter.data(request.body, seen)
        if body != request.body:
            for name in (name for name in _CHECKSUMS if header(headers, name)):
                place = rule_endpoint(request, self._known_rules)
                self._added_rules += field_rule(
                    place, f"header.{name}", "ignore", "It was a hash of a body that held a secret."
                )
            headers = without(headers, "content-length", *_CHECKSUMS)
        return Request(request.method, self._rewriter.text(request.url, seen=seen), headers, body)

    def _headers(self, headers: Headers, seen: set[str]) -> Headers:
        kept = []
        for pair in headers:
            if (
                pair[0].lower() not in ("etag", "if-match", "if-none-match", "if-range")
                or pair[1] not in self._stale_tags
            ):
                value, secrets = self._header(*pair)
                kept.append(pair if value == pair[1] else (pair[0], value))
                seen |= secrets
        return tuple(kept)

    def _rewrite_header(self, name: str, value: str) -> tuple[str, set[str]]:
        """The new value, and the secrets that it held."""
        seen: set[str] = set()
        if value.isascii():
            return self._rewriter.text(value, name, seen), seen
        return self._rewriter.data(value.encode("latin-1", "replace"), seen).decode("latin-1"), seen

    def _manifest(self, manifest: Manifest, typed: Mapping[int, Mapping[int, str]]) -> Manifest:
        profile = manifest.profile
        if profile.storage:
            storage = StorageState.model_validate(self._stored(profile.storage.model_dump()))
            profile = profile.model_copy(update={"storage": storage})
        visits: list[Visit] = []
        for number, visit in enumerate(manifest.visits):
            entered = {step: self._passwords[password] for step, password in typed.get(number, {}).items()}
            flow = visit.flow and redacted_flow(visit.flow, entered, self._rewriter)
            visits.append(visit.model_copy(update={"flow": flow, "title": self._rewriter.text(visit.title)}))
        changes = {
            "start_url": self._rewriter.text(manifest.start_url),
            "profile": profile,
            "visits": tuple(visits),
            "warnings": tuple(map(self._rewriter.text, manifest.warnings)),
            "redacted": True,
        }
        return manifest.model_copy(update=changes)

    def _stored(self, data: Any, name: str = "") -> Any:
        """Redacts cookies and web storage. The page can read them, so their secrets count as served."""
        if isinstance(data, dict):
            label = str(data.get("name") or data.get("key") or data.get("k") or name)
            return {
                self._rewriter.text(key): self._stored(item, label if key in ("value", "v") else key)
                for key, item in data.items()
            }
        if isinstance(data, list):
            return [self._stored(item, name) for item in data]
        return self._rewriter.text(data, name, self._served) if isinstance(data, str) else data

    def _rule(self, rule: Rule) -> Rule:
        texts = {"endpoint": rule.endpoint, "field": rule.field, "why": rule.why}
        rewritten = {name: text and self._rewriter.text(text) for name, text in texts.items()}
        keep = tuple(self._rewriter.text(value, own_name(rule.field or "")) for value in rule.keep)
        parts = tuple(map(self._rewriter.text, rule.parts))
        return rule.model_copy(update={**rewritten, "keep": keep, "parts": parts})


def secret_rules(
    requests: Iterable[Request], rules: Rules, found: Secrets, passwords: Collection[str], unserved: Collection[str]
) -> list[Rule]:
    """The rules for the fields that carry a password, or a token that the snapshot never serves.

    A field gets one only if the secret is its whole value, and if its name or all its values say that it is for that.
    """
    if not passwords and not unserved:
        return []
    named: dict[tuple[str, str], tuple[Treatment, str]] = {}
    unnamed: dict[tuple[str, str], tuple[Treatment, str]] = {}
    mixed = set()
    for request in requests:
        place = rule_endpoint(request, rules)
        held = found.password_fields(request) if passwords else {}
        fixed: set[tuple[str, str]] = set()
        for field, value in request_fields(request):
            key = place, field
            credential = names_token(own_name(field))
            if _is_password(value, passwords):
                if credential or found.is_password_field(request, field):
                    named[key] = "any", PASSWORD_WHY
                elif field in held or (value not in found.passwords and not field.startswith("path.")):
                    unnamed[key] = "any", PASSWORD_WHY
                else:
                    mixed.add(key)
            elif value.removeprefix("Bearer ").rpartition(".")[2] in unserved or value in unserved:
                fixed = fixed or set(rules.signature(request).fixed)
                if (field, value) in fixed and not field.startswith("path."):
                    if credential:
                        named[key] = "any", TOKEN_WHY
                    else:
                        unnamed[key] = "random", TOKEN_WHY
            elif value:
                mixed.add(key)
    chosen = {key: verdict for key, verdict in unnamed.items() if key not in mixed} | named
    return [rule for key, verdict in chosen.items() for rule in field_rule(*key, *verdict)]


def field_rule(place: str, field: str, treat: Treatment, why: str) -> list[Rule]:
    """The rule as a list of one, or an empty list for an endpoint that a rule cannot name."""
    with suppress(ValidationError):
        return [Rule(endpoint=place, field=field, treat=treat, why=why)]
    return []


def rule_endpoint(request: Request, rules: Rules) -> str:
    """The request's endpoint, with a star where its path is known to vary."""
    starred = (rule.endpoint for rule in rules.covering(request) if (rule.field or "").startswith("path."))
    return next(starred, endpoint(request))


def _is_password(value: str, passwords: Collection[str]) -> bool:
    if value in passwords:
        return True
    plain = to_text(from_base64(value.removeprefix("Basic "))) if 4 <= len(value) <= 512 else ""
    return plain in passwords or plain.partition(":")[2] in passwords
