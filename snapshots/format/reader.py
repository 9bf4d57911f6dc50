"""Opens a snapshot. Only the manifest is read at once; the index and bodies wait until they are needed."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import IO

from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange
from weblica.core.io.files import StrPath
from weblica.core.io.scratch import scratch_folder
from weblica.core.io.versions import read_version
from weblica.http.rules import Rules
from weblica.snapshots.format import limits
from weblica.snapshots.format.bodies import BodyReader
from weblica.snapshots.format.container import DESCRIPTION, Container, over_limit, parse_json, reading
from weblica.snapshots.format.index import INDEX, Index, write_index
from weblica.snapshots.format.manifest import FORMAT_VERSION, Manifest

WARC = "archive/data.warc.gz"
MANIFEST = "weblica/manifest.json"
RULES = "weblica/rules.json"
SCREENS = "weblica/screen-"

_SCREEN = re.compile(re.escape(SCREENS) + r"((0|[1-9][0-9]{0,8})-(0|[1-9][0-9]{0,8})\.png)")
_STREAMED_BYTES = 16 << 20


def by_visit(exchanges: Iterable[Exchange]) -> Iterator[list[Exchange]]:
    """Groups exchanges that are in order of their visits."""
    return (list(visit) for _, visit in groupby(exchanges, lambda exchange: exchange.visit))


class Snapshot(AbstractContextManager["Snapshot"]):
    """A recorded site. Each part is checked against its hash as it is read. Only `verify` checks `digest`."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.container = Container(self.path)
        self._checked: set[Body] = set()
        try:
            self.manifest = self._read_manifest()
            with reading(self.path, DESCRIPTION):
                self.digest: str = self.container.description["weblica_digest"]
                if not re.fullmatch(r"[0-9a-f]{64}", self.digest):
                    raise ValueError("not a digest")
        except BaseException:
            self.container.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for name in self.__dict__.keys() & {"index", "stored_index"}:
            self.__dict__[name].close()
        self.container.close()

    @cached_property
    def rules(self) -> Rules:
        with reading(self.path, RULES):
            content = parse_json(self.container.read(RULES, limits.MAX_RULES_BYTES))
            rules = Rules.from_json(content, f"{RULES} in {self.path}")
        if len(rules.all) > limits.MAX_RULES:
            raise over_limit(self.path, f"it has more than {limits.MAX_RULES:,} rules")
        if sum("*" in rule.endpoint.split("/") for rule in rules.all) > limits.MAX_STARRED_RULES:
            raise over_limit(self.path, f"more than {limits.MAX_STARRED_RULES:,} of its rules have a `*`")
        return rules

    @cached_property
    def index(self) -> Index:
        """The index to match against. It is rebuilt if another version of the matching wrote it."""
        stored = self.stored_index
        if stored.is_current:
            return stored
        with scratch_folder() as folder, reading(self.path, INDEX):
            write_index(folder / "index.sqlite", self, self.rules, self.visits(), stored.offsets())
            return Index(folder / "index.sqlite", self.path)

    @cached_property
    def stored_index(self) -> Index:
        """The index as it is in the file, perhaps with the keys and roles of another version of Weblica."""
        with scratch_folder() as folder:
            with (folder / "index.sqlite").open("wb") as copy:
                copy.writelines(self.container.chunks(INDEX))
            return Index(folder / "index.sqlite", self.path)

    def exchanges(self) -> Iterator[Exchange]:
        return (entry.exchange for entry in self.stored_index.entries() if entry.exchange.request.method != "SEND")

    def visits(self) -> Iterator[list[Exchange]]:
        """The exchanges of each visit that has any."""
        return by_visit(self.exchanges())

    def open_body(self, body: Body) -> IO[bytes]:
        """A stream that raises, rather than end, if its bytes are not the recorded ones.

        A large body is checked before its first byte, since it gets passed on piece by piece, or only in part.
        """
        if body.size > _STREAMED_BYTES:
            self.check_body(body)
        return io.BufferedReader(BodyReader(self.container, body, self._locate)) if body.size else io.BytesIO()

    def check_body(self, body: Body) -> None:
        """Raises if the body's bytes are not the recorded ones. Only the first call reads them."""
        if body not in self._checked:
            BodyReader(self.container, body, self._locate).seek(body.size)
            self._checked.add(body)

    def screens(self) -> Iterator[tuple[str, bytes]]:
        names = (found[1] for name in self.container.members if (found := _SCREEN.fullmatch(name)))
        return ((name, self.container.read(SCREENS + name)) for name in names)

    def screen(self, name: str) -> bytes | None:
        return self.container.read(SCREENS + name) if SCREENS + name in self.container.members else None

    def _read_manifest(self) -> Manifest:
        if not any(name.startswith("weblica/") for name in self.container.members):
            raise InputError(
                f"{self.path} is an archive that Weblica did not make. Make a snapshot of it with `weblica import`."
            )
        with reading(self.path, MANIFEST):
            content = parse_json(self.container.read(MANIFEST, checked=False))  # a newer one may be hashed otherwise
            read_version(content["format"], FORMAT_VERSION, str(self.path), "format")
            self.container.read(MANIFEST)
            return Manifest.model_validate(content)

    def _locate(self, body: Body) -> tuple[int, int]:
        """From where the body's record starts in the file to where the WARC ends."""
        start, end = self._warc_span
        return start + self.stored_index.offset(body.digest), end

    @cached_property
    def _warc_span(self) -> tuple[int, int]:
        return self.container.span(WARC)
