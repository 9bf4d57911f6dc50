"""`on_miss="record"`: keeps the reads that were fetched live in a spool beside the snapshot, and adds them to it."""

import glob
import logging
import os
import secrets
import string
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Self
from urllib.parse import quote, urljoin

from pydantic import BaseModel, ValidationError

from weblica.core.errors import InputError, WeblicaError
from weblica.core.exchange import Body, Exchange, Request, header
from weblica.core.io.scratch import try_lock
from weblica.env.session import SessionConfig
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool, Tail
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import in_library
from weblica.snapshots.library.revise import Revision, open_latest, write_child
from weblica.snapshots.redaction import redacted
from weblica.snapshots.redaction.given import Given, read_given, save_given

_TARGET = "grows.json"


class _Target(BaseModel):
    """The snapshot beside a spool, as it was when the fetching began."""

    name: str
    digest: str


class FetchedSpool(AbstractContextManager["FetchedSpool"]):
    """A spool of fetched reads. It is locked until it is closed, so that no other process adds or removes it."""

    def __init__(self, spool: Spool, lock: IO[bytes], target: _Target) -> None:
        self.spool = spool
        self._lock = lock
        self.digest = target.digest
        self.snapshot = spool.folder.absolute().parent / Path(target.name).name

    @classmethod
    def begin(cls, snapshot: Snapshot) -> Self:
        folder = snapshot.path.with_name(f"{snapshot.path.name}.{secrets.token_hex(4)}.partial")
        target = _Target(name=snapshot.path.name, digest=snapshot.digest)
        try:
            spool = Spool.create(folder, snapshot.manifest)
            lock = (folder / f"{_TARGET}.new").open("wb", buffering=0)
            try_lock(lock)  # before it has the name by which others find it
            lock.write(target.model_dump_json().encode())
            os.replace(lock.name, folder / _TARGET)
        except OSError as error:
            Spool(folder).remove()
            raise InputError(
                f"Cannot write in {folder.parent}: {error.strerror}. "
                f'on_miss="record" needs to, so copy {snapshot.path.name} to another folder.'
            ) from None
        return cls(spool, lock, target)

    @classmethod
    def left_in(cls, folder: Path) -> Self | None:
        """Opens the spool that a process left in this folder, or returns None. One still in use raises InputError."""
        if not (folder / _TARGET).is_file():
            return None
        with ExitStack() as stack:
            lock = stack.enter_context((folder / _TARGET).open("r+b"))
            if not try_lock(lock) or not (folder / _TARGET).is_file():
                raise InputError(f"An environment is still using {folder}, and will add it to the snapshot itself.")
            try:
                target = _Target.model_validate_json(lock.read())
            except ValidationError:
                raise InputError(f"{folder / _TARGET} is damaged. Delete {folder}.") from None
            stack.pop_all()
        return cls(Spool(folder), lock, target)

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def save_as(self, output: Path) -> None:
        """Writes the snapshot with the fetched reads added to a new file, and removes the spool."""
        with Snapshot(find_snapshot(self.snapshot, self.digest)) as snapshot, ExitStack() as stack:
            grown = _grown(snapshot, [self.spool], stack)
            write_snapshot(output, Revision(snapshot, grown) if grown else snapshot)
        self.spool.remove()


class RecordOnMiss:
    """What one environment has fetched. Each episode is a visit without writes, since none reached the site."""

    def __init__(self, path: Path) -> None:
        with Snapshot(path.resolve()) as snapshot:
            self._fetched = FetchedSpool.begin(snapshot)
        self._tail = Tail(self._fetched.spool)
        self._episodes = 0

    def next_episode(self, config: SessionConfig) -> SessionConfig:
        """Has an episode store what it fetches in the spool, as a new visit."""
        if not self._episodes:
            save_given(self._fetched.spool, Given(headers=config.channel.headers))
        self._tail.read_new()
        self._episodes += 1
        return config.with_channel(spool=self._fetched.spool.folder, visit=self._episodes)

    def fetched(self) -> list[dict[str, object]]:
        """What has been fetched since the last call. The status is 0 if the site gave no response."""
        news = sorted(self._tail.read_new(), key=lambda exchange: exchange.request.url)
        return [{"method": e.request.method, "url": e.request.url, "status": e.status} for e in news]

    def merge(self) -> None:
        """Adds this environment's reads to the snapshot, and then those that killed processes left."""
        path = self._fetched.snapshot
        with self._fetched:
            manifest = self._fetched.spool.manifest
            try:
                add_fetched(path, [self._fetched.spool])
            except (WeblicaError, OSError) as error:
                problem = (
                    f"Cannot write {error.filename or path}: {error.strerror}." if isinstance(error, OSError) else error
                )
                raise WeblicaError(
                    f"{problem} What was fetched is kept for `weblica recover {self._fetched.spool.folder}`."
                ) from None
        try:
            with ExitStack() as stack:
                add_fetched(path, list(_abandoned(path, manifest, stack)))
        except (WeblicaError, OSError) as error:
            logging.getLogger(__name__).warning("Warning: what an earlier run fetched is not in %s. %s", path, error)


def add_fetched(path: Path, spools: Sequence[Spool]) -> Path:
    """Adds the spools to the snapshot's latest version and removes them. Returns the path of the result."""
    if any(_is_whole(exchange) for spool in spools for exchange in spool.exchanges()):
        with open_latest(path) as snapshot, ExitStack() as stack:
            if not all(_is_same_recording(snapshot.manifest, spool.manifest) for spool in spools):
                raise WeblicaError(f"{path} is now another recording, so the result needs a name of its own, with -o.")
            grown = _grown(snapshot, spools, stack)
            path = write_child(snapshot, grown) if grown else snapshot.path
    for spool in spools:
        spool.remove()
    return path


def _abandoned(path: Path, manifest: Manifest, stack: ExitStack) -> Iterator[Spool]:
    """This user's spools for this recording, each locked on the `stack`."""
    name = "*" if in_library(path) else glob.escape(path.name)  # there, each ancestor has a file of its own
    for folder in sorted(path.parent.glob(f"{name}.*.partial")):
        with suppress(InputError, OSError):  # it is in use, or just gone
            if folder.stat().st_uid == os.geteuid() and (left := FetchedSpool.left_in(folder)):
                stack.enter_context(left)
                if _is_same_recording(left.spool.manifest, manifest):
                    yield left.spool


def _is_same_recording(one: Manifest, other: Manifest) -> bool:
    return (one.start_url, one.started, one.seed) == (other.start_url, other.started, other.seed)


def _is_whole(exchange: Exchange) -> bool:
    return exchange.status > 0 and (exchange.outcome == "complete" or bool(exchange.pieces))


def _grown(snapshot: Snapshot, spools: Sequence[Spool], stack: ExitStack) -> Contents | None:
    """The snapshot with the spools' new exchanges, readable while `stack` is open. None if nothing is new."""
    new: list[tuple[Spool, Exchange]] = []
    first_to_ask: dict[tuple[str, ...], tuple[Spool, int]] = {}
    for spool in spools:
        for exchange in _worth_adding(snapshot, spool):
            # Each episode fetches anew what the snapshot lacks. The responses that the first one got will do.
            episode = spool, exchange.visit
            variant = (header(exchange.request.headers, name) for name in ("accept", "range"))
            if first_to_ask.setdefault((snapshot.rules.signature(exchange.request).key, *variant), episode) == episode:
                new.append((spool, exchange))
    if not new:
        return None
    grown = _Grown(snapshot, new)
    if not snapshot.manifest.redacted:
        return grown
    return stack.enter_context(redacted(grown, given=Given.joined(map(read_given, spools))))


def _worth_adding(snapshot: Snapshot, spool: Spool) -> list[Exchange]:
    """The spool's complete, new exchanges. A redirect counts only with its target, which may have been a bot wall."""

    def key(request: Request) -> str:
        return snapshot.rules.signature(request).key

    def is_recorded(exchange: Exchange) -> bool:
        entries = snapshot.index.with_key(key(exchange.request))
        return any(not entry.state and entry.exchange.body == exchange.body for entry in entries)

    new = [exchange for exchange in spool.exchanges() if _is_whole(exchange) and not is_recorded(exchange)]
    kept: list[Exchange] = []
    reached: set[str] = set()
    for exchange in sorted(new, key=lambda exchange: (exchange.visit, exchange.asked.order), reverse=True):
        onward = _redirected(exchange)
        if not onward or key(onward) in reached or snapshot.index.with_key(key(onward)):
            kept.append(exchange)
            reached.add(key(exchange.request))
    return kept[::-1]


def _redirected(exchange: Exchange) -> Request | None:
    """The request that a browser makes next."""
    if not (300 <= exchange.status < 400 and (location := header(exchange.headers, "location"))):
        return None
    with suppress(ValueError):  # it is no address, and leads nowhere
        location = urljoin(exchange.request.url, location)
    url = quote(location.partition("#")[0], safe=string.punctuation, encoding="latin-1", errors="replace")
    keeps_method = exchange.status in (307, 308) or exchange.request.method in ("GET", "HEAD")
    return replace(exchange.request, url=url) if keeps_method else Request("GET", url)


class _Grown:
    """The `Contents` of a snapshot together with new exchanges, which get visits of their own."""

    def __init__(self, snapshot: Snapshot, new: list[tuple[Spool, Exchange]]) -> None:
        self._snapshot = snapshot
        self._sources = {exchange.body: spool for spool, exchange in new}
        visits = snapshot.manifest.visits
        episodes = dict.fromkeys((spool, exchange.visit) for spool, exchange in new)
        numbers = {episode: number for number, episode in enumerate(episodes, len(visits))}
        self._new = [replace(exchange, visit=numbers[spool, exchange.visit]) for spool, exchange in new]
        added = (Visit(title="fetched on a miss"),) * len(numbers)
        self.manifest = snapshot.manifest.model_copy(update={"visits": (*visits, *added)})
        self.rules = snapshot.rules

    def exchanges(self) -> Iterator[Exchange]:
        yield from self._snapshot.exchanges()
        yield from self._new

    def open_body(self, body: Body) -> IO[bytes]:
        return self._sources.get(body, self._snapshot).open_body(body)

    def screens(self) -> Iterator[tuple[str, bytes]]:
        return self._snapshot.screens()
