"""How a live site is reached and seen: its certificate, an upstream proxy, extra headers and the browser's profile."""

import base64
import gzip
import io
import json
import select
import socket
import socketserver
import threading
import zipfile
from contextlib import suppress

import pytest
from PIL import Image

import weblica
from tests.support.command import invoke, refusal
from tests.support.secure_origin import http2_origin, self_signed
from tests.support.steps import click, take

PAGES = {"/": "<a href=/two>Onward</a>", "/two": "<script>document.write(`secure: ${isSecureContext}`)</script>"}
FLOW = [click("a", expect="secure: true")]


def everything_in(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join((gzip.decompress if n.endswith(".gz") else bytes)(archive.read(n)) for n in archive.namelist())


def test_an_http2_origin_with_its_own_certificate_records_and_replays(tmp_path, make):
    with http2_origin(PAGES, tmp_path) as origin:
        recorded = weblica.record(origin.url, tmp_path / "h2.wacz", flows=[{"steps": FLOW}], ca=origin.certificate)
        assert recorded.check.ok and "/two" in origin.requests
        connections = origin.connections
        observation, info = take(make(recorded), click("a"))
        assert (observation.url, observation.text, info["misses"]) == (f"{origin.url}/two", "secure: true", [])
        assert origin.connections == connections


def test_without_its_certificate_the_origin_is_refused_with_the_reason(tmp_path):
    with http2_origin(PAGES, tmp_path) as origin:
        message = refusal(1, "record", origin.url, "-o", tmp_path / "h2.wacz")
    assert "self-signed certificate" in message and "--ca" in message
    assert not origin.requests and not list(tmp_path.glob("h2.wacz*"))


def test_a_file_that_is_no_certificate_is_bad_input(tmp_path, serve):
    (tmp_path / "ca.pem").write_text("hello")
    assert "holds no certificate" in refusal(2, "record", serve({}).url, "--ca", tmp_path / "ca.pem")


@pytest.fixture
def gateway():
    """A proxy that wants a password, and leads only to its `origin`."""
    credentials = b"Basic " + base64.b64encode(b"ada:s3cr@t-word")

    def converse(client, *_):
        head = client.recv(1 << 16)
        if credentials not in head:
            return client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        server.asked.append(head.split()[0].decode())
        with suppress(OSError), socket.create_connection(("127.0.0.1", server.origin.port)) as origin:
            if head.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                origin.sendall(head)
            while data := (ready := select.select([client, origin], [], [])[0][0]).recv(1 << 16):
                (origin if ready is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), converse) as server:
        server.asked, server.daemon_threads, server.place = [], True, f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_an_upstream_proxy_with_a_password_is_used_and_never_stored(secure, gateway, serve, record, tmp_path):
    context, certificate = self_signed(tmp_path)
    gateway.origin = origin = serve(PAGES, ssl=context if secure else None)
    wrong = refusal(1, "record", origin.url, "--proxy", f"ada:guess@{gateway.place}", "-o", tmp_path / "no.wacz")
    assert "proxy" in wrong and "407" in wrong and "guess" not in wrong and not origin.connections

    recorded = record(origin, FLOW, proxy=f"http://ada:s3cr%40t-word@{gateway.place}", ca=certificate)
    assert recorded.check.ok and set(gateway.asked) == {"CONNECT" if secure else "GET"}
    assert len(gateway.asked) == origin.connections
    stored = everything_in(recorded.path)
    assert b"Onward" in stored and b"s3cr" not in stored and base64.b64encode(b"ada:s3cr@t-word") not in stored


def test_a_proxy_that_is_down_is_blamed_and_not_the_site(serve, tmp_path):
    origin, proxy = serve(PAGES), serve({})
    proxy.stop()
    assert "Check --proxy" in refusal(1, "record", origin.url, "--proxy", proxy.url, "-o", tmp_path / "no.wacz")
    assert not origin.connections


def test_extra_headers_reach_the_site_and_are_never_stored(serve, tmp_path, make):
    origin = serve({"/": lambda request: "Welcome" if request.headers.get("X-Team") == "blue: 7431" else "Go away"})
    assert invoke("record", origin.url, "--header", "X-Team: blue: 7431", "-o", tmp_path / "x.wacz").exit_code == 0
    origin.stop()
    assert make(tmp_path / "x.wacz").first[0].text == "Welcome"
    assert b"blue: 7431" not in everything_in(tmp_path / "x.wacz")


def test_the_profile_of_the_recording_is_that_of_the_replay(serve, tmp_path, make):
    facts = (
        "innerWidth, (1234.5).toLocaleString(), Intl.DateTimeFormat().resolvedOptions().timeZone, localStorage.theme"
    )
    script = f"<script>document.write([{facts}].join(' '))</script>"
    origin = serve({"/": lambda asked: f"{asked.headers['Accept-Language'][:5]} {asked.cookies['unit']} {script}"})
    cookie = {"name": "unit", "value": "kg", "domain": "127.0.0.1", "path": "/"}
    storage = {"origin": origin.url, "localStorage": [{"name": "theme", "value": "dark"}]}
    (state := tmp_path / "state.json").write_text(json.dumps({"cookies": [cookie], "origins": [storage]}))
    profile = "--viewport", "600x400", "--locale", "de-DE", "--timezone", "Asia/Tokyo", "--storage-state", state
    assert invoke("record", origin.url, *profile, "-o", tmp_path / "de.wacz").exit_code == 0
    origin.stop()
    observation, _ = make(tmp_path / "de.wacz").first
    assert observation.text == "de-DE kg 600 1.234,5 Asia/Tokyo dark"
    assert Image.open(io.BytesIO(observation.screenshot)).size == (600, 400)
