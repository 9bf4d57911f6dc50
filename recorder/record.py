"""`record`: from a live site to a checked snapshot."""

import asyncio
import errno
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from weblica.core.errors import EnvError, InputError, WeblicaError
from weblica.core.exchange import Exchange, header
from weblica.core.flow import load_flow
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.io.job_folder import lock_folder
from weblica.core.progress import Progress, quiet
from weblica.core.urls import same_site, web_url
from weblica.env.make import LiveOptions, checked_options, live_plan
from weblica.env.runtime import Runtime
from weblica.env.web.blocked import Blocked
from weblica.env.web.miss_log import read_misses
from weblica.env.web.record_on_miss import Fetched, add_fetched
from weblica.recorder.check import Check, FlowSource, check_async
from weblica.recorder.drivers.flow import StepFailed, start_of
from weblica.recorder.drivers.headed import drive_headed
from weblica.recorder.drivers.proxy import drive_listening
from weblica.recorder.extend import extension_plan, live_config_for, warn_still_missing, warn_unrecorded
from weblica.recorder.finish import Destination, DiskFailed, child_destination, learn_rules, output_path, pack, pack_job
from weblica.recorder.job import RecordingJob
from weblica.recorder.plan import DEFAULT_RATE, RecordingPlan
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import remember
from weblica.snapshots.redaction import Given, Mask
from weblica.snapshots.redaction.sightings import typed_passwords

Driver = Callable[[RecordingJob], Awaitable[None]]
"""Adds visits to a job."""

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


@dataclass
class Recorded:
    path: str
    digest: str
    responses: int
    rules: int
    warnings: list[str]
    check: Check | None
    """None if the recording was cut short."""
    start_status: int | None = None
    """Of the first page, after its redirects."""
    explored: int = 0
    blocked: list[str] = field(default_factory=list)
    """The pages at which the site turned the explorer away."""


async def record_async(
    url: str | None = None,
    output: StrPath | None = None,
    *,
    flows: Iterable[FlowSource] = (),
    headed: bool = False,
    listen: int | None = None,
    explore: int = 0,
    rate: float = DEFAULT_RATE,
    allow_writes: bool = False,
    into: StrPath | None = None,
    misses: StrPath | None = None,
    keep_secrets: bool = False,
    force: bool = False,
    progress: Progress = quiet,
    **options: Unpack[LiveOptions],
) -> Recorded:
    """Records each of `flows` as a fresh visitor, or with none, the page at `url` from top to bottom.

    Also goes through up to `explore` pages, at most `rate` a second. With `into`, it adds all this to that snapshot,
    and the reads in the miss log `misses` too. The result and its parent are filed in the library.
    """
    options, loaded = checked_options(options, LiveOptions), [load_flow(flow) for flow in flows]
    automatic = {"--flow": bool(loaded), "--explore": bool(explore), "--misses": misses is not None}
    manual_driver = _manual_driver(headed, listen, [name for name, given in automatic.items() if given])
    check_exploring(explore, rate, allow_writes)
    plan = RecordingPlan(web_url(url) if url else "", loaded, not loaded, explore, rate, allow_writes)
    if into is None:
        if misses is not None:
            raise InputError("--misses adds to a snapshot. Name that with --into X.wacz.")
        if not url:
            raise InputError("Give the address to record, or --into X.wacz, or --urls FILE.")
        return await record_new(
            plan, output, options, keep_secrets, force=force, manual_driver=manual_driver, progress=progress
        )

    with Snapshot(find_snapshot(into)) as base:
        if not (url or manual_driver or any(automatic.values())):
            raise InputError("Say what to add: an address, --flow, --explore, --misses, --headed or --listen.")
        live, logged = live_config_for(base, url, options), [] if misses is None else read_misses(misses)
        plan = replace(plan, page=plan.page or live.line.start_url, scroll_page=bool(url) and not loaded)
        drive = manual_driver or extension_plan(base, plan, logged).drive
        destination = child_destination(base, str(into), output, force)
        job, first_visit = RecordingJob.begin(destination.path, live, progress, base), len(base.manifest.visits)
        remember(base.path)

    async def extend(job: RecordingJob) -> None:
        await drive(job)
        job.remarks += warn_unrecorded(job, first_visit, logged)

    recorded = await _run_job(job, extend, destination, keep_secrets)
    with Snapshot(Path(recorded.path)) as extended:
        return replace(recorded, warnings=recorded.warnings + warn_still_missing(extended, first_visit, logged))


async def record_new(
    plan: RecordingPlan,
    output: StrPath | None,
    options: LiveOptions,
    keep_secrets: bool,
    *,
    force: bool = False,
    manual_driver: Driver | None = None,
    progress: Progress = quiet,
    library: bool = True,
) -> Recorded:
    """A snapshot with no parent, from arguments that have been checked."""
    page, flows = plan.page, plan.flows
    start = start_of(flows[0], page) if flows else page  # where episodes will begin
    if start != page:
        whole = [flow.model_copy(update={"start": start_of(flow, page)}) for flow in flows]
        plan = replace(plan, flows=whole)
    live, path = live_plan(start, options), output_path(output, page, force)
    job = RecordingJob.begin(path, live, progress)
    return await _run_job(
        job, manual_driver or plan.drive, Destination(path, force, is_draft=not library), keep_secrets
    )


def check_exploring(explore: int, rate: float, allow_writes: bool) -> None:
    if not isinstance(explore, int) or explore < 0:
        raise InputError(f"--explore takes a number of pages, not {explore!r}.")
    if not rate > 0:
        raise InputError("--rate is in actions a second, and must be above 0.")
    if allow_writes and not explore:
        raise InputError("--allow-writes is about exploring. Give --explore N too.")


def _manual_driver(headed: bool, listen: int | None, others: list[str]) -> Driver | None:
    """The driver of a recording that a person or another client makes."""
    given = ["--headed"] * headed + ["--listen"] * (listen is not None)
    if given and len(given := given + others) > 1:
        remedy = "Record with one, then add the other with --into"
        raise InputError(f"{given[0]} and {given[1]} cannot be combined. {remedy}.")
    return partial(drive_listening, port=listen) if listen is not None else drive_headed if headed else None


async def _run_job(job: RecordingJob, drive: Driver, destination: Destination, keep_secrets: bool) -> Recorded:
    """If it is cancelled, what was recorded is still saved, though never in place of an existing file."""
    mask, say = Mask(job.given), job.progress
    job.progress = lambda line: say(mask.text(line))
    async with Runtime.shared():
        with lock_folder(job.spool.folder):  # which keeps `recover` out
            finished = await _drive_and_learn(job, drive, destination, keep_secrets)
            saved = await pack_job(job, destination.free_name(), keep_secrets)
        if finished:
            saved, remarks = destination.move_into_place(saved)
            job.remarks += remarks
        if not destination.is_draft:
            remember(saved, destination.name if finished else None)
        check = None
        if finished:
            try:
                with suppress(asyncio.CancelledError):
                    check = await check_async(saved, progress=job.progress)
            except EnvError as error:
                if destination.is_draft:
                    raise
                job.remarks.append(f"Its check could not be run. {error}")
        recorded = summarize(saved, check)
        warnings = recorded.warnings + mask.json(job.remarks)
        return replace(recorded, warnings=warnings, explored=job.explored, blocked=mask.json(job.blocked))


async def _drive_and_learn(job: RecordingJob, drive: Driver, destination: Destination, keep_secrets: bool) -> bool:
    """Whether it came to its end. If it raises, the spool is gone, unless the disk is to blame."""
    first_visit = len(job.spool.manifest.visits)
    try:
        try:
            await drive(job)
        finally:
            job.drop_blocked()
        await learn_rules(job.spool, job.to_learn, job.live, job.progress)
    except (Exception, asyncio.CancelledError) as error:
        new = [exchange for exchange in job.spool.exchanges() if exchange.visit >= first_visit]
        visits = {exchange.visit for exchange in new if exchange.status}
        if isinstance(error, asyncio.CancelledError) and visits:
            job.warn("The recording was interrupted, so it may lack content and rules.")
            return False
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS and visits:
            raise DiskFailed(f"Cannot write in {job.spool.folder}: {error.strerror}", job.spool) from None
        if isinstance(error, WeblicaError):  # a failing step quotes the page and its address
            error.args = Mask(job.given, Given(passwords=typed_passwords(job.spool))).json(error.args)
        if new and isinstance(error, StepFailed | Blocked | InputError):
            visits.discard(new[-1].visit)  # the one that failed is not worth a file by itself
        if visits and not destination.is_draft:
            saved = await _save_unfinished(job, destination.path, keep_secrets)
            _tell(error, f"What had been recorded is in {saved}.")
        job.spool.remove()
        raise
    return True


async def _save_unfinished(job: RecordingJob, path: Path, keep_secrets: bool) -> Path:
    """Under a name of its own, so that the same command can be run again."""
    job.warn("The recording failed before its end, so it may lack content and rules.")
    return await pack_job(job, fresh_path(f"{path.with_suffix('')}-unfinished", ".wacz"), keep_secrets)


def _tell(error: BaseException, note: str) -> None:
    """The command prints only the message of an expected error, and a traceback has the notes of any other."""
    if isinstance(error, WeblicaError):
        error.args = (f"{error} {note}",)
    else:
        error.add_note(note)


def recover(
    folder: StrPath, output: StrPath | None = None, *, keep_secrets: bool = False, force: bool = False
) -> Recorded:
    """Saves what a recording had finished when it was killed, or adds what `on_miss="record"` had fetched."""
    spool = Spool(Path(folder))
    if not spool.exists():
        raise InputError(f"{folder} is not an unfinished recording. Look for a folder whose name ends in .partial.")
    if fetched := Fetched.left_in(spool.folder):
        with fetched:
            return summarize(_recover_fetched(fetched, output, force), None)
    path = output_path(output or str(spool.folder.absolute()).removesuffix(".partial"), "", force)
    with lock_folder(spool.folder):
        manifest = spool.manifest
        warnings = (*manifest.warnings, "The recording was cut short, so it may lack content and rules.")
        spool.save_manifest(manifest.model_copy(update={"warnings": tuple(dict.fromkeys(warnings))}))
        destination = Destination(path, force, manifest.parents)
        pack(spool, (packed := destination.free_name()).resolve(), keep_secrets)
    saved, remarks = destination.move_into_place(packed)
    remember(saved)
    recorded = summarize(saved, None)
    return replace(recorded, warnings=recorded.warnings + remarks)


def _recover_fetched(fetched: Fetched, output: StrPath | None, force: bool) -> Path:
    if output is None or Path(output).resolve() == fetched.snapshot.resolve():
        return add_fetched(fetched.snapshot, [fetched.spool])
    fetched.save_as(path := output_path(output, "", force))
    remember(path)
    return path


def summarize(path: Path, check: Check | None) -> Recorded:
    with Snapshot(path) as snapshot:
        manifest, exchanges = snapshot.manifest, list(snapshot.exchanges())
        answered = [exchange for exchange in exchanges if exchange.status]
        warnings = [*manifest.warnings]
        warnings += [f"{e.request.url}: {e.note}." for e in exchanges if e.note and e.outcome != "failed"]
        limited = {e.request.url for e in answered if e.status == 429 and same_site(e.request.url, manifest.start_url)}
        if limited := limited - {e.request.url for e in answered if e.status != 429}:
            warnings.append(f"A rate limit (429) blocked {len(limited)} of the requests, such as {min(limited)}.")
        if (first := _first_page(answered)) and first.status >= 400:
            warnings.append(f"The first page, {first.request.url}, answered with status {first.status}.")
        counts = len(answered), len(snapshot.rules.all)
        return Recorded(str(path), snapshot.digest, *counts, warnings, check, first.status if first else None)


def _first_page(answered: list[Exchange]) -> Exchange | None:
    """A browser sends the login of an address only after a 401, so the answer to that counts."""
    pages = [e for e in answered if e.request.is_navigation and e.status != 429 and e.status // 100 != 3]
    if len(pages) > 1 and pages[0].status == 401 and header(pages[1].request.headers, "authorization"):
        return pages[1]
    return pages[0] if pages else None
