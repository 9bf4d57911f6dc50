"""Each format is read as its writers really write it."""

import base64
import csv
import gzip
import hashlib
import io
import json
import os
import subprocess
import zipfile
import zlib

import brotli
import pytest
import zstandard
from hypothesis import given, settings, strategies as st

from tests.support.command import WEBLICA, invoke, refusal
from tests.support.foreign import (
    HTML,
    JSON,
    SITE,
    THEN,
    bodies,
    entry,
    gzipped,
    har,
    imported,
    inside,
    record,
    request,
    response,
    zipped,
)
from weblica.core.errors import InputError
from weblica.core.exchange import header
from weblica.snapshots.exporter import export
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.importer import har as har_reader
from weblica.snapshots.importer.job import import_archives
from weblica.snapshots.summary import summary

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}
TOKEN, PASSWORD = "Zk3q9Xv27LmP0aR8tYw4Bc", "correct horse 77!"
SIGNED_IN = [
    entry("/", "<p>Café", asked={"Cookie": f"session={TOKEN}; theme=dark"}),
    entry("/login", json.dumps({"token": TOKEN[::-1]}), JSON, at=1, method="POST", sent={"password": PASSWORD}),
    entry("/me", "{}", JSON | {"Set-Cookie": f"sid={TOKEN.swapcase()}"}, at=2),
]


def test_every_outside_archive_gives_its_responses(shared, tmp_path):
    with (shared / "archives/SOURCES.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["responses"]]
    assert len(rows) > 20
    for row in rows:
        result = import_archives(shared / "archives" / row["file"], tmp_path / f"{row['file']}.wacz")
        orphans = sum(number for reason, number in result.skipped.items() if "revisit" in reason)
        assert (result.responses, result.revisits) == (int(row["responses"]), int(row["revisits"])), row["file"]
        assert not any("cannot be read" in warning or "digest" in warning for warning in result.warnings), row["file"]
        with Snapshot(result.path) as snapshot:
            assert summary(snapshot)["responses"] == result.stored == result.responses + result.revisits - orphans


def test_requests_find_their_responses_in_every_style(tmp_path):
    def post(text, **fields):
        return request("/api", "POST", text, **fields)

    styles = [
        [response("/api", b"1", Record_ID="<a>"), response("/api", b"2", Record_ID="<b>")]
        + [post(b"1", Concurrent_To="<a>"), post(b"2", Concurrent_To="<b>")],
        [post(b"1", Record_ID="<a>"), post(b"2", Record_ID="<b>")]
        + [response("/api", b"1", Concurrent_To="<a>"), response("/api", b"2", Concurrent_To="<b>")],
        [post(b"never answered"), post(b"1"), response("/api", b"1"), post(b"2"), response("/api", b"2")],
        [response("/api", b"1"), post(b"1", Concurrent_To="<nowhere>"), response("/api", b"2"), post(b"2")],
    ]
    for records in styles:
        pairs = [(exchange.request.body, body) for exchange, body in inside(imported(tmp_path, b"".join(records)))]
        assert pairs == [(b"1", b"1"), (b"2", b"2")]


def test_a_revisit_finds_its_original_in_a_later_file(tmp_path):
    digest = hashlib.sha1(packed := gzip.compress(b"Shared")).digest()
    revisits = [
        response("/copy", b"", HTML, 404, "revisit", Payload_Digest=f"sha-1:{digest.hex()}", Truncated="length"),
        record("revisit", "/first", b"", Profile="http://netpreserve.org/warc/1.1/revisit/server-not-modified"),
        response("/lost", b"", kind="revisit", Payload_Digest="sha1:" + "A" * 32),
    ]
    label = f"sha1:{base64.b32encode(digest).decode()}"
    original = response("/first", packed, {"Content-Encoding": "gzip"}, at=-9, Payload_Digest=label)
    result = imported(tmp_path, gzipped(*revisits), original)
    assert [(e.status, body) for e, body in inside(result)] == [(200, b"Shared"), (404, b"Shared"), (200, b"Shared")]
    assert result.skipped == {"it is a revisit whose original is in none of the files": 1} and not result.warnings


ODD_HEADERS = st.lists(
    st.tuples(
        st.sampled_from(["X-Odd", "x-odd", "Link", "Content-Type"]),
        st.text(st.characters(min_codepoint=33, max_codepoint=255, exclude_characters="\x7f"), min_size=1, max_size=20),
    ),
    max_size=3,
)
BODIES = st.binary(max_size=200) | st.text().map(str.encode) | st.sampled_from([b"1\r\nx\r\n0\r\n\r\n", b"\r\n\r\n"])
SENDINGS = st.tuples(BODIES, ODD_HEADERS, st.lists(st.sampled_from(sorted(PACKERS)), max_size=2), st.booleans())


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(SENDINGS, min_size=1, max_size=4), st.sampled_from([".warc", ".warc.gz", ".har"]))
def test_import_export_import_keeps_every_body(tmp_path_factory, sendings, suffix):
    folder, records = tmp_path_factory.mktemp("trip"), []
    for number, (body, headers, codings, chunked) in enumerate(sendings):
        wire = body
        for coding in codings:
            wire = PACKERS[coding](wire)
        if chunked:
            wire = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (wire[:3], wire[3:]) if part) + b"0\r\n\r\n"
        labels = [("Content-Encoding", ", ".join(codings))] * bool(codings) + [
            ("Transfer-Encoding", "Chunked")
        ] * chunked
        records += [response(f"/{number}", wire, headers + labels, at=number), request(f"/{number}", "PUT", body)]
    first = imported(folder, gzipped(*records), keep_secrets=True)
    assert [exchange.headers for exchange, _ in inside(first)] == [tuple(sending[1]) for sending in sendings]
    second = import_archives(export(first.path, folder / f"out{suffix}").path, folder / "2.wacz", keep_secrets=True)
    for result in (first, second):
        assert [(e.request.body, body) for e, body in inside(result)] == [(sent[0], sent[0]) for sent in sendings]


@pytest.mark.parametrize("coding", sorted(PACKERS))
def test_headers_that_lie_about_a_body_are_dropped(tmp_path, coding):
    lies = {"Content-Encoding": coding, "Transfer-Encoding": "chunked", "Content-Length": "3"}
    [(exchange, body)] = inside(imported(tmp_path, response("/", b"face\r\nPlain all along", lies)))
    assert (body, exchange.headers) == (b"face\r\nPlain all along", (("Content-Length", "21"),))


def test_a_gzip_body_may_end_in_junk_but_not_early(tmp_path):
    packed, label = gzip.compress(b"Whole" * 50), {"Content-Encoding": "gzip"}
    result = imported(tmp_path, response("/a", packed + b"\n<!-- -->", label) + response("/b", packed[:-12], label))
    assert [exchange.outcome for exchange, _ in inside(result)] == ["complete", "cut"]
    assert bodies(result)[0] == b"Whole" * 50 and f"{SITE}/b will be a miss" in result.warnings[0]


def test_addresses_become_what_a_browser_asks_for(tmp_path):
    urls = ["HTTPS://me:pw@Shop.Example:443?a=1#top", "http://bücher.example:8080/é b", "data:text/plain,hi"]
    result = imported(tmp_path, har(*map(entry, urls)))
    expected = [f"{SITE}/?a=1", "http://xn--bcher-kva.example:8080/%C3%A9%20b"]
    assert [exchange.request.url for exchange, _ in inside(result)] == expected
    assert result.skipped == {"it is not a web address": 1}


def test_har_content_is_taken_for_what_it_is(tmp_path):
    latin = {"Content-Type": "text/html; charset=iso-8859-1", "Content-Encoding": "br", "Set-Cookie": "a=1\nb=2"}
    entries = [entry("/", "Café", latin), entry("/cached", "Kept", status=304), entry("/empty", {"size": 0})]
    result = imported(tmp_path, har(*entries, entry("/unsaved", {"size": 9}), entry("/failed", {}, status=-1)))
    (page, text), (cached, _), (empty, _), (unsaved, _) = inside(result)
    assert text == "Café".encode()
    assert page.headers == (("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Content-Type", "text/html; charset=utf-8"))
    assert (cached.status, empty.outcome, unsaved.outcome) == (200, "complete", "cut")
    assert (result.responses, result.skipped) == (4, {"no response came": 1})


def test_packages_are_opened_whatever_they_hold(tmp_path):
    inner = zipped({"archive/a.warc.gz": gzipped(response("/"), response("/main", b"Main", at=5))})
    described = {"profile": "multi-wacz-package", "mainPageUrl": f"{SITE}/main#part"}
    multi = imported(tmp_path, zipped({"one.wacz": inner, "datapackage.json": json.dumps(described)}))
    assert (bodies(multi), multi.start_url) == ([b"Hello", b"Main"], f"{SITE}/main#part")
    playwright = zipped({"har.har": har(entry("/", {"_file": "1.html"})), "1.html": b"Attached"})
    assert bodies(imported(tmp_path, playwright)) == [b"Attached"]
    assert bodies(imported(tmp_path, gzip.compress(har(entry("/"))))) == [b"Hello"]
    download = response("/site.wacz", own := (tmp_path / multi.path).read_bytes(), {})
    assert bodies(imported(tmp_path, download, keep_secrets=True)) == [own]


def test_a_snapshot_imports_as_itself_and_beside_others(tmp_path):
    first = imported(tmp_path, har(*SIGNED_IN))
    own = (tmp_path / first.path).read_bytes()
    assert imported(tmp_path, own).digest == first.digest
    both = imported(tmp_path, own, response("/more", b"More"))
    assert [exchange.visit for exchange, _ in inside(both)] == [0, 0, 0, 1]
    with Snapshot(both.path) as snapshot:
        assert snapshot.manifest.parents == (first.digest,)


@pytest.mark.parametrize("suffix", [".har", ".warc"])
def test_a_body_that_is_not_all_there_stays_a_miss_after_an_export(tmp_path, suffix):
    first = imported(
        tmp_path, har(entry("/"), entry("/unsaved", {"size": 9})), response("/part", at=1, Truncated="time")
    )
    exported = export(first.path, tmp_path / f"out{suffix}")
    second = import_archives(exported.path, tmp_path / "second.wacz")
    assert [(e.outcome, body) for e, body in inside(second)] == [
        ("complete", b"Hello"),
        ("cut", b""),
        ("cut", b"Hello"),
    ]
    assert "cut short (2)" in exported.warnings[0]


def test_a_one_off_before_the_site_is_not_its_start_page(tmp_path):
    def start(*first, asked=None, page=HTML):
        assets = (entry(f"/{number}.png", "", {}, at=2) for number in range(9))
        return imported(tmp_path, har(*first, entry("/", "", page, at=1, asked=asked), *assets)).start_url

    other = entry(elsewhere := "https://search.test/")
    assert start(other) == start(other, asked={"Referer": elsewhere, "Sec-Fetch-Dest": "document"}) == f"{SITE}/"
    assert start(other, entry(f"{elsewhere}more")) == elsewhere
    assert start(other, page=JSON) == start(other, asked={"Referer": elsewhere}) == elsewhere  # its assets, its frame


def test_the_start_page_is_found_or_chosen(tmp_path):
    frame = entry("/frame", asked={"Sec-Fetch-Dest": "iframe"}, at=2)
    others = [entry("/a.css", "", {}), entry("/old", "", {"Location": "/home"}, 301, at=1), frame]
    content = har(entry("/later", at=7200), entry("/home", at=3), *others)
    with Snapshot(imported(tmp_path, content).path) as snapshot:
        assert (snapshot.manifest.start_url, snapshot.manifest.started.timestamp()) == (f"{SITE}/home", THEN)
    for start in ("/later", "shop.example/later"):
        with Snapshot(imported(tmp_path, content, start=start).path) as snapshot:
            assert (snapshot.manifest.start_url, snapshot.manifest.started.timestamp()) == (
                f"{SITE}/later",
                THEN + 7200,
            )
    with pytest.raises(InputError, match=f"/absent is in none of the archives.*{SITE}/home"):
        imported(tmp_path, content, start="/absent")


def test_secrets_are_replaced_and_their_values_do_not_reach_the_digest(tmp_path):
    result = imported(tmp_path, content := har(*SIGNED_IN))
    with zipfile.ZipFile(result.path) as package:
        members = [package.read(name) for name in package.namelist()]
    everything = b"".join(gzip.decompress(each) if each[:2] == b"\x1f\x8b" else each for each in members)
    everything += b"".join(exchange.request.body for exchange, _ in inside(result))
    assert not [secret for secret in (TOKEN, TOKEN[::-1], TOKEN.swapcase(), PASSWORD) if secret.encode() in everything]
    other = content.replace(TOKEN.encode(), b"Ab1cD2eF3gH4iJ5kL6mN7o").replace(b"horse", b"zebra crossing")
    assert imported(tmp_path, other).digest == result.digest
    assert TOKEN in header(inside(imported(tmp_path, content, keep_secrets=True))[0][0].request.headers, "cookie")


def test_the_digest_depends_on_content_alone(tmp_path):
    text = har(*SIGNED_IN).decode()
    savings = [text.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")]
    savings += [f"\r\n {text}\n".replace("\n", "\r\n").encode(), json.dumps(json.loads(text), sort_keys=True).encode()]
    digests = {imported(tmp_path, saved).digest for saved in savings}
    (tmp_path / "other name.json").write_text(text)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONHASHSEED": "7"}}
    printed = subprocess.check_output([*WEBLICA, "import", "other name.json", "--json"], **elsewhere)
    assert digests == {json.loads(printed)["digest"]}
    one, two = response("/one"), response("/two", at=5)
    assert imported(tmp_path, one, two).digest == imported(tmp_path, gzipped(two), one).digest
    with pytest.raises(InputError, match="Save it as UTF-8"):
        imported(tmp_path, text.encode("cp1252"))


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(JSON_VALUES, max_size=4), st.integers(1, 9), st.sampled_from(["utf-8", "utf-16"]), st.booleans())
def test_json_does_not_depend_on_where_a_read_ends(values, size, encoding, escaped):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(har_reader, "CHUNK_BYTES", size)
        stream = har_reader.JsonStream(io.BytesIO(json.dumps(values, ensure_ascii=escaped).encode(encoding)))
        assert list(stream.values()) == values


def test_the_command_picks_a_name_and_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.wacz").write_bytes(foreign := zipped({"archive/a.warc": response("/") + response("dns:shop")}))
    said = invoke("import", "shop.wacz").stdout
    assert "Saved shop-2.wacz: 1 response" in said and "Skipped 1 record: it is not a web address." in said
    assert "shop-2" in invoke("ls").stdout
    assert "exists already" in refusal(2, "import", "shop.wacz", "-o", "shop.wacz")
    assert "absent.har does not exist" in refusal(2, "import", "absent.har")
    assert (tmp_path / "shop.wacz").read_bytes() == foreign
    assert sorted(os.listdir()) == ["shop-2.wacz", "shop.wacz"]
