"""Builds small snapshots, and tampers with them as a skilled forger would: with every hash made good again."""

import hashlib
import json
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from tests.support.paths import ROOT
from weblica.core.exchange import Exchange, Moment, Request
from weblica.http.rules import Rules
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import INDEX, MANIFEST, RULES, WARC
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

STORED = ROOT / "tests" / "stored" / "snapshot-1.wacz"
SITE = "http://shop.test"
STARTED = datetime(2025, 1, 2, 10, tzinfo=UTC)


def page(path, body, site=SITE):
    return Request("GET", site + path, (("Upgrade-Insecure-Requests", "1"),)), "text/html", body


def data(path, body, kind="application/json", site=SITE):
    return Request("GET", site + path), kind, body


def post(path, sent, body=b"done", site=SITE):
    return Request("POST", site + path, (), sent), "text/plain", body


def build(path, *traffic, rules=(), **manifest):
    """One visit, from a request, a type and a body for each exchange."""
    given = {"start_url": traffic[0][0].url, "started": STARTED, "seed": 1, "visits": (Visit(),), "redacted": True}
    with tempfile.TemporaryDirectory() as folder:
        spool = Spool.create(Path(folder, "spool"), Manifest(**given | manifest))
        for number, (request, kind, body) in enumerate(traffic):
            moment, body = Moment(number, acting=number > 0), body.encode() if isinstance(body, str) else body
            spool.add(Exchange(request, 200, (("Content-Type", kind),), spool.add_body(body), 0, moment, moment))
        write_snapshot(path, spool, Rules(rules))
    return path


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content, zipfile.ZIP_STORED if name == WARC else zipfile.ZIP_DEFLATED, 1)
    return path


def resealed(files, **description):
    """With the hashes of datapackage.json and of its seal made good."""
    listed = [
        {"name": Path(name).name, "path": name, "hash": _hash(content), "bytes": len(content)}
        for name, content in files.items()
        if not name.startswith("datapackage")
    ]
    package = json.dumps(json.loads(files["datapackage.json"]) | {"resources": listed, **description}).encode()
    seal = json.dumps({"path": "datapackage.json", "hash": _hash(package)}).encode()
    return files | {"datapackage.json": package, "datapackage-digest.json": seal}


def with_sql(files, script, *values):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(files[INDEX])
        database.execute(script, values) if values else database.executescript(script)
        database.commit()
        return files | {INDEX: database.serialize()}


def entries(files):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(files[INDEX])
        return {number: json.loads(text) for number, text in database.execute("select id, entry from entries")}


def digest_of(files):
    """As docs/formats.md defines it."""
    exchanges = (entry["exchange"] for entry in entries(files).values())
    texts = (
        json.dumps(exchange, separators=(",", ":"), ensure_ascii=False).encode()
        for exchange in exchanges
        if exchange["request"]["method"] != "SEND"
    )
    return hashlib.sha256(files[MANIFEST] + files[RULES] + b"".join(texts)).hexdigest()


def flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def _hash(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
