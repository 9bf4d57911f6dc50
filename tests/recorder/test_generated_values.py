"""What a page makes up is its own on the live site, and the recording replays all the same."""

import base64
import json
import secrets
from collections import defaultdict
from io import BytesIO

from aiohttp import web
from PIL import Image

import weblica
from tests.support.panel import panel, press, presses, shown
from tests.support.steps import click, goto, take
from weblica.recorder.check import MOST_CHANGED, changed_share
from weblica.snapshots.format.reader import Snapshot

DRAW = "[Math.random(), crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(2)).join('-'), Math.random()].join(' ')"


def test_crypto_is_real_while_recording_and_seeded_on_replay(serve, record, make):
    sent = {}

    def hear(request):
        sent[request.path] = request.query["drawn"].split()
        return {}

    tell = "const drawn = %s; fetch('/%s?drawn=' + drawn);"
    show = "<h1 id=out></h1><script>%s out.append(drawn)</script>"
    worker = web.Response(text=tell % (DRAW, "worker") + "postMessage(drawn)", content_type="text/javascript")
    start = "<script>new Worker('/worker.js').onmessage = event => late.append(event.data)</script>"
    routes = {
        "/": show % (tell % (DRAW, "page")) + "<iframe src=/framed width=1200></iframe><p id=late></p>" + start,
        "/framed": show % (tell % (DRAW, "frame")),
        "/worker.js": lambda _: web.Response(text=worker.text, content_type="text/javascript"),
        "*": lambda request: {} if request.path in sent else hear(request) if request.query else None,
    }
    recorded = record(serve(routes), [])
    assert recorded.check.ok
    text = make(recorded).first[0].text
    assert text == make(recorded).first[0].text
    for place in ("/page", "/frame", "/worker"):
        assert [value in text for value in sent[place]] == [True, False, False, True]


def test_only_what_other_draws_change_is_left_out_of_a_comparison():
    def screen(*boxes):
        picture, png = Image.new("RGB", (640, 320), "white"), BytesIO()
        for box, seed in boxes:
            picture.paste(Image.effect_mandelbrot((300, 48), (-2, -1, seed, 1), 20 + seed).convert("RGB"), box)
        picture.save(png, "PNG")
        return png.getvalue()

    def showing(key, title):
        return screen(((0, 0), key), ((0, 200), title))

    assert changed_share(showing(1, 1), showing(3, 1)) > MOST_CHANGED
    assert changed_share(showing(1, 1), showing(3, 1), [showing(9, 1), showing(0, 1)]) == 0
    assert changed_share(showing(1, 1), showing(3, 5), [showing(9, 5), showing(0, 5)]) > MOST_CHANGED


MAKERS = {"uuid": "crypto.randomUUID()", "drawn": "Math.random().toString(36).slice(2)", "timed": "Date.now()"}


def test_no_two_flows_give_the_site_one_id(serve, record, make):
    made = []
    scripts = {name: f"send('PUT', '/{name}/' + {maker}, {{}})" for name, maker in MAKERS.items()}
    origin = serve(
        {"/": panel(scripts), "*": lambda request: made.extend([request.path] * (request.method == "PUT")) or {}}
    )
    first = record(origin, presses(*MAKERS), presses(*MAKERS), stop=False)
    grown = weblica.record(into=first.path, flows=[{"steps": presses(*MAKERS)}])
    assert len(set(made)) == len(made) == 9
    assert grown.check.ok
    assert shown(make(grown), *MAKERS) == "{}"


def test_flows_that_make_nothing_up_keep_the_seed_of_the_episodes(serve, record, make):
    scripts = {"add": "post('/cart', {item: 'tea'})", "lucky": "text('/item?id=' + Math.floor(Math.random() * 900))"}
    origin = serve({"/": panel(scripts), "/cart": {}, "/item": lambda request: [request.query["id"]]})
    recorded = record(origin, presses("add"), presses("lucky"))
    with Snapshot(recorded.path) as snapshot:
        assert [visit.setting for visit in snapshot.manifest.visits if visit.flow] == [None, None]
    assert shown(make(recorded), "lucky")


def test_an_id_is_followed_into_what_only_another_flow_did(serve, record, make):
    scripts = {
        "start": "text('/export?job=' + (job = crypto.randomUUID()))",
        "state": "text('/state?job=' + job)",
        "result": "(await text('/result?job=' + job)).replace(job, 'mine')",
    }
    jobs = set()

    def answer(request):
        job = request.query.get("job")
        if request.path == "/export":
            jobs.add(job)
        return web.Response(text=f"{request.path} {job}") if job in jobs else None

    origin = serve({"/": panel(scripts, "let job"), "*": answer})
    recorded = record(origin, presses("start", "state"), presses("start", "result"))
    env = make(recorded, seed=1)
    assert shown(env, "start", "state", "result") == "/result mine"


def test_a_page_that_names_its_own_cart_replays_in_every_flow(serve, record, make):
    carts = defaultdict(list)

    async def cart(request):
        items = carts[request.headers["Authorization"], request.headers["X-Device"], request.query["cart"]]
        items += [await request.text()] * (request.method == "POST")
        return web.Response(text=" ".join(items) or "empty")

    before = """for (const name of ['cart', 'device', 'key']) localStorage[name] ??= crypto.randomUUID();
    document.cookie = 'visitor=' + localStorage.device;
    const headers = {'X-Device': localStorage.device, Authorization: 'Bearer ' + localStorage.key};
    const call = (body) => text('/cart?cart=' + localStorage.cart, {headers, body, method: body ? 'POST' : 'GET'})"""
    scripts = {"look": "call()", "tea": "call('tea')", "jam": "call('jam')"}
    origin = serve({"/": panel(scripts, before), "/cart": cart})
    recorded = record(origin, presses("look", "tea", "look"), presses("tea", "jam", "look"))
    assert recorded.check.ok
    env = make(recorded, seed=1)
    assert [shown(env, "look"), shown(env, "tea", "look")] == ["empty", "tea"]
    result, info = press(env, "jam", "look")
    assert (result, {answer["why"] for answer in info["inexact"]}) == ("tea jam", {"rule"})


SIGN_IN = """<button id=in>Sign in</button><p id=out></p><script>
const draw = () => btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(33)))).replace(/[+/]/g, '-');
const kept = sessionStorage, query = new URLSearchParams(location.search);
document.getElementById('in').onclick = async () => {
  Object.assign(kept, {state: btoa(JSON.stringify({csrf: draw(), next: '/'})), nonce: draw(), verifier: draw()});
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(kept.verifier));
  const code_challenge = btoa(String.fromCharCode(...new Uint8Array(digest)));
  location = '/authorize?' + new URLSearchParams({state: kept.state, nonce: kept.nonce, code_challenge});
};
if (query.has('code')) (async () => {
  const body = new URLSearchParams({code: query.get('code'), code_verifier: kept.verifier});
  const {id_token} = await (await fetch('/token', {method: 'POST', body})).json();
  const {nonce} = JSON.parse(atob(id_token.split('.')[1].replace(/-/g, '+').replace(/_/g, '/')));
  out.append(query.get('state') === kept.state && nonce === kept.nonce ? 'Welcome' : 'Forged');
})();
</script>"""


def test_a_sign_in_gets_its_state_and_nonce_back_several_requests_later(serve, record, make):
    asked = {}

    def redirect(to, **query):
        return web.Response(status=303, headers={"Location": str(origin_url.with_path(to).with_query(query))})

    def authorize(request):
        nonlocal origin_url
        origin_url, ticket = request.url, secrets.token_hex(12)
        asked[ticket] = request.query
        return redirect("/login", ticket=ticket)

    def login(request):
        if request.method == "GET":
            return "<form method=post><input name=user value=robin><button id=go>Go</button></form>"
        return redirect("/", code=request.query["ticket"], state=asked[request.query["ticket"]]["state"])

    async def token(request):
        claims = {"alg": "HS256"}, {"nonce": asked[(await request.post())["code"]]["nonce"]}
        pieces = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in claims]
        return {"id_token": ".".join([*pieces, secrets.token_urlsafe(32)])}

    origin_url = None
    routes = {"/": SIGN_IN, "/authorize": authorize, "/login": login, "/token": token}
    recorded = record(serve(routes), [click("#in"), click("#go", "Welcome")])
    assert recorded.check.ok
    assert take(make(recorded, seed=1), click("#in"), click("#go"))[0].text.endswith("Welcome")


def test_what_only_the_explorer_saw_gets_rules_too(serve, record, make):
    grpc = "Uint8Array.of(0, 0, 0, 0, 18, 10, 16, ...crypto.getRandomValues(new Uint8Array(16)))"
    pages = {
        "/picture": "<script>new Image().src = '/dot.gif?r=' + crypto.randomUUID()</script>",
        "/frame": "<iframe id=f></iframe><script>f.src = '/inner?n=' + crypto.randomUUID()</script>",
        "/call": f"<script>fetch('/shop.Catalog/ListOffers', {{method: 'POST', body: {grpc}}})</script>",
    }
    routes = {
        "/": " ".join(f"<a href={path}>{path}</a>" for path in pages),
        "/dot.gif": lambda _: web.Response(body=b"GIF89a", content_type="image/gif"),
        "/inner": "inner",
        "/shop.Catalog/ListOffers": {},
    }
    env = make(record(serve(routes | pages), explore=4, rate=100))
    for path in pages:
        assert take(env, goto(path))[1]["misses"] == []
