"""`record --into`: how a recording goes on from a snapshot."""

from collections import Counter
from dataclasses import replace

from weblica.core.errors import InputError
from weblica.core.exchange import Request
from weblica.core.urls import origin_of, web_url
from weblica.env.make import LiveOptions, live_plan
from weblica.env.session import SessionConfig
from weblica.env.web.miss_log import LoggedMiss
from weblica.recorder.explore.misses import is_safe, needs_writes
from weblica.recorder.job import RecordingJob
from weblica.recorder.plan import EXPLORING, RecordingPlan
from weblica.snapshots.format.reader import Snapshot


def live_config_for(base: Snapshot, url: str | None, options: LiveOptions) -> SessionConfig:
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
    return live_plan(manifest.start_url, options)


def extension_plan(base: Snapshot, plan: RecordingPlan, misses: list[LoggedMiss]) -> RecordingPlan:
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


def warn_unrecorded(job: RecordingJob, first_visit: int, misses: list[LoggedMiss]) -> list[str]:
    """A warning about the logged misses that the visits from `first_visit` on did not record."""
    rules = job.spool.rules
    made = [exchange.request for exchange in job.spool.exchanges() if exchange.visit >= first_visit and exchange.status]
    keys = {rules.signature(Request(request.method, request.url)).key for request in made}
    left = {
        f"{miss.method} {miss.url}"
        for miss in misses
        if rules.signature(Request(miss.method, miss.url)).key not in keys
    }
    why = "writes, other sites, what robots.txt forbids and what needs a flow's writes first are left out"
    return [f"{len(left)} of the logged requests were not recorded, such as {min(left)}: {why}."] if left else []


def warn_still_missing(extended: Snapshot, first_visit: int, misses: list[LoggedMiss]) -> list[str]:
    """A warning about the logged misses that were recorded anew, but after no fewer writes than before."""

    def is_no_gain(miss: LoggedMiss) -> bool:
        old, new = list[Counter[str]](), list[Counter[str]]()
        for entry in extended.index.with_key(extended.rules.signature(Request(miss.method, miss.url)).key):
            visit = entry.exchange.visit
            (old if visit < first_visit else new).append(Counter(extended.index.writes(visit)[: entry.state]))
        return bool(new) and all(old) and all(any(before <= writes for before in old) for writes in new)

    left = {f"{miss.method} {miss.url}" for miss in misses if is_no_gain(miss)}
    remedy = "Give a flow that makes only the writes that the agent had made, such as signing in."
    return [f"{len(left)} of the logged requests will miss again, such as {min(left)}. {remedy}"] if left else []
