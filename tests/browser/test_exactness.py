"""The same snapshot, seed and actions give the same pixels, whatever the page does with time and chance."""

import asyncio
import base64
import hashlib
import re
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from aiohttp import web

import weblica
from tests.support.made import made
from tests.support.origin import page
from tests.support.steps import WAIT, click, goto, take
from weblica.browser import network
from weblica.browser.clock import ExactClock
from weblica.core.profile import Profile
from weblica.snapshots.format.reader import Snapshot


def script(text, **options):
    return lambda _: web.Response(text=text, content_type="text/javascript", **options)


RESTLESS = """<style>@keyframes turn { to { rotate: 1turn } } i { display: block; width: 99px; height: 9px; margin: 50px;
background: navy; animation: turn .37s linear infinite } button { transition: all 3s } button:hover { color: red }</style>
<link rel=preconnect href=/><button>Go</button><input autofocus><i></i><p id=frame></p><pre id=log></pre><script>
const say = (...words) => log.append(`${words.join(' ')} at ${performance.now()}\\n`);
requestAnimationFrame(function draw(time) { frame.textContent = time.toFixed(1); requestAnimationFrame(draw) });
const worker = new Worker('/worker.js');
worker.onmessage = event => say('worker', event.data);
document.querySelector('button').onclick = event => {
  say('click', event.timeStamp, Math.random());
  for (const size of [900000, 10, 50000]) fetch('/data?size=' + size).then(r => r.text()).then(t => say('got', t.length));
  fetch('/data?size=3000000');
  crypto.subtle.digest('SHA-256', new Uint8Array(3e6)).then(() => say('hashed'));
  worker.postMessage(0);
  for (const ms of [0, 16, 17, 100, 300, 500, 1000]) setTimeout(say, ms, 'timer', ms);
};</script>"""
SPINNING = RESTLESS.partition("<script>")[0].replace("autofocus", "")
WORKER = """importScripts('/more.js');
onmessage = () => { for (let i = 0; i < 2e7; i++); setTimeout(async () =>
  postMessage([Date.now(), Math.random(), (await (await fetch('/data?size=5')).text()).length, more]), 120) }"""


def test_b5_parallel_episodes_on_a_restless_page_are_identical_and_never_reach_the_origin(serve, record):
    data = lambda request: web.Response(text="x" * int(request.query["size"]))
    site = serve({"/": RESTLESS, "/worker.js": script(WORKER), "/more.js": script("more = 7"), "/data": data})
    actions = [click("button"), click("input"), click("button"), {"do": "wait", "seconds": 60}, goto("/")]
    recorded = record(site, actions, stop=False)
    connections = site.connections

    async def episode(seed):
        async with weblica.make_async(recorded.path) as env:
            seen = [(await env.reset(seed=seed))[0]]
            for action in actions:
                observation, *_, info = await env.step(action)
                assert info["misses"] == [] and info["exact"]
                seen.append(observation)
            return tuple(seen)

    async def all_at_once():
        return await asyncio.gather(*(episode(seed) for seed in [0] * 6 + [1]))

    *same, other = asyncio.run(all_at_once())
    assert len({tuple(o.text for o in seen) for seen in same}) == 1
    assert len(set(same)) == 1 and other[1].text != same[0][1].text
    assert len({observation.screenshot for observation in other[:-1]}) == len(actions)
    assert re.findall(r"got (\d+)", other[1].text) == ["900000", "10", "50000"]
    assert re.search(r"worker \d{13},0\.\d+,5,7", other[1].text) and "hashed" in other[1].text
    assert site.connections == connections and recorded.check.ok


def test_an_animation_starts_on_time_though_a_new_page_misses_its_first_frames(serve, record, make, monkeypatch):
    env = make(record(serve({"/": SPINNING})).path)
    usual, frame, to_lose = env.reset()[0], ExactClock._frame, [1, 2]

    async def losing(*arguments):
        return {} if to_lose and to_lose.pop() else await frame(*arguments)

    monkeypatch.setattr(ExactClock, "_frame", losing)
    assert env.reset()[0] == usual and not to_lose


def test_a_new_page_looks_the_same_whether_it_is_asked_for_in_a_click_or_just_after(serve, make):
    links = """<a id=before href=/two>On</a> <a id=after onclick="setTimeout(() => location = '/two')">On</a>"""
    env = make(serve({"/": links, "/two": f"<br>{SPINNING}"}))
    before = env.step(click("#before"))[0]
    env.reset()
    assert env.step(click("#after"))[0] == before and before.url.endswith("/two")


def test_repeating_a_first_frame_that_chromium_has_already_taken_does_not_hang(serve, make):
    seemingly_undrawn = "<script>Object.defineProperty(__weblica, 'undrawn', {get: () => true, set() {}})</script>"
    env = make(serve({"/": "<a href=/two>On</a>", "/two": f"There{seemingly_undrawn}"}))
    observation, *_, info = env.step(click("a"))
    assert (info["env_error"], observation.text) == (None, "There")


def test_a_late_font_is_waited_for_and_one_that_never_comes_is_not(serve, record, make, monkeypatch):
    font = (Path(weblica.__file__).parent / "synth/kit/fonts/archivo-black-400.woff2").read_bytes()

    async def late(_):
        await asyncio.sleep(0.5)
        return web.Response(body=font, content_type="font/woff2")

    def set_in(name):
        return f"<style>@font-face {{ font-family: web; src: url(/{name}.woff2) }}</style><p style='font: 40px web, serif'>Tea"

    routes = {"/late.woff2": late, "/never.woff2": lambda _: asyncio.Event().wait()}
    site = serve(routes | {"/": "<p style='font: 40px serif'>Tea", "/late": set_in("late"), "/never": set_in("never")})
    monkeypatch.setattr(network, "LIVE_PATIENCE_S", 3)
    recorded = record(site, [goto("/late"), WAIT, goto("/never"), {"do": "wait", "seconds": 3}])
    assert recorded.check.ok and recorded.check.identical
    env = make(recorded)
    assert take(env, goto("/late"))[0].screenshot == take(env, WAIT)[0].screenshot != env.first[0].screenshot
    assert take(env, goto("/never"))[0].screenshot == env.first[0].screenshot


def test_the_user_agent_is_stored_and_used_again_at_a_scale_of_one(serve, record, make, tmp_path):
    recorded = record(serve({"/": lambda request: request.headers["User-Agent"]}))
    with Snapshot(recorded.path) as snapshot:
        assert snapshot.manifest.profile.user_agent == make(recorded).first[0].text
    body = b"<script>document.write(navigator.userAgent, ' ', devicePixelRatio)</script>"
    made(tmp_path / "old.wacz", body, "http://127.0.0.1/", profile=Profile(user_agent="Older/1.0"))
    assert make(tmp_path / "old.wacz").first[0].text == "Older/1.0 1"


def test_b10_time_and_chance_follow_the_recording_in_pages_frames_and_workers(serve, record, make):
    draw = "[new Date().toISOString(), Math.random(), Math.random(), crypto.randomUUID(), crypto.getRandomValues(new Uint8Array(4))].join(' ')"
    show = f"<p><script>document.write({draw})</script></p>"
    site = serve({"/frame": show, "/worker.js": script(f"postMessage({draw})")})
    site.routes["/"] = f"""{show}<iframe src="http://localhost:{site.port}/frame"></iframe><iframe src=/frame></iframe>
        <iframe src=/frame></iframe><p id=out></p>
        <script>new Worker('/worker.js').onmessage = event => out.append(event.data)</script>"""
    recorded = record(site)
    with Snapshot(recorded.path) as snapshot:
        started = snapshot.manifest.started

    env = make(recorded)
    lines = [line.split() for line in env.first[0].text.splitlines() if line.strip()]
    assert len(lines) == 5
    assert all(0 <= (datetime.fromisoformat(line[0]) - started).total_seconds() < 1 for line in lines)
    values = [value for line in lines for value in line[1:]]
    assert len(set(values)) == len(values)
    assert not set(values) & set(take(env, goto("/"))[0].text.split())
    assert make(recorded).first[0] == env.first[0]
    assert not set(values) & set(make(recorded, seed=1).first[0].text.split())


def test_b10_inline_frames_each_get_their_own_random_values(serve, record, make):
    frame = "<iframe srcdoc='<script>document.write(Math.random())</script>'></iframe>"
    assert len(set(make(record(serve({"/": frame * 3}))).first[0].text.split())) == 3


def test_a_live_page_keeps_real_randomness(serve, make):
    site = serve({"/": "<script>document.write(crypto.randomUUID())</script>"})
    assert make(site).first[0].text != make(site).first[0].text


def test_b10_blocking_requests_busy_waits_storage_and_observers_all_come_to_an_end(serve, make):
    site = serve(
        {
            "/": """<pre id=log></pre><script>const say = text => log.append(text + '\\n');
            const call = new XMLHttpRequest(); call.open('GET', '/data', false); call.send(); say(call.responseText);
            for (const end = Date.now() + 3; Date.now() < end;); for (const then = new Date(); new Date() - then < 3;); say('waited');
            const opening = indexedDB.open('db'); opening.onupgradeneeded = () => opening.result.createObjectStore('s');
            opening.onsuccess = () => { const work = opening.result.transaction('s', 'readwrite');
              work.objectStore('s').put(1, 1); work.oncomplete = () => say('stored') };
            new IntersectionObserver(() => say('seen')).observe(log); requestIdleCallback(() => say('idle'));
            </script>""",
            "/data": [1],
        }
    )
    assert sorted(make(site).first[0].text.split()) == ["[1]", "idle", "seen", "stored", "waited"]


def test_b8_seeding_works_under_a_strict_policy_and_hashed_scripts_still_run(serve, record, make):
    code = "document.body.append('ran ', Math.random())"
    integrity = base64.b64encode(hashlib.sha384(code.encode()).digest()).decode()
    policy = {"Content-Security-Policy": "default-src 'none'; script-src 'self'; require-trusted-types-for 'script'"}
    body = f"<body><script src=/app.js integrity=sha384-{integrity}></script><script>document.write('inline')</script>"
    recorded = record(serve({"/": lambda _: page(body, headers=policy), "/app.js": script(code)}))
    text = make(recorded, seed=3).first[0].text
    assert re.fullmatch(r"ran 0\.\d+", text) and make(recorded, seed=3).first[0].text == text


def test_b9_a_service_worker_never_answers(serve, record, make):
    worker = "oninstall = () => skipWaiting(); onactivate = () => clients.claim(); onfetch = e => e.respondWith(new Response('worker'))"
    body = """<body><script>navigator.serviceWorker.register('/sw.js').then(() => navigator.serviceWorker.ready)
        .then(() => fetch('/data')).then(r => r.text()).then(text => document.body.append(text))</script>"""
    recorded = record(serve({"/": body, "/sw.js": script(worker), "/data": ["origin"]}))
    env = make(recorded)
    assert env.first[0].text == take(env, goto("/"))[0].text == '["origin"]'


def test_b9_a_shared_worker_runs_on_page_time_and_ends_with_its_page(serve, record, make):
    worker = "let pages = 0; onconnect = ({ports}) => setTimeout(() => ports[0].postMessage(name + ++pages), 1500)"
    body = "<body><script>new SharedWorker('/shared.js', 'page').port.onmessage = e => document.body.append(e.data)</script>"
    env = make(record(serve({"/": body, "/shared.js": script(worker)})))
    assert [env.first[0].text, take(env, WAIT)[0].text, take(env, goto("/"), WAIT)[0].text] == ["", "page1", "page1"]


# Current Chromium does not fire `unload`.
@pytest.mark.parametrize(
    "event", ["beforeunload", "pagehide", pytest.param("visibilitychange", marks=pytest.mark.long)]
)
def test_what_a_page_sends_as_it_is_left_gets_out_every_time_or_never(serve, record, event):
    parting = """const request = new XMLHttpRequest; request.open('POST', '/draft'); request.send('a');
        fetch('/lock', {method: 'POST'}); fetch('/position', {method: 'POST', keepalive: true})"""
    script = f"<script>addEventListener('{event}', () => {{ {parting} }})</script>"
    site = serve({"/": lambda request: f"<a href='{request.path_qs}?'>On</a>{script}", "*": "Noted"})
    checked = weblica.check(record(site, [click("a")] * 6).path, runs=1)
    sent = ["/draft", "/lock", "/position"] if event == "beforeunload" else ["/position"]
    assert [line[5:] for line in site.requests if line.startswith("POST")] == sent * 6
    assert checked.ok and not checked.misses


def test_page_time_does_not_depend_on_how_late_a_document_ends(serve, make):
    async def document(request):
        response = web.StreamResponse(headers={"Content-Type": "text/html; charset=utf-8"})
        await response.prepare(request)
        await response.write(b"<button onclick='this.textContent = Math.round(performance.now())'>When</button>")
        await asyncio.sleep(int(request.query["ms"]) / 1000)
        return response

    delays = (0, 100, 150, 200)
    env = make(serve({"/": "".join(f"<a id=d{ms} href=/page?ms={ms}>On</a>" for ms in delays), "/page": document}).url)
    ages = set()
    for ms in delays:
        env.reset()
        env.step(click(f"#d{ms}"))
        ages.add(int(env.step(click("button"))[0].text))
    assert len(ages) == 1


def test_a_click_counts_however_far_page_time_has_run_ahead(serve, make):
    body = """<button onclick="if (event.timeStamp >= born) { history.pushState(0, '', '/soft'); this.after('Moved '.repeat(999)) }">
        Go</button><script>born = performance.now()</script>"""
    env = make(serve({"/": body}))
    observation, _ = take(env, {"do": "wait", "seconds": 120}, goto("/"), click("button"), WAIT)
    assert "Moved" in observation.text


def test_a_fork_is_in_the_same_state_and_then_goes_its_own_way(serve, record, make):
    site = serve({"/": "<button onclick=\"this.after(' ', Math.random())\">Draw</button>"})
    env = make(record(site), seed=5)
    take(env, click("button"))
    with env.fork() as twin:
        assert take(twin, click("button"))[0] == take(env, click("button"))[0]
        assert len(take(twin, click("button"))[0].text.split()) == 4
    assert len(take(env, WAIT)[0].text.split()) == 3


def test_portable_mode_replays_on_the_recording_s_date_and_says_that_it_is_not_exact(serve, record, make):
    body = "<button onclick=\"fetch('/data').then(r => r.text()).then(t => this.after(t, Date.now()))\">Get</button>"
    recorded = record(serve({"/": body, "/data": ["got"]}), [click("button")])
    observation, info = take(make(recorded, mode="portable"), click("button"))
    with Snapshot(recorded.path) as snapshot:
        elapsed = int(observation.text.partition('["got"]')[2]) / 1000 - snapshot.manifest.started.timestamp()
    assert not info["exact"] and 0 < elapsed <= info["page_ms"] / 1000 + 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs the full Chromium, which has no frame control")
def test_a_browser_without_frame_control_falls_back_to_portable_mode(serve, monkeypatch):
    monkeypatch.setenv("WEBLICA_BROWSER", "chromium")
    site = serve({"/": "Hello"})

    async def first(**options):
        async with weblica.make_async(site.url, **options) as env:
            return await env.reset()

    with pytest.warns(UserWarning, match="will not repeat to the pixel"):
        observation, info = asyncio.run(first())
    assert observation.text == "Hello" and not info["exact"]
    with pytest.raises(weblica.EnvError, match="Exact mode does not work here"):
        asyncio.run(first(mode="exact"))


def test_a_scrolled_panel_shows_at_once(serve, make):
    env = make(serve({"/": '<div style="height:100px;width:200px;overflow:auto">' + "<p>line" * 12 + "<p>end</div>"}))
    scrolled = env.step({"do": "scroll", "x": 50, "y": 50, "amount": 55})[0].screenshot
    assert env.first[0].screenshot != scrolled == env.step({"do": "wait"})[0].screenshot
