"""The parts of HTTP that pages use, recorded from a real origin and replayed in another order."""

import gzip
import ipaddress
import itertools
import ssl
import time
import zlib
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import brotli
import pytest
import zstandard
from aiohttp import web
from cryptography import x509
from mitmproxy.certs import CertStore

from tests.support.origin import Origin, page
from tests.support.panel import missed, panel, press, presses, recording, shown
from tests.support.steps import click, goto, take
from weblica.snapshots.format.reader import Snapshot

PACKERS = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress, "deflate": zlib.compress}
FILM = bytes(48 + place % 75 for place in range(3000))
UPLOAD = "text('/upload', {method: 'POST', body: form({file: new File([new Uint8Array([255, 0, %d])], 'a.bin')})})"
RANGE = "fetch('/film', {headers: {Range: 'bytes=%s'}}).then(async (r) => r.headers.get('content-range') + ' ' + await r.text())"
RECORDED = {name: f"text('/packed/{name}')" for name in (*PACKERS, "mislabelled")} | {
    "head": RANGE % "0-999",
    "middle": RANGE % "1000-1999",
    "flaky": "text('/flaky').then(() => text('/flaky'))",
    "reset": "text('/dropped').catch(() => text('/dropped'))",
    "gone": "fetch('/gone').then(async (r) => r.status + ' ' + await r.text())",
    "latin": "fetch('/latin').then((r) => r.headers.get('x-name'))",
    "tagged": "text('/tagged').then(() => text('/tagged'))",
    "cookies": "text('/cookies').then(() => document.cookie)",
    "forget": "text('/cookies/old').then(() => document.cookie)",
    "pick": "document.cookie = 'basket=apple; Path=/basket'",
    "basket": "text('/basket')",
    "fragment": "text('/both', {headers: {'HX-Request': 'true'}})",
    "french": "text('/hello', {headers: {'Accept-Language': 'fr'}})",
    "chunk": "import('/chunk.js').then((chunk) => chunk.default)",
}
LAST = {
    "upload": UPLOAD % 128,
    "cross": "text(other + '/api', {method: 'POST', credentials: 'include', body: '{}', headers: {'X-App': 'a'}})",
    "data": "text('/both')",
}
UNRECORDED = {
    "across": RANGE % "995-1004",
    "gap": RANGE % "1995-2004",
    "whole": "text('/film')",
    "flakyOnce": "text('/flaky')",
    "resetOnce": "text('/dropped')",
    "otherUpload": UPLOAD % 129,
    "otherCross": "text(other + '/api', {method: 'POST', body: '[]', headers: {'X-App': 'a'}})",
    "german": "text('/hello', {headers: {'Accept-Language': 'de'}})",
    "otherChunk": "import('/other.js')",
}


async def break_off(request):
    response = web.StreamResponse(headers={"Content-Length": "1000"})
    await response.prepare(request)
    await response.write(b"only the beginning")
    request.transport.close()
    return response


def routes(other):
    flaky, reset = itertools.count(), itertools.count()

    def packed(request):
        name = request.path.rpartition("/")[2]
        body = PACKERS.get(name, bytes)(name.encode())
        return web.Response(body=body, headers={"Content-Encoding": name if name in PACKERS else "gzip"})

    def film(request):
        part = request.http_range
        if part.start not in (0, 1000) or part.stop != part.start + 1000:  # or the recorder would fetch the rest
            return web.Response(status=403)
        headers = {"Content-Range": f"bytes {part.start}-{part.stop - 1}/{len(FILM)}"}
        return web.Response(status=206, body=FILM[part], headers=headers)

    def latin(request):
        request.transport.write(b"HTTP/1.1 200 OK\r\nX-Name: caf\xe9\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        request.transport.close()

    def tagged(request):
        fresh = request.headers.get("If-None-Match") == '"1"'
        return web.Response(status=304 if fresh else 200, text=None if fresh else "whole", headers={"ETag": '"1"'})

    def cookies(request):
        # The server's clock is an hour ahead of the page's.
        now = time.time() + 3600
        soon, past = (formatdate(now + seconds, usegmt=True) for seconds in (600, -1))
        lines = [f"b=; Path=/; Expires={past}"] if "old" in request.path else ["a=1", f"b=2; Expires={soon}", "c=3"]
        headers = [("Date", formatdate(now, usegmt=True)), *(("Set-Cookie", line) for line in lines)]
        return web.Response(headers=headers)

    def both(request):
        if "text/html" in request.headers["Accept"]:
            return "<h1>A page</h1>"
        return web.Response(text="fragment") if "HX-Request" in request.headers else ["data"]

    def hop(request):
        if request.path == "/hop":
            return web.Response(status=301, headers={"Location": "/hop/", "Set-Cookie": "first=1; Path=/hop"})
        if "second" not in request.cookies:
            return web.Response(status=302, headers={"Location": "/hop/", "Set-Cookie": "second=q8w7e6r5t4; Path=/hop"})
        return page("<script>document.write('arrived ' + document.cookie.match(/first|second/g))</script>")

    picture = "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'/>"
    lazy = "<div style='height: 9000px'></div><img loading=lazy src=/lazy.svg><a id=end>end</a>"
    shift_jis = "<meta charset=shift_jis>日本語".encode("shift_jis")
    return {f"/packed/{name}": packed for name in (*PACKERS, "mislabelled")} | {
        "/": panel(RECORDED | LAST | UNRECORDED, f"const other = '{other}'"),
        "/film": film,
        "/flaky": lambda _: web.Response(text="good") if next(flaky) else web.Response(status=503, text="busy"),
        "/dropped": lambda request: web.Response(text="good") if next(reset) else break_off(request),
        "/latin": latin,
        "/upload": lambda _: web.Response(text="stored"),
        "/tagged": tagged,
        "/cookies": cookies,
        "/cookies/old": cookies,
        "/both": both,
        "/basket": lambda request: web.Response(text=f"holds {request.cookies.get('basket')}"),
        "/hello": lambda _: web.Response(text="bonjour"),
        "/chunk.js": lambda _: web.Response(text="export default 'chunk'", content_type="text/javascript"),
        "/hop": hop,
        "/hop/": hop,
        "/japanese": lambda _: web.Response(body=shift_jis, content_type="text/html"),
        "/pictures": f"<img srcset='/narrow.svg 400w, /wide.svg 1280w'>{lazy}",
        "/wide.svg": lambda _: web.Response(text=picture, content_type="image/svg+xml"),
    }


def cross_origin(request):
    allowed = {"Origin": request.headers["Origin"], "Credentials": "true", "Headers": "x-app"}
    headers = {f"Access-Control-Allow-{name}": value for name, value in allowed.items()}
    return web.Response(text="" if request.method == "OPTIONS" else "from afar", headers=headers)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    other = Origin({"/api": cross_origin})
    pages = [goto(path) for path in ("/both", "/hop", "/japanese", "/pictures")]
    flow = [*pages, goto("/"), *presses(*RECORDED, *LAST)]
    try:
        with recording(tmp_path_factory, routes(other.url), flow) as recorded:
            other.stop()
            yield recorded
    finally:
        other.stop()


@pytest.fixture
def env(site, make):
    return make(site, seed=1)


def test_r2_every_encoding_gives_the_page_the_same_bytes(site, env):
    for name in ("mislabelled", *reversed(PACKERS)):
        assert shown(env, name) == name
    assert [warning for warning in site.warnings if "/packed/mislabelled" in warning]


def test_r4_what_the_recording_never_fetched_is_listed(env):
    assert shown(env, "chunk") == "chunk"
    assert missed(env, "otherChunk")["url"].endswith("/other.js")
    assert take(env, goto("/pictures"))[1]["misses"] == []
    assert [miss["url"].rpartition("/")[2] for miss in take(env, click("#end"))[1]["misses"]] == ["lazy.svg"]


def test_r5_any_recorded_range_is_answered_and_a_gap_misses(env):
    assert shown(env, "across") == f"bytes 995-1004/3000 {FILM[995:1005].decode()}"
    assert {missed(env, name)["reason"] for name in ("gap", "whole")} == {"this part of the file was not recorded"}


def test_r7_a_broken_answer_does_not_hide_a_good_one(env):
    assert [shown(env, name) for name in ("gone", "resetOnce", "flakyOnce")] == ["404 no such page", "good", "good"]


def test_r8_bodies_and_headers_are_kept_as_bytes(env):
    assert take(env, goto("/japanese"))[0].text == "日本語"
    take(env, goto("/"))
    assert missed(env, "otherUpload")["differences"][0]["field"] == "form.file"
    assert [shown(env, "latin"), shown(env, "upload")] == ["café", "stored"]


def test_r9_a_revalidated_answer_is_stored_whole(site, env):
    with Snapshot(site.path) as snapshot:
        assert [e.status for e in snapshot.exchanges() if e.request.url.endswith("/tagged")] == [200, 200]
    assert shown(env, "tagged", "tagged") == "whole"


def test_m5_a_redirect_chain_ends_on_its_page_with_every_cookie(env):
    for _ in range(2):
        observation, info = take(env, goto("/hop"))
        assert (observation.text, info["misses"]) == ("arrived first,second", [])


def test_m6_m9_cookies_stay_apart_and_live_as_they_did(env):
    assert shown(env, "cookies") == "a=1; b=2; c=3"
    assert shown(env, "forget") == "a=1; c=3"


def test_a_cart_kept_in_a_cookie_is_not_shown_to_an_episode_without_it(env):
    assert {"field": "cookie.basket", "recorded": "apple", "asked": None} in missed(env, "basket")["differences"]
    assert shown(env, "pick", "basket") == "holds apple"


def test_m8_a_cross_origin_call_needs_no_recorded_preflight(env):
    assert missed(env, "otherCross")["method"] == "POST"
    assert shown(env, "upload", "cross") == "from afar"


def test_m11_one_url_answers_each_kind_of_request_in_its_own_form(env):
    assert take(env, goto("/both"))[0].text == "A page"
    take(env, goto("/"))
    assert [shown(env, name) for name in ("french", "fragment")] == ["bonjour", "fragment"]
    missed(env, "german")
    assert shown(env, "upload", "cross", "data") == '["data"]'


def test_r6_m2_https_records_and_replays_without_touching_the_origin(serve, record, make, tmp_path):
    store = CertStore.from_store(tmp_path, "authority", 2048)
    leaf = store.get_cert("127.0.0.1", [x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    (tmp_path / "leaf.pem").write_bytes(leaf.cert.to_pem())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "leaf.pem", tmp_path / "authority-ca.pem")
    plain = serve({"*": "plain"})
    scripts = {"known": "text('/known')", "unknown": "text('/unknown')", "write": "post('/unknown', {})"}
    secure = serve({"/": panel(scripts), "*": lambda request: web.Response(text=request.path)}, ssl=context)
    site = record(secure, presses("known"), stop=False, ca=tmp_path / "authority-ca-cert.pem")
    before = secure.connections
    env = make(site, seed=1)
    assert [missed(env, "unknown")["kind"], missed(env, "write")["kind"]] == ["read", "write"]
    assert press(env, "known")[0] == "/known"
    assert take(env, {"do": "goto", "url": plain.url})[1]["misses"]
    assert (secure.connections, plain.connections) == (before, 0)


def test_a_connection_that_the_origin_says_it_will_close_is_not_used_again(make):
    class Lingering(BaseHTTPRequestHandler):
        def do_GET(self):
            body = b"<script>fetch('/a').then(() => fetch('/b')).then(r => document.write(r.status))</script>"
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n"
            self.wfile.write(head % len(body) + body)
            self.connection.recv(1)  # as a server does that works on after its answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Lingering) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert make(f"http://127.0.0.1:{server.server_port}").first[0].text == "200"
        finally:
            server.shutdown()
