"""Completes the files that a page fetched only in ranges, as a PDF viewer or a video player does.

An agent that turns to another page of the document, or seeks in the video, asks for ranges that no flow did.
"""

from collections import defaultdict
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from weblica.cache.replay.ranges import place_of, range_response
from weblica.core.exchange import Exchange, Request, header, without
from weblica.core.progress import Progress
from weblica.recorder.rules.probe import Prober
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.format.spool import Spool

LARGEST_FILE = 64 << 20
MOST_BYTES = 256 << 20
"""For all the files of one recording, of which the smallest come first."""
_RANGE_BYTES = 2 << 20
"""Small enough to come within a probe's deadline."""


class _File(NamedTuple):
    """One version of a file."""

    size: int
    key: str
    etag: str


async def fetch_whole_files(spool: Spool, prober: Prober, progress: Progress) -> None:
    """Adds the whole of each file that has gaps. A warning names those that are too large, or cannot be had."""
    room, left = MOST_BYTES, []
    for file, parts in sorted(_files(spool).items()):
        if not (first := next(filter(prober.is_read, parts), None)) or not _has_gap(parts):
            continue
        if file.size <= min(LARGEST_FILE, room):
            room -= file.size
            progress(f"Fetching the rest of {first.request.url}")
            if await _add_whole(spool, prober, first, parts, file.size):
                continue
        left.append(first.request.url)
    if left:
        bounds = f"{LARGEST_FILE >> 20} MB each and {MOST_BYTES >> 20} MB in all"
        why = f"A file is fetched whole only while it is unchanged, and up to {bounds}."
        warning = f"{len(left)} of the files were recorded only in part, such as {left[0]}. {why}"
        manifest = spool.manifest
        spool.save_manifest(manifest.model_copy(update={"warnings": (*manifest.warnings, warning)}))


def _files(spool: Spool) -> dict[_File, list[Exchange]]:
    """The recorded parts of each file that the site serves in ranges."""
    rules, found = spool.rules, defaultdict(list)
    for exchange in spool.exchanges():
        has_ranges = exchange.status == 206 or header(exchange.headers, "accept-ranges") == "bytes"
        is_plain = exchange.request.method == "GET" and not header(exchange.headers, "content-encoding")
        if has_ranges and is_plain and (place := place_of(exchange)):
            file = _File(place[1], rules.signature(exchange.request).key, header(exchange.headers, "etag"))
            found[file].append(exchange)
    return found


def _has_gap(parts: list[Exchange]) -> bool:
    return range_response(Request("GET", parts[0].request.url), parts[0], parts) is None


async def _add_whole(spool: Spool, prober: Prober, first: Exchange, parts: list[Exchange], size: int) -> bool:
    """Stores the file as if it had come whole along with its `first` part, and so in the same state."""
    with TemporaryFile(dir=spool.folder) as whole:
        while (start := whole.tell()) < size:
            if not (content := await prober.read_range(first, start, min(size, start + _RANGE_BYTES))):
                return False
            whole.write(content)
        if not all(_holds(whole, part, spool) for part in parts):
            return False
        whole.seek(0)
        body = spool.add_body(whole)
    request = replace(first.request, headers=without(first.request.headers, "range"))
    headers = (*without(first.headers, "content-range", "content-length"), ("Content-Length", str(size)))
    answered = replace(first.asked, order=first.answered.order)
    spool.add(Exchange(request, 200, headers, body, first.visit, first.asked, answered))
    return True


def _holds(whole: IO[bytes], part: Exchange, spool: Spool) -> bool:
    """Whether the file still has the bytes that were recorded. Not every site tells when it has changed."""
    start, _ = place_of(part) or (0, 0)
    whole.seek(start)
    with spool.open_body(part.body) as recorded:
        return all(chunk == whole.read(len(chunk)) for chunk in chunks_of(recorded))
