"""A snapshot's response to each request in each state, in a form that can be compared with another snapshot's.

Noise, such as times and tokens that differ between any two recordings, is masked so that real changes remain.
"""

import bisect
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial

from w3lib.encoding import html_encoding

from weblica.core.exchange import Body, Exchange, Headers, header, media_type
from weblica.core.urls import origin_of
from weblica.http.charset import body_text
from weblica.http.roles import is_static
from weblica.http.rules import Rules
from weblica.http.spellings import to_text
from weblica.http.values import as_time, looks_random
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.entries import START, Entry
from weblica.snapshots.format.index import VisitIndexer
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.redaction.secrecy import is_drawn

_SLACK_S = 30
_DAY_S = 86_400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_MONTH = rf"(?:{'|'.join(_MONTHS).title()})[a-z]{{0,6}}"
_CANDIDATE = re.compile(
    r"(?<![\w.])(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
    r"|\d{10}(?:\d{3}){0,3}(?:\.\d{1,9})?(?![\w-]))"
    rf"|\b(?P<date>\d{{4}}-\d\d-\d\d|{_WEEKDAY}(?:\d\d? {_MONTH}|{_MONTH} +\d\d?),? \d{{4}})(?![\w-])"
    r"|(?<![\w:])(?P<clock>\d\d?:\d\d:\d\d(?:\.\d{1,9})?)"
    r"|(?P<long>(?<![\w+/-])[\w+/-]{6,2048}+)",
    re.ASCII,
)
_WORD = re.compile(r"[A-Za-z0-9_-]{6,}")
_RANDOM = re.compile(r"[0-9a-f]{16,}|Stand-in-\d[a-z]{6}|(?=[A-Za-z0-9]{16,64}$)(?=.*\d[A-Za-z])(?=.*[a-z]).*[A-Z].*")

LARGEST_TEXT = 4 << 20
_MOST_COMPARED = 5

Place = tuple[str, str]
"""A request's key, and the name of its state."""


@dataclass(frozen=True, slots=True)
class NoisyText:
    """A response's text, with what is needed to recognise its noise."""

    content: str
    clock: float
    """When it was sent."""
    tokens: Collection[str] = ()
    """Values that are known to be random for each visitor or request."""


def mask_noise(one: NoisyText, other: NoisyText) -> tuple[str, str]:
    """Both texts, with `<token>` or `<time>` for each value that only one has, and is random or follows the clock."""
    mine, theirs = _candidates(one), _candidates(other)
    return _masked(one, mine, other, theirs), _masked(other, theirs, one, mine)


def _candidates(text: NoisyText) -> dict[str, str]:
    """Each value that may be noise, with its kind: time, date, clock or long."""
    return {found[0]: str(found.lastgroup) for found in _CANDIDATE.finditer(text.content)}


def _masked(text: NoisyText, own: dict[str, str], other: NoisyText, theirs: dict[str, str]) -> str:
    offsets: dict[str, list[float]] = {"time": [], "date": [], "clock": []}
    for value, kind in theirs.items():
        if kind != "long" and value not in own and (offset := _offset(value, kind, other.clock)) is not None:
            offsets[kind].append(offset)
    for listed in offsets.values():
        listed.sort()

    def mask(found: re.Match[str]) -> str:
        value, kind = found[0], str(found.lastgroup)
        if value in theirs:
            return value
        if _is_token(value, text.tokens) and (kind == "long" or value in text.tokens):
            return "<token>"
        if kind == "long":
            return _WORD.sub(lambda word: "<token>" if _is_token(word[0], text.tokens) else word[0], value)
        if (offset := _offset(value, kind, text.clock)) is None:
            return value
        near = bisect.bisect(offsets[kind], offset + _SLACK_S) > bisect.bisect(offsets[kind], offset - _SLACK_S)
        return "<time>" if near else value

    return _CANDIDATE.sub(mask, text.content)


def _is_token(value: str, known: Collection[str]) -> bool:
    """Whether the value is one token. A path or a slug is several words, and is not."""
    if value in known or _RANDOM.fullmatch(value):
        return True
    return not re.search(r"(^|[/_-])[A-Za-z][a-z]{3,}[/_-]", value) and is_drawn(value)


def _offset(value: str, kind: str, clock: float) -> float | None:
    """The value's distance from the clock, in seconds: by whole days for a date, modulo 12 hours for a time of day."""
    if kind == "time":
        return None if (moment := as_time(value)) is None else moment - clock
    numbers = [int(number) for number in re.findall(r"\d+", value)]
    if kind == "clock":
        return (numbers[0] * 3600 + numbers[1] * 60 + numbers[2] - clock + 600) % (_DAY_S / 2)
    if month := next((place for place, name in enumerate(_MONTHS, 1) if name in value.lower()), None):
        numbers = [numbers[1], month, numbers[0]]
    try:
        return datetime(numbers[0], numbers[1], numbers[2], tzinfo=UTC).timestamp() - clock // _DAY_S * _DAY_S
    except ValueError:
        return None


@dataclass(frozen=True)
class ComparedResponse:
    """One recorded response, with the context that a comparison needs."""

    snapshot: Snapshot
    read: Callable[[Body], bytes]
    entry: Entry
    site: str
    """The origin that replaces the snapshot's own, so that recordings from two hosts can be compared."""
    writes: list[str]
    """The method and URL of each write of its visit."""
    tokens: set[str]

    def fingerprint(self) -> tuple[int, str, str, str]:
        """Equal for two responses that are the same without any masking of noise."""
        exchange = self.entry.exchange
        content = repr((exchange.body, self._parts()))
        return exchange.status, media_type(exchange.headers), header(exchange.headers, "location"), content

    def text(self) -> NoisyText:
        """The status, type, redirect and content. A binary body is given as its size and hash."""
        status, kind, location, _ = self.fingerprint()
        head = f"status {status}\ntype {kind}\n" + (f"location {location}\n" if location else "")
        own = origin_of(self.snapshot.manifest.start_url)
        return NoisyText((head + self._content()).replace(own, self.site), self._clock(), self.tokens)

    def _parts(self) -> list[tuple[int, int]] | None:
        """For a socket message, the offset and size of each reply. None for HTTP."""
        is_socket = self.entry.exchange.status == 101
        return [(part.offset, part.size) for part in self.entry.deliveries] if is_socket else None

    def _content(self) -> str:
        exchange = self.entry.exchange
        parts = self._parts()
        size, digest = exchange.body.size, exchange.body.digest
        if size <= LARGEST_TEXT or parts is not None:
            data = self.read(exchange.body)
            data = data if parts is None else b"\n".join(data[start : start + length] for start, length in parts)
            if len(data) <= LARGEST_TEXT and (text := _lossless_text(data, exchange.headers)) is not None:
                return _normalized(text)
            size, digest = len(data), hashlib.sha256(data).hexdigest()
        return f"{size:,} bytes, SHA-256 {' '.join(re.findall('.{4}', digest[:32]))}"  # spaced, or it is a token

    def _clock(self) -> float:
        exchange = self.entry.exchange
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(header(exchange.headers, "date").replace("-0000", "GMT")).timestamp()
        return self.snapshot.manifest.setting_of(exchange.visit).started.timestamp() + exchange.answered.ms / 1000


def responses_of(snapshot: Snapshot, rules: Rules, site: str | None = None) -> dict[Place, list[ComparedResponse]]:
    """The snapshot's responses, without beacons. With `site`, as if it had been recorded at that origin."""
    own = origin_of(snapshot.manifest.start_url)
    found: dict[Place, list[ComparedResponse]] = defaultdict(list)
    read = lru_cache(maxsize=2)(partial(read_body, snapshot))  # all the messages of a socket lie in one body
    indexer = VisitIndexer(snapshot.manifest, rules, read)
    writes_of: dict[int, list[str]] = {}
    for visit in snapshot.visits():
        setting = snapshot.manifest.setting_of(visit[0].visit)
        visit = [replace(e, request=replace(e.request, url=moved(e.request.url, own, site or own))) for e in visit]
        start_url = moved(f"{setting.site}/", own, site or own)
        entries, changes = indexer.index(visit[0].visit, visit, start_url)
        states = [START, *(change.state for change in changes)]
        own_writes = [f"{e.exchange.request.method} {e.exchange.request.url}" for e in entries if e.changes_state]
        visitor = snapshot.manifest.visitor_of(visit[0].visit)
        writes = writes_of.get(visitor, [])[: len(changes) - len(own_writes)] + own_writes
        writes_of[visit[0].visit] = writes
        tokens = {token for entry in entries for token in _tokens(entry.exchange, rules)}
        for entry in entries:
            exchange = entry.exchange
            if entry.role != "beacon" and exchange.status:
                state = 0 if is_static(exchange.request, exchange.status, exchange.headers) else entry.state
                response = ComparedResponse(snapshot, read, replace(entry, state=state), site or own, writes, tokens)
                found[entry.key, states[state]].append(response)
    return found


def moved(url: str, old: str, new: str) -> str:
    """The URL at the origin `new`, if it was at the origin `old`."""
    return new + url.removeprefix(old) if url.startswith(f"{old}/") else url


def first_difference(mine: list[ComparedResponse], theirs: list[ComparedResponse]) -> tuple[str, str] | None:
    """A response from each side, as text with its noise masked. None if one side has only what the other has."""
    one, other = ({response.fingerprint(): response for response in side} for side in (mine, theirs))
    if one.keys() <= other.keys() or other.keys() <= one.keys():
        return None
    left = [one[key].text() for key in sorted(one, key=other.__contains__)[:_MOST_COMPARED]]  # unshared ones first
    right = [other[key].text() for key in sorted(other, key=one.__contains__)[:_MOST_COMPARED]]
    pairs = [[mask_noise(text, another) for another in right] for text in left]
    new_left = [row for row, line in enumerate(pairs) if all(a != b for a, b in line)]
    new_right = [column for column in range(len(right)) if all(line[column][0] != line[column][1] for line in pairs)]
    return pairs[new_left[0]][new_right[0]] if new_left and new_right else None


def _lossless_text(data: bytes, headers: Headers) -> str | None:
    """The body as text, or None if it is binary. Bytes that decoding would drop or replace are kept as escapes."""
    content_type = header(headers, "content-type").lower()
    if b"\0" in data:
        return None
    with suppress(UnicodeError, LookupError):
        if "text" not in content_type and "charset" not in content_type:
            return data.decode()
        text = body_text(data, headers)
        if text.encode(html_encoding(content_type, data)) == data:
            return text
    return to_text(data) if "text" in content_type else None


def _normalized(text: str) -> str:
    """JSON with its keys sorted and one value a line. Any other text is returned as it is."""
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text), indent=0, ensure_ascii=False, sort_keys=True)
    return text


def _tokens(exchange: Exchange, rules: Rules) -> list[str]:
    """What the site gave this visitor in cookies, and what the page made up."""
    given = [
        line.partition(";")[0].partition("=")[2] for name, line in exchange.headers if name.lower() == "set-cookie"
    ]
    made = [field.value for field in rules.signature(exchange.request).volatile]
    return [value for value in given + made if looks_random(value)]
