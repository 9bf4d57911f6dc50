"""Makes logged misses again, each in its own page, so that they are recorded."""

from collections import defaultdict
from collections.abc import Iterable

from weblica.cache.guards.writes import get_may_write
from weblica.core.actions import Action
from weblica.core.exchange import Request
from weblica.env.web.miss_log import LoggedMiss
from weblica.recorder.explore.visitor import Visitor
from weblica.recorder.job import RecordingJob
from weblica.recorder.lab.crawl_policy import CrawlPolicy
from weblica.snapshots.format.reader import Snapshot


def is_safe(miss: LoggedMiss) -> bool:
    """Whether a miss may be repeated on the live site. The log has no bodies, so the guard judges those when sent."""
    if miss.kind == "write" or miss.may_write:
        return False
    return miss.method != "GET" or not get_may_write(miss.url, as_page=miss.kind == "page")


def needs_writes(snapshot: Snapshot, miss: LoggedMiss) -> bool:
    """Whether it was recorded only after writes. The live site may still show them to a visitor who made none."""
    entries = snapshot.index.with_key(snapshot.rules.signature(Request(miss.method, miss.url)).key)
    return bool(entries) and all(entry.state for entry in entries)


async def remake(job: RecordingJob, visitor: Visitor, policy: CrawlPolicy, misses: Iterable[LoggedMiss]) -> None:
    """Opens each miss's page and takes its actions. A read that they do not cause is then fetched directly."""
    routes: dict[tuple[str, tuple[Action, ...]], list[LoggedMiss]] = defaultdict(list)
    for miss in misses:
        if miss.kind == "page" and miss.method == "GET":
            routes[miss.url, ()].append(miss)
        else:
            routes[miss.page or job.live.channel.start_url, miss.actions].append(miss)
    for number, ((page, actions), wanted) in enumerate(routes.items(), 1):
        wanted = [miss for miss in wanted if miss.method != "GET" or not _is_made(miss, visitor)]
        if not wanted or visitor.unwelcome or get_may_write(page, as_page=True) or not await policy.allows(page):
            continue
        job.progress(f"Fetching what was missed ({number} of {len(routes)}): {page}")
        if not await visitor.open(page):
            continue
        for place, action in enumerate(actions, 1):
            sends_form = place == len(actions) and any(miss.kind == "page" for miss in wanted)
            await (visitor.do(action) if sends_form else visitor.try_out(action))
        for miss in wanted:
            if (
                (miss.method, miss.kind) == ("GET", "read")
                and not _is_made(miss, visitor)
                and (miss.method, miss.url) not in visitor.held_back
                and await policy.allows(miss.url)
            ):
                await visitor.fetch(miss.url)


def _is_made(miss: LoggedMiss, visitor: Visitor) -> bool:
    return (miss.url, miss.kind == "page") in visitor.asked
