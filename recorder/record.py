"""`record`: from a live site to a checked snapshot.

Every recording takes the same steps, which `_run_job` lists: drive the site while the cache writes a spool, learn the
rules, redact and pack, move the file into place, and check that it replays.
"""

import asyncio
import errno
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from weblica.core.errors import EnvError, InputError, WeblicaError
from weblica.core.exchange import Request
from weblica.core.flow import load_flow
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.io.job_folder import lock_folder
from weblica.core.progress import Progress, quiet
from weblica.core.urls import origin_of, web_url
from weblica.env.apps.commands import App, hosted_app, with_free_port
from weblica.env.blocking import blocking
from weblica.env.make import LiveOptions, checked_options, live_config
from weblica.env.runtime import Runtime
from weblica.env.session import SessionConfig
from weblica.env.web.blocked import Blocked
from weblica.env.web.miss_log import LoggedMiss, read_misses
from weblica.http.rules import Rules
from weblica.recorder.check import Check, FlowSource, check_async
from weblica.recorder.drivers.external import drive_headed, drive_listening
from weblica.recorder.drivers.flow import StepFailed, start_of
from weblica.recorder.explore.misses import is_safe, needs_writes
from weblica.recorder.finish import Destination, DiskFailed, child_destination, learn_rules, output_path, pack_job
from weblica.recorder.job import RecordingJob
from weblica.recorder.lab.state import EXPLORING
from weblica.recorder.plan import DEFAULT_RATE, RecordingPlan
from weblica.recorder.result import RecordResult, summarize
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import add_to_library
from weblica.snapshots.redaction import Given, Mask
from weblica.snapshots.redaction.sightings import typed_passwords

Driver = Callable[[RecordingJob], Awaitable[None]]
"""Browses the site, adding visits to the job: a recording plan, a person in a window, or another client."""

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


async def record_async(
    url: str | None = None,
    output: StrPath | None = None,
    *,
    flows: Iterable[FlowSource] = (),
    headed: bool = False,
    listen: int | None = None,
    explore: int = 0,
    app: str | None = None,
    reset: str | None = None,
    rate: float | None = None,
    allow_writes: bool = False,
    into: StrPath | None = None,
    misses: StrPath | None = None,
    keep_secrets: bool = False,
    force: bool = False,
    progress: Progress = quiet,
    **options: Unpack[LiveOptions],
) -> RecordResult:
    """Records each of `flows` as a fresh visitor. Without flows, it scrolls through the page at `url`.

    It also explores up to `explore` pages, with at most `rate` actions a second. The command `app` starts the site in
    its seed state, or else `reset` puts it back; with either, experiments write to it. With `into`, the visits are
    added to that snapshot, as are the reads in the miss log `misses`. The result and its parent are filed in the library.
    """
    options = checked_options(options, LiveOptions)
    loaded = [load_flow(flow) for flow in flows]
    automatic = {"--flow": bool(loaded), "--explore": bool(explore), "--misses": misses is not None}
    manual_driver = _manual_driver(headed, listen, [name for name, given in automatic.items() if given])
    if rate is None:
        rate = math.inf if app or reset else DEFAULT_RATE
    check_exploring(explore, rate, allow_writes)
    page = web_url(with_free_port(url) if app else url) if url else ""
    plan = RecordingPlan(page, loaded, scroll_page=not loaded, explore=explore, rate=rate, allow_writes=allow_writes)
    if into is None:
        if misses is not None:
            raise InputError("--misses adds to a snapshot. Name that with --into X.wacz.")
        if not url:
            raise InputError("Give the address to record, or --into X.wacz, or --urls FILE.")
        plan = replace(plan, app=hosted_app(page, app, reset))
        return await record_new(
            plan, output, options, keep_secrets, force=force, manual_driver=manual_driver, progress=progress
        )

    with Snapshot(find_snapshot(into)) as base:
        if not (url or manual_driver or any(automatic.values())):
            raise InputError("Say what to add: an address, --flow, --explore, --misses, --headed or --listen.")
        live = _live_config_for(base, url, options)
        logged = [] if misses is None else read_misses(misses)
        plan = replace(plan, page=plan.page or live.channel.start_url, scroll_page=bool(url) and not loaded)
        plan = replace(plan, app=hosted_app(plan.page, app, reset))
        drive = manual_driver or _extension_plan(base, plan, logged).drive
        destination = child_destination(base, str(into), output, force)
        first_visit = len(base.manifest.visits)
        job = RecordingJob.begin(destination.path, live, progress, base)
        add_to_library(base.path)

    async def extend(job: RecordingJob) -> None:
        await drive(job)
        job.remarks += _warn_unrecorded(job, first_visit, logged)

    recorded = await _run_job(job, extend, destination, keep_secrets, plan.app)
    with Snapshot(Path(recorded.path)) as extended:
        recorded.warnings += _warn_still_missing(extended, first_visit, logged)
    return recorded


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
) -> RecordResult:
    """Records a snapshot that has no parent. The caller has checked the arguments."""
    start_url = start_of(plan.flows[0], plan.page) if plan.flows else plan.page  # where episodes will begin
    if start_url != plan.page:
        flows = [flow.model_copy(update={"start": start_of(flow, plan.page)}) for flow in plan.flows]
        plan = replace(plan, flows=flows)
    live = live_config(start_url, options)
    destination = Destination(output_path(output, plan.page, force), force, is_draft=not library)
    job = RecordingJob.begin(destination.path, live, progress)
    return await _run_job(job, manual_driver or plan.drive, destination, keep_secrets, plan.app)


def check_exploring(explore: int, rate: float, allow_writes: bool) -> None:
    if not isinstance(explore, int) or explore < 0:
        raise InputError(f"--explore takes a number of pages, not {explore!r}.")
    if not rate > 0:
        raise InputError("--rate is in actions a second, and must be above 0.")
    if allow_writes and not explore:
        raise InputError("--allow-writes is about exploring. Give --explore N too.")


def _manual_driver(headed: bool, listen: int | None, other_flags: list[str]) -> Driver | None:
    """The driver for `--headed` or `--listen`, if either was given. Neither goes with another way to drive."""
    if not headed and listen is None:
        return None
    manual = {"--headed": headed, "--listen": listen is not None}
    flags = [flag for flag, is_given in manual.items() if is_given] + other_flags
    if len(flags) > 1:
        raise InputError(
            f"{flags[0]} and {flags[1]} cannot be combined. Record with one, then add the other with --into."
        )
    return drive_headed if listen is None else partial(drive_listening, port=listen)


async def _run_job(
    job: RecordingJob, drive: Driver, destination: Destination, keep_secrets: bool, app: App | None
) -> RecordResult:
    """Drives, learns, packs and checks. A cancelled job is still saved, but never replaces an existing file."""
    mask = Mask(job.given)
    progress = job.progress
    job.progress = lambda line: progress(mask.text(line))
    async with Runtime.shared():
        with lock_folder(job.spool.folder):  # keeps `recover` out
            async with app or nullcontext():
                finished = await _drive_and_learn(
                    job, _on_clean(app, drive) if app else drive, destination, keep_secrets
                )
            saved = destination.free_name()
            await pack_job(job, saved, keep_secrets)
        if finished:
            saved = destination.move_into_place(saved, job.remarks.append)
        if not destination.is_draft:
            add_to_library(saved, destination.name if finished else None)
        check = await _check(job, saved, destination.is_draft) if finished else None
        recorded = summarize(saved, check, mask.json(job.remarks))
        return replace(recorded, explored=job.explored, blocked=mask.json(job.blocked))


def _on_clean(app: App, drive: Driver) -> Driver:
    async def drive_app(job: RecordingJob) -> None:
        job.live = replace(job.live, disposable=True)
        job.progress("Putting the app in its seed state")
        await app.clean()
        await drive(job)

    return drive_app


async def _check(job: RecordingJob, path: Path, is_draft: bool) -> Check | None:
    """Checks the saved snapshot. A check that is cancelled or cannot run costs no recording, except a draft."""
    try:
        with suppress(asyncio.CancelledError):
            return await check_async(path, progress=job.progress)
    except EnvError as error:
        if is_draft:
            raise
        job.remarks.append(f"Its check could not be run. {error}")
    return None


async def _drive_and_learn(job: RecordingJob, drive: Driver, destination: Destination, keep_secrets: bool) -> bool:
    """Fills the spool and learns its rules. Returns False if it was cancelled with something worth saving.

    After an error, the earlier visits are saved under another name, so that the same command can be run again. The
    spool is removed, unless the disk failed: then it is left for `recover`.
    """
    first_visit = len(job.spool.manifest.visits)
    try:
        try:
            await drive(job)
        finally:
            job.drop_discarded()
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
            visits.discard(new[-1].visit)  # the visit that failed is not worth a file by itself
        if visits and not destination.is_draft:
            job.warn("The recording failed before its end, so it may lack content and rules.")
            saved = fresh_path(f"{destination.path.with_suffix('')}-unfinished", ".wacz")
            await pack_job(job, saved, keep_secrets)
            _add_note(error, f"What had been recorded is in {saved}.")
        job.spool.remove()
        raise
    return True


def _add_note(error: BaseException, note: str) -> None:
    """Adds a note where the user will see it: the command prints only the message of a `WeblicaError`."""
    if isinstance(error, WeblicaError):
        error.args = (f"{error} {note}",)
    else:
        error.add_note(note)


def _live_config_for(base: Snapshot, url: str | None, options: LiveOptions) -> SessionConfig:
    """The settings for visiting the site of `base` again. Options that contradict the snapshot are refused."""
    manifest = base.manifest
    if fixed := sorted(options.keys() & {"viewport", "locale", "timezone"}):
        raise InputError(f"A snapshot keeps the {fixed[0]} it was recorded with. Leave out --{fixed[0]}.")
    if url and origin_of(web_url(url)) != origin_of(manifest.start_url):
        raise InputError(f"{base.path} is a recording of {manifest.start_url}. Give an address there, or none.")
    storage = manifest.profile.storage
    signed_in = bool(storage and (storage.cookies or storage.origins))
    if signed_in and manifest.redacted and "storage_state" not in options:
        raise InputError(
            f"{base.path} starts from a storage state whose secrets are stand-ins, which the live site would refuse. "
            "Give the real one with --storage-state."
        )
    if not signed_in and "storage_state" in options:
        raise InputError(
            f"{base.path} starts signed out, and would show signed-in pages to everyone. Sign in with a --flow instead."
        )
    return live_config(manifest.start_url, options)


def _extension_plan(base: Snapshot, plan: RecordingPlan, misses: list[LoggedMiss]) -> RecordingPlan:
    """`plan`, with the pages that `base` has explored already and the logged misses that are safe to fetch."""
    explored = {number for number, visit in enumerate(base.manifest.visits) if visit.title == EXPLORING}
    pages = frozenset(
        exchange.request.url
        for exchange in base.exchanges()
        if exchange.visit in explored and exchange.request.is_navigation and 200 <= exchange.status < 400
    )
    safe = [miss for miss in misses if is_safe(miss)]
    late = {miss for miss in safe if needs_writes(base, miss)}
    return replace(
        plan,
        recorded=pages,
        misses=[miss for miss in safe if miss not in late],
        misses_after_writes=[miss for miss in safe if miss in late],
    )


def _warn_unrecorded(job: RecordingJob, first_visit: int, misses: list[LoggedMiss]) -> list[str]:
    """A warning, if the visits from `first_visit` on did not record some of the logged misses."""
    rules = job.spool.rules
    new = [exchange for exchange in job.spool.exchanges() if exchange.visit >= first_visit and exchange.status]
    keys = {_key(rules, exchange.request) for exchange in new}
    left = {f"{miss.method} {miss.url}" for miss in misses if _key(rules, miss) not in keys}
    why = "writes, other sites, what robots.txt forbids and what needs a flow's writes first are left out"
    return [f"{len(left)} of the logged requests were not recorded, such as {min(left)}: {why}."] if left else []


def _key(rules: Rules, request: Request | LoggedMiss) -> str:
    return rules.signature(Request(request.method, request.url)).key


def _warn_still_missing(extended: Snapshot, first_visit: int, misses: list[LoggedMiss]) -> list[str]:
    """A warning, if some logged misses were recorded again, but only after writes that they had been recorded after."""

    def is_no_gain(miss: LoggedMiss) -> bool:
        entries = extended.index.with_key(_key(extended.rules, miss))
        states = [(e.exchange.visit, tuple(extended.index.writes(e.exchange.visit)[: e.state])) for e in entries]
        old = {writes for visit, writes in states if visit < first_visit}
        new = {writes for visit, writes in states if visit >= first_visit}
        return bool(new) and all(old) and new <= old

    left = {f"{miss.method} {miss.url}" for miss in misses if is_no_gain(miss)}
    remedy = "Give a flow that makes only the writes that the agent had made, such as signing in."
    return [f"{len(left)} of the logged requests will miss again, such as {min(left)}. {remedy}"] if left else []


record = blocking(record_async)
