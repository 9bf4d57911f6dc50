"""Turns a spool into a snapshot: learns the rules, takes out the secrets, and packs it."""

import asyncio
import re
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from weblica.core.errors import InputError, WeblicaError
from weblica.core.flow import Flow
from weblica.core.io.files import StrPath, changing, fresh_path
from weblica.core.progress import Progress
from weblica.env.session import SessionConfig
from weblica.http.rules import Rules
from weblica.recorder.job import RecordingJob
from weblica.recorder.rules.learn import learn_from
from weblica.recorder.rules.probe import Prober
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.library import in_library, name_of
from weblica.snapshots.library.revise import succeed
from weblica.snapshots.redaction import Mask, redacted

LEARNING_ROUNDS = 3
"""A flow that stops early may get further with the rules found so far."""


class DiskFailed(WeblicaError):
    """The spool is left for `weblica recover`. A job that removes its spools says `without_spool` instead."""

    def __init__(self, problem: str, spool: Spool) -> None:
        super().__init__(f"{problem}. Mend that, then save what was recorded with `weblica recover {spool.folder}`.")
        self.without_spool = f"{problem}. Mend that, then run the same command with the same -o."


async def learn_rules(spool: Spool, flows: dict[int, Flow], live: SessionConfig | None, progress: Progress) -> None:
    """From the `flows` of these visits. `live` says how to reach the origin, if it is still there."""
    if not flows:
        return
    draft = spool.folder / "draft.wacz"
    async with AsyncExitStack() as stack:
        prober = await stack.enter_async_context(Prober(live)) if live else None
        for attempt in range(LEARNING_ROUNDS):
            await asyncio.to_thread(write_snapshot, draft, spool)
            with Snapshot(draft) as snapshot:
                rules, unfinished = await learn_from(snapshot, flows, attempt, prober, progress)
            spool.save_rules(Rules([*rules, *spool.rules.all]))
            if not rules or not (flows := unfinished):
                break
    draft.unlink()


async def pack_job(job: RecordingJob, output: Path, keep_secrets: bool) -> Path:
    """Returns where it went."""
    job.progress("Packing")
    if keep_secrets:
        job.update(redacted=False)
    try:
        await pack_aside(job.spool, output, keep_secrets)
    finally:
        if job.spool.folder.exists() and not job.spool.has_answers():
            job.spool.remove()
    return output


async def pack_aside(spool: Spool, output: Path, keep_secrets: bool) -> Mask | None:
    """As `pack`. It runs to its end even if cancelled, and leaves the event loop to other recordings."""
    packing = asyncio.ensure_future(asyncio.to_thread(pack, spool, output.resolve(), keep_secrets))
    while not packing.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([packing])
    return packing.result()


def pack(spool: Spool, output: Path, keep_secrets: bool) -> Mask | None:
    """Writes the snapshot and removes the spool. Returns the mask with the snapshot's stand-ins, if it has any."""
    if not spool.has_answers():
        raise WeblicaError("Nothing was recorded: no request got an answer. Check the address and the proxy settings.")
    mask = None
    try:
        if keep_secrets:
            write_snapshot(output, spool)
        else:
            with redacted(spool) as clean:
                write_snapshot(output, clean)
                mask = clean.mask()
    except OSError as error:
        raise DiskFailed(f"Cannot write {output}: {error.strerror}", spool) from None
    spool.remove()
    return mask


@dataclass(frozen=True)
class Destination:
    """A file at `path` is replaced only if it is one of the recording's `parents`, which is then kept, or by `force`."""

    path: Path
    force: bool = False
    parents: tuple[str, ...] = ()
    name: str | None = None
    """In the library, if not the file's stem."""
    is_draft: bool = False
    """Whether it is left to the caller to file the recording or to remove it."""

    def free_name(self) -> Path:
        """`path` if nothing is there, and else a fresh name beside its file."""
        if not self.path.exists():
            return self.path
        file = self.path.resolve() if self.path.is_symlink() else self.path
        return fresh_path(str(file.with_suffix("")), file.suffix)

    def move_into_place(self, packed: Path) -> tuple[Path, list[str]]:
        """Moves a file from its free name to `path`. Returns where it is, and a warning if it had to stay."""
        if packed == self.path:
            return packed, []
        try:
            with changing(self.path):
                if self._holds_parent():
                    with Snapshot(self.path) as parent:
                        succeed(parent, packed)
                elif self.force:
                    packed.replace(self.path.resolve())
                else:
                    return packed, [f"{self.path} changed meanwhile, so it is left as it is."]
        except WeblicaError as error:
            return packed, [str(error)]
        except OSError as error:
            return packed, [f"{self.path} cannot be replaced: {error.strerror}."]
        return self.path, []

    def _holds_parent(self) -> bool:
        with suppress(InputError), Snapshot(self.path) as present:
            return present.digest in self.parents
        return False


def output_path(output: StrPath | None, url: str, force: bool) -> Path:
    if output is None:
        return fresh_path(re.sub(r"[^\w.-]+", "-", (urlsplit(url).hostname or "site").removeprefix("www.")), ".wacz")
    if (path := Path(output)).is_dir():
        raise InputError(f"{path} is a folder. Give -o a file's name, such as {path / 'site.wacz'}.")
    if in_library(path):
        raise InputError(f"{path} is in the library, whose files never change. Choose another place with -o.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force.")
    return path


def child_destination(base: Snapshot, called: str, output: StrPath | None, force: bool) -> Destination:
    """The library's own file is never replaced: a new one is made, which takes over its name there."""
    if output is None and in_library(base.path):
        name = name_of(base.path, called)
        return Destination(fresh_path(name, ".wacz"), name=name)
    if output is None or (Path(output).resolve() == base.path.resolve() and not in_library(base.path)):
        return Destination(base.path, parents=(base.digest,))
    return Destination(output_path(output, "", force), force)
