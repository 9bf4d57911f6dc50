"""What `export` writes, warcio and Playwright read, and `import` gets every byte back from."""

import base64
import gzip
import json
import random
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import brotli
import pytest
import zstandard
from aiohttp import web
from hypothesis import given, settings, strategies as st
from playwright.sync_api import sync_playwright
from warcio.archiveiterator import ArchiveIterator

from tests.support.command import invoke, refusal
from tests.support.forging import SITE, STORED, build, data, page
from tests.support.steps import click
from weblica.browser.process.find import find_browser
from weblica.core.io.files import creating
from weblica.snapshots.exporter import export
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.importer.job import import_archives
from weblica.snapshots.verify import verify

BYTES = bytes(range(256))
HOME = """<a href=/old>old</a><button onclick="run()">run</button><p id=out></p><script>
const bytes = async (...request) => new Uint8Array(await (await fetch(...request)).arrayBuffer());
const run = async () => {
  const echoes = [1, 2].map(n => bytes('/echo', {method: 'POST', body: new Uint8Array([255, n])}));
  out.textContent = `got ${(await bytes('/bytes')).reduce((a, b) => a + b)} ${(await Promise.all(echoes)).join(' ')}`;
};
const socket = new WebSocket(`ws://${location.host}/talk`);
socket.onopen = () => { socket.send('héllo'); socket.send(new Uint8Array([0, 255])); };</script>"""


def site():
    async def echo(request):
        return web.Response(body=(await request.read())[::-1])

    async def talk(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            await socket.send_str(f"heard {len(message.data)}")
        return socket

    latin = {"Content-Type": "text/html; charset=iso-8859-1"}
    return {
        "/": HOME,
        "/echo": echo,
        "/talk": talk,
        "/bytes": lambda _: web.Response(body=gzip.compress(BYTES), headers={"Content-Encoding": "gzip"}),
        "/old": lambda _: web.Response(status=302, headers={"Location": "/new"}),
        "/new": lambda _: web.Response(body="<h1>Café</h1>".encode("latin-1"), headers=latin),
    }


def test_playwright_replays_the_har_and_it_has_the_frames(serve, record, tmp_path):
    origin = serve(site())
    recorded = record(origin, [click("button", "got 32640 1,255 2,255"), click("a", "Café")], stop=False)
    origin.routes.clear()  # it stays up, since Playwright lets the socket through
    har = tmp_path / "site.HAR"
    assert invoke("export", recorded.path, "-o", har).exit_code == 0

    def browse():
        with sync_playwright() as playwright:
            tab = playwright.chromium.launch(executable_path=find_browser(headed=False)).new_page()
            tab.route_from_har(har, not_found="abort")
            tab.goto(origin.url)
            tab.click("button")
            got = tab.inner_text("#out:not(:empty)")
            tab.click("a")
            return got, tab.inner_text("h1"), tab.url

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(browse).result() == ("got 32640 1,255 2,255", "Café", f"{origin.url}/new")
    [socket] = [entry for entry in json.loads(har.read_text())["log"]["entries"] if "_webSocketMessages" in entry]
    assert socket["request"]["url"] == f"ws://127.0.0.1:{origin.port}/talk"
    assert sorted((frame["type"], frame["opcode"], frame["data"]) for frame in socket["_webSocketMessages"]) == [
        ("receive", 1, "heard 2"),
        ("receive", 1, "heard 5"),
        ("send", 1, "héllo"),
        ("send", 2, "AP8="),
    ]
    import_archives([har], again := tmp_path / "again.wacz", keep_secrets=True)
    assert contents(again) == contents(recorded.path)


@pytest.mark.parametrize("name", ["out.warc", "out.warc.gz"])
def test_warcio_reads_the_warc(name, tmp_path):
    assert export(STORED, tmp_path / name).responses == 5
    with (tmp_path / name).open("rb") as file:
        assert file.peek().startswith(b"\x1f\x8b" if name.endswith("gz") else b"WARC/1.1")
        records = ArchiveIterator(file, check_digests="raise")
        bodies = [record.content_stream().read() for record in records if record.rec_type == "response"]
    assert sorted(bodies) == sorted(body for *_, body in contents(STORED))


def test_a_large_body_is_streamed_into_the_har(tmp_path):
    film = random.Random(1).randbytes((5 << 20) + 1)
    export(build(tmp_path / "film.wacz", page("/", "é"), data("/film", film)), har := tmp_path / "film.har")
    _, entry = json.loads(har.read_text())["log"]["entries"]
    assert base64.b64decode(entry["response"]["content"]["text"]) == film


def test_names_and_what_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [json.loads(invoke("export", STORED, "--json").stdout)["path"] for _ in range(2)]
    assert names == ["snapshot-1.warc.gz", "snapshot-1-2.warc.gz"]
    assert verify(export(STORED, "copy.wacz").path) == verify(STORED)
    assert "exists already" in refusal(2, "export", STORED, "-o", "copy.wacz")
    assert ".warc, .warc.gz, .har, .wacz" in refusal(2, "export", STORED, "-o", "out.zip")
    assert "does not exist" in refusal(2, "export", STORED, "-o", "absent/out.har")
    with pytest.raises(ValueError, match="exists already"), creating(Path("raced")) as temporary:
        temporary.write_text("mine")
        Path("raced").write_text("theirs")
    assert Path("raced").read_text() == "theirs" and len(list(tmp_path.iterdir())) == 4


def contents(path):
    with Snapshot(path) as snapshot:
        return sorted(
            (e.request.method, e.request.url, e.request.body, e.status, read_body(snapshot, e.body))
            for e in snapshot.exchanges()
        )


ENCODERS = {"gzip": gzip.compress, "GZIP": gzip.compress, "deflate": zlib.compress, "br": brotli.compress}
ENCODERS |= {"zstd": zstandard.compress, "identity": bytes, "x-unknown": bytes, "": bytes}
TRAPS = [
    b"",
    b"\r\n\r\n",
    b"3\r\nabc\r\n0\r\n\r\n",
    gzip.compress(b"inner", mtime=0),
    b"\xef\xbb\xbfa",
    b"WARC/1.1\r\n",
]
BODIES = st.one_of(
    st.binary(max_size=200),
    st.sampled_from([*TRAPS, BYTES, b'{"token": "k3j9x7q1z8w2", "password": "hunter22"}']),
    st.builds(str.encode, st.text(max_size=40), st.sampled_from(["utf-8", "utf-16", "gb18030"])),
)
TYPES = ["text/html", "text/html; charset=utf-8", "text/plain;charset=UTF-16", "application/json", "image/png", ""]
TYPES += ["text/css; charset=iso-8859-1", "application/x-www-form-urlencoded", "text/event-stream"]
ODD_HEADERS = st.lists(
    st.tuples(
        st.sampled_from([b"Set-Cookie", b"set-cookie", b"X-Odd", b"Location", b"ETag", b"Content-Length"]),
        st.binary(max_size=20).map(lambda value: value.translate(None, b"\r\n")),
    ),
    max_size=4,
)
ANSWERS = st.tuples(
    st.sampled_from([200, 200, 201, 302, 404, 500]),
    st.sampled_from(TYPES),
    ODD_HEADERS,
    BODIES,
    st.sampled_from(list(ENCODERS)),
    st.booleans(),
    st.none() | BODIES,
)


def warc_of(answers):
    """Written by hand, so that no library tidies it."""

    def record(kind, url, block):
        head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nWARC-Date: 2025-01-02T10:00:00Z\r\n"
        head += f"Content-Type: application/http; msgtype={kind}\r\nContent-Length: {len(block)}\r\n\r\n"
        return head.encode() + block + b"\r\n\r\n"

    for number, (status, kind, odd, body, coding, chunked, sent) in enumerate(answers):
        wire, headers = ENCODERS[coding](body), [(b"Content-Type", kind.encode()), *odd]
        headers += [(b"Content-Encoding", coding.encode())] * bool(coding)
        if chunked:
            wire = b"%x\r\n%b\r\n" % (len(wire), wire) * bool(wire) + b"0\r\n\r\n"
            headers.append((b"Transfer-Encoding", b"chunked"))
        asked = (
            f"{'GET' if sent is None else 'POST'} /{number} HTTP/1.1\r\nHost: shop.test\r\nContent-Type: {kind}\r\n\r\n"
        )
        yield record("request", f"{SITE}/{number}", asked.encode() + (sent or b""))
        head = b"HTTP/1.1 %d X\r\n%b\r\n" % (status, b"".join(b"%b: %b\r\n" % pair for pair in headers))
        yield record("response", f"{SITE}/{number}", head + wire)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(ANSWERS, min_size=1, max_size=6))
def test_import_export_and_import_keep_every_body(answers):
    answers = [(200, "text/html", [], b"<h1>Shop</h1>", "", False, None), *answers]
    due = [
        ("GET" if sent is None else "POST", f"{SITE}/{number}", sent or b"", status, body)
        for number, (status, _, _, body, _, _, sent) in enumerate(answers)
    ]
    with tempfile.TemporaryDirectory() as name:
        (source := Path(name, "source.warc")).write_bytes(b"".join(warc_of(answers)))
        import_archives([source], first := Path(name, "first.wacz"), keep_secrets=True)
        assert contents(first) == sorted(due)
        for suffix in ("warc", "warc.gz", "har"):
            exported = export(first, Path(name, f"out.{suffix}")).path
            import_archives([exported], second := Path(name, f"{suffix}.wacz"), keep_secrets=True)
            assert contents(second) == sorted(due), suffix
