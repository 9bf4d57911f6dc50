"""Nobody's snapshot can make a reader hang, crash, or write outside its folder."""

import json
import os
import random
import struct
import zipfile
from contextlib import suppress

import pytest

from tests.support.command import invoke, refusal
from tests.support.forging import SITE, STORED, build, data, digest_of, entries, members, pack, page, resealed, with_sql
from weblica.cache.replay.matcher import Matcher, NoMatch
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.errors import InputError
from weblica.core.exchange import Request
from weblica.http.fields import names_item, request_fields
from weblica.http.rules import Rule, Rules
from weblica.snapshots.format import limits
from weblica.snapshots.format.container import Damaged
from weblica.snapshots.format.index import write_index
from weblica.snapshots.format.reader import INDEX, MANIFEST, RULES, SCREENS, WARC, Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.verify import verify

ROUNDS = int(os.environ.get("WEBLICA_MUTATIONS", "20"))
FILES = members(STORED)
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n)"
ODD_VALUES = [
    *(None, True, 0, -1, 1, 7, 999, 2**31, 2**63, 10**30, 1e308, 0.5, [], {}, [[]], [None], {"a": {}}),
    *("", "x", "*", "\0", "€\r\n\r\n", "\ud800", "../../x", "//[", "http://[", "http://a:x/", "file:///etc/passwd"),
    *("SEND", "HEAD", "write", "close", "http://a.test", "0001-01-01T00:00:00+23:00", "2025-01-01T00:00:00", "a" * 64),
]


def test_views_triggers_and_other_tables_are_refused_unrun(tmp_path):
    for sql in (
        f"drop table entries; create view entries as {ENDLESS} select i as id, '' as entry from n where i < 0",
        f"drop table bodies; create view bodies as {ENDLESS} select max(i) as offset, '' as digest from n",
        "create trigger t after insert on writes begin delete from entries; end",
        "alter table entries add column big as (zeroblob(1e9))",
        "drop index idx_entries_key",
        "analyze",
    ):
        path = pack(tmp_path / "hostile.wacz", resealed(with_sql(FILES, sql)))
        assert f"is damaged in {INDEX}" in refusal(2, "inspect", path)


def test_a_tree_whose_pages_are_shared_does_not_seem_endless(tmp_path):
    """Each of seven added pages names the one below it 300 times, for 300 ** 7 rows."""
    path = build(tmp_path / "small.wacz", page("/", "Shop"))
    files = members(path)
    index = bytearray(files[INDEX])
    size = int.from_bytes(index[16:18])
    index += index[size : 2 * size]  # the table of entries, which is one leaf
    for _ in range(7):
        child = struct.pack(">I", len(index) // size)
        head = struct.pack(">BHHHB", 5, 0, 300, size - 1500, 0) + child
        places = b"".join(struct.pack(">H", size - 1500 + 5 * number) for number in range(300))
        index += (head + places).ljust(size - 1500, b"\0") + (child + b"\1") * 300
    index[size : 2 * size], index[28:32] = index[-size:], struct.pack(">I", len(index) // size)
    with Snapshot(pack(path, resealed(files | {INDEX: bytes(index)}))) as snapshot:
        rows = snapshot.exchanges()
        assert next(rows) == next(rows)
        with pytest.raises(Damaged):
            list(rows)
    assert not verify(path).ok


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [
        ("MAX_FILE_BYTES", 1000, "larger than"),
        ("MAX_MEMBERS", 5, "more than 5 members"),
        ("MAX_DIRECTORY_BYTES", 100, "list of members"),
        ("MAX_RULES_BYTES", 10, f"{RULES} is larger"),
        ("MAX_RULES", 1, "more than 1 rules"),
        ("MAX_STARRED_RULES", -1, "of its rules"),
        ("MAX_ENTRIES", 4, "more than 4 entries"),
    ],
)
def test_each_limit_is_named(monkeypatch, limit, value, said):
    monkeypatch.setattr(limits, limit, value)
    assert said in refusal(2, "verify", STORED)


def test_bombs_are_refused_unopened(tmp_path):
    path = pack(tmp_path / "bomb.wacz", FILES)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("weblica/bomb", b"0")
        archive.getinfo("weblica/bomb").file_size = 1 << 30
    assert "would unzip to more than" in refusal(2, "inspect", path)
    with zipfile.ZipFile(pack(path, FILES), "a") as archive:
        archive.writestr("weblica/bomb", b"0", zipfile.ZIP_BZIP2)
    assert "neither stored nor deflated" in refusal(2, "inspect", path)
    huge = with_sql(FILES, "update entries set entry = json_set(entry, '$.exchange.body.size', 1e11) where id = 1")
    assert "would unpack to more than" in refusal(2, "verify", pack(path, resealed(huge)))
    for depth in (101, 100_000):
        nested = FILES[MANIFEST].replace(b"{", b'{"x": ' + b"[" * depth + b"1" + b"]" * depth + b",", 1)
        assert MANIFEST in refusal(2, "inspect", pack(path, resealed(FILES | {MANIFEST: nested})))


def test_long_names_and_lists_do_not_hang_the_matcher():
    """The cost of none of these may grow with the product of two sizes."""
    keep = tuple(map(str, range(1_000_000)))
    rules = Rules([Rule(endpoint=f"POST {SITE}/", field="json.*", treat="random", keep=keep)])
    assert (
        len(rules.signature(Request("POST", f"{SITE}/", (), json.dumps(["k3j9x7q1"] * 20_000).encode())).volatile)
        == 20_000
    )
    wide = json.dumps({"a" * 1_000_000: [1] * 1000}).encode()
    assert [name for name, _ in request_fields(Request("POST", f"{SITE}/", (), wide))] == ["body", "path.1"]
    assert not names_item("query." + "_a" * 1_000_000)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.wacz")
    with pytest.raises(InputError, match="is not a snapshot"):
        Snapshot(pipe)


def test_no_member_leaves_its_folder(tmp_path):
    names = [f"{SCREENS}../../../out.png", f"{SCREENS}{tmp_path}/out.png", "../out.png", f"{SCREENS}..\\out.png"]
    path = pack(tmp_path / "climbing.wacz", resealed(FILES | dict.fromkeys(names, b"png")))
    with Snapshot(path) as snapshot:
        Spool.create(tmp_path / "spool", snapshot.manifest).add_all(snapshot)
    assert not list(tmp_path.rglob("*out.png")) and list(tmp_path.rglob("0-0.png"))
    assert sum("leaves its folder" in sentence for sentence in verify(path).damage) == 3


@pytest.mark.parametrize("command", ["inspect", "verify", "export", "diff", "merge"])
def test_a_newer_format_is_refused_whatever_else_has_changed(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [pack(tmp_path / "newer.wacz", {MANIFEST: b'{"format": 3}'})] * (1 + (command in ("diff", "merge")))
    assert "has format 3, and this Weblica reads up to 2. Upgrade" in refusal(2, command, *paths)


def test_a_warc_that_was_compressed_in_the_zip_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "rezipped.wacz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in FILES.items():
            archive.writestr(name, content)
    assert verify(path).damage == [f"It was zipped again with {WARC} compressed, which WACZ forbids."]


def _scramble(content, chance):
    content, place = bytearray(content), chance.randrange(len(content))
    match chance.randrange(4):
        case 0:
            del content[place:]
        case 1:
            content[place : place + chance.randrange(9)] = chance.randbytes(chance.randrange(9))
        case _:
            for _ in range(chance.choice([1, 1, 30])):
                content[chance.randrange(max(0, len(content) - chance.choice([900, 1 << 30])), len(content))] ^= (
                    1 << chance.randrange(8)
                )
    return bytes(content)


def _twist(tree, chance):
    """Changes, adds or drops one value, at any depth."""
    places, level = [], [tree]
    while level:
        found = [(node, key) for node in level for key in (node if isinstance(node, dict) else range(len(node)))]
        places += found
        level = [node[key] for node, key in found if isinstance(node[key], dict | list) and key != "headers"]
        level += [node[key][0] for node, key in found if key == "headers" and node[key]]
    node, key = chance.choice(places)
    alike = [value for value in ODD_VALUES if type(value) is type(node[key])]
    if chance.random() < 0.1:
        del node[key]
    elif chance.random() < 0.2 and isinstance(node, dict):
        node[chance.choice(["ms", "visit", "step", "order", "size", "format"])] = chance.choice(ODD_VALUES[2:10])
    else:
        node[key] = chance.choice(alike if alike and chance.random() < 0.8 else ODD_VALUES)
    return json.dumps(tree).encode()


def bytes_of_the_file(path, chance):
    path.write_bytes(_scramble(STORED.read_bytes(), chance))


def bytes_of_a_member(path, chance):
    name = chance.choice([INDEX, INDEX, INDEX, WARC, MANIFEST, RULES])
    pack(path, resealed(FILES | {name: _scramble(FILES[name], chance)}))


def values_in_json(path, chance):
    name = chance.choice([MANIFEST, MANIFEST, RULES, "datapackage.json", "datapackage-digest.json"])
    files = FILES | {name: _twist(json.loads(FILES[name]), chance)}
    pack(path, files if "datapackage" in name else resealed(files, weblica_digest=digest_of(files)))


def values_in_the_index(path, chance):
    """With the index and the digest made anew where that can be done, so that some pass for sound."""
    number, entry = chance.choice(list(entries(FILES).items()))
    files = with_sql(FILES, "update entries set entry = ? where id = ?", _twist(entry, chance).decode(), number)
    pack(path, resealed(files))
    if chance.random() < 0.7:
        with suppress(InputError), Snapshot(path) as snapshot:
            index = path.with_suffix(".sqlite")
            write_index(index, snapshot, snapshot.rules, snapshot.visits(), snapshot.index.offsets())
            files |= {INDEX: index.read_bytes()}
            pack(path, resealed(files, weblica_digest=digest_of(files)))


def columns_of_the_index(path, chance):
    table, column = chance.choice(
        [("entries", name) for name in ("key", "url", "visit", "entry")]
        + [("writes", "name"), ("writes", "place"), ("bodies", "offset"), ("bodies", "digest")]
    )
    value = chance.choice([None, -1, 5, 2**62, 1e300, "", "x", b"\xff"])
    files = with_sql(FILES, f"update or replace {table} set {column} = ? where rowid % 2", value)
    pack(path, resealed(with_sql(files, f"pragma user_version = {chance.choice([1, 1, 0])}")))


def _replay(path):
    """Asks for all that the original holds, as the proxy would."""
    with Snapshot(STORED) as original, Snapshot(path) as snapshot:
        matcher = Matcher(shelf := SnapshotCache(snapshot), shelf.started)
        for exchange in original.exchanges():
            with suppress(NoMatch):
                matches = matcher.find(exchange.request, 0)
                matcher.commit(matches, 0)
                shelf.body(matches[0].entry.exchange.body)


@pytest.mark.parametrize(
    "mutate", [bytes_of_the_file, bytes_of_a_member, values_in_json, values_in_the_index, columns_of_the_index]
)
def test_mutations_give_an_answer_or_a_message(mutate, tmp_path):
    other, statuses = build(tmp_path / "other.wacz", page("/", "Other"), data("/a", "[]")), set()
    for seed in range(ROUNDS):
        print("seed", seed)
        (folder := tmp_path / str(seed)).mkdir()
        mutate(path := folder / "mutant.wacz", random.Random(seed))
        output = folder / f"out.{('har', 'warc')[seed % 2]}"
        statuses |= {
            invoke(*command).exit_code
            for command in (
                ("inspect", path, "--requests"),
                ("verify", path),
                ("diff", STORED, path),
                ("diff", path, other, "--json"),
                ("merge", *(other, path)[:: (1, -1)[seed % 2]], "-o", folder / "merged.wacz"),
                ("export", path, "-o", output),
            )
        }
        with suppress(InputError):
            _replay(path)
        assert not list(folder.glob(".*"))
    assert statuses == {0, 1, 2}
