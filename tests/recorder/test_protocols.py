"""Common protocols replay under any seed, with no rule written by hand."""

import secrets

from aiohttp import web

import weblica
from tests.support.foreign import entry, har, imported
from tests.support.panel import panel, presses, shown
from tests.support.steps import click, goto, take
from weblica.core.task import Task

PERSISTED = """post('/graphql', {
  operationName: 'ProductDetails', variables: {id: 7}, extensions: {persistedQuery: {sha256Hash: 'a1'.repeat(32)}},
})"""


def test_an_imported_frame_loads_whatever_its_cache_buster_spells(tmp_path, make):
    start = """<iframe id=frame></iframe><script>
    const drawn = Array.from({length: 12}, () => (Math.random() * 36 | 0).toString(36)).join('');
    frame.src = 'https://widget.example/anchor?cb=' + drawn</script>"""
    frame = entry("https://widget.example/anchor?cb=m4tq8zr2wk5d", "Ready", at=1)
    env = make(imported(tmp_path, har(entry("/", start), frame)))
    assert all("Ready" in env.reset(seed=seed)[0].text for seed in range(8))


def test_a_grpc_web_read_with_a_request_id_replays(serve, record, make):
    framed = """const field = (number, text) => [number << 3 | 2, text.length, ...new TextEncoder().encode(text)];
    const framed = (...message) => new Uint8Array([0, 0, 0, 0, message.length, ...message])"""
    call = """text('/shop.v1.Catalog/ListOffers', {method: 'POST', headers: {'content-type': 'application/grpc-web'},
        body: framed(...field(1, '%s'), ...field(2, crypto.randomUUID()))})"""
    start = panel({"kettles": call % "kettles", "teapots": call % "teapots"}, framed)
    origin = serve({"/": start, "/shop.v1.Catalog/ListOffers": lambda request: web.Response(text="Half price")})
    env = make(record(origin, presses("kettles")), seed=1)
    assert shown(env, "kettles") == "Half price"
    assert take(env, *presses("teapots"))[1]["misses"]


def test_a_sign_in_through_another_host_comes_back_with_the_pages_own_state(serve, record, make):
    states = {}

    def authorize(request):
        states[ticket := secrets.token_hex(12)] = request.query["state"]
        return web.Response(status=302, headers={"Location": f"/login?tx={ticket}"})

    def login(request):
        if request.method == "GET":
            return "<form method=post><input name=username value=robin><button>Continue</button></form>"
        back = f"{shop.url}/callback?code={secrets.token_hex(12)}&state={states[request.query['tx']]}"
        return web.Response(status=302, headers={"Location": back})

    provider = serve({"/authorize": authorize, "/login": login}, host="localhost")
    leave = f"location = '{provider.url}/authorize?state=' + (sessionStorage.state = crypto.randomUUID())"
    check = "new URLSearchParams(location.search).get('state') == sessionStorage.state ? 'Welcome' : 'Invalid'"
    shop = serve(
        {"/": f'<button onclick="{leave}">In</button>', "/callback": f"<script>document.write({check})</script>"}
    )
    steps = [click("button"), click("text=Continue")]
    recorded = record(shop, steps)
    provider.stop()
    assert take(make(recorded, seed=1), *steps)[0].text == "Welcome"


def test_a_persisted_query_is_no_write_on_replay(serve, record, make):
    origin = serve({"/": panel({"details": PERSISTED}), "/about": "Since 1990", "/graphql": {"data": "Steel"}})
    env = make(record(origin, [*presses("details"), goto("/about")]))
    assert take(env, goto("/about"))[0].text == "Since 1990"


def test_its_name_alone_does_not_let_a_persisted_query_out_to_a_live_site(serve):
    other = PERSISTED.replace("ProductDetails", "CouponDetails")
    start = panel({"product": PERSISTED.replace("id: 7", "id: 8"), "coupon": other}, PERSISTED)
    origin = serve({"/": start, "/graphql": {"data": "Steel"}})
    with weblica.make(Task(id="t", instruction="Look.", url=origin.url)) as env:
        env.reset()
        assert "Steel" in take(env, *presses("product"))[0].text  # the start page sends its like for every visitor
        env.step(*presses("coupon"))
    assert origin.requests.count("POST /graphql") == 2
