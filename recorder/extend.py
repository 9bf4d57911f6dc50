"""`record --into`: plans the visits that extend a snapshot, and warns of the logged misses that remain."""

from collections import Counter
from dataclasses import replace

from weblica.core.errors import InputError
from weblica.core.exchange import Request
from weblica.core.urls import origin_of, web_url
from weblica.env.make import LiveOptions, live_plan
from weblica.env.session import SessionConfig
from weblica.env.web.miss_log import LoggedMiss
from weblica.http.rules import Rules
from weblica.recorder.explore.misses import is_safe, needs_writes
from weblica.recorder.job import RecordingJob
from weblica.recorder.plan import EXPLORING, RecordingPlan
from weblica.snapshots.format.reader import Snapshot


def live_config_for(base: Snapshot, url: str | None, options: LiveOptions) -> SessionConfig:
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
    return live_plan(manifest.start_url, options)


def extension_plan(base: Snapshot, plan: RecordingPlan, misses: list[LoggedMiss]) -> RecordingPlan:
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


def warn_unrecorded(job: RecordingJob, first_visit: int, misses: list[LoggedMiss]) -> list[str]:
    """A warning, if the visits from `first_visit` on did not record some of the logged misses."""
    rules = job.spool.rules
    new = [exchange for exchange in job.spool.exchanges() if exchange.visit >= first_visit and exchange.status]
    keys = {_key(rules, exchange.request) for exchange in new}
    left = {f"{miss.method} {miss.url}" for miss in misses if _key(rules, miss) not in keys}
    why = "writes, other sites, what robots.txt forbids and what needs a flow's writes first are left out"
    return [f"{len(left)} of the logged requests were not recorded, such as {min(left)}: {why}."] if left else []


def _key(rules: Rules, request: Request | LoggedMiss) -> str:
    return rules.signature(Request(request.method, request.url)).key


def warn_still_missing(extended: Snapshot, first_visit: int, misses: list[LoggedMiss]) -> list[str]:
    """A warning, if some logged misses were recorded again, but after no fewer writes than before."""

    def is_no_gain(miss: LoggedMiss) -> bool:
        old: list[Counter[str]] = []
        new: list[Counter[str]] = []
        for entry in extended.index.with_key(_key(extended.rules, miss)):
            visit = entry.exchange.visit
            states = old if visit < first_visit else new
            states.append(Counter(extended.index.writes(visit)[: entry.state]))
        return bool(new) and all(old) and all(any(before <= writes for before in old) for writes in new)

    left = {f"{miss.method} {miss.url}" for miss in misses if is_no_gain(miss)}
    remedy = "Give a flow that makes only the writes that the agent had made, such as signing in."
    return [f"{len(left)} of the logged requests will miss again, such as {min(left)}. {remedy}"] if left else []
