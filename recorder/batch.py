"""`record --urls`: records many sites side by side.

A site's file appears only once it has passed its check, so a later run resumes by skipping the files that exist.
"""

import asyncio
import hashlib
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Unpack
from urllib.parse import urlsplit

from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.io.job_folder import LOCK, lock_folder
from weblica.core.progress import Progress, quiet
from weblica.env.make import LiveOptions, checked_options, live_config
from weblica.env.runtime import Runtime
from weblica.env.web.blocked import Blocked
from weblica.recorder.check import Check
from weblica.recorder.drivers.flow import StartFailed
from weblica.recorder.finish import DiskFailed
from weblica.recorder.plan import DEFAULT_RATE, RecordingPlan
from weblica.recorder.record import check_exploring, record_new
from weblica.recorder.result import RecordResult
from weblica.recorder.url_list import read_urls
from weblica.snapshots.library.library import add_to_library
from weblica.snapshots.redaction import Given, Mask

Outcome = Literal["recorded", "blocked", "unreachable", "does not replay", "timed out", "bad address", "failed"]

DEADLINE_S = 300
DEADLINE_PER_PAGE_S = 5
MOST_JOBS = 4
UNFINISHED = ".unfinished"
NOT_REPLAYING = "does-not-replay"


@dataclass
class SiteOutcome:
    """What became of one address of the list."""

    url: str
    outcome: Outcome
    reason: str = ""
    path: str | None = None


@dataclass
class BatchResult:
    """The result of `record --urls`: each site's outcome, and the totals."""

    ok: bool
    """Whether any site was recorded."""
    folder: str
    recorded: int
    resumed: int
    """How many of those an earlier run had recorded."""
    yield_rate: float
    failures: dict[str, int]
    sites: list[SiteOutcome]
    warnings: list[str]
    """About the parts of the list that were skipped as a heading or as another column."""


async def record_many(
    urls: StrPath,
    folder: StrPath | None = None,
    *,
    envs: int | None = None,
    deadline: float | None = None,
    explore: int = 0,
    rate: float = DEFAULT_RATE,
    keep_secrets: bool = False,
    force: bool = False,
    progress: Progress = quiet,
    **options: Unpack[LiveOptions],
) -> BatchResult:
    """Records each address in the file `urls` into `folder`. Without `force`, recorded sites are skipped."""
    warnings: list[str] = []
    options = checked_options(options, LiveOptions)
    sites = read_list(urls, warnings.append)
    check_exploring(explore, rate, allow_writes=False)
    live_config("http://localhost/", options)  # refuses a bad option here, before it fails every site
    seconds = DEADLINE_S + DEADLINE_PER_PAGE_S * explore if deadline is None else deadline
    if not seconds > 0:
        raise InputError("--deadline is in seconds, and must be above 0.")
    out_folder = Path(folder or fresh_path("sites"))

    with claim_folder(out_folder):
        for url, site in sites.items():
            if not site and not force and (out_folder / file_name(url)).exists():
                sites[url] = SiteOutcome(url, "recorded", path=str(out_folder / file_name(url)))
        resumed = sum(site.outcome == "recorded" for site in sites.values() if site)
        waiting = [url for url, site in sites.items() if not site]
        progress(f"Recording {len(waiting)} of {len(sites)} sites into {out_folder}")
        slots = asyncio.Semaphore(envs or min(MOST_JOBS, os.cpu_count() or 1))
        host_locks = defaultdict[str, asyncio.Lock](asyncio.Lock)  # one recording a host, or `rate` would not hold

        async def record_in_turn(url: str) -> None:
            async with host_locks[urlsplit(url).netloc], slots:
                plan = RecordingPlan(url, scroll_page=True, explore=explore, rate=rate)
                sites[url] = site = await _record_site(plan, out_folder, options, keep_secrets, seconds)
            progress(f"{sum(map(bool, sites.values()))} of {len(sites)}: {_masked(url)}: {site.outcome}")

        async with Runtime.shared(), asyncio.TaskGroup() as group:
            for url in waiting:
                group.create_task(record_in_turn(url))
    given = Given.of(options)
    done = [_without_secrets(site, given) for site in sites.values() if site]
    warnings = Mask(Given(addresses=tuple(sites))).json(warnings)
    failures = Counter[str](site.outcome for site in done if site.outcome != "recorded")
    recorded = len(done) - failures.total()
    return BatchResult(
        ok=recorded > 0,
        folder=str(out_folder),
        recorded=recorded,
        resumed=resumed,
        yield_rate=recorded / len(done),
        failures=dict(failures),
        sites=done,
        warnings=warnings,
    )


def read_list(path: StrPath, warn: Progress = quiet) -> dict[str, SiteOutcome | None]:
    """The list's addresses, each once and in order. A bad line maps to its outcome, and the others to None."""
    sites: dict[str, SiteOutcome | None] = {}
    first_with_name: dict[str, str] = {}
    for listed, problem in read_urls(path, warn):
        url = listed if problem else _with_lowered_host(listed)
        if not problem and first_with_name.setdefault(file_name(url), url) != url:
            problem = "It differs from an earlier address only in a password or token. Record it into another folder."
        sites[url] = SiteOutcome(url, "bad address", problem) if problem else None
    if not sites:
        raise InputError(f"{path} has no addresses. Put one on each line.")
    return sites


def _with_lowered_host(url: str) -> str:
    parts = urlsplit(url)
    login, at, host = parts.netloc.rpartition("@")
    return parts._replace(netloc=login + at + host.lower()).geturl()


def _masked(url: str) -> str:
    return Mask(Given(addresses=(url,))).text(url)


def _without_secrets(site: SiteOutcome, given: Given) -> SiteOutcome:
    mask = Mask(given, Given(addresses=(site.url,)))
    return replace(site, url=mask.text(site.url), reason=mask.text(site.reason))


def file_name(url: str) -> str:
    """The name of a site's snapshot. It depends only on the address, so the list may change between runs.

    The address is masked first, so that the name gives no secret away.
    """
    url = _masked(url)
    parts = urlsplit(url)
    if url == f"https://{parts.hostname}/" and re.fullmatch(r"[a-z\d][a-z\d.-]{,100}", parts.netloc):
        return f"{parts.netloc}.wacz"
    words = re.sub(r"[^a-z\d.]+", "-", (parts.netloc.rpartition("@")[2] + parts.path).lower())[:80].strip("-.")
    return f"{words}-{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:8]}.wacz"


@contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    """Locks the folder against a second run, and removes unfinished recordings before and after."""
    scratch = folder / UNFINISHED
    with lock_folder(scratch, private=True, output=folder):
        for leftover in scratch.iterdir():
            if leftover.is_dir():
                shutil.rmtree(leftover)
            elif leftover.name != LOCK:
                leftover.unlink()
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


async def _record_site(
    plan: RecordingPlan, folder: Path, options: LiveOptions, keep_secrets: bool, seconds: float
) -> SiteOutcome:
    """Records one site as a draft, which enters the library only once it is known to replay."""
    url = plan.page
    draft = folder / UNFINISHED / file_name(url)
    try:
        async with asyncio.timeout(seconds):
            recorded = await record_new(plan, draft, options, keep_secrets, library=False)
            task = asyncio.current_task()
            if task and task.cancelling():  # a cancelled recording saves what it has, and returns as usual
                raise asyncio.CancelledError
        return _finish_site(url, recorded, draft, folder)
    except TimeoutError:
        return SiteOutcome(url, "timed out", f"It took more than {seconds:g} seconds. Allow more with --deadline.")
    except Blocked as error:
        return SiteOutcome(url, "blocked", str(error))
    except StartFailed as error:
        return SiteOutcome(url, "unreachable", str(error))
    except DiskFailed as error:
        return SiteOutcome(url, "failed", error.without_spool)
    except WeblicaError as error:
        return SiteOutcome(url, "failed", str(error))
    except Exception as error:  # noqa: BLE001 - one site's failure must not end the others
        return SiteOutcome(url, "failed", repr(error))
    finally:
        draft.unlink(missing_ok=True)


def _finish_site(url: str, recorded: RecordResult, draft: Path, folder: Path) -> SiteOutcome:
    """Moves a draft that replays into `folder` and the library. One that does not is set aside for the user to see."""
    if (recorded.start_status or 0) >= 400:
        return SiteOutcome(url, "unreachable", f"It answers with status {recorded.start_status}.")
    aside = folder / NOT_REPLAYING / draft.name
    if not recorded.check or not recorded.check.ok:
        aside.parent.mkdir(exist_ok=True)
        draft.replace(aside)
        reason = f"{_first_problem(recorded.check)} See `weblica check {aside}`."
        return SiteOutcome(url, "does not replay", reason, str(aside))
    aside.unlink(missing_ok=True)
    path = draft.replace(folder / draft.name)
    add_to_library(path)
    return SiteOutcome(url, "recorded", path=str(path))


def _first_problem(check: Check | None) -> str:
    for flow in check.flows if check else ():
        if flow.error:
            return flow.error.partition("\n")[0]
        if miss := next((miss for miss in flow.misses if miss["same_site"]), None):
            return f"It misses {miss['method']} {miss['url']}."
    if check and not check.identical:
        return "Its screens differ from run to run."
    return "Its screens are not the recorded ones."
