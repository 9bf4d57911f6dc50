"""Turns a spool into a snapshot: learns the rules, takes out the secrets, and packs it."""

import asyncio
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from weblica.core.errors import WeblicaError
from weblica.core.flow import Flow
from weblica.core.progress import Progress
from weblica.env.session import SessionConfig
from weblica.http.rules import Rules
from weblica.recorder.job import RecordingJob
from weblica.recorder.rules.learn import learn_from
from weblica.recorder.rules.probe import Prober
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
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
