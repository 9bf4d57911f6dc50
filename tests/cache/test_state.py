"""Answers follow the writes that an episode has made, and no others."""

import itertools
import json
from collections import defaultdict

import pytest
from aiohttp import web

import weblica
from tests.support.panel import missed, panel, press, presses, recording, shown
from tests.support.steps import BACK, click, fill, goto, take

GRAPHQL = "post('/graphql', %s)"
SHOP = {name: f"post('/api/items', {{name: '{name}'}})" for name in ("apple", "pear", "plum", "kiwi")} | {
    "list": "text('/api/items')",
    "empty": "post('/api/items', {name: ''})",
    "like": "post('/api/likes', {})",
    "milk": "post('/api/notes', {text: 'milk'})",
    "eggs": "post('/api/notes', {text: 'eggs'})",
    "ann": GRAPHQL % "{query: 'query User($id: ID) { user(id: $id) }', variables: {id: 'ann', full: true}}",
    "annAgain": GRAPHQL % "{variables: {full: true, id: 'ann'}, query: 'query User($id: ID) { user(id: $id) }'}",
    "bob": GRAPHQL % "{query: 'query User($id: ID) { user(id: $id) }', variables: {id: 'bob', full: true}}",
    "eve": GRAPHQL % "{query: 'query User($id: ID) { user(id: $id) }', variables: {id: 'eve', full: true}}",
    "batch": GRAPHQL % "[{query: '{ a }', variables: {id: 'one'}}, {query: '{ b }', variables: {id: 'two'}}]",
    "search": "post('/api/search', {q: 'fruit'})",
    "rpc": "post('/rpc', {jsonrpc: '2.0', id: ++calls, method: 'getOrder', params: [7]})",
    "log": "navigator.sendBeacon('/log', 'clicked')",
    "track": "(await fetch('/analytics/collect?e=' + Math.random())).ok",
}
LINKS = """<a id=fig href=/cart/add/fig>fig</a> <a id=nut href="/add?name=nut">nut</a> <a id=cart href=/cart>cart</a>
<a id=nowhere href=/nowhere>nowhere</a>"""


def shop():
    """Each visitor has a state of their own."""
    visitors, states = itertools.count(), defaultdict(lambda: defaultdict(list))

    async def answer(request):
        state, path = states[request.cookies.get("visitor")], request.path
        sent = await request.json() if request.content_type == "application/json" else {}
        if path == "/":
            page = web.Response(text=LINKS + panel(SHOP, "let calls = 0"), content_type="text/html")
            page.set_cookie("visitor", request.cookies.get("visitor", f"v{next(visitors):09}"))
            return page
        if path == "/api/items" and sent:
            if not sent["name"]:
                return web.Response(status=422, text="name it")
            state["items"].append(sent["name"])
        if path == "/cart/add/fig":
            state["items"].append("fig")
            return web.Response(status=302, headers={"Location": "/cart"})
        if path == "/add":
            state["items"].append(request.query["name"])
        if path in ("/api/likes", "/api/notes"):
            state[path].append(sent.get("text"))
        answers = {
            "/api/items": lambda: "added" if sent else " ".join(state["items"]) or "nothing",
            "/api/likes": lambda: f"{len(state[path])} likes",
            "/api/notes": lambda: " ".join(state[path]),
            "/graphql": lambda: " ".join(q["variables"]["id"] for q in (sent if isinstance(sent, list) else [sent])),
            "/rpc": lambda: json.dumps({"jsonrpc": "2.0", "id": sent["id"], "result": "seven"}),
            "/cart": lambda: f"Cart: {' '.join(state['items'])}.",
        }
        return web.Response(text=answers.get(path, lambda: "done")(), content_type="text/html")

    return {"*": answer}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    reads = ["ann", "bob", "batch", "search", "rpc", "log"]
    flows = [
        presses("list", *reads, "empty", "apple", "list", "pear", "list", "like", "like", "like", "milk", "eggs"),
        presses("plum", "list", "plum", "list"),
        [click("#fig", "Cart: fig."), goto("/"), click("#nut"), goto("/cart")],
    ]
    with recording(tmp_path_factory, shop(), *flows) as recorded:
        yield recorded


def test_m4_reads_follow_writes_and_use_nothing_up(site, make):
    assert site.check.ok
    env = make(site, seed=1)
    assert [shown(env, "list") for _ in range(3)] == ["nothing"] * 3
    assert shown(env, "apple", "pear", "list", "list") == "apple pear"
    env.reset(seed=2)
    assert shown(env, "list") == "nothing"


def test_m4_writes_in_another_order_never_show_an_item_that_was_not_made(site, make):
    env = make(site, seed=1)
    assert "only after writes" in missed(env, "pear")["reason"]
    result, info = press(env, "list")
    assert (result, info["inexact"]) == ("nothing", [])
    assert shown(env, "apple", "list") == "apple"


def test_the_answer_to_a_write_does_not_show_a_skipped_one(site, make):
    env = make(site, seed=1)
    shown(env, "apple", "pear", "like", "like", "like")
    assert missed(env, "eggs")["kind"] == "write"
    assert shown(env, "milk", "eggs") == "milk eggs"


def test_an_unrecorded_or_refused_write_changes_nothing(site, make):
    env = make(site, seed=1)
    assert missed(env, "kiwi")["kind"] == "write"
    assert shown(env, "empty") == "name it"
    result, info = press(env, "list")
    assert (result, info["inexact"]) == ("nothing", [])


def test_flows_form_a_tree_and_repeats_count(site, make):
    env = make(site, seed=1)
    assert [shown(env, "plum", "list") for _ in range(2)] == ["plum", "plum plum"]
    assert missed(env, "like")["kind"] == "write"
    env.reset()
    shown(env, "apple", "pear")
    assert [shown(env, "like") for _ in range(3)] == ["1 likes", "2 likes", "3 likes"]


def test_m3_queries_by_post_are_reads_that_differ_by_body(site, make):
    env = make(site, seed=1)
    assert [shown(env, name) for name in ("batch", "bob", "annAgain", "search")] == ["one two", "bob", "ann", "done"]
    assert [json.loads(shown(env, "rpc"))["id"] for _ in range(2)] == [1, 2]
    assert missed(env, "eve")["kind"] == "read"
    result, info = press(env, "list")
    assert (result, info["inexact"]) == ("nothing", [])


def test_links_that_write_are_writes(site, make):
    env = make(site, seed=1)
    assert take(env, click("#cart"))[1]["misses"][0]["kind"] == "page"
    assert take(env, BACK, click("#fig"), goto("/cart"))[0].text == "Cart: fig."
    assert take(env, goto("/add?name=nut"), goto("/cart"))[0].text == "Cart: fig nut."


def test_e2_parallel_episodes_share_nothing(site, make):
    one, other = make(site), make(site)
    assert shown(one, "apple", "list") == "apple"
    assert shown(other, "list") == "nothing"
    assert shown(other, "plum", "list") == "plum"
    assert shown(one, "list") == "apple"


def test_a_missed_page_says_so_and_back_works(site, make):
    env = make(site)
    observation, info = take(env, click("#nowhere"))
    assert "Not recorded" in observation.text and [miss["url"] for miss in info["misses"]] == [observation.url]
    take(env, BACK)
    assert shown(env, "list") == "nothing"


def test_a_missed_page_can_leave_the_page_as_it_is(site, make):
    env = make(site, on_miss="stay")
    before, _ = take(env, click("#list"))
    after, info = take(env, click("#nowhere"))
    assert (after.url, after.text, len(info["misses"])) == (before.url, before.text, 1)


def test_analytics_are_answered_harmlessly_and_counted_apart(site, make):
    result, info = press(make(site), "track")
    assert (result, info["misses"], info["analytics"]) == ("true", [], 1)


MAKERS = {
    "uuid": "crypto.randomUUID()",
    "clock": "String(Date.now())",
    "short": "Math.random().toString(36).slice(2, 8)",
}


def notes(make_id):
    """Notes are made and changed by one PUT, to an id that the page chooses. One note is there from the start."""
    scripts = {"list": "JSON.parse(await text('/notes')).map((n) => names[n.id] + (n.done ? '+' : '-')).join(' ')"}
    for name in "abc":
        scripts[f"make_{name}"] = f"put(ids.{name} = {make_id}, {{title: '{name}'}}, names[ids.{name}] = '{name}')"
        scripts[f"open_{name}"] = f"text('/notes/' + ids.{name})"
    for name in ("a", "b", "c", "old", "older"):
        scripts[f"tick_{name}"] = f"put(ids.{name}, {{done: true}})"
    before = """const ids = {old: 'k3j9x7q1', older: 'p5m2w8z4'}, names = {k3j9x7q1: 'old'};
    const put = (id, data) => send('PUT', '/notes/' + id, data)"""
    visitors, stores = itertools.count(), defaultdict(lambda: {"k3j9x7q1": {"id": "k3j9x7q1"}})

    async def answer(request):
        if request.path == "/":
            page = web.Response(text=panel(scripts, before), content_type="text/html")
            page.set_cookie("visitor", request.cookies.get("visitor", f"v{next(visitors):09}"))
            return page
        stored = stores[request.cookies.get("visitor")]
        if request.path == "/notes":
            return list(stored.values())
        name = request.path.rpartition("/")[2]
        if request.method == "PUT":
            stored[name] = stored.get(name, {"id": name}) | await request.json()
            return {"id": name}
        return web.Response(text=stored[name]["title"]) if name in stored else None

    return {"*": answer}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=() if kind == "short" else pytest.mark.long) for kind in MAKERS]
)
def test_items_with_client_made_ids_stay_apart(serve, record, make, kind):
    site = record(
        serve(notes(MAKERS[kind])),
        presses("make_a", "make_b", "list", "open_a", "open_b", "tick_a", "list", "tick_b", "list", "tick_old"),
        presses("make_c", "tick_c", "list"),
    )
    assert site.check.ok
    env = make(site)
    for seed in (0, 9):
        env.reset(seed=seed)
        assert missed(env, "make_b")["kind"] == "write"  # with the recording's seed, it draws the id that a had
        assert shown(env, "make_a", "make_b", "list") == "old- a- b-"
        assert [shown(env, "open_b"), shown(env, "open_a")] == ["b", "a"]
        assert [missed(env, name)["kind"] for name in ("tick_b", "make_c", "tick_c")] == ["write"] * 3
        assert shown(env, "tick_a", "list") == "old- a+ b-"
        assert shown(env, "tick_b", "list") == "old- a+ b+"
        assert missed(env, "open_c")["kind"] == "read"
        assert missed(env, "tick_older")["kind"] == "write"
    env.reset(seed=9)
    assert shown(env, "make_c", "tick_c", "list") == "old- c+"


def test_data_sent_as_javascript_follows_the_state_and_is_not_cached(serve, record, make):
    cart = []
    body = """<button id=add onclick="fetch('/cart/add', {method: 'POST'})">+</button><p id=out></p>
        <button id=show onclick="fetch('/cart.js').then(r => r.text()).then(text => out.append(text))">?</button>"""
    routes = {
        "/cart/add": lambda _: cart.append(1) or {},
        "/cart.js": lambda _: web.Response(text=f"[{len(cart)}]", content_type="text/javascript"),
    }
    steps = [click("#add"), click("#show", "[1]"), click("#add"), click("#show", "[2]")]
    assert len(take(make(record(serve({"/": body, **routes}), steps)), click("#show"))[1]["misses"]) == 1


def test_after_signing_out_no_signed_in_answer_is_served(serve, record, make):
    def change(request):
        response = web.Response(status=303, headers={"Location": "/"})
        response.set_cookie("who", "k3J9x7Q1m5Z8") if request.path == "/in" else response.del_cookie("who")
        return response

    def home(request):
        forms = "".join(
            f"<form method=post action=/{to}><button id={to}>.</button></form>" for to in ("in", "note", "out")
        )
        return ("Private" if "who" in request.cookies else "Public") + forms

    site = serve({"/": home, "/in": change, "/out": change, "/note": home, "/stats": home})
    env = make(record(site, [click("#in"), goto("/stats"), click("#note"), click("#out")]))
    assert take(env, click("#in"), click("#note"), click("#out"))[0].text.startswith("Public")
    observation, info = take(env, goto("/stats"))
    assert "Private" not in observation.text
    assert observation.text.startswith("Public") or "only before writes" in info["misses"][0]["reason"]


def test_an_autosave_happens_alike_at_any_pace(serve, record):
    body = """<input id=a><input id=b><script>let timer; setTimeout(() => oninput = () => { clearTimeout(timer);
        timer = setTimeout(() => fetch('/draft', {method: 'PUT', body: a.value + b.value}), 2000) }, 2000)</script>"""
    site = serve({"/": body, "/draft": {}})
    recorded = record(site, [fill("#a", "one"), fill("#b", "two")])
    assert site.requests.count("PUT /draft") == 2
    assert weblica.check(recorded.path, runs=1, seed=1, waits=True).ok


def test_episodes_begin_where_the_first_flow_does(serve, record, make):
    recorded = record(serve({"/": "Home", "/login": "Sign in"}), {"start": "/login", "steps": []}, [])
    env = make(recorded)
    assert (env.first[0].text, take(env, goto("/"))[0].text) == ("Sign in", "Home") and recorded.check.ok
