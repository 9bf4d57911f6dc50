"""The zip of a snapshot, read as untrusted input: within limits, and checked against the hashes that it lists."""

import hashlib
import io
import json
import os
import sqlite3
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from weblica.core.errors import InputError
from weblica.snapshots.format import limits

DESCRIPTION = "datapackage.json"
SEAL = "datapackage-digest.json"

_DAMAGE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, sqlite3.Error, struct.error),
    *(LookupError, ValueError, TypeError, ArithmeticError, RuntimeError, EOFError, OSError),
)


class Damaged(InputError):
    """A snapshot has changed since it was written. `fault` completes a sentence whose subject is the file."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} {fault}. Copy or record it again.")
        self.path, self.fault = path, fault

    def __reduce__(self) -> tuple[Any, ...]:
        return Damaged, (self.path, self.fault)


def over_limit(path: Path, what: str) -> InputError:
    return InputError(f"{path} is over a limit: {what}. Check where it came from, or record it in parts.")


@contextmanager
def reading(path: Path, part: str) -> Iterator[None]:
    """Turns any error of parsing or I/O in the block into `Damaged`, naming `part`."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE_ERRORS:
        raise Damaged(path, f"is damaged in {part}") from None


class Container:
    """An open WACZ. The file stays open, so it can still be read if its path is replaced meanwhile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = _File(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # or a pipe hangs
        except OSError as error:
            raise InputError(f"Cannot open the snapshot {path}: {error.strerror}. Check the path.") from None
        try:
            self.descriptor = self._file.fileno()
            self.size = os.fstat(self.descriptor).st_size
            self._zip = self._open_zip()
            self.members = self._zip.NameToInfo
            self._check_members()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    @cached_property
    def description(self) -> dict[str, Any]:
        with reading(self.path, DESCRIPTION):
            return dict(parse_json(self.read(DESCRIPTION, checked=False)))

    @cached_property
    def listed(self) -> dict[str, tuple[str, int]]:
        """The hash and size that each member should have."""
        with reading(self.path, DESCRIPTION):
            return {str(item["path"]): (item["hash"], item["bytes"]) for item in self.description["resources"]}

    def read(self, name: str, most: int = limits.MAX_JSON_BYTES, checked: bool = True) -> bytes:
        if name in self.members and self.members[name].file_size > most:
            raise over_limit(self.path, f"{name} is larger than {most >> 20} MB")
        return b"".join(self.chunks(name, checked))

    def chunks(self, name: str, checked: bool = True) -> Iterator[bytes]:
        """A member's bytes. Raises at the end if they fail the zip's CRC or, if `checked`, the listed hash."""
        with reading(self.path, name), self._zip.open(name) as member:
            found = hashlib.sha256()
            while chunk := member.read(1 << 20):
                found.update(chunk)
                yield chunk
            if checked and self.listed[name] != (f"sha256:{found.hexdigest()}", member.tell()):
                raise ValueError("another hash")

    def span(self, name: str) -> tuple[int, int]:
        """Where an uncompressed member starts and ends in the file."""
        info = self.members[name]
        if info.compress_type != zipfile.ZIP_STORED:
            raise Damaged(self.path, f"was zipped again with {name} compressed, which WACZ forbids")
        name_size, extra_size = struct.unpack("<HH", os.pread(self.descriptor, 4, info.header_offset + 26))
        start = int(info.header_offset + 30 + name_size + extra_size)
        return start, start + info.file_size

    def _open_zip(self) -> zipfile.ZipFile:
        not_a_snapshot = InputError(
            f"{self.path} is not a snapshot. Make one with `weblica record URL` or `weblica import`."
        )
        if not stat.S_ISREG(os.fstat(self.descriptor).st_mode):
            raise not_a_snapshot
        if self.size > limits.MAX_FILE_BYTES:
            raise over_limit(self.path, f"it is larger than {limits.MAX_FILE_BYTES >> 30} GB")
        try:
            return zipfile.ZipFile(self._file)
        except InputError:
            raise
        except _DAMAGE_ERRORS:
            if os.pread(self.descriptor, 2, 0) == b"PK":
                raise Damaged(self.path, "is cut short or damaged") from None
            raise not_a_snapshot from None

    def _check_members(self) -> None:
        members = self._zip.infolist()
        if len(members) > limits.MAX_MEMBERS:
            raise over_limit(self.path, f"it has more than {limits.MAX_MEMBERS:,} members")
        if sum(member.file_size for member in members) > (most := limits.most_unzipped(self.size)):
            raise over_limit(self.path, f"it would unzip to more than {most >> 20:,} MB")
        if len(members) > len(self.members):
            raise Damaged(self.path, "has two members of one name")
        for member in members:  # zipfile unpacks the other methods without a bound
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Damaged(self.path, f"is damaged in {member.filename[:100]}, which is neither stored nor deflated")


class _File(io.FileIO):
    """Limits the size of the zip's list of members, which zipfile does not. No other read is that large."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > limits.MAX_DIRECTORY_BYTES:
            raise over_limit(
                Path(self.name), f"its list of members is larger than {limits.MAX_DIRECTORY_BYTES >> 20} MB"
            )
        return super().read(size)


def parse_json(content: bytes) -> Any:
    """Raises ValueError or RecursionError for what is not JSON, is nested too deeply, or is not Unicode."""
    parsed = json.loads(content)
    json.dumps(parsed, ensure_ascii=False, allow_nan=False).encode()
    level = [parsed]
    for _ in range(limits.MAX_JSON_DEPTH):
        groups = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [item for group in groups for item in group]):
            return parsed
    raise RecursionError
