"""Where a library's own default would break us."""

import asyncio
import ipaddress
import socket
import socketserver
import ssl
from datetime import UTC, datetime, timedelta
from threading import Thread

import aiohttp
import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from mitmproxy.certs import CertStore
from mitmproxy.proxy.server import TimeoutWatchdog

import weblica
from tests.support.secure_origin import self_signed
from weblica.cache.proxy.certificates import ensure_key, key_folder, trusted_authorities
from weblica.cache.proxy.protocol import ChannelConfig, Upstream
from weblica.cache.proxy.relay import Relay
from weblica.cache.proxy.server import CacheServer

SLOPPY = {
    "/name": b"200 OK\r\nX Powered By: us\r\nContent-Length: 4\r\n\r\nname",
    "/both": b"200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nboth\r\n0\r\n\r\n",
    "/none": b"204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n",
}


@pytest.mark.long
def test_six_streams_stay_open_on_one_connection(serve, record, make, tmp_path):
    async def events(request):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(f"data: {request.path[1:]}\n\n".encode())
        await asyncio.Event().wait()

    listen = "for (const name of 'abcdef') new EventSource(name).onmessage = e => document.body.append(e.data)"
    context, certificate = self_signed(tmp_path)
    site = serve({"/": f"<link rel=icon href=data:,><body><script>{listen}</script>", "*": events}, ssl=context)
    assert sorted(make(record(site, [], ca=certificate)).first[0].text) == list("abcdef")


@pytest.mark.long
def test_answers_with_sloppy_headers_record_and_replay(make, tmp_path):
    ask = f"Promise.all({list(SLOPPY)}.map(path => fetch(path).then(async r => r.status + await r.text())))"
    page = f"<link rel=icon href=data:,><body><script>{ask}.then(all => document.body.append(all))</script>"
    context, certificate = self_signed(tmp_path)

    def answer(connection, *_):
        with context.wrap_socket(connection, server_side=True) as secure:
            path = secure.recv(1 << 16).split()[1].decode()
            whole = f"200 OK\r\nContent-Type: text/html\r\nContent-Length: {len(page)}\r\n\r\n{page}".encode()
            secure.sendall(b"HTTP/1.1 " + SLOPPY.get(path, whole).replace(b"\r\n", b"\r\nConnection: close\r\n", 1))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), answer) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            url = f"https://127.0.0.1:{server.server_address[1]}"
            recorded = weblica.record(url, tmp_path / "site.wacz", flows=[{"steps": []}], ca=certificate)
        finally:
            server.shutdown()
    assert make(recorded).first[0].text == "200name,200both,204"


def test_an_idle_connection_is_not_closed(serve, tmp_path, monkeypatch):
    async def an_hour_idle(watchdog):
        await asyncio.sleep(0)
        watchdog.last_activity -= 3600
        await watch(watchdog)

    watch, origin = TimeoutWatchdog.watch, serve({"/": "Hello"})
    monkeypatch.setattr(TimeoutWatchdog, "watch", an_hour_idle)

    def ask(port):
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            connection.sendall(f"GET {origin.url}/ HTTP/1.1\r\nHost: origin\r\n\r\n".encode())
            return connection.recv(12)

    async def run():
        server = CacheServer(Upstream(), await Relay.start(), key_folder(), tmp_path)
        await server.master.running()
        try:
            return await asyncio.to_thread(ask, await server._open(ChannelConfig(origin.url, 0)))
        finally:
            await server.close_all()
            await server.master.done()

    ensure_key()
    assert asyncio.run(run()) == b"HTTP/1.1 200"


def test_a_company_s_certificate_needs_no_key_identifier(serve, tmp_path):
    store, now = CertStore.from_store(tmp_path, "company", 2048), datetime.now(UTC)
    authority, key = tmp_path / "company-ca-cert.pem", store.default_privatekey
    issuer = x509.load_pem_x509_certificate(authority.read_bytes()).subject
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "intranet")])
    draft = x509.CertificateBuilder(issuer, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    leaf = draft.add_extension(address, False).sign(key, hashes.SHA256())
    (tmp_path / "leaf.pem").write_bytes(leaf.public_bytes(serialization.Encoding.PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "leaf.pem", tmp_path / "company-ca.pem")

    async def status(url):
        async with aiohttp.ClientSession() as session, session.get(url, ssl=trusted_authorities(authority)) as answer:
            return answer.status

    assert asyncio.run(status(serve({"/": "Hello"}, ssl=context).url)) == 200
