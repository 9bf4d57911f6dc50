"""Looks for secrets in files, whatever they are packed in and however they are spelled. It shares no code with redaction."""

import base64
import gzip
import html
import io
import re
import sqlite3
import stat
import zipfile
import zlib
from contextlib import closing, suppress
from urllib.parse import unquote, unquote_plus

DEEPEST = 5


def leaks(folders, secrets):
    """(name of the secret, file) for each of `secrets` that a file, or its name, holds."""
    found = set()
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        text = "\n".join(readings(b"\n".join([bytes(path), *unpacked(path.read_bytes())]))).lower()
        found |= {(name, str(path)) for name, secret in secrets.items() if secret.lower() in text}
    return sorted(found)


def is_private(path):
    return not stat.S_IMODE(path.stat().st_mode) & 0o077


def unpacked(data, depth=0):
    yield data
    for part in parts(data) if depth < DEEPEST else ():
        yield from unpacked(part, depth + 1)


def parts(data):
    if data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.read, archive.namelist())
    elif data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
    elif data.startswith(b"SQLite format 3"):
        yield from cells(data)
    elif data.startswith(b"\x78"):
        with suppress(zlib.error):
            yield zlib.decompress(data)
    elif not data.startswith(b"\x89PNG"):
        for run in set(re.findall(rb"(?:H4sI|eJ|eN)[\w+/-]{16,}", data)):  # packed, and then in base64
            with suppress(zlib.error):
                yield zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(from_base64(run))


def cells(data):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(data[:18] + b"\1\1" + data[20:])  # one in WAL mode cannot be opened in memory
        database.text_factory = bytes
        for (table,) in database.execute("select name from sqlite_master where type = 'table'").fetchall():
            for row in database.execute(f'select * from "{table.decode()}"'):
                yield from (cell for cell in row if isinstance(cell, bytes))


def readings(data):
    runs = set(re.findall(rb"[\w+/-]{12,}", data))
    decoded = [from_base64(run[skip:]) for run in runs for skip in range(4)]
    text = b"\n".join([data, *decoded]).decode("utf-8", "replace")
    for _ in range(3):
        yield text
        yield unquote_plus(text)
        text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)
        text = html.unescape(unquote(re.sub(r"\\([\"/\\])", r"\1", text)))


def from_base64(run):
    return base64.urlsafe_b64decode(run[: len(run) - (len(run) % 4 == 1)] + b"==")
