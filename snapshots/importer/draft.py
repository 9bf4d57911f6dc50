"""Puts a snapshot's contents together from snapshots and other tools' sessions, and finds where it starts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from typing import IO
from urllib.parse import urljoin, urlsplit

from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange, cookies, header, media_type
from weblica.core.profile import Profile, StorageState
from weblica.core.urls import origin_of, same_site, web_url
from weblica.http.roles import SAFE_METHODS
from weblica.http.rules import Rules
from weblica.http.spellings import to_bytes
from weblica.snapshots.compare.merge import anchored
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.format.container import reading
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import MANIFEST, Snapshot
from weblica.snapshots.importer.captures import Capture, ImportState, clean_url
from weblica.snapshots.importer.infer_rules import infer_rules
from weblica.snapshots.importer.limits import Unusable
from weblica.snapshots.importer.visits import visit_exchanges

_SESSION_S = 3600
_UNDATED = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
_COOKIE = re.compile(r"[!-<>-~]{1,1000}=[ -~]{0,3000}")
_MAIN_SHARE = 0.8


class SnapshotDraft:
    """The `Contents` of an import.

    Each session becomes a visit. A snapshot keeps its visits and rules, and the first one its manifest and screens.
    """

    def __init__(
        self, state: ImportState, snapshots: list[Snapshot], sessions: list[list[Capture]], start: str | None
    ) -> None:
        self._store = state.store
        self._base = snapshots[0] if snapshots else None
        self._exchanges: list[Exchange] = []
        self._visits: list[Visit] = []
        self.rules = Rules()
        for snapshot in snapshots:
            self._add_snapshot(snapshot)
        state.responses += sum(bool(exchange.status) for exchange in self._exchanges)
        sessions = sorted(map(_in_order, filter(None, sessions)), key=lambda one: (one[0].time, one[0].request.url))
        if not sessions and not self._exchanges:
            reasons = "".join(f"; {number:,} skipped because {why}" for why, number in state.skipped.most_common(2))
            raise InputError(f"There is no web response to import{reasons}. Check that these are the right files.")
        if self._base:
            self.manifest = self._inherited(self._base.manifest, sessions, start)
        else:
            self.manifest = _manifest(state, sessions, start)
        self._add_sessions(sessions)
        is_clean = not sessions and all(snapshot.manifest.redacted for snapshot in snapshots)
        changes = {"visits": tuple(self._visits), "redacted": is_clean}
        if snapshots and (sessions or snapshots[1:]):  # the digest of one with secrets could confirm a guess at them
            changes["parents"] = tuple(snapshot.digest for snapshot in snapshots if snapshot.manifest.redacted)
        self.manifest = self.manifest.model_copy(update=changes)

    def exchanges(self) -> Iterator[Exchange]:
        return iter(self._exchanges)

    def open_body(self, body: Body) -> IO[bytes]:
        return self._store.open(body)

    def screens(self) -> Iterator[tuple[str, bytes]]:
        return self._base.screens() if self._base else iter(())

    def _add_snapshot(self, snapshot: Snapshot) -> None:
        first = len(self._visits)
        numbers = {number: first + number for number in range(len(snapshot.manifest.visits))}
        findings = self.rules.findings + snapshot.rules.findings.renumbered(numbers)
        self.rules = Rules([*self.rules.all, *snapshot.rules.all], findings)
        copied = set()
        for exchange in snapshot.exchanges():
            if exchange.body not in copied:
                with snapshot.open_body(exchange.body) as body:
                    copied.add(self._store.add(chunks_of(body)))
            self._exchanges.append(replace(exchange, visit=first + exchange.visit))
        for number, visit in enumerate(snapshot.manifest.visits or [Visit()]):
            if snapshot is not self._base:
                with reading(snapshot.path, MANIFEST):
                    flow = visit.flow and anchored(visit.flow, snapshot.manifest.start_url)
                after = visit.after and (numbers[visit.after[0]], visit.after[1])
                changes = {"flow": flow, "setting": snapshot.manifest.setting_of(number), "after": after}
                visit = visit.model_copy(update=changes)
            self._visits.append(visit)

    def _inherited(self, manifest: Manifest, sessions: list[list[Capture]], start: str | None) -> Manifest:
        if start is None:
            return manifest
        known = [Capture(e.request, None, e.status, e.headers) for e in self._exchanges]
        url, _ = find_start(known + [capture for session in sessions for capture in session], (), start)
        return manifest.model_copy(update={"start_url": url})

    def _add_sessions(self, sessions: list[list[Capture]]) -> None:
        """Empties each session, whose captures take as much memory as their exchanges."""
        start = self.manifest.started.timestamp(), self.manifest.start_url, partial(read_body, self)
        first = len(self._exchanges)
        for session in sessions:
            self._exchanges += visit_exchanges(session, len(self._visits), *start)
            self._visits.append(Visit())
            session.clear()
        self.rules = Rules([*infer_rules(self._exchanges[first:], *start), *self.rules.all], self.rules.findings)


def _in_order(session: list[Capture]) -> list[Capture]:
    """Sorts a session by time, in place. A capture without a date takes that of the one before it."""
    time = next((capture.time for capture in session if capture.time), _UNDATED)
    for capture in session:
        capture.time = time = capture.time or time
    session.sort(key=lambda capture: capture.time or 0)
    return session


def _manifest(state: ImportState, sessions: list[list[Capture]], start: str | None) -> Manifest:
    """The manifest, from the start page on.

    What came before that page becomes a session of its own, if it may hold writes that the page would need.
    """
    url, page = find_start([capture for session in sessions for capture in session], state.pages, start)
    session, place = next((one, place) for one in sessions for place, capture in enumerate(one) if capture is page)
    opened = page.time or _UNDATED
    began = next(time for capture in session if (time := capture.time or _UNDATED) >= opened - _SESSION_S)
    profile = start_profile(session[place:], state)
    if any(capture.request.method not in SAFE_METHODS or capture.messages for capture in session[:place]):
        sessions.append(session[:place])
        del session[:place]
    return Manifest(
        start_url=url, started=datetime.fromtimestamp(int(began), UTC), seed=int(began), profile=profile, exact=False
    )


def find_start(captures: Sequence[Capture], named: Iterable[str], wanted: str | None) -> tuple[str, Capture]:
    """The start URL, with any fragment, and its first sound capture.

    `named` are the pages that the archives suggest, and `wanted` is the user's choice.
    """
    ranked = sorted(captures, key=_unlikeliness)
    by_url = {capture.request.url: capture for capture in reversed(ranked) if capture.request.method == "GET"}
    page = _main_page(ranked)
    likeliest = page.request.url
    for url in named if wanted is None else _possible_urls(wanted, likeliest):
        with suppress(Unusable):
            capture = by_url.get(clean_url(url))
            if capture and (wanted is not None or (capture.status < 400 and capture.outcome == "complete")):
                fragment = "".join(url.partition("#")[1:])
                return capture.request.url + to_bytes(fragment).decode(errors="replace"), capture
    if wanted is not None:
        raise InputError(f"{wanted} is in none of the archives. Give --start an address that is, such as {likeliest}.")
    return likeliest, page


def _main_page(ranked: Sequence[Capture]) -> Capture:
    """The first page, unless it is a one-off before the site itself, as a search engine's or a new tab is."""
    first = ranked[0]
    pages = list(takewhile(lambda capture: _unlikeliness(capture) == _unlikeliness(first), ranked))
    if any(same_site(page.request.url, first.request.url) for page in pages[1:]):
        return first
    origins = Counter(origin_of(capture.request.url) for capture in ranked)
    [(main, _)] = origins.most_common(1)
    if sum(number for origin, number in origins.items() if same_site(origin, main)) < _MAIN_SHARE * len(ranked):
        return first
    return next((page for page in pages if same_site(page.request.url, main) and not _is_framed(page, first)), first)


def _is_framed(page: Capture, first: Capture) -> bool:
    """Whether it may be a frame of the first page, for all that a crawler's headers say."""
    headers = page.request.headers
    return not header(headers, "sec-fetch-dest") and header(headers, "referer").startswith(origin_of(first.request.url))


def _possible_urls(wanted: str, site: str) -> list[str]:
    """What a person may mean by a path, or by an address without its scheme."""
    url = urljoin(site, wanted) if re.match(r"/(?!/)", wanted) else web_url(wanted)
    return [url] if "://" in wanted else [url, url.replace("https:", "http:", 1)]


def _unlikeliness(capture: Capture) -> tuple[bool, ...]:
    """A sort key that puts the likeliest start pages first."""
    request = capture.request
    is_html = media_type(capture.headers) in ("text/html", "application/xhtml+xml")
    embedded = header(request.headers, "sec-fetch-dest") not in ("", "document")
    unsound = capture.status != 200 or capture.outcome != "complete"
    for_crawlers = request.url.endswith("/robots.txt")
    by_script = bool(header(request.headers, "x-requested-with"))
    return request.method != "GET", for_crawlers, unsound or not is_html, embedded or by_script, unsound


def start_profile(onward: Sequence[Capture], state: ImportState) -> Profile:
    """The visitor's language, by which pages load their texts, and storage. `onward` begins at the start page."""
    origins = []
    for origin, items in sorted(state.local_storage.items()):
        with suppress(Unusable):
            stored = [{"name": _text(name), "value": _text(value)} for name, value in items.items()]
            if stored:
                origins.append({"origin": origin_of(clean_url(origin)), "localStorage": stored})
    held = _held_cookies(onward)
    language = re.match(r"([a-z]{2}-[A-Z]{2})(,|$)", header(onward[0].request.headers, "accept-language"))
    storage = StorageState(cookies=held, origins=origins) if held or origins else None
    return Profile(locale=language[1] if language else Profile().locale, storage=storage)


def _text(value: object) -> str:
    return to_bytes(str(value)).decode(errors="replace")


def _held_cookies(onward: Sequence[Capture]) -> list[dict[str, object]]:
    """The cookies in the first request to each host that no response had set. Scripts may make later ones."""
    held: list[dict[str, object]] = []
    hosts, given = set(), set()
    for capture in (capture for capture in onward if same_site(capture.request.url, onward[0].request.url)):
        parts = urlsplit(capture.request.url)
        if parts.hostname not in hosts:
            hosts.add(parts.hostname)
            secure = parts.scheme == "https"
            held += [
                {"name": name, "value": value, "domain": parts.hostname, "path": "/", "secure": secure}
                for name, value in cookies(capture.request.headers).items()
                if name not in given and _COOKIE.fullmatch(f"{name}={value}") and "=" not in name
                if secure or not name.lower().startswith(("__host-", "__secure-"))
            ]
        given |= {value.partition("=")[0].strip() for name, value in capture.headers if name.lower() == "set-cookie"}
    return held
