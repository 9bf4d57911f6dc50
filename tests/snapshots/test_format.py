"""A snapshot is a WACZ that other tools accept, and its digest names its content."""

import gzip
import io
import json
import random
import subprocess
import zipfile
from datetime import UTC, datetime

import pytest
from warcio.archiveiterator import ArchiveIterator

from tests.support.paths import ROOT
from tests.support.steps import click
from weblica.core.errors import InputError
from weblica.core.exchange import Exchange, Moment, Request
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import INDEX, WARC, Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

WACZ = ROOT / ".tools/wacz/bin/wacz"
SITE = "https://shop.test"
PICTURE = random.Random(1).randbytes(50_000)
ODD_COOKIE = b"name=caf\xe9 \xc3\xa9; Path=/"
OPENING = (("Sec-Fetch-Mode", "navigate"),)
TRAFFIC = [
    (Request("GET", f"{SITE}/", OPENING), 200, "text/html", b"<h1>Shop</h1>"),
    (Request("GET", f"{SITE}/b.png"), 200, "image/png", PICTURE),
    (Request("GET", f"{SITE}/a.png?z=1&a=2"), 200, "image/png", PICTURE),
    (Request("POST", f"{SITE}/cart", (), b"item=7"), 204, "text/plain", b""),
    (Request("GET", f"{SITE}/cart", OPENING), 200, "text/html", b"<h1>Cart</h1>"),
]


def build(path, traffic=TRAFFIC, order=list, seed=1):
    manifest = Manifest(start_url=f"{SITE}/", started=datetime(2025, 1, 2, tzinfo=UTC), seed=seed, visits=(Visit(),))
    spool = Spool.create(path.with_suffix(".partial"), manifest)
    for number, (request, status, kind, body) in order(list(enumerate(traffic))):
        headers, moment = (("Content-Type", kind), ("Set-Cookie", ODD_COOKIE.decode("latin-1"))), Moment(number)
        spool.add(Exchange(request, status, headers, spool.add_body(body), 0, moment, moment))
    write_snapshot(path, spool)
    return path


@pytest.fixture
def built(tmp_path):
    return build(tmp_path / "shop.wacz")


def member(path, name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(name)


def digest(path):
    with Snapshot(path) as snapshot:
        return snapshot.digest


def test_py_wacz_accepts_built_and_recorded_snapshots(built, serve, record, tmp_path):
    if not WACZ.exists():
        pytest.skip("py-wacz is absent; `make test` installs it")

    def is_valid(path):
        return subprocess.run([WACZ, "validate", "-f", path], capture_output=True, check=False).returncode == 0

    recorded = record(serve({"/": "<a href=/é>Onward</a>", "*": "There"}), [click("a", expect="There")])
    assert is_valid(built) and is_valid(recorded.path)
    with zipfile.ZipFile(built, "a") as archive:
        archive.writestr("stray/file.txt", "unlisted")
    assert not is_valid(built)


def test_warcio_reads_every_record_with_a_good_digest(built):
    kinds, bodies = [], []
    for record in ArchiveIterator(io.BytesIO(member(built, WARC)), check_digests="raise"):
        kinds.append(record.rec_type)
        bodies.append(record.content_stream().read())
        assert record.digest_checker.passed or record.rec_type == "revisit"  # warcio checks no revisit
    assert kinds[0] == "warcinfo" and kinds[2::2] == ["request"] * 5
    assert kinds[1::2] == ["response", "response", "revisit", "response", "response"]
    assert bodies[1::2] == [b"<h1>Shop</h1>", PICTURE, b"", b"", b"<h1>Cart</h1>"] and bodies[8] == b"item=7"


def test_a_repeated_body_is_stored_once_and_its_revisit_names_the_original(built):
    heads = [record.rec_headers for record in ArchiveIterator(io.BytesIO(member(built, WARC)))]
    original, revisit = heads[3], heads[5]
    assert revisit["WARC-Refers-To-Target-URI"] == original["WARC-Target-URI"] == f"{SITE}/b.png"
    assert revisit["WARC-Payload-Digest"] == original["WARC-Payload-Digest"]
    assert gzip.decompress(member(built, WARC)).count(PICTURE) == 1
    with Snapshot(built) as snapshot:
        assert [read_body(snapshot, e.body) for e in snapshot.exchanges()] == [body for *_, body in TRAFFIC]


def test_header_bytes_outside_ascii_are_kept(built):
    assert gzip.decompress(member(built, WARC)).count(b"Set-Cookie: " + ODD_COOKIE + b"\r\n") == len(TRAFFIC)
    with Snapshot(built) as snapshot:
        assert dict(next(snapshot.exchanges()).headers)["Set-Cookie"].encode("latin-1") == ODD_COOKIE


def test_each_cdxj_line_leads_to_its_record_in_a_stored_warc(built):
    with zipfile.ZipFile(built) as archive:
        assert archive.getinfo(WARC).compress_type == zipfile.ZIP_STORED
    warc, lines = member(built, WARC), member(built, "indexes/index.cdxj").splitlines()
    assert lines == sorted(lines) and len(lines) == len(TRAFFIC)
    assert lines[1].startswith(b"test,shop)/a.png?a=2&z=1 20250102000000 ")
    for line in lines:
        place = json.loads(line.split(b" ", 2)[2])
        [head] = [r.rec_headers for r in ArchiveIterator(io.BytesIO(warc[place["offset"] :][: place["length"]]))]
        assert (head["WARC-Target-URI"], head["WARC-Payload-Digest"]) == (place["url"], place["digest"])


def test_pages_lists_what_was_opened(built):
    first, *pages = map(json.loads, member(built, "pages/pages.jsonl").splitlines())
    assert first["format"] == "json-pages-1.0"
    assert [(page["url"], page["ts"]) for page in pages] == [
        (SITE + path, "2025-01-02T00:00:00Z") for path in ("/", "/cart")
    ]


def test_the_digest_depends_on_content_alone(built, tmp_path):
    again = build(tmp_path / "again.wacz", order=reversed)
    with Snapshot(built) as snapshot:
        write_snapshot(copy := tmp_path / "copy.wacz", snapshot)
    assert digest(built) == digest(again) == digest(copy)
    other_body = build(tmp_path / "body.wacz", [*TRAFFIC[:-1], (*TRAFFIC[-1][:3], b"<h1>Cart!</h1>")])
    assert len({digest(built), digest(other_body), digest(build(tmp_path / "seed.wacz", seed=2))}) == 3


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def test_a_flipped_bit_in_a_body_is_caught_when_it_is_read(built):
    flip(built, built.read_bytes().index(PICTURE[30_000:30_016]))
    with Snapshot(built) as snapshot:
        page, picture, *_ = snapshot.exchanges()
        assert read_body(snapshot, page.body) == b"<h1>Shop</h1>"
        with pytest.raises(InputError, match="is damaged in the body"):
            read_body(snapshot, picture.body)


def test_a_flipped_bit_in_the_index_is_caught(built):
    with zipfile.ZipFile(built) as archive:
        info = archive.getinfo(INDEX)
    flip(built, info.header_offset + info.compress_size // 2)
    with Snapshot(built) as snapshot, pytest.raises(InputError, match=f"is damaged in {INDEX}"):
        list(snapshot.exchanges())
