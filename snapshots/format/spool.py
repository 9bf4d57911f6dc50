"""A recording in progress: a folder that is only appended to, so that whatever was finished survives a kill."""

import hashlib
import io
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Self

from pydantic import ValidationError

from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange
from weblica.core.io.files import read_json, replacing, write_whole, writing
from weblica.core.io.versions import read_version
from weblica.http.rules import Rules
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.index import EXCHANGE_JSON
from weblica.snapshots.format.manifest import FORMAT_VERSION, Manifest

_LOG = "exchanges.jsonl"


class BodyWriter:
    """Takes a body chunk by chunk, and files it under its digest."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{secrets.token_hex(8)}.tmp"
        self._file = self._path.open("wb")
        self._hash = hashlib.sha256()
        self.size = 0

    def write(self, chunk: bytes) -> None:
        with writing(self._path.parent):
            self._file.write(chunk)
        self._hash.update(chunk)
        self.size += len(chunk)

    def finish(self) -> Body:
        with writing(self._path.parent):
            self._file.close()
        os.replace(self._path, self._path.with_name(self._hash.hexdigest()))
        return Body(self._hash.hexdigest(), self.size)


class Spool:
    """The folder of a recording in progress. Only its owner can read it, since secrets are still in clear here."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._log = folder / _LOG

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
        """Raises FileExistsError if the folder is taken."""
        folder.mkdir(mode=0o700)
        for name in ("bodies", "screens"):
            (folder / name).mkdir()
        (folder / _LOG).touch()
        spool = cls(folder)
        spool.save_manifest(manifest)
        return spool

    @property
    def manifest(self) -> Manifest:
        try:
            manifest = Manifest.model_validate(read_json(self.folder / "manifest.json", "manifest"))
        except ValidationError:
            raise InputError(f"{self.folder} is not an unfinished recording. Check the path.") from None
        read_version(manifest.format, FORMAT_VERSION, str(self.folder), "format")
        return manifest

    @property
    def rules(self) -> Rules:
        path = self.folder / "rules.json"
        return Rules.from_json(read_json(path, "rules"), str(path)) if path.exists() else Rules()

    def side_spool(self, name: str = "side") -> "Spool":
        """A spool inside this one that shares its bodies, for exchanges of which only some will be added here."""
        side = Spool(self.folder / name)
        if not side.exists():
            side.folder.mkdir()
            (side.folder / "bodies").symlink_to("../bodies")
        side._log.write_bytes(b"")
        return side

    def save_manifest(self, manifest: Manifest) -> None:
        write_whole(self.folder / "manifest.json", manifest.model_dump_json())

    def save_rules(self, rules: Rules) -> None:
        write_whole(self.folder / "rules.json", json.dumps(rules.to_json()))

    def save_screen(self, name: str, png: bytes) -> None:
        write_whole(self.folder / "screens" / Path(name).name, png)

    def new_body(self) -> BodyWriter:
        return BodyWriter(self.folder / "bodies")

    def add_body(self, source: IO[bytes] | bytes) -> Body:
        writer = self.new_body()
        for chunk in chunks_of(io.BytesIO(source) if isinstance(source, bytes) else source):
            writer.write(chunk)
        return writer.finish()

    def add(self, exchange: Exchange) -> None:
        with writing(self._log), self._log.open("ab") as log:
            log.write(_line(exchange))

    def drop(self, unwanted: Callable[[Exchange], bool]) -> None:
        """Rewrites the log without the unwanted exchanges. Nobody may add any meanwhile."""
        with replacing(self._log) as kept, kept.open("wb") as log:
            log.writelines(_line(exchange) for exchange in self.exchanges() if not unwanted(exchange))

    def exists(self) -> bool:
        return self._log.is_file()

    def has_responses(self) -> bool:
        return any(exchange.status for exchange in self.exchanges())

    def add_all(self, contents: Contents) -> None:
        """Copies everything but the manifest."""
        for exchange in contents.exchanges():
            if not self._body_path(exchange.body).exists():
                with contents.open_body(exchange.body) as body:
                    self.add_body(body)
            self.add(exchange)
        for name, png in contents.screens():
            self.save_screen(name, png)
        self.save_rules(contents.rules)

    def exchanges(self) -> Iterator[Exchange]:
        with self._log.open("rb") as log:
            for number, line in enumerate(log, 1):
                if not line.endswith(b"\n"):  # the writer was killed here, or is still at it
                    return
                try:
                    yield EXCHANGE_JSON.validate_json(line)
                except ValidationError:
                    raise InputError(
                        f"{log.name} is damaged in line {number}. Delete that line and try again."
                    ) from None

    def open_body(self, body: Body) -> IO[bytes]:
        if not body.size:
            return io.BytesIO()
        if not (path := self._body_path(body)).exists() or path.stat().st_size != body.size:  # as after a power cut
            raise InputError(f"{path} is damaged. Delete the lines of {self._log} that name it.")
        return path.open("rb")

    def screens(self) -> Iterator[tuple[str, bytes]]:
        return ((path.name, path.read_bytes()) for path in sorted((self.folder / "screens").glob("*.png")))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _body_path(self, body: Body) -> Path:
        return self.folder / "bodies" / Path(body.digest).name


def _line(exchange: Exchange) -> bytes:
    return EXCHANGE_JSON.dump_json(exchange, exclude_defaults=True) + b"\n"


class Tail:
    """Follows a spool while the proxy writes to it. Starts at the spool's present end."""

    def __init__(self, spool: Spool) -> None:
        self._path = spool.folder / _LOG
        self._offset = self._path.stat().st_size

    def read_new(self) -> list[Exchange]:
        """The exchanges that have ended since the last call."""
        with self._path.open("rb") as log:
            log.seek(self._offset)
            lines = [line for line in log if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return [EXCHANGE_JSON.validate_json(line) for line in lines]
