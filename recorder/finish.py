"""Turns a spool into a snapshot: learns the rules, takes out the secrets, and packs it."""

import asyncio
from contextlib import AsyncExitStack, nullcontext, suppress
from pathlib import Path

from weblica.core.errors import WeblicaError
from weblica.core.files import changing, fresh_path
from weblica.core.flow import Flow
from weblica.core.progress import Progress
from weblica.env.session import Plan
from weblica.recorder.job import RecordingJob
from weblica.recorder.learn import gather_pairings, rules_from
from weblica.recorder.probe import Prober
from weblica.snapshots.reader import Snapshot
from weblica.snapshots.redaction import redacted
from weblica.snapshots.rules import Rules
from weblica.snapshots.spool import Spool
from weblica.snapshots.writer import write_snapshot

LEARNING_ROUNDS = 3
"""A flow that stops early may get further with the rules found so far."""


class DiskFailed(WeblicaError):
    """The spool is left for `weblica recover`. A job that removes its spools says `without_spool` instead."""

    def __init__(self, problem: str, spool: Spool) -> None:
        super().__init__(f"{problem}. Mend that, then save what was recorded with `weblica recover {spool.folder}`.")
        self.without_spool = f"{problem}. Mend that, then run the same command with the same -o."


async def learn_rules(spool: Spool, flows: dict[int, Flow], live: Plan | None, progress: Progress) -> None:
    """From the `flows` of these visits. `live` says how to reach the origin, if it is still there."""
    if not flows:
        return
    draft = spool.folder / "draft.wacz"
    async with AsyncExitStack() as stack:
        prober = await stack.enter_async_context(Prober(live)) if live else None
        for attempt in range(LEARNING_ROUNDS):
            await asyncio.to_thread(write_snapshot, draft, spool)
            with Snapshot(draft) as snapshot:
                pairings = []
                unfinished: dict[int, Flow] = {}
                for place, (visit, flow) in enumerate(flows.items(), 1):
                    progress(f"Learning what varies ({place} of {len(flows)})")
                    found, finished = await gather_pairings(snapshot, visit, flow, attempt)
                    pairings += found
                    unfinished |= {} if finished else {visit: flow}
                rules = await rules_from(snapshot, pairings, prober)
            spool.save_rules(Rules([*rules, *spool.rules.all]))
            if not rules or not (flows := unfinished):
                break
    draft.unlink()


async def pack_job(job: RecordingJob, output: Path, keep_secrets: bool) -> Path:
    """Returns where it went. It runs to its end even if cancelled, and leaves the event loop to other recordings."""
    job.progress("Packing")
    packing = asyncio.ensure_future(asyncio.to_thread(_pack_job, job, output, keep_secrets))
    while not packing.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([packing])
    return packing.result()


def _pack_job(job: RecordingJob, output: Path, keep_secrets: bool) -> Path:
    if keep_secrets:
        job.update(redacted=False)
    try:
        with changing(output) if job.replaces else nullcontext():
            if job.replaces and output.exists():
                with Snapshot(output) as present:
                    if present.digest != job.replaces:
                        job.remarks.append(f"{output} changed meanwhile, so it is left as it is.")
                        output = fresh_path(str(output.with_suffix("")), output.suffix)
            pack(job.spool, output.resolve(), keep_secrets)
    finally:
        if job.spool.folder.exists() and not job.spool.has_answers():
            job.spool.remove()
    return output


def pack(spool: Spool, output: Path, keep_secrets: bool) -> None:
    """Writes the snapshot and removes the spool."""
    if not spool.has_answers():
        raise WeblicaError("Nothing was recorded: no request got an answer. Check the address and the proxy settings.")
    try:
        if keep_secrets:
            write_snapshot(output, spool)
        else:
            with redacted(spool) as clean:
                write_snapshot(output, clean)
    except OSError as error:
        raise DiskFailed(f"Cannot write {output}: {error.strerror}", spool) from None
    spool.remove()
