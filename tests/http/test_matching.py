"""The pure parts of matching and answering."""

import gzip
import json
import zlib

import brotli
import pytest
import zstandard
from hypothesis import given, settings, strategies as st

from weblica.cache.guards.writes import may_be_probed
from weblica.cache.replay.echo import echo_anywhere
from weblica.cache.replay.headers import with_cookie_lifetimes
from weblica.cache.replay.ranges import range_response
from weblica.cache.replay.times import Period, time_gap
from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange, Request, header
from weblica.http.content_encoding import ContentDecoder
from weblica.http.fields import names_item, request_fields
from weblica.http.roles import guess_role
from weblica.http.rules import Rule, Rules
from weblica.http.values import as_time, far_apart
from weblica.recorder.lab.state import redirect_of

SITE = "http://127.0.0.1"
NOW = 1_800_000_000
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
PACKERS = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress, "deflate": zlib.compress}


def ask(path, body=None, kind="application/json", method=None):
    if body is None:
        return Request(method or "GET", SITE + path)
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Request(method or "POST", SITE + path, (("Content-Type", kind),), content)


def key(request, *rules):
    return Rules(rules).signature(request).key


def multipart(boundary, value):
    body = f'--{boundary}\r\nContent-Disposition: form-data; name="a"\r\n\r\n{value}\r\n--{boundary}--\r\n'
    return ask("/", body.encode(), f"multipart/form-data; boundary={boundary}")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (ask("/?a=1&b=2"), ask("/?b=2&a=1"), True),
        (ask("/?a=1&a=2"), ask("/?a=2&a=1"), False),
        (ask("/?q=a+b"), ask("/?q=a%20b"), True),
        (ask("/?q=%E9"), ask("/?q=%E8"), False),
        (ask("/a"), ask("/a/"), False),
        (ask("/"), Request("GET", "https://127.0.0.1/"), False),
        (Request("GET", "http://shop.test/"), Request("GET", "http://www.shop.test/"), False),
        (ask("/"), ask("/", method="OPTIONS"), False),
        (ask("/", {"query": "{ a }", "variables": {}}), ask("/", {"query": "{ b }", "variables": {}}), False),
        (ask("/", {"a": 1, "b": 2}), ask("/", {"b": 2, "a": 1}), True),
        (ask("/", {"a": None}), ask("/", {"a": "null"}), False),
        (ask("/", {"a.b": 1}), ask("/", {"a": {"b": 1}}), False),
        (ask("/", [1, 2]), ask("/", [2, 1]), False),
        (multipart("x", "1"), multipart("y", "1"), True),
        (multipart("x", "1"), multipart("x", "2"), False),
        (ask("/?callback=a1"), ask("/?callback=b2"), True),
        (ask("/?cb=on"), ask("/?cb=off"), False),
        (ask("/", [{"jsonrpc": "2.0", "id": 1}]), ask("/", [{"jsonrpc": "2.0", "id": 2}]), True),
        (ask("/", {"id": 1}), ask("/", {"id": 2}), False),
    ],
)
def test_keys(one, other, same):
    assert (key(one) == key(other)) == same


@quick
@given(
    st.binary(), st.sampled_from(["application/json", "application/x-www-form-urlencoded", "multipart/x; boundary=a"])
)
def test_r8_no_body_is_lost_from_its_key(body, kind):
    assert key(ask("/", body, kind)) != key(ask("/", body + b"\xff", kind))


@pytest.mark.parametrize(
    ("rule", "one", "other", "same"),
    [
        ({"treat": "random"}, "a1b2c3", "d4e5f6", True),
        ({"treat": "random"}, "item(7,a1b2c3)", "item(7,d4e5f6)", True),
        ({"treat": "random"}, "item(7,a1b2c3)", "item(8,a1b2c3)", False),
        ({"treat": "random", "prefix": 2}, "p-7-a1b2c3", "p-8-a1b2c3", False),
        ({"treat": "random", "keep": ["old"]}, "old", "a1b2c3", False),
        ({"treat": "clock"}, str(NOW), "soon", False),
        ({"treat": "any"}, "a b", "c", True),
    ],
)
def test_treatments(rule, one, other, same):
    rule = Rule(endpoint=f"GET {SITE}/", field="query.v", **rule)
    assert (key(ask(f"/?v={one}"), rule) == key(ask(f"/?v={other}"), rule)) == same
    assert key(ask(f"/elsewhere?v={one}"), rule) != key(ask(f"/elsewhere?v={other}"), rule)


def test_a_word_in_a_path_is_another_endpoint_unless_it_names_what_is_put():
    rules = [Rule(endpoint=f"{method} {SITE}/*", field="path.1", treat="random") for method in ("GET", "PUT")]
    keys = {m: {key(ask(path, method=m), *rules) for path in ("/k3j9x7", "/banana")} for m in ("GET", "PUT")}
    assert (len(keys["GET"]), len(keys["PUT"])) == (2, 1)


def test_a_faulty_rule_is_named():
    with pytest.raises(InputError, match="rules.json, rule 1"):
        Rules.from_json({"rules": [{"endpoint": f"GET {SITE}/", "field": "query.v"}]}, "rules.json")


def test_values_and_names():
    spellings = ["1800000000000", "2027-01-15T08:00:00.000Z", "Fri, 15 Jan 2027 08:00:00 GMT"]
    assert {as_time(text) for text in (*spellings, "Fri Jan 15 2027 09:00:00 GMT+0100 (CET)")} == {NOW}
    assert far_apart("0.8312655", "0.1190382") and not far_apart("1700000123", "1700000877")
    names = ["path.2", "json.id", "json.note.noteId", "form.todo_id", "json.requestId", "json.valid", "header.x-id"]
    assert [name for name in names if names_item(name)] == names[:4]
    assert ("form.t", "1") in request_fields(ask("/", b"q=a&t=1", "text/plain"))


@pytest.mark.parametrize(
    ("window", "late", "gap"),
    [((-3600, 0), 0, 0), ((-3600, 0), 100, 1), ((-7200, 0), 0, None), ((-3600, -60), 0, None)],
)
def test_a_window_is_compared_by_where_it_lies(window, late, gap):
    rules = Rules(Rule(endpoint=f"GET {SITE}/", field=f"query.{name}", treat="time") for name in ("a", "b"))
    recorded = rules.signature(ask(f"/?a={NOW - 3600}&b={NOW}"))
    asked = rules.signature(ask(f"/?a={NOW + 500 + window[0]}&b={NOW + 500 + window[1]}"))
    assert time_gap(asked, Period(NOW, NOW + 500 + late), recorded, Period(NOW, NOW)) == gap


@pytest.mark.parametrize(
    ("request_", "status", "kind", "role"),
    [
        (ask("/graphql", {"query": "mutation { add }"}), 200, "application/json", "write"),
        (ask("/graphql", {"operationName": "GetOrder", "extensions": {"hash": "ab"}}), 200, "application/json", "read"),
        (ask("/rpc", {"method": "getOrCreateCart"}), 200, "application/json", "write"),
        (ask("/list", {"item": "milk"}), 200, "application/json", "write"),
        (ask("/list", {"page": 2}), 200, "application/json", "read"),
        (ask("/api/shopping-list", {"item": "milk"}), 200, "application/json", "write"),
        (ask("/messages/5/read", {"by": 1}), 200, "application/json", "write"),
        (ask("/api/saved-search", {"name": "x"}), 200, "application/json", "write"),
        (ask("/api/product-search", {"name": "x"}), 200, "application/json", "read"),
        (ask("/rewards/collect", {"id": 1}), 200, "application/json", "write"),
        (ask("/orders/7/track", {"on": 1}), 200, "application/json", "write"),
        (ask("/api/phones/pixel"), 200, "application/json", "read"),
        (ask("/api/v1/track", {"event": "view"}), 200, "application/json", "beacon"),
        (ask("/admin/editing-sessions/ping/page/4/8/", {"dirty": "1"}), 200, "application/json", "beacon"),
        (ask("/api/sessions/a1b2/heartbeat", {"dirty": "1"}), 200, "application/json", "beacon"),
        (ask("/monitors/7/ping", {"dirty": "1"}), 200, "application/json", "write"),
        (ask("/pages/3/add_subpage/"), 200, "text/html", "read"),
        (ask("/posts/add"), 200, "text/html", "read"),
        (ask("/how-to-add-a-page?h=x"), 200, "text/html", "read"),
        (ask("/posts/update/7"), 200, "text/html", "read"),
        (ask("/order/17"), 200, "text/html", "read"),
        (ask("/icons/add.svg?v=1"), 200, "image/svg+xml", "read"),
        (ask("/cart/add/7"), 200, "text/html", "write"),
        (ask("/cart/add/7"), 302, "text/html", "write"),
        (ask("/?do=delete&id=3"), 200, "text/html", "write"),
        (ask("/api/like"), 200, "application/json", "write"),
    ],
)
def test_roles(request_, status, kind, role):
    answer = Exchange(request_, status, (("Content-Type", kind), ("Location", "/cart")), Body("", 0))
    assert guess_role(request_, SITE, exchange=answer) == role
    assert role == "read" or not may_be_probed(request_, SITE)


@pytest.mark.parametrize(("path", "role"), [("/cart/add/7", "write"), ("/item/7", "read")])
def test_a_redirect_to_no_address_is_judged_by_its_request_and_leads_nowhere(path, role):
    request = Request("GET", SITE + path, (("Sec-Fetch-Mode", "navigate"),))
    answer = Exchange(request, 303, (("Location", "http://["),), Body("", 0))
    assert guess_role(request, SITE, exchange=answer) == role
    assert request.is_navigation and redirect_of(answer) == ""


@quick
@given(st.binary(), st.sampled_from(sorted(PACKERS)), st.integers(1, 40))
def test_r2_decoding_does_not_depend_on_the_chunks(body, name, size):
    packed, decoder = PACKERS[name](body), ContentDecoder(name)
    chunks = [packed[start : start + size] for start in range(0, len(packed), size)]
    assert (b"".join(map(decoder.feed, [*chunks, b""])), decoder.problem) == (body, "")


@pytest.mark.parametrize("name", ["gzip", "br", "zstd"])
@pytest.mark.parametrize("body", [b"1", b"ok", b"{}", b"[]", b'{"a": 1}', b"<!doctype html><p>Plain text all along"])
def test_r2_a_mislabelled_body_passes_as_it_came(name, body):
    decoder = ContentDecoder(name)
    assert decoder.feed(body) + decoder.feed(b"") == body
    assert decoder.problem


RANGES = st.tuples(st.integers(0, 39), st.integers(0, 39)).map(sorted)


@quick
@given(st.lists(RANGES, min_size=1, max_size=4), RANGES)
def test_r5_a_range_is_answered_exactly_if_its_bytes_were_recorded(parts, asked):
    def wanting(first, last):
        return Request("GET", SITE, (("Range", f"bytes={first}-{last}"),))

    pieces = [
        Exchange(wanting(a, b), 206, (("Content-Range", f"bytes {a}-{b}/40"),), Body(str(a), b - a + 1))
        for a, b in parts
    ]
    wanted, found = list(range(asked[0], asked[1] + 1)), range_response(wanting(*asked), pieces[0], pieces)
    assert (found is not None) == all(any(a <= place <= b for a, b in parts) for place in wanted)
    if found:
        assert header(found[1], "content-range") == f"bytes {asked[0]}-{asked[1]}/40"
        assert [int(span.body.digest) + span.offset + n for span in found[2] for n in range(span.size)] == wanted


@pytest.mark.parametrize("headers", [(), (("Content-Length", "100"),)])
def test_r7_a_body_that_was_cut_short_is_not_served_as_whole(headers):
    cut = Exchange(ask("/"), 200, headers, Body("a", 10), outcome="cut")
    assert range_response(ask("/"), cut, [cut]) is None


@pytest.mark.parametrize(
    ("recorded", "replayed"),
    [
        ("a=1; Path=/", "a=1; Path=/"),
        ("a=1; Expires=Sun, 17 Jan 2027 08:00:00 GMT; Secure", "a=1; Secure; Max-Age=172800"),
        ("a=1; expires=Sun, 17-Jan-2027 08:00:00 GMT", "a=1; Max-Age=172800"),
        ("a=1; Max-Age=5", "a=1; Max-Age=86400"),
        ("a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "a=; Max-Age=0"),
        ("a=; Max-Age=0; Expires=Sun, 17 Jan 2027 08:00:00 GMT", "a=; Max-Age=0"),
    ],
)
def test_m6_cookie_lifetimes_count_from_the_recording(recorded, replayed):
    assert with_cookie_lifetimes((("set-cookie", recorded),), NOW) == (("set-cookie", replayed),)


@pytest.mark.parametrize(
    ("changes", "body", "echoed"),
    [
        (
            [("query.callback", "f1", "g22")],
            b"/**/ typeof f1 === 'function' && f1(['f1'])",
            b"/**/ typeof g22 === 'function' && g22(['f1'])",
        ),
        ([("json.id", "1", "5")], b'{"id": 1, "count": 1}', b'{"id": 5, "count": 1}'),
        ([("query.draw", "1", "2")], b'[{"draw": 1}]', b'[{"draw": 1}]'),
        (
            [("json.0.id", "1", "2"), ("json.1.id", "2", "3")],
            b'[{"jsonrpc": "2.0", "id": 2}, {"jsonrpc": "2.0", "id": 1}]',
            b'[{"jsonrpc": "2.0", "id": 3}, {"jsonrpc": "2.0", "id": 2}]',
        ),
        ([("packet.id", "1", "12")], b'431["ok",1]', b'4312["ok",1]'),
        ([("json.n", "12345678", "87654321")], b"12345678 123456789", b"87654321 123456789"),
        ([("json.n", "ab1cd", "ef2gh")], b"/ab1cd %2Fab1cd xab1cd", b"/ef2gh %2Fef2gh xab1cd"),
        ([("json.n", "ab1cd", "longer2")], b"\0\5ab1cd", b"\0\5ab1cd"),
    ],
)
def test_m12_echo(changes, body, echoed):
    differences = [{"field": field, "recorded": recorded, "asked": asked} for field, recorded, asked in changes]
    assert echo_anywhere(body, differences) == echoed
