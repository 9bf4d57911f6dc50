"""Snapshots of several visits, written by hand, and episodes that ask them without a browser."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from mitmproxy import http
from mitmproxy.test import tflow

from weblica.cache.proxy.channel import make_headers
from weblica.cache.proxy.protocol import ChannelConfig, Tick
from weblica.cache.replay.channel import ReplayChannel
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Exchange, Moment, Request
from weblica.http.findings import Findings
from weblica.http.rules import Rules
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

SITE = "http://shop.test"
STARTED = datetime(2025, 1, 2, 10, tzinfo=UTC)
MISS = "(miss)"
STEP_MS = 5000


def get(path, **headers):
    """A request for a page."""
    return Request("GET", SITE + path, (("Upgrade-Insecure-Requests", "1"), *headers.items()))


def fetch(path, **headers):
    """A script's request for data."""
    return Request("GET", SITE + path, tuple(headers.items()))


def post(path, form="", **headers):
    """A form that is sent."""
    kind = "Content-Type", "application/x-www-form-urlencoded"
    return Request("POST", SITE + path, (*get(path, **headers).headers, kind), form.encode())


@dataclass(frozen=True)
class Answered:
    request: Request
    body: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    acting: bool = False
    """Whether an action caused a GET. One caused each other request."""


def redirected(request, location, **headers):
    return Answered(request, status=303, headers={"Location": location, **headers})


@dataclass(frozen=True)
class Visited:
    """Each exchange is a step of its own. The first is step 0."""

    traffic: tuple
    visit: Visit


def visit(*traffic, **facts):
    """`traffic` has an `Answered`, or a request with its body, for each exchange. `facts` are those of `Visit`."""
    return Visited(tuple(each if isinstance(each, Answered) else Answered(*each) for each in traffic), Visit(**facts))


def handmade(path, *visits, rules=(), redacted=True, **findings):
    listed = tuple(each.visit for each in visits)
    manifest = Manifest(start_url=SITE + "/", started=STARTED, seed=1, visits=listed, redacted=redacted)
    with tempfile.TemporaryDirectory() as folder:
        spool = Spool.create(Path(folder, "spool"), manifest)
        for number, each in enumerate(visits):
            for step, answered in enumerate(each.traffic):
                asked = Moment(2 * step, step, STEP_MS * step, answered.acting or answered.request.method != "GET")
                headers = tuple(({"Content-Type": "text/html"} | answered.headers).items())
                response = answered.status, headers, spool.add_body(answered.body.encode())
                spool.add(Exchange(answered.request, *response, number, asked, replace(asked, order=2 * step + 1)))
        write_snapshot(path, spool, Rules(rules, Findings(**findings)))
    return path


class Episode:
    """Asks as a browser would, one request a step. It follows no redirect and keeps no cookie."""

    def __init__(self, cache):
        config = ChannelConfig(SITE + "/", cache.started, snapshot=cache.snapshot.path, browser="exact")
        self._channel = ReplayChannel(config, cache, relay=None)

    def ask(self, *requests):
        """The last response's body, or where it redirects, or MISS. Keeps that `response` and its `report`."""
        for request in requests:
            self._channel.page = Tick(ms=self._channel.page.ms + STEP_MS)
            flow = tflow.tflow(req=http.Request.make(request.method, request.url))
            flow.request.headers, flow.request.raw_content = make_headers(request.headers), request.body
            self._channel.request(flow)
            self.response, self.report = flow.response, self._channel.take_report()
        return MISS if self.report.misses else self.response.headers.get("location") or self.response.text

    @property
    def evidence(self):
        """Why the last response was inferred, or None if it was not."""
        return next((each["evidence"] for each in self.report.inexact if each["why"] == "inferred"), None)


@contextmanager
def episode_on(path):
    with Snapshot(path) as snapshot:
        yield Episode(SnapshotCache(snapshot))


def played(path, *requests):
    """What a fresh episode gets for the last of these requests, and the evidence if that was inferred."""
    with episode_on(path) as episode:
        return episode.ask(*requests), episode.evidence
