"""Random flows against a small stateful origin, through real proxy channels but with a plain HTTP client."""

import asyncio
import http.client
import itertools
import json
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
from aiohttp import web
from hypothesis import HealthCheck, given, seed, settings, strategies as st

from weblica.cache.proxy.certificates import ensure_key, key_folder
from weblica.cache.proxy.protocol import ChannelConfig, Upstream
from weblica.cache.proxy.relay import Relay
from weblica.cache.proxy.server import CacheServer
from weblica.cache.replay.channel import ReplayChannel
from weblica.env.blocking import run_blocking
from weblica.env.runtime import Runtime
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

STARTED = datetime(2026, 1, 1, tzinfo=UTC)
FRUIT = ("apple", "pear", "plum")
READS = [("GET", "/items", ""), ("GET", "/item?name=apple", ""), ("GET", "/item?name=pear", "")]
READS += [("POST", "/graphql", json.dumps({"query": "{ items }"}))]
WRITES = [("POST", "/items", json.dumps({"name": name})) for name in FRUIT]
WRITES += [("DELETE", f"/items/{name}", "") for name in FRUIT[:2]]
FLOWS = st.lists(st.sampled_from(READS + WRITES), min_size=1, max_size=8)


def fruit_shop():
    baskets = defaultdict(list)

    async def answer(request):
        basket = baskets[request.cookies["visitor"]]
        if request.method == "DELETE":
            basket[:] = [name for name in basket if name != request.path.rpartition("/")[2]]
        elif request.method == "POST" and request.path == "/items":
            basket.append((await request.json())["name"])
        else:
            return [request.path_qs, [name for name in basket if request.query.get("name", name) == name]]
        return web.Response(text="done")

    return {"*": answer}


@contextmanager
def opened(config):
    async def start():
        async with Runtime.shared() as runtime:
            return await (await runtime.cache(Upstream())).open(config)

    channel = run_blocking(start())
    try:
        yield channel.port
    finally:
        run_blocking(channel.close())


def visit(port, url, flow, visitor):
    """The answer to each request, or None for a miss."""
    answers, connection = [], http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    for method, path, body in flow:
        connection.request(method, url + path, body or None, {"Cookie": f"visitor=v{visitor:09}"})
        response = connection.getresponse()
        text = response.read().decode()
        answers.append(None if response.getheader("X-Weblica") == "miss" else text)
    connection.close()
    return answers


def record_flows(folder, url, flows, visitors):
    """How to replay them, and for each read what the origin answered after which writes."""
    manifest = Manifest(start_url=url, started=STARTED, seed=1, visits=(Visit(),) * len(flows))
    spool, seen = Spool.create(folder / "spool", manifest), defaultdict(list)
    for number, flow in enumerate(flows):
        with opened(ChannelConfig(url, STARTED.timestamp(), spool=spool.folder, visit=number)) as port:
            for place, answer in enumerate(visit(port, url, flow, next(visitors))):
                seen[flow[place]].append(([step for step in flow[:place] if step in WRITES], answer))
    write_snapshot(folder / "site.wacz", spool)
    with Snapshot(folder / "site.wacz") as snapshot:
        return ChannelConfig(url, STARTED.timestamp(), snapshot.path, snapshot.digest), seen


def test_every_request_gets_what_the_origin_said_after_the_same_writes_or_misses(serve):
    url, visitors = serve(fruit_shop()).url, itertools.count()

    @seed(3)
    @settings(max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(FLOWS, min_size=1, max_size=3), st.lists(FLOWS, min_size=2, max_size=2), st.data())
    def holds(recorded, strays, data):
        followed = data.draw(st.sampled_from(recorded))
        prefix = followed[: data.draw(st.integers(1, len(followed)))]
        varied = [step for step in prefix for _ in range(1 if step in WRITES else data.draw(st.integers(0, 3)))]
        covered = [*recorded, varied]
        with tempfile.TemporaryDirectory() as folder:
            replay, seen = record_flows(Path(folder), url, recorded, visitors)
            for flow in [*covered, *strays, data.draw(st.permutations(followed))]:
                with opened(replay) as port:
                    answers = visit(port, url, flow, next(visitors))
                made = []
                for step, answer in zip(flow, answers, strict=True):
                    recorded_here = [said for before, said in seen.get(step, ()) if before == made]
                    assert answer in (recorded_here or [None])
                    if step in WRITES and answer is not None:
                        made.append(step)
                assert flow not in covered or None not in answers

    holds()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_m2_the_origin_is_not_reached_when_a_hook_raises(serve, tmp_path, monkeypatch, scheme):
    origin = serve(fruit_shop())
    replay, _ = record_flows(tmp_path, origin.url, [READS[:1]], itertools.count())
    before = origin.connections

    def let_through_and_fail(channel, flow):
        flow.response = None
        raise RuntimeError("a fault in the hook")

    async def ask():
        server = CacheServer(Upstream(), await Relay.start(), key_folder(), tmp_path)
        await server.master.running()
        port = await server._open(replay)
        try:
            url = origin.url.replace("http", scheme)
            return await asyncio.to_thread(visit, port, url, READS[:1], 0)
        finally:
            await server.close_all()
            await server.master.done()

    ensure_key()
    monkeypatch.setattr(ReplayChannel, "request", let_through_and_fail)
    assert "replay is closed to the network" in asyncio.run(ask())[0]
    assert origin.connections == before
