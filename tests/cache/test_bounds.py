"""Bodies that never end, or that unpack to far more than was sent."""

import gzip
import http.client
from contextlib import suppress

import brotli
import pytest
import zstandard
from aiohttp import web

from tests.cache.test_wire import site  # noqa: F401
from weblica.cache.record import channel
from weblica.http.content_encoding import ContentDecoder, TooLarge

MB = 1 << 20


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    monkeypatch.setattr(channel, "MAX_UNSIZED_BYTES", MB)
    monkeypatch.setattr(channel, "MAX_REQUEST_BYTES", MB)


async def endless(request):
    await (stream := web.StreamResponse()).prepare(request)
    while True:
        await stream.write(bytes(1 << 16))


def bomb(_):
    return web.Response(body=gzip.compress(bytes(8 * MB)), headers={"Content-Encoding": "gzip"})


def test_an_endless_answer_and_a_bomb_are_cut_and_a_long_download_is_not(site):  # noqa: F811
    feed = site({"/endless": endless, "/bomb": bomb, "/download": lambda _: web.Response(body=bytes(3 * MB))})
    for path in feed.origin.routes:
        with suppress(http.client.IncompleteRead):
            feed.record(lambda get, path=path: get(path))
    *cut, whole = feed.spool.exchanges()
    assert [(each.outcome, each.body.size <= MB, "past 1 MB" in each.note) for each in cut] == [("cut", True, True)] * 2
    assert (whole.outcome, whole.body.size) == ("complete", 3 * MB)


def test_an_endless_request_is_refused_and_never_reaches_the_site(site):  # noqa: F811
    sink = site({"*": "Thanks"})

    def upload(port):
        with pytest.raises(ConnectionError):
            http.client.HTTPConnection("127.0.0.1", port).request("POST", sink.origin.url, iter(lambda: bytes(MB), 0))

    sink.through(sink._config, upload)
    assert not sink.origin.requests


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("br", lambda plain: brotli.compress(plain, quality=2)),
        ("zstd", zstandard.compress),
        ("gzip, gzip", lambda plain: gzip.compress(gzip.compress(plain, 1))),
    ],
)
def test_a_chunk_is_not_unpacked_past_the_bound(coding, pack):
    packed = pack(bytes(20 * MB))
    assert len(ContentDecoder(coding, most=20 * MB).feed(packed)) == 20 * MB
    with pytest.raises(TooLarge):
        ContentDecoder(coding, most=MB).feed(packed)
