"""`record --urls`: many sites, side by side. A site's file appears only once it replays, which is what resuming goes by."""

import asyncio
import hashlib
import os
import re
import shutil
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Unpack
from urllib.parse import urlsplit

from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.io.job_folder import LOCK, lock_folder
from weblica.core.progress import Progress, quiet
from weblica.env.make import LiveOptions, checked_options, live_plan
from weblica.env.runtime import Runtime
from weblica.env.web.blocked import Blocked
from weblica.recorder.check import Check
from weblica.recorder.drivers.flow import StartFailed
from weblica.recorder.finish import DiskFailed
from weblica.recorder.plan import DEFAULT_RATE, RecordingPlan
from weblica.recorder.record import Recorded, check_exploring, record_new
from weblica.recorder.url_list import read_urls
from weblica.snapshots.library.library import remember
from weblica.snapshots.redaction import Given, Mask

Outcome = Literal["recorded", "blocked", "unreachable", "does not replay", "timed out", "bad address", "failed"]

DEADLINE_S, DEADLINE_PER_PAGE_S = 300, 5
MOST_JOBS = 4
UNFINISHED, NOT_REPLAYING = ".unfinished", "does-not-replay"


@dataclass
class SiteOutcome:
    url: str
    outcome: Outcome
    reason: str = ""
    path: str | None = None


@dataclass
class Batch:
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
    """What in the list was taken for a heading, or for another column."""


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
) -> Batch:
    """Records the addresses in the file `urls`, except, without `force`, those that `folder` has already."""
    warnings: list[str] = []
    options, sites = checked_options(options, LiveOptions), read_list(urls, warnings.append)
    check_exploring(explore, rate, False)
    live_plan("http://localhost/", options)  # a bad option is the user's to mend, and no site's failure
    seconds = DEADLINE_S + DEADLINE_PER_PAGE_S * explore if deadline is None else deadline
    if not seconds > 0:
        raise InputError("--deadline is in seconds, and must be above 0.")
    place = Path(folder or fresh_path("sites"))

    async def record(url: str, draft: Path) -> Recorded:
        """It is filed in the library only once it is known to replay."""
        plan = RecordingPlan(url, scroll_page=True, explore=explore, rate=rate)
        return await record_new(plan, draft, options, keep_secrets, library=False)

    with claimed(place):
        for url, site in sites.items():
            if not site and not force and (path := place / file_name(url)).exists():
                sites[url] = SiteOutcome(url, "recorded", path=str(path))
        resumed = sum(site.outcome == "recorded" for site in sites.values() if site)
        waiting = [url for url, site in sites.items() if not site]
        progress(f"Recording {len(waiting)} of {len(sites)} sites into {place}")
        slots, hosts = asyncio.Semaphore(envs or min(MOST_JOBS, os.cpu_count() or 1)), dict[str, asyncio.Lock]()

        async def record_in_turn(url: str) -> None:
            async with hosts.setdefault(urlsplit(url).netloc, asyncio.Lock()), slots:  # one at a time keeps the pace
                sites[url] = site = await _record_site(url, place, record, seconds)
            progress(f"{sum(map(bool, sites.values()))} of {len(sites)}: {_masked(url)}: {site.outcome}")

        async with Runtime.shared(), asyncio.TaskGroup() as group:
            for url in waiting:
                group.create_task(record_in_turn(url))
    given = Given.of(options)
    done = [_without_secrets(site, given) for site in sites.values() if site]
    warnings = Mask(Given(addresses=tuple(sites))).json(warnings)
    failures = Counter[str](site.outcome for site in done if site.outcome != "recorded")
    recorded = len(done) - failures.total()
    return Batch(recorded > 0, str(place), recorded, resumed, recorded / len(done), dict(failures), done, warnings)


def read_list(path: StrPath, warn: Progress = quiet) -> dict[str, SiteOutcome | None]:
    """Each address once, in order. One that is no address has its outcome already."""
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
    """It depends on the address alone, so the list may change between runs, and not on the secrets in that."""
    url = _masked(url)
    parts = urlsplit(url)
    if url == f"https://{parts.hostname}/" and re.fullmatch(r"[a-z\d][a-z\d.-]{,100}", parts.netloc):
        return f"{parts.netloc}.wacz"
    words = re.sub(r"[^a-z\d.]+", "-", (parts.netloc.rpartition("@")[2] + parts.path).lower())[:80].strip("-.")
    return f"{words}-{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:8]}.wacz"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps a second run out, and clears away what is unfinished, before and after."""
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
    url: str, folder: Path, record: Callable[[str, Path], Awaitable[Recorded]], seconds: float
) -> SiteOutcome:
    draft = folder / UNFINISHED / file_name(url)
    try:
        async with asyncio.timeout(seconds):
            recorded = await record(url, draft)
            if (task := asyncio.current_task()) and task.cancelling():  # a recording saves what it has, and returns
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
    except Exception as error:  # noqa: BLE001 - whatever one site sets off must not cost the others
        return SiteOutcome(url, "failed", repr(error))
    finally:
        draft.unlink(missing_ok=True)


def _finish_site(url: str, recorded: Recorded, draft: Path, folder: Path) -> SiteOutcome:
    unfit = folder / NOT_REPLAYING / draft.name
    if (recorded.start_status or 0) >= 400:
        return SiteOutcome(url, "unreachable", f"It answers with status {recorded.start_status}.")
    if not recorded.check or not recorded.check.ok:
        unfit.parent.mkdir(exist_ok=True)
        reason = f"{_first_problem(recorded.check)} See `weblica check {unfit}`."
        return SiteOutcome(url, "does not replay", reason, str(draft.replace(unfit)))
    unfit.unlink(missing_ok=True)
    remember(path := draft.replace(folder / draft.name))
    return SiteOutcome(url, "recorded", path=str(path))


def _first_problem(check: Check | None) -> str:
    for flow in check.flows if check else ():
        if flow.error:
            return flow.error.partition("\n")[0]
        if miss := next((miss for miss in flow.misses if miss["same_site"]), None):
            return f"It misses {miss['method']} {miss['url']}."
    return (
        "Its screens differ from run to run."
        if check and not check.identical
        else "Its screens are not the recorded ones."
    )
