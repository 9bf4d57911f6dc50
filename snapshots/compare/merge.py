"""Joins snapshots into one. Each visit keeps its own writes, so their states stay apart."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import urljoin

from weblica.core.actions import Goto
from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange
from weblica.core.flow import Flow, Step
from weblica.core.io.files import StrPath, creating, fresh_path
from weblica.core.profile import Profile, StorageState
from weblica.core.progress import Progress, quiet
from weblica.core.urls import origin_of, same_site
from weblica.http.findings import Findings
from weblica.http.rules import Rule, Rules
from weblica.snapshots.compare.responses import ComparedResponse, Place, first_difference, responses_of
from weblica.snapshots.format.container import reading
from weblica.snapshots.format.manifest import Manifest, Visit, screen_name
from weblica.snapshots.format.reader import MANIFEST, Snapshot
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import SHORT, add_to_library, name_of
from weblica.snapshots.verify import require_sound


@dataclass
class MergedSnapshot:
    """The result of `merge`."""

    path: str
    digest: str
    parents: list[str]
    flows: int
    responses: int
    warnings: list[str]
    """About the merge. The snapshot has them too, after those of its parents."""


def merge(sources: Iterable[StrPath], output: StrPath | None = None, *, progress: Progress = quiet) -> MergedSnapshot:
    """Joins snapshots into a new file. Episodes start as in the first, and where two disagree the earlier one wins."""
    with ExitStack() as stack:
        parts: dict[str, _MergeSource] = {}
        for source in sources:
            found = find_snapshot(source)
            require_sound(found, progress)
            snapshot = stack.enter_context(Snapshot(found))
            first_visit = sum(len(part.visits) for part in parts.values())
            parts.setdefault(snapshot.digest, _MergeSource(snapshot, str(source), first_visit))
        if len(parts) < 2:
            raise InputError("There is nothing to merge. Give at least two snapshots that differ.")
        lead = next(iter(parts.values())).snapshot
        path = Path(output) if output is not None else fresh_path(f"{name_of(lead.path)}-merged", ".wacz")
        with creating(path) as temporary:
            progress("Comparing their answers")
            joined = _MergedContents(list(parts.values()))
            progress(f"Writing {path}")
            write_snapshot(temporary, joined)
            with Snapshot(temporary) as written:
                _ = written.rules  # together they may be over a limit
                responses = sum(bool(exchange.status) for exchange in written.exchanges())
    add_to_library(path)
    flows = sum(bool(visit.flow) for visit in joined.manifest.visits)
    return MergedSnapshot(str(path), written.digest, list(parts), flows, responses, joined.warnings)


class _MergeSource:
    """One of the snapshots that are being merged."""

    def __init__(self, snapshot: Snapshot, name: str, first_visit: int) -> None:
        self.snapshot, self.manifest, self.name = snapshot, snapshot.manifest, name
        used = {*range(len(self.manifest.visits)), *(exchange.visit for exchange in snapshot.exchanges())}
        self.visits = {old: new for new, old in enumerate(sorted(used), first_visit)}
        """The new number of each of its visits."""
        self.label = f"The snapshot {snapshot.digest[:SHORT]}"  # warnings are content, so they name no files
        self.has_flows = any(visit.flow for visit in self.manifest.visits)

    def visit(self, number: int, lead: Manifest) -> Visit:
        """The visit as it stands in a snapshot that starts as `lead` does."""
        setting = self.manifest.setting_of(number)
        visit = self.manifest.visits[number] if number < len(self.manifest.visits) else Visit()
        flow = visit.flow
        if flow and self.manifest.start_url != lead.start_url:
            with reading(self.snapshot.path, MANIFEST):
                flow = anchored(flow, self.manifest.start_url)
        own = None if setting == lead.setting_of(None) else setting
        after = visit.after and (self.visits[visit.after[0]], visit.after[1])
        return visit.model_copy(update={"flow": flow, "setting": own, "after": after})


class _MergedContents:
    """The contents of the merged snapshot."""

    def __init__(self, parts: Sequence[_MergeSource]) -> None:
        self._parts = parts
        self.warnings = list[str]()
        self._owners: dict[Body, Snapshot] = {}
        lead = parts[0].manifest
        self._screens_manifest = next((part.manifest for part in parts if part.manifest.fingerprint), lead)
        profile = self._profile()
        self.rules = self._rules()
        self._warn_of_conflicts()
        for part in parts:
            if not part.manifest.redacted:
                self.warnings.append(f"{part.label} holds secrets in clear, and so the merged one does.")
            if part.has_flows and not self._keeps_screens(part):
                why = "had another browser, other fonts or another kind of time"
                self.warnings.append(f"{part.label} {why}, so its screens are left out.")
        inherited = dict.fromkeys(warning for part in parts for warning in part.manifest.warnings)
        self.manifest = Manifest(
            start_url=lead.start_url,
            started=lead.started,
            seed=lead.seed,
            profile=profile,
            fingerprint=self._screens_manifest.fingerprint,
            exact=self._screens_manifest.exact,
            visits=tuple(part.visit(number, lead) for part in parts for number in part.visits),
            redacted=all(part.manifest.redacted for part in parts),
            warnings=(*inherited, *self.warnings),
            parents=tuple(part.snapshot.digest for part in parts),
        )

    def exchanges(self) -> Iterator[Exchange]:
        for part in self._parts:
            for exchange in part.snapshot.exchanges():
                self._owners.setdefault(exchange.body, part.snapshot)
                yield replace(exchange, visit=part.visits[exchange.visit])

    def open_body(self, body: Body) -> IO[bytes]:
        return self._owners[body].open_body(body)

    def screens(self) -> Iterator[tuple[str, bytes]]:
        for part in filter(self._keeps_screens, self._parts):
            for name, png in part.snapshot.screens():
                visit, step = map(int, name.removesuffix(".png").split("-"))
                if visit in part.visits:
                    yield screen_name(part.visits[visit], step), png

    def _keeps_screens(self, part: _MergeSource) -> bool:
        """Whether the part's screens were taken with the same browser, fonts and kind of time."""
        return (part.manifest.fingerprint, part.manifest.exact) == (
            self._screens_manifest.fingerprint,
            self._screens_manifest.exact,
        )

    def _profile(self) -> Profile:
        lead = self._parts[0]
        for part in self._parts[1:]:
            for name in ("width", "height", "locale", "timezone"):
                mine, theirs = getattr(lead.manifest.profile, name), getattr(part.manifest.profile, name)
                if mine != theirs and part.has_flows:
                    raise InputError(
                        f"The browser's {name} is {mine} in {lead.name} and {theirs} in {part.name}, and a snapshot has"
                        f" only one. Record the latter's flows with `weblica record --into {lead.name} --flow FILE`."
                    )
                if mine != theirs:
                    self.warnings.append(f"{part.label} had the {name} {theirs}, and now replays with {mine}.")
        agent = lead.manifest.profile.user_agent or self._screens_manifest.profile.user_agent
        return lead.manifest.profile.model_copy(update={"user_agent": agent, "storage": _storage(self._parts)})

    def _rules(self) -> Rules:
        joined: dict[tuple[str, str | None], Rule] = {}
        for rule in (rule for part in self._parts for rule in part.snapshot.rules.all):
            kept = joined.setdefault((rule.endpoint, rule.field), rule)
            if (kept.treat, kept.role) != (rule.treat, rule.role):
                mine, theirs = kept.treat or kept.role, rule.treat or rule.role
                what = f"{rule.field} of {rule.endpoint}" if rule.field else rule.endpoint
                self.warnings.append(f"The rules disagree on {what}. It stays {mine}, not {theirs}.")
            elif kept is not rule:
                combined = {
                    "keep": tuple(dict.fromkeys(kept.keep + rule.keep)),
                    "prefix": max(kept.prefix, rule.prefix),
                    "suffix": max(kept.suffix, rule.suffix),
                    "parts": kept.parts or rule.parts,
                    "tolerance": max(kept.tolerance, rule.tolerance),
                }
                joined[rule.endpoint, rule.field] = kept.model_copy(update=combined)
        findings = (part.snapshot.rules.findings.renumbered(part.visits) for part in self._parts)
        return Rules(joined.values(), sum(findings, Findings()))

    def _warn_of_conflicts(self) -> None:
        earlier: dict[Place, list[ComparedResponse]] = {}
        for part in self._parts:
            responses = responses_of(part.snapshot, self.rules)
            shared = (place for place in responses if place in earlier)
            if differing := [place for place in shared if first_difference(earlier[place], responses[place])]:
                request = responses[differing[0]][0].entry.exchange.request
                self.warnings.append(
                    f"{part.label} answers {len(differing):,} of the same requests otherwise in the same state,"
                    f" such as {request.method} {request.url[:200]}. Replay prefers the earlier snapshot's."
                )
            earlier = responses | earlier


def anchored(flow: Flow, start_url: str) -> Flow:
    """The flow with absolute URLs in place of those that are relative to the snapshot's start."""

    def in_full(step: Step) -> Step:
        if not isinstance(action := step.action, Goto) or not (action.url or "/").startswith("/"):
            return step
        address = action.url or "/" + (action.path or "").lstrip("/")
        return step.model_copy(update={"action": Goto(url=urljoin(origin_of(start_url), address))})

    start = urljoin(start_url, flow.start) if flow.start else start_url
    return flow.model_copy(update={"start": start, "steps": tuple(map(in_full, flow.steps))})


def _storage(parts: Sequence[_MergeSource]) -> StorageState | None:
    """Each site must start with the cookies and storage that it was recorded with."""
    own = [_items(part.manifest.profile.storage or StorageState()) for part in parts]
    joined = {name: item for items in reversed(own) for name, item in items.items()}
    for part, items in zip(parts, own, strict=True):
        sites = {part.manifest.start_url, *(part.manifest.setting_of(visit).site for visit in part.visits)}
        for name, item in joined.items():
            with reading(part.snapshot.path, MANIFEST):
                clashes = item != items.get(name) and any(same_site(name[0], site) for site in sites)
            if clashes:
                other = next(each for each, has in zip(parts, own, strict=True) if has.get(name) == item)
                raise InputError(
                    f"{other.name} and {part.name} start with other cookies or storage, and a snapshot has one start. "
                    f"Record the flows of one into the other, with `weblica record --into {parts[0].name} --flow FILE`."
                )
    cookies = [item for (_, cookie), item in joined.items() if cookie]
    origins = [item for (_, cookie), item in joined.items() if not cookie]
    return StorageState(cookies=cookies, origins=origins) if joined else None


def _items(storage: StorageState) -> dict[tuple[str, str], dict[str, Any]]:
    """The cookies and the stored origins, each by its address and, for a cookie, its name and path."""
    return {
        (f"//{str(cookie.get('domain', '')).lstrip('.')}", json.dumps([cookie.get("name"), cookie.get("path")])): cookie
        for cookie in storage.cookies
    } | {(str(origin.get("origin")), ""): origin for origin in storage.origins}
