"""What a plain client gets from the proxy. The proxy runs in this process, so that a test can look inside it."""

import asyncio
import gc
import gzip
import http.client
import socket
import ssl
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from aiohttp import web
from mitmproxy.http import HTTPFlow

from weblica.cache.proxy.certificates import certificate_path, ensure_key, key_folder
from weblica.cache.proxy.protocol import ChannelConfig, Upstream
from weblica.cache.proxy.relay import Relay
from weblica.cache.proxy.server import CacheServer
from weblica.cache.record import channel
from weblica.core.exchange import Exchange, Request
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

STARTED = datetime(2026, 1, 1, tzinfo=UTC)
TEXT = b"All work and no play. " * 50


class Site:
    """An origin with a spool. A client is a function of `get(path, headers)`, which stays on one connection."""

    def __init__(self, origin, folder):
        self.origin, self._folder = origin, folder
        manifest = Manifest(start_url=origin.url, started=STARTED, seed=1, visits=(Visit(),))
        self.spool, self._config = (
            Spool.create(folder / "spool", manifest),
            ChannelConfig(origin.url, STARTED.timestamp()),
        )

    def record(self, client):
        return self.through(replace(self._config, spool=self.spool.folder), self._getting(client))

    def replay(self, client):
        return self.through(self.packed(), self._getting(client))

    def packed(self):
        write_snapshot(self._folder / "site.wacz", self.spool)
        with Snapshot(self._folder / "site.wacz") as snapshot:
            return replace(self._config, snapshot=snapshot.path, digest=snapshot.digest)

    def through(self, config, use_port):
        async def run():
            server = CacheServer(Upstream(), await Relay.start(), key_folder(), self._folder)
            await server.master.running()
            try:
                return await asyncio.to_thread(use_port, await server._open(config))
            finally:
                await server.close_all()
                await server.master.done()

        ensure_key()
        return asyncio.run(run())

    def _getting(self, client):
        def use_port(port):
            def get(path, headers=(), read=True):
                connection.request("GET", self.origin.url + path, headers=dict(headers))
                answer = connection.getresponse()
                answer.body = answer.read() if read else None
                return answer

            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                return client(get)

        return use_port


@pytest.fixture
def site(serve, tmp_path):
    return lambda routes, **options: Site(serve(routes, **options), tmp_path)


def test_headers_agree_with_the_body_that_is_sent_and_repeated_ones_keep_their_order(site):
    headers = [("Content-Encoding", "gzip"), *(("Set-Cookie", f"{name}=1, 2") for name in "cab")]
    packed = site({"/": lambda _: web.Response(body=gzip.compress(TEXT), headers=headers)})
    live, replayed = packed.record(lambda get: get("/")), packed.replay(lambda get: get("/"))
    for answer in (live, replayed):
        assert (answer.body, answer.headers["Content-Encoding"]) == (TEXT, None)
        assert answer.headers.get_all("Set-Cookie") == ["c=1, 2", "a=1, 2", "b=1, 2"]
    assert (live.headers["Content-Length"], replayed.headers["Content-Length"]) == (None, str(len(TEXT)))


@pytest.mark.parametrize("bound", [{"MAX_PIECES": 3}, {"MAX_STREAM_BYTES": 20}], ids=["pieces", "bytes"])
def test_a_stream_is_passed_on_whole_and_stored_up_to_a_bound(site, monkeypatch, bound):
    monkeypatch.setattr(channel, *bound.copy().popitem())
    events, asked = [b"data: %d\n\n" % number for number in range(6)], asyncio.Queue()

    async def on_request(request):
        await (stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
        for event in events:
            await asked.get()
            await stream.write(event)
        return stream

    def listen(get):
        stream, heard = get("/", read=False), []
        for event in events:
            feed.origin._call(asked.put(None))  # so none is written before the last one has arrived
            heard.append(stream.read(len(event)))
        return [*heard, stream.read()]

    feed = site({"/": on_request})
    assert feed.record(listen) == [*events, b""]
    [stored] = feed.spool.exchanges()
    assert (stored.outcome, len(stored.pieces), stored.body.size) == ("cut", 3, len(b"".join(events[:3])))


def test_a_later_failure_does_not_replace_a_good_answer(site):
    statuses = iter([200, 503, 429])
    failing = site({"/": lambda _: web.Response(status=next(statuses))})
    assert failing.record(lambda get: [get("/").status for _ in range(3)]) == [200, 503, 429]
    assert failing.replay(lambda get: [get("/").status for _ in range(4)]) == [200] * 4


def test_an_imported_304_answers_only_its_own_condition(site):
    imported = site({})
    request = Request("GET", f"{imported.origin.url}/app.js", (("If-None-Match", '"1"'),))
    imported.spool.add(Exchange(request, 304, (("ETag", '"1"'),), imported.spool.add_body(b"")))
    conditions = [{}, {"If-None-Match": '"2"'}, {"If-None-Match": '"1"'}]
    answers = imported.replay(lambda get: [get("/app.js", condition) for condition in conditions])
    assert [answer.headers["X-Weblica"] or answer.status for answer in answers] == ["miss", "miss", 304]


def test_a_vary_on_cookies_and_the_user_agent_is_no_reason_to_miss(site):
    varying = site({"/": lambda _: web.Response(body=TEXT, headers={"Vary": "Cookie, User-Agent"})})
    varying.record(lambda get: get("/", {"User-Agent": "One/1", "Cookie": "sid=k3J9x7Q1m5Z8"}))
    others = [{}, {"User-Agent": "Other/2", "Cookie": "sid=p5M2w8Z4q1R7; seen=1"}]
    assert varying.replay(lambda get: [get("/", headers).body for headers in others]) == [TEXT, TEXT]


def test_replay_looks_up_no_name_and_only_who_is_told_to_trusts_its_certificate(site, monkeypatch):
    named, looked_up, resolve = site({"/": "Hello"}, host="localhost"), set(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: looked_up.add(host) or resolve(host, *a, **k))

    def get_securely(port, authority):
        context = ssl.create_default_context(cafile=authority)
        with closing(http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=60)) as connection:
            connection.set_tunnel("localhost", named.origin.port)
            connection.request("GET", "/other")
            return connection.getresponse().headers["X-Weblica"]

    def shake_hands(port):
        with pytest.raises(ssl.SSLCertVerificationError):
            get_securely(port, None)
        return get_securely(port, certificate_path())

    named.record(lambda get: get("/"))
    looked_up.remove("localhost")
    connections = named.origin.connections
    assert named.replay(lambda get: [get("/").status, get("/other").status]) == [200, 404]
    assert named.through(named.packed(), shake_hands) == "miss"
    assert "localhost" not in looked_up and named.origin.connections == connections


def test_finished_requests_do_not_pile_up_on_a_connection_that_stays_open(site):
    def flows():
        gc.collect()
        return sum(type(thing) is HTTPFlow for thing in gc.get_objects())

    def growth(get):
        before = flows()
        assert {get("/").status for _ in range(40)} == {200}
        return flows() - before

    busy = site({"/": "Hello"})
    assert busy.record(growth) <= 2 and busy.replay(growth) <= 2
