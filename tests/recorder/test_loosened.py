"""A rule lets what the page made up through, and never other content."""

import base64
import gzip
import json
import uuid
from random import Random
from urllib.parse import quote

import msgpack
import pytest
from aiohttp import web
from hypothesis import given, settings, strategies as st

from tests.support.panel import missed, panel, presses, recording, shown
from tests.support.steps import fill, take
from weblica.cache.replay.echo import echo_anywhere
from weblica.cache.replay.times import Period, time_gap
from weblica.core.exchange import Request
from weblica.http.rules import DURATION_WHY, Rule, Rules
from weblica.http.spellings import to_text
from weblica.http.value_parts import changes, shape

SITE = "http://127.0.0.1"
NOW = 1_800_000_000
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)


def b64(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def as_json(content, nonce):
    return json.dumps({"nonce": nonce, "order": {"amount": content}})


def jwt(content, nonce):
    pieces = b'{"alg":"HS256"}', as_json(content, nonce).encode(), Random(content + nonce).randbytes(32)
    return ".".join(base64.urlsafe_b64encode(piece).decode().rstrip("=") for piece in pieces)


def protobuf(*fields):
    contents = [field if isinstance(field, bytes) else field.encode() for field in fields]
    return b"".join(bytes([number << 3 | 2, len(data)]) + data for number, data in enumerate(contents, 1))


def framed(message):
    return b"\0" + len(message).to_bytes(4) + message


def raw(nonce):
    return Random(nonce).randbytes(16)


WRAPPERS = {
    "base64": lambda content, nonce: b64(as_json(content, nonce)),
    "hex": lambda content, nonce: as_json(content, nonce).encode().hex(),
    "percent": lambda content, nonce: quote(as_json(content, nonce)),
    "twice": lambda content, nonce: b64(quote(as_json(content, nonce))),
    "jwt": jwt,
    "gzip": lambda content, nonce: b64(gzip.compress(as_json(content, nonce).encode(), mtime=0)),
    "tuple": lambda content, nonce: b64(json.dumps([content, nonce])),
    "form": lambda content, nonce: b64(f"amount={content}&nonce={nonce}"),
    "before": lambda content, nonce: f"{content}:{nonce}",
    "after": lambda content, nonce: f"{nonce}|{content}",
    "text": lambda content, nonce: f"Pay {content} now (ref {nonce})",
    "protobuf": lambda content, nonce: to_text(protobuf(content, protobuf(nonce))),
    "grpc": lambda content, nonce: to_text(framed(protobuf(content, nonce))),
    "grpc text": lambda content, nonce: b64(framed(protobuf(content, nonce))),
    "msgpack": lambda content, nonce: to_text(msgpack.packb({"amount": content, "id": nonce})),
}
BYTES = {
    "bytes in protobuf": lambda content, nonce: to_text(framed(protobuf(content, raw(nonce)))),
    "bytes in no format": lambda content, nonce: to_text(b"\xff" + raw(nonce) + content.encode()),
}
NONCES = {
    "uuid": lambda chance: str(uuid.UUID(int=chance.getrandbits(128), version=4)),
    "short": lambda chance: "".join(chance.choices(LETTERS, k=6)),
    "nanoid": lambda chance: "".join(chance.choices(LETTERS + LETTERS[:26].upper() + "-_", k=21)),
    "fraction": lambda chance: str(chance.random()),
}
CONTENTS = [("10", "99"), ("10", "10.5"), ("12345678", "87654321"), ("AB12CD34", "ZZ98YY76")]


@pytest.mark.parametrize("kind", NONCES)
@pytest.mark.parametrize("name", WRAPPERS | BYTES)
def test_only_the_parts_that_varied_are_loosened(name, kind):
    wrap, chance = (WRAPPERS | BYTES)[name], Random(1)
    for content, other in CONTENTS:
        recorded, tried, *later = (wrap(content, NONCES[kind](chance)) for _ in range(12))
        parts = {change.part for change in changes(recorded, tried)}
        assert {shape(value, parts) for value in later} == {shape(recorded, parts)}
        assert shape(wrap(other, NONCES[kind](chance)), parts) != shape(recorded, parts)


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_rule_that_names_no_parts_goes_by_their_look(name):
    chance = Random(2)
    for content, other in CONTENTS:
        one, same, different = (WRAPPERS[name](each, NONCES["uuid"](chance)) for each in (content, content, other))
        assert shape(one) == shape(same) != shape(different)


@pytest.mark.parametrize("kind", NONCES)
def test_a_plain_id_is_not_taken_for_a_wrapper(kind):
    chance = Random(3)
    assert len({shape(NONCES[kind](chance)) for _ in range(2000)}) == 1


@quick
@given(st.binary(max_size=60), st.binary(max_size=60))
def test_any_bytes_beside_an_id_must_agree(content, other):
    one, same, different = (
        to_text(framed(protobuf(each, NONCES["uuid"](Random(seed)))))
        for seed, each in enumerate((content, content, other))
    )
    parts = {change.part for change in changes(one, same)}
    assert shape(one, parts) == shape(same, parts)
    assert (shape(one, parts) == shape(different, parts)) == (content == other)


def signature(value, **rule):
    request = Request("POST", f"{SITE}/", (), json.dumps({"v": value}).encode())
    return Rules([Rule(endpoint=f"POST {SITE}/", **{"field": "json.v"} | rule)]).signature(request)


@pytest.mark.parametrize(
    ("rule", "one", "other", "same"),
    [
        ({}, "10-k3j9x7q1", "10-p5m2w8z4", True),
        ({}, "10-k3j9x7q1", "99-p5m2w8z4", False),
        ({}, f"{NOW}000-17", f"{NOW}123-804", True),
        ({}, f"sha256:{'a1' * 32}", f"sha256:{'b2' * 32}", False),
        ({"suffix": 1}, "K3j9-X7q1-tea", "P5m2_W8z4-tea", True),
        ({"suffix": 1}, "K3j9-X7q1-tea", "P5m2_W8z4-jam", False),
        ({"prefix": 1}, "10-K3j9X7q1", "10.5-P5m2W8z4", False),
        ({"field": "json.v.*"}, ["10", "k3j9x7q1"], ["10", "p5m2w8z4"], True),
        ({"field": "json.v.*"}, ["10", "k3j9x7q1"], ["99", "p5m2w8z4"], False),
        ({"treat": "any", "why": DURATION_WHY}, "10:k3j9x7q1", "99:p5m2w8z4", False),
    ],
)
def test_stored_rules(rule, one, other, same):
    rule = {"treat": "random"} | rule
    assert (signature(one, **rule).key == signature(other, **rule).key) == same


def stamped(seconds):
    return b64(json.dumps({"at": (NOW + seconds) * 1000 + 1, "id": "k3j9x7q1k3j9x7q1"}))


@pytest.mark.parametrize(
    ("rule", "recorded", "asked", "matches"),
    [
        ({"treat": "clock"}, NOW + 9, NOW + 101, True),
        ({"treat": "clock"}, NOW + 9, NOW + 101 + 120, False),
        ({"treat": "clock"}, NOW + 9, NOW - 121, False),
        ({"treat": "clock"}, NOW + 189, NOW + 281, True),
        ({"treat": "random"}, stamped(10), stamped(100), True),
        ({"treat": "random"}, stamped(10), stamped(100 + 3600), False),
        ({"treat": "random"}, stamped(10 - 3600), stamped(100 - 3600), True),
        ({"treat": "random"}, stamped(10 - 3600), stamped(100 - 7200), False),
        ({"treat": "elapsed"}, 8, 95, True),
        ({"treat": "elapsed"}, 8, 600, False),
        ({"treat": "elapsed"}, 8000, 95_000, True),
        ({"treat": "any", "why": DURATION_WHY}, 8000, 600_000, False),
    ],
)
def test_a_chosen_time_or_duration_is_no_reading_of_the_clock(rule, recorded, asked, matches):
    theirs, mine = signature(recorded, **rule), signature(asked, **rule)
    assert theirs.key == mine.key
    assert (time_gap(mine, Period(NOW, NOW + 100), theirs, Period(NOW, NOW + 10), strict=True) is not None) == matches


@pytest.mark.parametrize(
    "answer",
    [
        lambda nonce: f"made {nonce}".encode(),
        lambda nonce: framed(protobuf("7" * 48, nonce)),
        lambda nonce: (b64(framed(protobuf(nonce))) + b64(b"\x80\0\0\0\0")).encode(),
        lambda nonce: json.dumps({"id_token": jwt("", nonce).rpartition(".")[0]}).encode(),
    ],
)
def test_an_id_inside_a_wrapper_is_echoed_inside_another(answer):
    recorded, asked = (NONCES["uuid"](Random(seed)) for seed in (1, 2))
    difference = {"field": "body", "recorded": WRAPPERS["grpc"]("a", recorded), "asked": WRAPPERS["grpc"]("a", asked)}
    assert echo_anywhere(answer(recorded), [difference]) == answer(asked)


HELPERS = """const id = () => hex(crypto.getRandomValues(new Uint8Array(8)));
const hex = (bytes) => [...new Uint8Array(bytes)].map((byte) => byte.toString(16).padStart(2, 0)).join('');
const payee = 'alice';
const bytes = (text) => new TextEncoder().encode(text);
const hash = async (text) => hex(await crypto.subtle.digest('SHA-256', bytes(text)));
const scramble = (text) => [...text].reduce((sum, c) => (sum * 131n + BigInt(c.charCodeAt(0))) % 10n ** 18n, 7n).toString(36);
const seal = async (text) => { const iv = crypto.getRandomValues(new Uint8Array(12)), how = {name: 'AES-GCM', iv};
  const key = await crypto.subtle.importKey('raw', new Uint8Array(16), 'AES-GCM', false, ['encrypt']);
  return hex(iv) + hex(await crypto.subtle.encrypt(how, key, bytes(text))) }"""
OPEN = {
    "wrapped": "post('/wrapped', {data: btoa(JSON.stringify({nonce: id(), at: Date.now(), amount: q.value}))})",
    "joined": "post('/joined', {data: `${id()}-${q.value}`})",
    "worded": "post('/worded', {time: `Pay ${q.value} (${id()})`})",
    "listed": "post('/listed', {args: [q.value, id()]})",
    "signed": "{ const n = id(); return post('/signed', {amount: q.value, n, mac: await hash(q.value + n)}) }",
}
HIDDEN = {
    "hashed": "{ const n = id(); return post('/hashed', {n, proof: scramble(q.value + n)}) }",
    "sealed": "post('/sealed', {data: await seal(q.value)})",
    "chosen": "post('/chosen', {data: scramble(size.value + id())})",
}
SOUGHT = {"sought": "text('/sought?e=' + scramble(q.value + id()))"}
CLICKED = {
    "picked": "post('/picked', {data: await seal(payee)})",
    "pledged": "{ const n = id(); return post('/pledged', {n, proof: await hash(payee + n)}) }",
}
APART = {"apart": "post('/apart', {key: id()})"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scripts = OPEN | APART | HIDDEN | SOUGHT | CLICKED
    page = "<input id=q><select id=size><option>S<option>M<option>L</select>" + panel(scripts, HELPERS)
    routes = {"/": page, "*": lambda request: web.Response(text=request.path[1:])}
    choose = {"do": "select", "selector": "#size", "value": "M"}
    with recording(tmp_path_factory, routes, [fill("#q", "12345678"), choose, *presses(*scripts)]) as recorded:
        yield recorded


def test_the_recorded_content_matches_under_another_seed_and_other_content_misses(site, make):
    env = make(site, seed=1)
    take(env, fill("#q", "12345678"))
    assert [shown(env, name) for name in OPEN] == [*OPEN]
    take(env, fill("#q", "87654321"))
    assert [shown(env, name) for name in APART] == [*APART]
    for name in OPEN | HIDDEN | CLICKED | SOUGHT:
        miss = missed(env, name)
        assert (miss["kind"], miss["reason"]) == ("read" if name in SOUGHT else "write", "it was never recorded")
