"""The proxy's certificate authority, which is made for each user and never stored in a snapshot; and whom it trusts."""

import base64
import hashlib
import os
import re
import ssl
from contextlib import suppress
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import read_text, user_folder
from weblica.core.io.scratch import scratch_folder

_CERTIFICATE = re.compile(r"-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----([A-Za-z0-9+/=\s]*)")
_DER_START = b"\x30\x82"


def key_folder() -> Path:
    return user_folder() / "proxy"


def certificate_path() -> Path:
    """What another client must trust to use the proxy for HTTPS."""
    return key_folder() / "mitmproxy-ca-cert.pem"


def ensure_key(folder: Path | None = None) -> str:
    """Makes the key if need be. Returns its SPKI hash, by which Chromium is told to trust this key alone."""
    pin = (folder or key_folder()) / "spki"
    try:
        if not pin.exists():
            _make_key(pin.parent)
    except OSError as error:
        if not pin.exists():  # or else another process was quicker
            remedy = "Set WEBLICA_HOME to a folder that you can write to"
            raise InputError(f"Cannot make the proxy's key in {pin.parent}: {error.strerror}. {remedy}.") from None
    return pin.read_text()


def _make_key(folder: Path) -> None:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
    from mitmproxy.certs import CertStore

    folder.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder.parent) as parent:
        draft = Path(parent, "proxy")
        draft.mkdir(mode=0o700)
        key = CertStore.from_store(draft, "mitmproxy", 2048).default_privatekey.public_key()
        digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
        (draft / "spki").write_bytes(base64.b64encode(digest))
        os.rename(draft, folder)


def trusted_authorities(ca: Path | None) -> ssl.SSLContext:
    """The public authorities, and `ca` beside them."""
    import certifi

    context = ssl.create_default_context(cafile=certifi.where())
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # with it, Python 3.13 refuses certificates that the proxy takes
    try:
        if ca:
            context.load_verify_locations(cadata=read_authorities(ca))
    except ssl.SSLError:
        raise InputError(f"A certificate in {ca} is damaged. Copy or export it again.") from None
    return context


def read_authorities(ca: Path) -> str:
    """The certificates of a PEM file, without the comments, keys and indentation around them."""
    with suppress(OSError), ca.open("rb") as file:
        if file.read(2) == _DER_START:
            raise InputError(f"{ca} is not PEM. Convert it with `openssl x509 -inform der -in FILE -out ca.pem`.")
    blocks = _CERTIFICATE.findall(read_text(ca, "certificate"))
    if not blocks:
        raise InputError(f"{ca} holds no certificate. Give --ca a PEM file.")
    bodies = ["\n".join(block.split()) for block in blocks]
    return "".join(f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n" for body in bodies)
