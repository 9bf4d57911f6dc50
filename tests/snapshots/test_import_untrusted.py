"""Damaged and hostile archives, and imports that are stopped."""

import base64
import gzip
import hashlib
import io
import json
import os
import random
import signal
import zipfile

import brotli
import pytest
import zstandard
from mitmproxy.io import FlowWriter
from mitmproxy.test import tflow

from tests.support.command import running
from tests.support.foreign import (
    JSON,
    SITE,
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
from weblica.snapshots.importer import har as har_reader, limits, unpack
from weblica.snapshots.importer.job import import_archives
from weblica.snapshots.verify import require_sound

MUTATIONS = int(os.environ.get("WEBLICA_MUTATIONS", "40"))
TOKEN = "Zk3q9Xv27LmP0aR8tYw4Bc"
PACKED = {"Content-Encoding": "gzip", "Transfer-Encoding": "chunked", "Set-Cookie": f"sid={TOKEN}"}
RECORDS = [
    response("/", b"<form action=/in><input type=password name=p></form>", Record_ID="<a>", Payload_Digest="sha1:00"),
    request("/", headers={"Cookie": "theme=dark", "Accept-Language": "de-DE"}, Concurrent_To="<a>"),
    response("/in?_=1614834367000", b"1c\r\n%s\r\n0\r\n\r\n" % gzip.compress(b"[1, 2, 3]"[:8], mtime=0), PACKED, at=1),
    request("/in?_=1614834367000", "POST", b"p=hunter22&user=me"),
    response("/again", b"", kind="revisit", Payload_Digest="sha1:00", at=2),
]
FRAMES = [{"type": "send", "time": 1614834369, "opcode": 2, "data": "AAE="}, {"type": "receive", "data": "hi"}]
ENTRIES = [
    entry("/", "Café", asked={"Cookie": f"sid={TOKEN}"}),
    entry("/add?t=1614834368000", b"{}", JSON, 201, at=1, method="POST", sent={"password": "hunter22"}),
    entry("wss://shop.example/live", {}, {}, 101, at=2, _webSocketMessages=FRAMES),
]


def dump():
    writer = FlowWriter(file := io.BytesIO())
    for flow in (tflow.tflow(resp=True), tflow.twebsocketflow(), tflow.ttcpflow()):
        flow.id = flow.client_conn.id = flow.server_conn.id = "0"
        writer.add(flow)
    return file.getvalue()


SAMPLES = {
    "warc": b"".join(RECORDS),
    "warc.gz": gzipped(*RECORDS),
    "wacz": zipped({"archive/a.warc": b"".join(RECORDS), "datapackage.json": "{}"}, zipfile.ZIP_STORED),
    "har": har(*ENTRIES),
    "dump": dump(),
}


def mutated(content, chance):
    result = bytearray(content)
    for _ in range(chance.choice([1, 1, 3])):
        place = chance.randrange(len(result) + 1)
        other = chance.choice([chance.randbytes(1), chance.randbytes(1), b"9", b"-", b"[", b"\n", b"9" * 30, b""])
        result[place : place + chance.choice([1, 1, 1, 0, 20, len(result)])] = other
    return bytes(result)


def with_other_value(data, chance):
    if not isinstance(data, dict | list) or not data or chance.random() < 0.1:
        return chance.choice([None, -1, 1e400, 10**30, True, "", "\ud800\0\n", "http://[", [], {}, [None], {"a": []}])
    key = chance.choice(list(data) if isinstance(data, dict) else range(len(data)))
    data[key] = with_other_value(data[key], chance)
    return data


def import_or_refuse(folder, content):
    """Whether it was imported. Anything but a sound snapshot or a clear refusal raises."""
    try:
        result = imported(folder, content)
    except InputError as refusal:
        assert "file-" in str(refusal) or "no web response" in str(refusal)
        return False
    require_sound(folder / result.path, lambda message: None)
    return True


@pytest.mark.parametrize("kind", SAMPLES)
def test_mutations_give_a_snapshot_or_a_message(tmp_path, kind):
    chance = random.Random(kind)
    assert not imported(tmp_path, SAMPLES[kind]).warnings
    assert {import_or_refuse(tmp_path, mutated(SAMPLES[kind], chance)) for _ in range(MUTATIONS)} == {True, False}


def test_any_value_anywhere_in_a_har_gives_a_snapshot_or_a_message(tmp_path):
    chance = random.Random(0)
    changed = (json.dumps(with_other_value(json.loads(SAMPLES["har"]), chance)).encode() for _ in range(2 * MUTATIONS))
    assert {import_or_refuse(tmp_path, content) for content in changed} == {True, False}


@pytest.mark.parametrize("kind", ["warc", "warc.gz", "har", "dump"])
def test_a_cut_file_gives_what_came_before_and_is_named(tmp_path, kind):
    result = imported(tmp_path, SAMPLES[kind][:-60])
    assert result.stored == 2
    assert result.warnings == [f"{tmp_path}/file-0-0 cannot be read beyond its response 2: it is cut short."]


def test_a_record_with_a_wrong_checksum_is_not_used(tmp_path):
    second = bytearray(gzip.compress(response("/two", b"Pay 100"), 0))
    second[second.index(b"100")] = ord("9")
    result = imported(tmp_path, gzipped(response("/")) + second)
    assert bodies(result) == [b"Hello"] and "gzip data is corrupt" in result.warnings[0]
    with pytest.raises(InputError, match="damaged or encrypted in archive/a.warc"):
        imported(tmp_path, SAMPLES["wacz"].replace(b"hunter22", b"hunter23"))


def test_a_changed_byte_in_a_plain_warc_is_named(tmp_path):
    block, chunks = b"HTTP/1.1 200 OK\r\n\r\nPay 100", b"7\r\nPay 100\r\n0\r\n\r\n"
    payload = "sha1:" + base64.b32encode(hashlib.sha1(b"Pay 100").digest()).decode()
    content = record("response", "/a?key=1", block, Block_Digest=f"sha-256:{hashlib.sha256(block).hexdigest()}")
    content += response("/b", b"Pay 100", Payload_Digest=payload)
    content += response("/c", chunks, {"Transfer-Encoding": "chunked"}, Payload_Digest=payload)
    assert not imported(tmp_path, content).warnings
    [warning] = imported(tmp_path, content.replace(b"Pay 100", b"Pay 900")).warnings
    assert f"{SITE}/a (and 2 more) fails its digest" in warning


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"<html>Sign in to download", "not a WARC, WACZ, HAR or mitmproxy dump"),
        (b'{"steps": []}', "no log.entries"),
        (b'{"log":\n\n{"entries": [oops' + b" " * 50, "not valid JSON in line 3"),
        (b'{"log": {"entries": ' + b"[" * 100_000, "nested too deeply"),
        (har(), "no web response"),
        (SAMPLES["wacz"][:-30], "zip that is cut short"),
        (zipped({"notes.txt": "hi"}), "no WARC, WACZ or HAR in it"),
        (zipped({"a.wacz": zipped({"b.wacz": zipped({"c.wacz": SAMPLES["wacz"]})})}), "more than 3 levels"),
        (gzip.compress(SAMPLES["dump"]), "must be unpacked first"),
        (b"999999999999:1", "larger than 512 MB"),
        (b"WARC/1.0\r\n" + b"a: b\r\n" * 100_000, "header is too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_imported_says_why_and_leaves_nothing(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, content)
    assert os.listdir(tmp_path) == ["file-0-0"]


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_a_bomb_in_a_body_is_skipped(tmp_path, monkeypatch, coding):
    monkeypatch.setattr(unpack, "MAX_ENTRY_BYTES", 2 << 20)
    pack = {"gzip": gzip.compress, "br": lambda data: brotli.compress(data, quality=2), "zstd": zstandard.compress}
    result = imported(
        tmp_path, response("/bomb", pack[coding](bytes(3 << 20)), {"Content-Encoding": coding}) + RECORDS[0]
    )
    assert (result.stored, result.skipped) == (1, {"its body unpacks to more than 2 MB": 1})


def test_bombs_and_floods_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "MAX_RECORDS", 30)
    large, attaching = response("/", bytes(5 << 20)), har(*[entry("/", {"_file": "a"})] * 20)
    for bomb in (gzipped(large), zipped({"a.warc": large}), zipped({"a.har": attaching, "a": bytes(1 << 18)})):
        with pytest.raises(InputError, match="unpacks to more than 1 MB plus 200 times its size"):
            imported(tmp_path, bomb)
    with pytest.raises(InputError, match="more than 30 records"):
        imported(tmp_path, response("/") * 31)
    monkeypatch.setattr(har_reader, "MAX_JSON_TOKENS", 1000)
    assert imported(tmp_path, har(entry("/", '["\\",' * 5000))).stored == 1
    with pytest.raises(InputError, match="more than 1,000 parts"):
        imported(tmp_path, har(entry("/", comment=[[]] * 1000)))


def test_the_answer_to_an_unusable_request_does_not_pass_for_a_page(tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_REQUEST_BYTES", 1 << 20)
    result = imported(tmp_path, response("/") + request("/up", "POST", bytes(2 << 20)) + response("/up", b"Thanks"))
    assert (bodies(result), result.skipped) == ([b"Hello"], {"its request is larger than 1 MB": 1})


def test_attached_files_never_come_from_outside_the_folder(tmp_path):
    (outside := tmp_path / "private.txt").write_text("Private")
    (folder := tmp_path / "download").mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "near.txt").write_text("Near")
    (folder / ".env").write_text("Private")
    names = ["near.txt", ".env", "../private.txt", str(outside), "link", ".", "a\0b"]
    result = imported(folder, har(*(entry(f"/{n}", {"_file": name}) for n, name in enumerate(names))))
    assert [(exchange.outcome, body) for exchange, body in inside(result)] == [("complete", b"Near")] + [
        ("cut", b"")
    ] * 6
    assert "(and 5 more) will be a miss: the file with its body is not beside the HAR" in result.warnings[0]


def test_a_name_taken_meanwhile_is_not_overwritten(tmp_path):
    (source := tmp_path / "a.har").write_bytes(SAMPLES["har"])
    output = tmp_path / "site.wacz"
    with pytest.raises(InputError, match="exists already"):
        import_archives([source], output, progress=lambda message: output.write_text("Theirs"))
    assert output.read_text() == "Theirs"


@pytest.mark.parametrize(
    ("phase", "number"), [("Reading", signal.SIGTERM), ("Replacing", signal.SIGINT), ("Packing", signal.SIGKILL)]
)
def test_a_stopped_import_leaves_no_broken_file_and_no_secret(tmp_path, phase, number):
    (source := tmp_path / "a.warc").write_bytes(
        b"".join(response(f"/{n}", f"{n} {TOKEN}".encode(), {"Set-Cookie": f"sid={TOKEN}"}) for n in range(1500))
    )
    (out := tmp_path / "out").mkdir()
    with running(tmp_path, "import", source, "-o", out / "site.wacz", env=os.environ | {"TMPDIR": str(out)}) as job:
        job.wait_for(phase)
        job.process.send_signal(number)
        job.process.wait(60)
    assert "Traceback" not in job.said
    left = [path for path in out.rglob("*") if path.is_file()]
    assert not [path for path in left if TOKEN.encode() in path.read_bytes()]
    if (out / "site.wacz").exists():  # it was quicker than the signal
        require_sound(out / "site.wacz", lambda message: None)
    else:
        assert number == signal.SIGKILL or not left
