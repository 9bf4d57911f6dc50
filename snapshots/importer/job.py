"""One import, from the files to the snapshot.

A file's kind is told by its content, and decides how it is unpacked and read. Nothing is extracted by name.
"""

import io
import json
import os
import re
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from tempfile import TemporaryFile
from typing import IO, Any

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, creating, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.reader import MANIFEST, Snapshot
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.importer.captures import BodyStore, Capture, ImportState, Source
from weblica.snapshots.importer.draft import SnapshotDraft
from weblica.snapshots.importer.har import Attached, read_har
from weblica.snapshots.importer.limits import MAX_DESCRIPTION_BYTES, MAX_NESTING, MAX_ZIP_MEMBERS, Allowance, Unreadable
from weblica.snapshots.importer.unpack import GZIP_MAGIC, counted, gunzipped, stream_of
from weblica.snapshots.importer.warc import read_warc, resolve_revisits
from weblica.snapshots.library.library import add_to_library
from weblica.snapshots.redaction import redacted
from weblica.snapshots.verify import require_sound

_PROGRESS_S = 2

ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError, RuntimeError, OverflowError)
_ARCHIVE_NAME = re.compile(r"(?!__MACOSX/)(archive/.*[^/]|.*\.(warc|har|wacz)(\.gz)?)", re.IGNORECASE)
_SNIFFED_BYTES = 4096
_MOST_PAGES = 1000


@dataclass(frozen=True)
class Imported:
    """The result of `import_archives`."""

    path: str
    digest: str
    start_url: str
    responses: int
    """Found in the files: WARC responses for web addresses, and HAR entries and flows that got a response."""
    revisits: int
    """Found besides: WARC records that borrow another's body."""
    resources: int
    """Found besides: WARC records of a web address with a body and no headers."""
    stored: int
    """How many of those three kinds were not skipped. `weblica inspect` calls them responses."""
    skipped: dict[str, int]
    """How many records, for each reason."""
    rules: int
    warnings: list[str]


def import_archives(
    paths: Iterable[StrPath] | StrPath,
    output: StrPath | None = None,
    *,
    start: str | None = None,
    keep_secrets: bool = False,
    progress: Progress = quiet,
) -> Imported:
    """Makes one snapshot of these files, and files it in the library.

    `output` must not exist, and appears whole or not at all. By default it is a fresh name after the first file.
    """
    files = _files(paths)
    if output and Path(output).suffix.lower() in (".har", ".warc", ".gz", ".mitm"):
        raise InputError(f"{output} would be a snapshot under another format's name. End it with .wacz.")
    stem = re.sub(r"(\.\w+)?(\.gz)?$", "", files[0].name) or "imported"
    imported = _write(files, Path(output or fresh_path(stem, ".wacz")), start, keep_secrets, progress)
    add_to_library(imported.path)
    return imported


def _write(files: list[Path], output: Path, start: str | None, keep_secrets: bool, progress: Progress) -> Imported:
    with ExitStack() as stack:
        temporary = stack.enter_context(creating(output))
        state = ImportState(BodyStore(stack.enter_context(TemporaryFile(dir=output.parent))))
        snapshots, sessions = [], []
        for path in files:
            if _is_snapshot(path):
                require_sound(path, progress)
                snapshots.append(stack.enter_context(Snapshot(path)))
            else:
                sessions.append(_read(state, path, progress))
        sessions = [list(resolve_revisits(state, session)) for session in sessions]
        state.originals.clear()
        progress("Learning what varies")
        contents: Contents = SnapshotDraft(state, snapshots, sessions, start)
        if not (keep_secrets or contents.manifest.redacted):
            progress("Replacing secrets")
            contents = stack.enter_context(redacted(contents, Random(contents.manifest.seed)))
        progress("Packing")
        write_snapshot(temporary, contents)
        written = stack.enter_context(Snapshot(temporary))
        return Imported(
            path=str(output),
            digest=written.digest,
            start_url=contents.manifest.start_url,
            responses=state.responses,
            revisits=state.revisits,
            resources=state.resources,
            stored=sum(bool(exchange.status) for exchange in contents.exchanges()),
            skipped=dict(state.skipped.most_common()),
            rules=len(contents.rules.all),
            warnings=state.warnings + _gaps(contents),
        )


def _files(paths: Iterable[StrPath] | StrPath) -> list[Path]:
    """The paths, each once, after checking that they are readable files."""
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not files:
        raise InputError("There is nothing to import. Name a WARC, WACZ, HAR or mitmproxy dump.")
    for path in files:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a WARC, WACZ, HAR or mitmproxy dump.")
        if not path.is_file() or not os.access(path, os.R_OK):
            problem = "is not a readable file" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Name a WARC, WACZ, HAR or mitmproxy dump.")
    return list({path.resolve(): path for path in files}.values())


def _is_snapshot(path: Path) -> bool:
    with suppress(*ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
        is_whole_file = any(member.header_offset == 0 for member in archive.infolist())  # not a WARC's last body
        return is_whole_file and MANIFEST in archive.NameToInfo
    return False


def _read(state: ImportState, path: Path, progress: Progress) -> list[Capture]:
    said = time.monotonic()

    def on_record() -> None:
        nonlocal said
        if time.monotonic() - said >= _PROGRESS_S:
            said = time.monotonic()
            progress(f"Reading {path} ({state.responses:,} responses so far)")

    progress(f"Reading {path}")
    source = Source(state, Allowance(str(path), path.stat().st_size), on_record)
    read_file(source, path)
    return source.captures


def _gaps(contents: Contents) -> list[str]:
    """A warning for each reason why the archive lists a URL but cannot serve it."""
    whole = {e.request.url for e in contents.exchanges() if e.outcome == "complete" and e.status != 304}
    causes, examples = Counter[str](), dict[str, str]()
    for exchange in contents.exchanges():
        cause = "the archive has only a 304 for it" if exchange.status == 304 else exchange.note
        if cause and exchange.status and exchange.request.url not in whole:
            causes[cause] += 1
            examples.setdefault(cause, exchange.request.url[:200])
    return [
        f"{examples[cause]}{f' (and {number - 1:,} more)' if number > 1 else ''} will be a miss: {cause}."
        for cause, number in causes.items()
    ]


def read_file(source: Source, path: Path) -> None:
    """Reads one file into `source`. If it is damaged part of the way, what came before is kept, with a warning."""

    def attached(name: str) -> Iterator[bytes] | None:
        """A file beside the HAR. Never a hidden one: a stranger's HAR in a home folder may name `.ssh/id_rsa`."""
        with suppress(OSError, ValueError, RuntimeError):
            folder = path.parent.resolve()
            found = (folder / name).resolve()
            if not any(part.startswith(".") for part in found.relative_to(folder).parts) and found.is_file():
                return counted(_content(found), source.allowance)
        return None

    with path.open("rb") as file:
        _read_by_kind(source, str(path), file, attached, 0)
    if source.damage and not source.captures:
        raise InputError(f"{source.damage[0]} Check the file, or save it again.")
    source.state.warnings += source.damage
    if suspects := source.suspects:
        which = f"{suspects[0][:200]}{f' (and {len(suspects) - 1:,} more)' if suspects[1:] else ''}"
        source.state.warnings.append(f"{path} may be damaged: {which} fails its digest, and is kept as it is.")


def _content(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from chunks_of(file)


def _read_by_kind(source: Source, name: str, file: IO[bytes], attached: Attached, depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"{name} is packed more than {MAX_NESTING} levels deep. Unpack it first.")
    before = len(source.captures)
    try:
        start, whole = _peek(file)
        text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        if start.startswith(GZIP_MAGIC):
            _read_by_kind(source, name, stream_of(gunzipped(whole, source.allowance)), attached, depth + 1)
        elif start.startswith(b"PK"):
            _read_zip(source, name, whole, depth + 1)
        elif text.startswith(b"WARC/"):
            read_warc(source, whole, check_digests=not depth)  # gzip and zip have checksums of their own
        elif text.startswith(b"{"):
            read_har(source, whole, attached)
        elif re.match(rb"\d{1,12}:\d", start):
            if depth:  # mitmproxy parses a flow whole and sets no limits, so a small file could fill the memory
                raise Unreadable("it is a mitmproxy dump, which must be unpacked first")
            from weblica.snapshots.importer.dumps import read_dump  # mitmproxy is slow to import

            read_dump(source, whole)
        else:
            raise Unreadable("it is not a WARC, WACZ, HAR or mitmproxy dump" if text else "it is empty")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except Unreadable as damage:
        kept = len(source.captures) - before
        source.damage.append(f"{name} cannot be read{f' beyond its response {kept:,}' if kept else ''}: {damage}.")


def _peek(file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """The first bytes, and the file from its start."""
    if file.seekable():
        start = file.read(_SNIFFED_BYTES)
        file.seek(0)
        return start, file
    assert isinstance(file, io.BufferedReader)
    return file.peek(_SNIFFED_BYTES)[:_SNIFFED_BYTES], file


def _read_zip(source: Source, name: str, file: IO[bytes], depth: int) -> None:
    if not file.seekable():
        with TemporaryFile() as copy:
            copy.writelines(chunks_of(file))
            return _read_zip(source, name, copy, depth)
    package = _Zip(source, name, file)
    if not (members := sorted(filter(_ARCHIVE_NAME.fullmatch, package.names))):
        raise Unreadable("it is a zip with no WARC, WACZ or HAR in it")
    _note_description(source, package)
    for member in members:
        folder = member[: member.rfind("/") + 1]
        content = stream_of(package.content(member) or ())
        _read_by_kind(source, f"{name} ({member})", content, partial(package.content, folder=folder), depth)


class _Zip:
    """A zip whose members are read as streams, against the import's allowance."""

    def __init__(self, source: Source, name: str, file: IO[bytes]) -> None:
        self._allowance, self._name = source.allowance, name
        try:
            self._archive = zipfile.ZipFile(file)
        except ZIP_DAMAGE:
            raise Unreadable("it is a zip that is cut short or corrupt") from None
        self.names = set(self._archive.namelist())
        if len(self.names) > MAX_ZIP_MEMBERS:
            raise InputError(f"{name} holds more than {MAX_ZIP_MEMBERS:,} files. Import its archives by themselves.")

    def content(self, member: str, folder: str = "") -> Iterator[bytes] | None:
        return counted(self._chunks(folder + member), self._allowance) if folder + member in self.names else None

    def _chunks(self, member: str) -> Iterator[bytes]:
        """A wrong checksum does not say which bytes are wrong, so none of them can be used."""
        if self._archive.getinfo(member).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{self._name} packs {member} with another method than deflate. Unpack it first.")
        try:
            with self._archive.open(member) as file:
                yield from chunks_of(file)
        except ZIP_DAMAGE:
            raise InputError(f"{self._name} is damaged or encrypted in {member}. Copy it again.") from None


def _note_description(source: Source, package: _Zip) -> None:
    """What a WACZ says about its pages and their web storage. Importing does not depend on it."""
    description = _object(stream_of(package.content("datapackage.json") or ()).read(MAX_DESCRIPTION_BYTES))
    listing = stream_of(package.content("pages/pages.jsonl") or ())
    pages = (_object(listing.readline(MAX_DESCRIPTION_BYTES)).get("url") for _ in range(_MOST_PAGES))
    main = (description.get(key) for key in ("mainPageUrl", "mainPageURL"))
    source.state.pages += [url for url in chain(main, pages) if isinstance(url, str)]
    with suppress(KeyError, TypeError, AttributeError):
        stored = description["browserState"]["localStorage"].items()
        source.state.local_storage |= {origin: items for origin, items in stored if isinstance(items, dict)}


def _object(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text), dict):
            return found
    return {}
