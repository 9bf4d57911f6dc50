"""Opens a snapshot. Only the manifest is read at once; the index and bodies wait until they are needed."""

import gzip
import hashlib
import io
import json
import os
import shutil
import sqlite3
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import IO, Any, Self

from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange
from weblica.core.files import MAX_TEXT_BYTES, StrPath
from weblica.snapshots.index import Index, write_index
from weblica.snapshots.manifest import FORMAT_VERSION, Manifest
from weblica.snapshots.rules import Rules

WARC = "archive/data.warc.gz"
MANIFEST = "weblica/manifest.json"
RULES = "weblica/rules.json"
INDEX = "weblica/index.sqlite"
SCREENS = "weblica/screen-"

_DAMAGE = (zipfile.BadZipFile, zlib.error, sqlite3.Error, struct.error, KeyError, ValueError, EOFError, OSError)


class Snapshot:
    """A recorded site. It keeps its file open, so it stays whole if the file is replaced meanwhile."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        try:
            self._file = self.path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot open the snapshot {path}: {error.strerror}. Check the path.") from None
        try:
            self._archive = self._open_archive()
            with self._reading(MANIFEST):
                self.manifest = self._read_manifest()
            with self._reading("datapackage.json"):
                self.digest: str = self._json("datapackage.json")["weblica_digest"]
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for name in self.__dict__.keys() & {"index", "_stored_index"}:
            self.__dict__[name].close()
        self._file.close()

    @cached_property
    def rules(self) -> Rules:
        with self._reading(RULES):
            return Rules.from_json(self._json(RULES), f"{RULES} in {self.path}")

    @cached_property
    def index(self) -> Index:
        stored = self._stored_index
        if stored.is_current:
            return stored
        with self._reading(INDEX), tempfile.TemporaryDirectory(prefix="weblica-") as folder:
            visits = (list(visit) for _, visit in groupby(self.exchanges(), lambda exchange: exchange.visit))
            write_index(path := Path(folder, "index.sqlite"), self, self.rules, visits, stored.offsets())
            return Index(path)

    @cached_property
    def _stored_index(self) -> Index:
        with self._reading(INDEX), tempfile.NamedTemporaryFile(prefix="weblica-") as copy:
            with self._archive.open(INDEX) as source:
                shutil.copyfileobj(source, copy, 1 << 20)
            copy.flush()
            return Index(Path(copy.name))

    def exchanges(self) -> Iterator[Exchange]:
        return (entry.exchange for entry in self._stored_index.entries() if entry.exchange.request.method != "SEND")

    def open_body(self, body: Body) -> IO[bytes]:
        """A stream that raises, rather than end, if its bytes are not the recorded ones."""
        return io.BufferedReader(_BodyReader(self, body)) if body.size else io.BytesIO()

    def screens(self) -> Iterator[tuple[str, bytes]]:
        names = (name.removeprefix(SCREENS) for name in self._archive.namelist() if name.startswith(SCREENS))
        return ((name, self.screen(name) or b"") for name in names)

    def screen(self, name: str) -> bytes | None:
        with self._reading(SCREENS + name):
            return self._read(SCREENS + name) if SCREENS + name in self._archive.NameToInfo else None

    def _open_archive(self) -> zipfile.ZipFile:
        try:
            archive = zipfile.ZipFile(self._file)
        except (*_DAMAGE, NotImplementedError):
            if os.pread(self._file.fileno(), 2, 0) == b"PK":
                raise InputError(f"{self.path} is cut short or damaged. Copy or record it again.") from None
            raise InputError(f"{self.path} is not a snapshot. Make one with `weblica record URL`.") from None
        if MANIFEST not in archive.NameToInfo:
            raise InputError(
                f"{self.path} is an archive that Weblica did not make. Make one with `weblica record URL`."
            )
        return archive

    def _read_manifest(self) -> Manifest:
        content = self._json(MANIFEST)
        if content["format"] > FORMAT_VERSION:
            versions = f"has format {content['format']}, and this Weblica reads up to {FORMAT_VERSION}"
            raise InputError(f"{self.path} {versions}. Upgrade Weblica.")
        return Manifest.model_validate(content)

    def _read(self, name: str) -> bytes:
        if self._archive.getinfo(name).file_size > MAX_TEXT_BYTES:
            raise ValueError(name)
        return self._archive.read(name)

    def _json(self, name: str) -> Any:
        return json.loads(self._read(name))

    @cached_property
    def _warc_start(self) -> int:
        offset = self._archive.getinfo(WARC).header_offset
        name_size, extra_size = struct.unpack("<HH", os.pread(self._file.fileno(), 4, offset + 26))
        return int(offset + 30 + name_size + extra_size)

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (*_DAMAGE, TypeError, RuntimeError):
            raise InputError(f"{self.path} is damaged in {part}. Copy or record it again.") from None


class _Window(io.RawIOBase):
    """Reads a file from an offset on, with a position of its own."""

    def __init__(self, descriptor: int, position: int) -> None:
        self._descriptor, self._position = descriptor, position

    def read(self, size: int = -1) -> bytes:
        data = os.pread(self._descriptor, size, self._position)
        self._position += len(data)
        return data


class _BodyReader(io.RawIOBase):
    """The payload of one WARC record. It can seek, slowly, since the record is compressed."""

    def __init__(self, snapshot: Snapshot, body: Body) -> None:
        self._snapshot, self._body = snapshot, body
        self._record: gzip.GzipFile | None = None
        self._position, self._hash = 0, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        goal = min(offset + (0, self._position, self._body.size)[whence], self._body.size)
        if goal < self._position:
            self._record, self._position, self._hash = None, 0, hashlib.sha256()
        while self._position < goal:
            self.read(min(1 << 20, goal - self._position))
        return goal

    def readall(self) -> bytes:
        return self.read(self._body.size - self._position) or b""

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._body.size - self._position)
        with self._snapshot._reading(f"the body {self._body.digest[:12]}"):
            self._record = self._record or self._open_record()
            data = self._record.read(wanted)
            self._hash.update(data)
            self._position += len(data)
            if len(data) < wanted or (
                self._position == self._body.size and self._hash.hexdigest() != self._body.digest
            ):
                raise ValueError("wrong bytes")
        buffer[:wanted] = data
        return wanted

    def _open_record(self) -> gzip.GzipFile:
        snapshot = self._snapshot
        if (offset := snapshot._stored_index.offset(self._body.digest)) is None:
            raise KeyError(self._body.digest)
        record = gzip.GzipFile(fileobj=_Window(snapshot._file.fileno(), snapshot._warc_start + offset), mode="rb")
        for _ in ("WARC headers", "HTTP headers"):
            while record.readline(1 << 20) not in (b"\r\n", b""):
                pass
        return record
