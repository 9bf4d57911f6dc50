"""Turns a spool into a snapshot: learns the rules, redacts, packs, and moves the file into place."""

import asyncio
import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from weblica.core.errors import InputError, WeblicaError
from weblica.core.flow import Flow
from weblica.core.io.files import StrPath, changing, fresh_path
from weblica.core.progress import Progress
from weblica.env.session import SessionConfig
from weblica.http.rules import Rule, Rules
from weblica.recorder.job import RecordingJob
from weblica.recorder.rules.learn import learn_from
from weblica.recorder.rules.page_headers import page_header_rules
from weblica.recorder.rules.probe import Prober
from weblica.recorder.whole_files import fetch_whole_files
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.library import in_library, name_of
from weblica.snapshots.library.revise import replace_parent
from weblica.snapshots.redaction import Mask, redacted

LEARNING_ROUNDS = 3
"""A flow that stops early may get further with the rules found so far."""


class DiskFailed(WeblicaError):
    """A recording could not be written, and its spool is left for `weblica recover`.

    A job that removes its spools shows the message `without_spool` instead.
    """

    def __init__(self, problem: str, spool: Spool) -> None:
        super().__init__(f"{problem}. Mend that, then save what was recorded with `weblica recover {spool.folder}`.")
        self.without_spool = f"{problem}. Mend that, then run the same command with the same -o."


async def learn_rules(spool: Spool, flows: dict[int, Flow], live: SessionConfig | None, progress: Progress) -> None:
    """Learns the spool's rules by replaying `flows`, which are keyed by visit, and by probing the site.

    `live` says how to reach the site for probes, or is None if the site is gone. While it is up, the files that
    were recorded only in part are completed too.
    """
    async with Prober(live) if live else nullcontext() as prober:
        if prober:
            await fetch_whole_files(spool, prober, progress)
        if flows:
            await _learn_from_trials(spool, flows, prober, progress)
        if prober:
            _add_rules(spool, await page_header_rules(list(spool.exchanges()), spool.rules, prober))


async def _learn_from_trials(spool: Spool, flows: dict[int, Flow], prober: Prober | None, progress: Progress) -> None:
    draft = spool.folder / "draft.wacz"
    for attempt in range(LEARNING_ROUNDS):
        await asyncio.to_thread(write_snapshot, draft, spool)
        with Snapshot(draft) as snapshot:
            rules, unfinished = await learn_from(snapshot, flows, attempt, prober, progress)
        _add_rules(spool, rules)
        if not rules or not unfinished:
            break
        flows = unfinished
    draft.unlink()


def _add_rules(spool: Spool, rules: list[Rule]) -> None:
    spool.save_rules(Rules([*rules, *spool.rules.all], spool.rules.findings))


async def pack_job(job: RecordingJob, output: Path, keep_secrets: bool) -> None:
    """Packs the job's spool. After a failure, the spool is kept only if it holds a response."""
    job.progress("Packing")
    if keep_secrets:
        job.update(redacted=False)
    try:
        await pack_in_thread(job.spool, output, keep_secrets)
    finally:
        if job.spool.folder.exists() and not job.spool.has_responses():
            job.spool.remove()


async def pack_in_thread(spool: Spool, output: Path, keep_secrets: bool) -> Mask | None:
    """Runs `pack` in a thread, so that other recordings go on. It runs to its end even if it is cancelled."""
    packing = asyncio.ensure_future(asyncio.to_thread(pack, spool, output, keep_secrets))
    while not packing.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([packing])
    return packing.result()


def pack(spool: Spool, output: Path, keep_secrets: bool) -> Mask | None:
    """Writes the snapshot and removes the spool. Returns the mask from secrets to stand-ins, if it redacted."""
    if not spool.has_responses():
        raise WeblicaError("Nothing was recorded: no request got an answer. Check the address and the proxy settings.")
    output = output.resolve()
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
    """Where a recording goes. It is packed under a free name first, so a failure to move it never loses it.

    A file at `path` is replaced only with `force`, or if it is one of `parents`, which the library then keeps.
    """

    path: Path
    force: bool = False
    parents: tuple[str, ...] = ()
    name: str | None = None
    """The snapshot's name in the library, if that is not the file's stem."""
    is_draft: bool = False
    """A draft is not filed in the library: the caller files it or removes it."""

    def free_name(self) -> Path:
        """`path` if no file is there, and otherwise an unused name beside that file."""
        if not self.path.exists():
            return self.path
        file = self.path.resolve() if self.path.is_symlink() else self.path
        return fresh_path(str(file.with_suffix("")), file.suffix)

    def move_into_place(self, packed: Path, warn: Callable[[str], None]) -> Path:
        """Moves the packed file to `path`, or warns that it has to stay. Returns where it is."""
        if packed == self.path:
            return packed
        try:
            with changing(self.path):
                if self._holds_parent():
                    with Snapshot(self.path) as parent:
                        replace_parent(parent, packed)
                elif self.force:
                    packed.replace(self.path.resolve())
                else:
                    warn(f"{self.path} changed meanwhile, so it is left as it is.")
                    return packed
            return self.path
        except WeblicaError as error:
            warn(str(error))
        except OSError as error:
            warn(f"{self.path} cannot be replaced: {error.strerror}.")
        return packed

    def _holds_parent(self) -> bool:
        with suppress(InputError), Snapshot(self.path) as present:
            return present.digest in self.parents
        return False


def output_path(output: StrPath | None, url: str, force: bool) -> Path:
    """The file that `-o` names, if it may be written. Without `-o`, an unused name after the host of `url`."""
    if output is None:
        return fresh_path(re.sub(r"[^\w.-]+", "-", (urlsplit(url).hostname or "site").removeprefix("www.")), ".wacz")
    path = Path(output)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give -o a file's name, such as {path / 'site.wacz'}.")
    if in_library(path):
        raise InputError(f"{path} is in the library, whose files never change. Choose another place with -o.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force.")
    return path


def child_destination(base: Snapshot, called: str, output: StrPath | None, force: bool) -> Destination:
    """Where an extension of `base` goes: over the base's file, unless `output` names another.

    A file in the library never changes. Its extension is a new file, which takes over its name there. `called` is the
    base as the user named it.
    """
    if output is None and in_library(base.path):
        name = name_of(base.path, called)
        return Destination(fresh_path(name, ".wacz"), name=name)
    if output is None or (Path(output).resolve() == base.path.resolve() and not in_library(base.path)):
        return Destination(base.path, parents=(base.digest,))
    return Destination(output_path(output, "", force), force)
