"""Tells by its content what a file is, unpacks it, and hands it to its reader. Nothing is extracted by name."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from weblica.core.errors import InputError
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.importer.captures import Source
from weblica.snapshots.importer.har import Attached, read_har
from weblica.snapshots.importer.limits import MAX_DESCRIPTION_BYTES, MAX_NESTING, MAX_ZIP_MEMBERS, Unreadable
from weblica.snapshots.importer.unpack import GZIP_MAGIC, counted, gunzipped, stream_of
from weblica.snapshots.importer.warc import read_warc

ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError, RuntimeError, OverflowError)
_ARCHIVE_NAME = re.compile(r"(?!__MACOSX/)(archive/.*[^/]|.*\.(warc|har|wacz)(\.gz)?)", re.IGNORECASE)
_SNIFFED_BYTES = 4096
_MOST_PAGES = 1000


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
        _read(source, str(path), file, attached, 0)
    if source.damage and not source.captures:
        raise InputError(f"{source.damage[0]} Check the file, or save it again.")
    source.state.warnings += source.damage
    if suspects := source.suspects:
        which = f"{suspects[0][:200]}{f' (and {len(suspects) - 1:,} more)' if suspects[1:] else ''}"
        source.state.warnings.append(f"{path} may be damaged: {which} fails its digest, and is kept as it is.")


def _content(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from chunks_of(file)


def _read(source: Source, name: str, file: IO[bytes], attached: Attached, depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"{name} is packed more than {MAX_NESTING} levels deep. Unpack it first.")
    before = len(source.captures)
    try:
        start, whole = _peek(file)
        text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        if start.startswith(GZIP_MAGIC):
            _read(source, name, stream_of(gunzipped(whole, source.allowance)), attached, depth + 1)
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
        _read(source, f"{name} ({member})", content, partial(package.content, folder=folder), depth)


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
