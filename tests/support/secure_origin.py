"""An HTTPS origin on loopback that speaks only HTTP/2, with a certificate of its own."""

import ipaddress
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived


def self_signed(folder):
    """A server's TLS context for 127.0.0.1, and the file of the certificate that a client must trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test origin")])
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    pem, certificate, key_file = serialization.Encoding.PEM, folder / "origin.pem", folder / "origin.key"
    certificate.write_bytes(draft.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key_file)
    return context, certificate


@contextmanager
def http2_origin(pages, folder):
    """`pages` maps a path to HTML. The server has `url`, `certificate`, `requests` and `connections`."""
    context, certificate = self_signed(folder)
    context.set_alpn_protocols(["h2"])

    def converse(socket, *_):
        server.connections += 1
        with suppress(OSError), context.wrap_socket(socket, server_side=True) as secure:
            connection = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
            connection.initiate_connection()
            while data := secure.recv(1 << 16):
                for event in connection.receive_data(data):
                    if isinstance(event, RequestReceived):
                        server.requests.append(path := dict(event.headers)[":path"])
                        head = [(":status", "200" if path in pages else "404"), ("content-type", "text/html")]
                        connection.send_headers(event.stream_id, head)
                        connection.send_data(event.stream_id, pages.get(path, "").encode(), end_stream=True)
                secure.sendall(connection.data_to_send())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), converse) as server:
        server.url, server.certificate = f"https://127.0.0.1:{server.server_address[1]}", certificate
        server.requests, server.connections, server.daemon_threads = [], 0, True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
