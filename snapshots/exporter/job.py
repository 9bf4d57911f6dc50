"""One export, from the snapshot to the file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from weblica.core.errors import InputError
from weblica.core.exchange import Exchange
from weblica.core.io.files import StrPath, creating, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.snapshots.exporter.har import write_har
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.warc import WarcWriter
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import copy_file, name_of
from weblica.snapshots.verify import require_sound

SUFFIXES = (".warc", ".warc.gz", ".har", ".wacz")
_LARGEST_HAR = 500 << 20
"""Playwright reads a HAR into one JavaScript string."""
_PROGRESS_EVERY = 5000


@dataclass
class Exported:
    """The result of `export`."""

    path: str
    format: str
    responses: int
    warnings: list[str]


def export(source: StrPath, output: StrPath | None = None, *, progress: Progress = quiet) -> Exported:
    """Writes a new file in the format that `output`'s suffix names, by default a gzipped WARC."""
    origin = find_snapshot(source)
    path = Path(output) if output is not None else fresh_path(name_of(origin), ".warc.gz")
    if not (suffix := next((each for each in SUFFIXES if path.name.lower().endswith(each)), None)):
        raise InputError(f"The name {path} does not say which format to write. End it in one of {', '.join(SUFFIXES)}.")
    counts = Counter[str]()
    with creating(path) as temporary, Snapshot(origin) as snapshot:
        require_sound(origin, progress)
        exchanges = _answered(snapshot, counts, progress)
        if suffix == ".wacz":
            copy_file(origin, temporary)
            counts["responses"] = sum(bool(exchange.status) for exchange in snapshot.exchanges())
        else:
            with temporary.open("wb") as file:
                if suffix == ".har":
                    write_har(file, snapshot, exchanges)
                else:
                    _write_warc(file, snapshot, exchanges, gzipped=suffix == ".warc.gz")
        if not snapshot.manifest.redacted:
            temporary.chmod(0o600)
    warnings = list(_warnings(snapshot, suffix, counts, path.stat().st_size))
    return Exported(str(path), suffix[1:], counts["responses"], warnings)


def _answered(snapshot: Snapshot, counts: Counter[str], progress: Progress) -> Iterator[Exchange]:
    """The exchanges that got a response. Another tool would serve the others as if they had, or wait for ever."""
    for exchange in snapshot.exchanges():
        counts["unanswered"] += not exchange.status
        counts["sockets"] += exchange.status == 101
        if exchange.status:
            counts["cut"] += exchange.outcome == "cut"
            if counts["responses"] % _PROGRESS_EVERY == 0:
                progress(f"Writing response {counts['responses'] + 1:,}")
            counts["responses"] += 1
            yield exchange


def _write_warc(file: IO[bytes], snapshot: Snapshot, exchanges: Iterable[Exchange], gzipped: bool) -> None:
    warc = WarcWriter(file, gzipped)
    for exchange in exchanges:
        with snapshot.open_body(exchange.body) as body:
            warc.add(exchange, body, snapshot.manifest.time_of(exchange))


def _warnings(snapshot: Snapshot, suffix: str, counts: Counter[str], size: int) -> Iterator[str]:
    if not snapshot.manifest.redacted:
        yield "It holds the recording's secrets in clear."
    if counts["unanswered"]:
        yield f"Requests that got no answer are left out ({counts['unanswered']:,})."
    if counts["cut"]:
        yield f"Bodies that are missing or cut short ({counts['cut']:,}) are marked, but other tools may serve them."
    if counts["sockets"] and suffix != ".har":
        yield "A WARC has a WebSocket's messages in a row, without their boundaries. A HAR keeps them apart."
    if suffix == ".har" and size > _LARGEST_HAR:
        yield f"Playwright cannot read a HAR of more than about {_LARGEST_HAR >> 20} MB."
