"""Writes small archives as other tools do."""

import base64
import gzip
import io
import json
import zipfile
from datetime import UTC, datetime

from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.importer.job import import_archives

SITE = "https://shop.example"
THEN = datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC).timestamp()
HTML, JSON = {"Content-Type": "text/html"}, {"Content-Type": "application/json"}


def date(at):
    return datetime.fromtimestamp(THEN + at, UTC).isoformat().replace("+00:00", "Z")


def address(url):
    return SITE + url if url.startswith("/") else url


def head(first, headers):
    pairs = headers.items() if isinstance(headers, dict) else headers
    return "".join([first, "\r\n", *(f"{name}: {value}\r\n" for name, value in pairs), "\r\n"]).encode("latin-1")


def record(kind, url, block, at=0, **fields):
    named = {f"WARC-{name.replace('_', '-')}": value for name, value in fields.items()}
    known = {"WARC-Type": kind, "WARC-Target-URI": address(url), "WARC-Date": date(at), "Content-Length": len(block)}
    return head("WARC/1.1", known | named) + block + b"\r\n\r\n"


def response(url, body=b"Hello", headers=HTML, status=200, kind="response", **fields):
    return record(kind, url, head(f"HTTP/1.1 {status} OK", headers) + body, **fields)


def request(url, method="GET", body=b"", headers=(), **fields):
    return record("request", url, head(f"{method} / HTTP/1.1", headers) + body, **fields)


def gzipped(*records):
    return b"".join(gzip.compress(each, mtime=0) for each in records)


def entry(url, body="Hello", headers=HTML, status=200, *, at=0, method="GET", sent=None, asked=None, **more):
    """`body` is text, bytes, or the whole `content`."""

    def listed(pairs):
        return [{"name": name, "value": value} for name, value in pairs.items()]

    if isinstance(body, bytes):
        body = {"text": base64.b64encode(body).decode(), "encoding": "base64"}
    posted = {"postData": {"mimeType": "application/json", "text": json.dumps(sent)}} if sent is not None else {}
    content = {"text": body} if isinstance(body, str) else body
    return {
        "startedDateTime": date(at),
        "request": {"method": method, "url": address(url), "headers": listed(asked or {}), **posted},
        "response": {"status": status, "headers": listed(headers), "content": content},
        **more,
    }


def har(*entries):
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, ensure_ascii=False, indent=1).encode()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def imported(folder, *contents, **options):
    """Imports files with these contents, whose names say nothing."""
    number = len(list(folder.iterdir()))
    paths = [folder / f"file-{number}-{place}" for place in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return import_archives(paths, folder / f"site-{number}.wacz", **options)


def inside(result):
    """Each exchange with its body."""
    with Snapshot(result.path) as snapshot:
        return [(exchange, read_body(snapshot, exchange.body)) for exchange in snapshot.exchanges()]


def bodies(result):
    return [body for _, body in inside(result)]
