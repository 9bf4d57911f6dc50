"""`verify` names damage and sees through forgery, and replay serves no damaged byte."""

import json
import random
import re
import zipfile

import pytest

from tests.support.command import invoke, refusal
from tests.support.forging import (
    SITE,
    STORED,
    build,
    data,
    digest_of,
    flip,
    members,
    pack,
    page,
    post,
    resealed,
    with_sql,
)
from tests.support.steps import click
from weblica.core.errors import InputError
from weblica.snapshots.format.reader import INDEX, MANIFEST, RULES, WARC, Snapshot
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.verify import verify

PICTURE = random.Random(1).randbytes(50_000)
FETCHING = """<button id=all onclick="get({})">all</button>
<button id=part onclick="get({Range: 'bytes=0-99999'})">part</button><p id=out></p><script>
const get = async (headers) => {
  let size = 0;
  try {
    for await (const chunk of (await fetch('/file', {headers})).body) size += chunk.length;
    out.textContent = `whole ${size}`;
  } catch { out.textContent = `broken ${size}`; }
};</script>"""


@pytest.fixture
def shop(tmp_path):
    traffic = [page("/", "Shop"), data("/a.png", PICTURE, "image/png"), data("/b.png", PICTURE, "image/png")]
    traffic += [data("/cart", "[]"), post("/cart", b"item=7"), data("/cart", "[7]")]
    return build(tmp_path / "shop.wacz", *traffic)


def test_a_sound_snapshot_passes_with_the_digest_that_the_docs_define():
    done = invoke("verify", STORED, "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["ok"], found["damage"]) == (0, True, [])
    assert found["digest"] == digest_of(members(STORED)) and (found["members"], found["bodies"]) == (10, 5)


def test_another_zip_or_other_record_ids_keep_the_digest(shop, tmp_path):
    repacked = pack(tmp_path / "repacked.wacz", {"weblica/": b"", **dict(reversed(members(shop).items()))})
    with Snapshot(shop) as snapshot:
        write_snapshot(again := tmp_path / "again.wacz", snapshot)
    assert {(found.ok, found.digest) for found in map(verify, (shop, repacked, again))} == {(True, snapshot.digest)}


def test_a_flipped_bit_is_named_by_its_member_and_url(shop):
    flip(shop, shop.read_bytes().index(PICTURE[30_000:30_016]))
    done = invoke("verify", shop)
    assert done.exit_code == 1
    assert done.stdout.splitlines()[1:] == [
        f"  It is damaged in {WARC}.",
        f"  The body of GET {SITE}/a.png, which 1 more share, is damaged.",
    ]
    assert "a.png" in refusal(2, "export", shop, "-o", shop.with_name("out.har"))
    assert not shop.with_name("out.har").exists()


@pytest.mark.parametrize("name", members(STORED))
def test_each_member_is_held_to_its_hash(name, tmp_path):
    files = members(STORED)
    changed = files[name].replace(b"sha256:", b"sha256:0", 1) if "datapackage" in name else files[name] + b" "
    assert name in " ".join(verify(pack(tmp_path / "changed.wacz", files | {name: changed})).damage)
    del files[name]
    assert name in " ".join(verify(pack(tmp_path / "lacking.wacz", files)).damage)


def test_a_cut_file_is_damage_and_a_stranger_is_bad_input(shop):
    shop.write_bytes(shop.read_bytes()[:-100])
    done = invoke("verify", shop, "--json")
    assert (done.exit_code, json.loads(done.stdout)["damage"]) == (1, ["It is cut short or damaged."])
    assert "weblica import" in refusal(2, "verify", pack(shop, {"archive/their.warc": b""}))


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("update entries set key = (select key from entries where id = 1) where id = 4", "first at GET .*/cart"),
        ("update entries set url = 'http://shop.test/z' where id = 1", "does not follow"),
        ("update entries set entry = json_set(entry, '$.state', 0) where id = 6", "first at GET .*/cart"),
        ("update entries set entry = json_set(entry, '$.role', 'read') where id = 5", "first at POST .*/cart"),
        ("update entries set entry = json_set(entry, '$.exchange.status', 404) where id = 1", "claims the digest"),
        ("update entries set id = 9 where id = 4", "out of order"),
        ("delete from entries where id = 6", "claims the digest"),
        ("update writes set name = 'other'", "other writes"),
        ("insert into writes values (3, 0, 'other')", "other writes"),
        ("update bodies set offset = (select min(offset) from bodies)", "body of GET .*/a.png"),
    ],
)
def test_a_forged_index_is_caught_though_all_hashes_fit(shop, sql, named):
    assert verify(pack(shop, resealed(members(shop)))).ok
    found = verify(pack(shop, resealed(with_sql(members(shop), sql))))
    assert not found.ok and re.search(named, " ".join(found.damage))


def test_a_look_up_that_finds_other_rows_than_a_scan_is_caught(shop):
    files = members(shop)
    before, key, after = files[INDEX].rpartition(f"{SITE}/cart".encode())  # in the tree of URLs, which comes last
    forged = files | {INDEX: before + key.replace(b"cart", b"carz") + after}
    assert verify(pack(shop, resealed(forged))).damage == [f"It is damaged in {INDEX}."]


@pytest.mark.parametrize("name", [MANIFEST, RULES, "datapackage.json"])
def test_a_forged_digest_is_caught(shop, name):
    files, honest = members(shop), verify(shop).digest
    if name == "datapackage.json":
        found = verify(pack(shop, resealed(files, weblica_digest="0" * 64)))
    else:
        found = verify(pack(shop, resealed(files | {name: files[name].replace(b"{", b'{"seed": 2, ', 1)})))
    assert (found.digest == honest) == (name == "datapackage.json")
    assert not found.ok and f"but its content has {found.digest}" in found.damage[0]


def test_the_environment_serves_no_damaged_body_or_index(tmp_path, make):
    small = build(tmp_path / "small.wacz", page("/", FETCHING), data("/file", PICTURE, "application/octet-stream"))
    (index := tmp_path / "index.wacz").write_bytes(small.read_bytes())
    flip(small, small.read_bytes().index(PICTURE[30_000:30_016]))
    with pytest.raises(InputError, match="is damaged in the body"):
        make(small).step(click("#all"))
    with zipfile.ZipFile(index) as archive:
        info = archive.getinfo(INDEX)
    flip(index, info.header_offset + info.compress_size // 2)
    with pytest.raises(InputError, match=f"is damaged in {INDEX}"):
        make(index)


def test_no_byte_of_a_large_damaged_body_arrives_even_as_a_range(tmp_path, make):
    film = random.Random(2).randbytes(1 << 20) * 17
    sound = build(tmp_path / "sound.wacz", page("/", FETCHING), data("/file", film, "application/octet-stream"))
    assert make(sound).step(click("#part"))[0].text.endswith("whole 100000")
    (damaged := tmp_path / "damaged.wacz").write_bytes(sound.read_bytes())
    flip(damaged, damaged.read_bytes().index(film[5000:5016]))
    for button in ("#all", "#part"):
        with pytest.raises(InputError, match="is damaged in the body"):
            make(damaged).step(click(button))
