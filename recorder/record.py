"""`record`: from a live site to a checked snapshot."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack
from urllib.parse import urlsplit

from weblica.core.errors import InputError
from weblica.core.files import StrPath, fresh_path
from weblica.core.flow import Flow, load_flow
from weblica.env.making import LiveOptions, live_plan
from weblica.env.runtime import Runtime
from weblica.recorder.check import Check, FlowSource, Progress, check_async, quiet
from weblica.recorder.finish import learn_rules, pack
from weblica.recorder.job import Job
from weblica.recorder.visits import record_flow, record_page
from weblica.snapshots.reader import Snapshot
from weblica.snapshots.spool import Spool

Driver = Callable[[Job], Awaitable[None]]
"""Adds visits to a job."""


@dataclass
class Recorded:
    path: str
    digest: str
    responses: int
    rules: int
    warnings: list[str]
    check: Check | None
    """None if the recording was cut short."""


async def record_async(
    url: str,
    output: StrPath | None = None,
    *,
    flows: Iterable[FlowSource] = (),
    headed: bool = False,
    listen: int | None = None,
    keep_secrets: bool = False,
    force: bool = False,
    progress: Progress = quiet,
    **options: Unpack[LiveOptions],
) -> Recorded:
    """Records each of `flows` as a fresh visitor, or with none, the page at `url` from top to bottom."""
    live, loaded = live_plan(url, options), [load_flow(flow) for flow in flows]
    drive, path = _driver(loaded, headed, listen), output_path(output, live.line.start_url, force)
    return await run_job(Job.begin(path, live, progress), drive, path, keep_secrets)


def _driver(flows: list[Flow], headed: bool, listen: int | None) -> Driver:
    ways = {"--flow": bool(flows), "--headed": headed, "--listen": listen is not None}
    if len(given := [name for name, chosen in ways.items() if chosen]) > 1:
        raise InputError(
            f"{given[0]} and {given[1]} cannot be combined. Record with one, then add the other with --into."
        )
    if listen is not None:
        from weblica.recorder.listen import drive_listening

        return partial(drive_listening, port=listen)
    if headed:
        from weblica.recorder.headed import drive_headed

        return drive_headed
    return partial(_drive, flows=flows)


async def run_job(job: Job, drive: Driver, output: Path, keep_secrets: bool) -> Recorded:
    """If it is cancelled, what was recorded is still saved, though never in place of an existing file."""
    async with Runtime.shared():
        try:
            await drive(job)
            await learn_rules(job.spool, job.to_learn, job.live, job.progress)
        except asyncio.CancelledError:
            if not any(exchange.status for exchange in job.spool.exchanges()):
                job.spool.remove()
                raise
            job.warn("The recording was interrupted, so it may lack content and rules.")
            output = fresh_path(str(output.with_suffix("")), output.suffix) if output.exists() else output
            pack(job.spool, output, keep_secrets)
            return summarize(output, None)
        except Exception:
            job.spool.remove()
            raise
        job.progress("Packing")
        try:
            pack(job.spool, output, keep_secrets)
        finally:
            if job.spool.folder.exists() and not any(exchange.status for exchange in job.spool.exchanges()):
                job.spool.remove()
        try:
            return summarize(output, await check_async(output, progress=job.progress))
        except asyncio.CancelledError:
            return summarize(output, None)


def recover(
    folder: StrPath, output: StrPath | None = None, *, keep_secrets: bool = False, force: bool = False
) -> Recorded:
    """Saves what a recording had finished when it was killed."""
    spool = Spool(Path(folder))
    if not (spool.folder / "exchanges.jsonl").is_file():
        raise InputError(f"{folder} is not an unfinished recording. Look for a folder whose name ends in .partial.")
    path = output_path(output or str(spool.folder.absolute()).removesuffix(".partial"), "", force)
    warnings = (*spool.manifest.warnings, "The recording was cut short, so it may lack content and rules.")
    spool.save_manifest(spool.manifest.model_copy(update={"warnings": warnings}))
    pack(spool, path, keep_secrets)
    return summarize(path, None)


def output_path(output: StrPath | None, url: str, force: bool) -> Path:
    if output is None:
        return fresh_path(re.sub(r"[^\w.-]+", "-", (urlsplit(url).hostname or "site").removeprefix("www.")), ".wacz")
    if (path := Path(output)).is_dir():
        raise InputError(f"{path} is a folder. Give -o a file's name, such as {path / 'site.wacz'}.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force.")
    return path


def summarize(path: Path, check: Check | None) -> Recorded:
    with Snapshot(path) as snapshot:
        exchanges = list(snapshot.exchanges())
        odd = [f"{e.request.url}: {e.note}." for e in exchanges if e.note and e.outcome != "failed"]
        responses = sum(bool(exchange.status) for exchange in exchanges)
        return Recorded(
            str(path), snapshot.digest, responses, len(snapshot.rules.all), [*snapshot.manifest.warnings, *odd], check
        )


async def _drive(job: Job, flows: list[Flow]) -> None:
    for flow in flows:
        async with job.visit(flow.name) as (visit, session):
            await record_flow(job, visit, session, flow)
    if not flows:
        async with job.visit("start page") as (visit, session):
            await record_page(job, visit, session)
