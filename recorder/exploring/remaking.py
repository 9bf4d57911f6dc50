"""Makes logged misses again on the live site, each in its own page, so that they are recorded."""

from collections import defaultdict
from collections.abc import Iterable

from weblica.core.actions import Action
from weblica.core.exchange import Request
from weblica.env.misslog import LoggedMiss
from weblica.recorder.exploring.caution import may_write, signs_out
from weblica.recorder.exploring.manners import Manners
from weblica.recorder.exploring.visitor import Visitor
from weblica.recorder.job import RecordingJob
from weblica.snapshots.reader import Snapshot

_ASSETS = (".js", ".mjs", ".css", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".woff", ".woff2")


def is_safe(miss: LoggedMiss) -> bool:
    return miss.kind != "write" and not signs_out(miss.url) and not (miss.method == "GET" and _acts(miss))


def needs_writes(snapshot: Snapshot, miss: LoggedMiss) -> bool:
    """Whether it was recorded only after writes. The live site may still show them to a visitor who made none."""
    entries = snapshot.index.with_key(snapshot.rules.signature(Request(miss.method, miss.url)).key)
    return bool(entries) and all(entry.state for entry in entries)


async def remake(job: RecordingJob, visitor: Visitor, manners: Manners, misses: Iterable[LoggedMiss]) -> None:
    ways: dict[tuple[str, tuple[Action, ...]], list[LoggedMiss]] = defaultdict(list)
    for miss in misses:
        if miss.kind == "page" and miss.method == "GET":
            ways[miss.url, ()].append(miss)
        else:
            ways[miss.page or job.live.line.start_url, miss.actions].append(miss)
    for number, ((page, actions), wanted) in enumerate(ways.items(), 1):
        wanted = [miss for miss in wanted if miss.method != "GET" or not _is_made(miss, visitor)]
        if not wanted or visitor.unwelcome or signs_out(page) or may_write(page) or not await manners.allows(page):
            continue
        job.progress(f"Fetching what was missed ({number} of {len(ways)}): {page}")
        if not await visitor.open(page):
            continue
        for place, action in enumerate(actions, 1):
            sends_form = place == len(actions) and any(miss.kind == "page" for miss in wanted)
            await (visitor.do(action) if sends_form else visitor.try_out(action))
        for miss in wanted:
            if (
                (miss.method, miss.kind) == ("GET", "read")
                and not _is_made(miss, visitor)
                and await manners.allows(miss.url)
            ):
                await visitor.fetch(miss.url)


def _is_made(miss: LoggedMiss, visitor: Visitor) -> bool:
    return (miss.url, miss.kind == "page") in visitor.asked


def _acts(miss: LoggedMiss) -> bool:
    return may_write(miss.url) and not miss.url.partition("?")[0].endswith(_ASSETS)
