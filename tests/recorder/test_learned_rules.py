"""What `record` learns to overlook, and what it must not."""

import json
import secrets
import shutil
import time

import pytest
from aiohttp import web

from tests.support.command import invoke
from tests.support.panel import missed, panel, press, presses, recording, shown
from tests.support.steps import WAIT, take

LONG_WAIT = {"do": "wait", "seconds": 45}
BUSTERS = {
    "clock": "text('/read?what=clock&_=' + Date.now())",
    "random": "text('/read/r?what=random&r=' + Math.random())",
    "small": "text('/read/s?what=small&z=' + Math.floor(Math.random() * 9000))",
    "bare": "text('/read/bare?' + Date.now())",
    "date": "text('/read/d?what=date&t=' + new Date())",
    "counter": "text('/read/c?what=counter&_=' + seeded++)",
    "path": "text(`/in/${crypto.randomUUID()}/path`)",
    "header": "text('/read/h?what=header', {headers: {'X-Request-Id': crypto.randomUUID()}})",
    "urlencoded": "text('/search', {method: 'POST', body: new URLSearchParams({q: 'urlencoded', n: Math.random()})})",
    "plain": "text('/search/plain/find', {method: 'POST', body: 'q=plain&t=' + Date.now()})",
    "multipart": "text('/find', {method: 'POST', body: form({q: 'multipart', nonce: crypto.randomUUID()})})",
    "nested": "post('/query', {q: 'nested', meta: [{at: new Date(), trace: JSON.stringify({id: Math.random()})}]})",
    "first": "text('/read/n?what=first&seq=' + ++plain)",
    "second": "text('/read/n?what=second&seq=' + ++plain)",
}
WINDOW = "text(`/graph?start=${Math.floor(Date.now() / 1000) - %d}&end=${Math.floor(Date.now() / 1000)}`)"
RECORDED = BUSTERS | {
    "hour": WINDOW % 3600,
    "hours": WINDOW % 7200,
    "item": "text('/item?id=1700000007&_=' + Date.now())",
    "pick": "text('/product?p=' + (picked ?? 1700000000 + Math.floor(Math.random() * 900)))",
    "stock": "text('/stock?sku=' + (sku ?? Math.floor(Math.random() * 900)))",
    "report": "text('/report?name=sales-7-' + crypto.randomUUID())",
    "jsonp": "jsonp('callback')",
    "jsonpOdd": "jsonp('fn')",
    "nonce": "{ const n = crypto.randomUUID(); return (await text('/greet?n=' + n)) === 'hello ' + n }",
    "order": "post('/orders', {what: 'tea', at: Date.now(), key: crypto.randomUUID()})",
    "vote": "text('/vote/up?_=' + Date.now())",
}
UNRECORDED = {
    "three": WINDOW % 10800,
    "nextItem": "text('/item?id=1700000008&_=' + Date.now())",
    "nextReport": "text('/report?name=sales-8-' + crypto.randomUUID())",
    "otherTerm": "text('/find', {method: 'POST', body: form({q: 'other', nonce: crypto.randomUUID()})})",
    "otherPlain": "text('/search/plain/find', {method: 'POST', body: 'q=other&t=' + Date.now()})",
    "otherPath": "text('/in/archive/path')",
    "pageTwo": "text('/read?what=clock&page=2&_=' + Date.now())",
    "backdated": "post('/orders', {what: 'tea', at: Date.now() - 864e5, key: crypto.randomUUID()})",
    "choose": "{ picked = 1700000901; sku = 901 }",
}
SCRIPT = """let seeded = Date.now(), plain = 0, picked, sku;
const jsonp = (field) => new Promise((done) => {
  const name = 'f' + Math.random().toString(36).slice(2), script = document.createElement('script');
  window[name] = done; script.src = `/jsonp/${field}?${field}=${name}`; script.onerror = () => done('failed');
  document.head.append(script);
})"""


def routes():
    async def search(request):
        body = await request.text()
        return web.Response(text=next(name for name in ("urlencoded", "plain", "multipart", "nested") if name in body))

    def rest(request):
        query, name = request.query, request.path.split("/")[1]
        if name == "jsonp":
            return web.Response(text=f"{next(iter(query.values()))}('called')", content_type="text/javascript")
        answers = {
            "read": lambda: query.get("what", "bare"),
            "in": lambda: "path",
            "graph": lambda: f"{(int(query['end']) - int(query['start'])) // 60} minutes",
            "item": lambda: f"item {query['id']}",
            "product": lambda: f"product {query['p']}",
            "stock": lambda: "in stock" if int(query["sku"]) < 900 else "unknown",
            "report": lambda: query["name"][:7],
            "greet": lambda: f"hello {query['n']}",
            "orders": lambda: "ordered",
            "vote": lambda: "voted",
        }
        return web.Response(text=answers[name]()) if name in answers else None

    searches = dict.fromkeys(("/search", "/search/plain/find", "/find", "/query"), search)
    return {"/": panel(RECORDED | UNRECORDED, SCRIPT), "*": rest} | searches


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with recording(tmp_path_factory, routes(), presses(*RECORDED)) as recorded:
        yield recorded


def test_m1_stamps_are_overlooked_wherever_they_stand(site, make):
    assert site.check.ok
    env = make(site, seed=5)
    take(env, LONG_WAIT)
    for name in [*reversed(BUSTERS), "counter"]:
        assert shown(env, name) == name
    [inexact] = press(env, "random")[1]["inexact"]
    [difference] = inexact["differences"]
    assert (inexact["why"], difference["field"]) == ("rule", "query.r")
    assert inexact["url"].endswith(difference["asked"]) and difference["recorded"] != difference["asked"]


def test_time_windows_stay_apart_and_are_marked_approximate(site, make):
    env = make(site, seed=2)
    take(env, LONG_WAIT)
    for name, minutes in (("hours", 120), ("hour", 60)):
        result, info = press(env, name)
        assert (result, [answer["why"] for answer in info["inexact"]]) == (f"{minutes} minutes", ["approximate"])
    assert missed(env, "three")["reason"] == "it was recorded for another time"


def test_m10_m13_neighbours_of_recorded_requests_miss(site, make):
    env = make(site, seed=3)
    assert shown(env, "item") == "item 1700000007"
    assert shown(env, "report") == "sales-7"
    miss = missed(env, "nextItem")
    assert miss["nearest"].startswith(f"GET {site.origin.url}/item?id=1700000007&")
    assert miss["differences"] == [{"field": "query.id", "recorded": "1700000007", "asked": "1700000008"}]
    assert missed(env, "otherTerm")["differences"] == [{"field": "form.q", "recorded": "multipart", "asked": "other"}]
    for name in ("nextReport", "otherPlain", "otherPath", "pageTwo", "backdated"):
        missed(env, name)


def test_m10_a_randomly_picked_product_is_not_taken_for_a_cache_buster(site, make):
    env = make(site, seed=4)
    press(env, "choose")
    assert missed(env, "pick")["differences"][0]["field"] == "query.p"
    assert missed(env, "stock")["differences"][0]["field"] == "query.sku"


def test_m12_callbacks_and_nonces_are_echoed_anew(site, make):
    env = make(site, seed=6)
    assert [shown(env, name) for name in ("nonce", "jsonpOdd", "jsonp", "jsonp")] == ["true", *["called"] * 3]


def test_writes_reach_the_origin_once_and_still_match_with_new_stamps(site, make):
    sent = [request.partition("?")[0] for request in site.origin.requests]
    assert [sent.count(write) for write in ("POST /orders", "GET /vote/up", "POST /search")] == [1, 1, 1]
    env = make(site, seed=7)
    take(env, WAIT)
    assert [shown(env, "order"), shown(env, "vote")] == ["ordered", "voted"]


def test_m1_edited_rules_take_effect(site, make, tmp_path):
    path, edited = shutil.copy(site.path, tmp_path), tmp_path / "rules.json"
    rules = json.loads(invoke("rules", path).stdout)
    rules["rules"] = [rule for rule in rules["rules"] if not rule["endpoint"].endswith("/read/r")]
    rules["rules"].append({"endpoint": f"GET {site.origin.url}/read", "field": "query.page", "treat": "ignore"})
    edited.write_text(json.dumps(rules))
    assert invoke("rules", path, "--set", edited).exit_code == 0
    env = make(path, seed=8)
    assert shown(env, "pageTwo") == "clock"
    assert missed(env, "random")["differences"][0]["field"] == "query.r"


def test_each_visitors_token_works_for_what_only_another_did(serve, record, make):
    scripts = {name: f"post(`/carts/${{cart}}/{name}`, {{formId}})" for name in ("tea", "jam")}
    scripts["featured"] = "text('/product/' + featured)"

    def start(_):
        cart, form_id, featured = (secrets.token_hex(12) for _ in range(3))
        return panel(scripts, f"const cart = '{cart}', formId = '{form_id}', featured = '{featured}'")

    origin = serve({"/": start, "*": lambda request: web.Response(text=request.path.rpartition("/")[2])})
    site = record(origin, presses("tea"), presses("jam", "featured"))
    env = make(site, seed=1)
    assert [shown(env, "jam"), shown(make(site, seed=1), "tea")] == ["jam", "tea"]
    assert missed(env, "featured")["kind"] == "read"


def test_m6_a_token_is_checked_against_the_recordings_date(serve, record, make, monkeypatch):
    real = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() - 400 * 86_400)
        expiry = round(time.time()) + 3600
        script = f"document.cookie = 'b=2; expires=' + new Date({expiry}000).toUTCString()"
        check = f"(Date.now() < {expiry}000 ? 'valid ' : 'expired ') + document.cookie"
        origin = serve({"/": panel({"check": check}, script)})
        state = {"cookies": [{"name": "a", "value": "1", "url": origin.url, "expires": expiry}]}
        site = record(origin, presses("check"), storage_state=state)
    assert shown(make(site, seed=1), "check") == "valid a=1; b=2"
