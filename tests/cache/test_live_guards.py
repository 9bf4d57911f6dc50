"""What an agent on a live task cannot do. Addresses that are not this test's own servers are mere strings here."""

import asyncio

import pytest
from aiohttp import web
from hypothesis import given, settings, strategies as st

import weblica
from tests.support.origin import page
from tests.support.steps import click, fill, goto, take
from weblica.cache.guards.private_addresses import PrivateAddressGuard, is_private
from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange, Request
from weblica.core.task import Task
from weblica.env.make import task_config
from weblica.env.web import env as web_env
from weblica.env.web.rate_limit import RateLimiter
from weblica.judge import Blocklist
from weblica.recorder.rules.probe import Prober

PUBLIC = "93.184.216.34"


@pytest.fixture
def live():
    envs = []

    def start(url, **options):
        envs.append(env := weblica.make(Task(id="t", instruction="Look.", url=url), **{"rate": float("inf")} | options))
        env.first = env.reset()
        return env

    yield start
    for env in envs:
        env.close()


def test_private_addresses_are_known_in_every_spelling():
    private = (
        "127.0.0.1 127.1 0x7f.1 0177.0.0.1 2130706433 127.0.0.1. 0 0.0.0.0 10.1.2.3 172.16.0.9 192.168.1.1 169.254.7.7 "
        "100.64.0.1 224.0.0.1 255.255.255.255 :: ::1 [::1] fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 "
        "::ffff:7f00:1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: localhost LOCALHOST. shop.localhost"
    )
    public = (
        f"{PUBLIC} 172.32.0.1 100.128.0.1 2606:2800::1 ::ffff:{PUBLIC} 64:ff9b::{PUBLIC} localhost.example 1.example"
    )
    assert [host for host in private.split() if not is_private(host)] == []
    assert [host for host in public.split() if is_private(host)] == []


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.ip_addresses(v=4))
def test_no_spelling_changes_what_an_address_is(address):
    spellings = (str(int(address)), hex(int(address)), f"::ffff:{address}", ".".join(f"0{b:o}" for b in address.packed))
    assert {is_private(host) for host in spellings} == {is_private(str(address))}


def test_only_the_task_s_own_host_and_port_may_be_private():
    guard = PrivateAddressGuard("http://Wiki.corp.example:8080/start")
    assert guard.admits("wiki.corp.example.", 8080, "10.0.0.5")
    assert guard.admits("10.0.0.5", 8080, "10.0.0.5")
    assert guard.admits("cdn.example", 443, PUBLIC)
    assert not guard.admits("wiki.corp.example", 22, "10.0.0.5")
    assert not guard.admits("other.example", 8080, "10.0.0.6")


def test_a_public_site_s_name_may_not_turn_private():
    guard = PrivateAddressGuard("https://shop.example/")
    assert guard.admits("shop.example", 443, PUBLIC)
    assert not guard.admits("shop.example", 443, "192.168.0.1")


def test_behind_a_proxy_names_are_judged_by_what_they_resolve_to_here():
    async def resolve(host):
        return {"inner.example": [PUBLIC, "10.0.0.6"], "cdn.example": [PUBLIC]}.get(host, [])

    guard = PrivateAddressGuard("https://shop.example/", resolve)
    hosts = {"inner.example": False, "0xa.6": False, "localhost": False, "cdn.example": True, "unknown.example": True}
    assert {host: asyncio.run(guard.admits_name(host, 443)) for host in hosts} == hosts


def test_episodes_share_each_host_s_turns_and_pay_for_their_requests():
    now = 100.0
    pace = RateLimiter(lambda: now)
    assert [pace.book("a", 2) for _ in range(3)] == [0, 0.5, 1] and pace.book("b", 2) == 0
    pace.charge({"b": 100}, 2)
    assert pace.book("b", 2) == 2.5
    now += 60
    assert [pace.book("a", 2) for _ in range(2)] == [0, 0.5]


def test_every_action_of_every_live_episode_takes_a_turn(serve, live, monkeypatch):
    pace, site = RateLimiter(lambda: 0), serve({"*": "<img src=/a.png>"})
    monkeypatch.setattr(web_env, "PACE", pace)
    for env in (live(site.url, rate=1000), live(site.url, rate=1000)):
        take(env, goto("/two"))
    assert pace.book(f"127.0.0.1:{site.port}", 1000) == pytest.approx((4 + len(site.requests) / 25) / 1000)


DESK = """
<form method=post action=/search><input name=q><button id=find>Find</button></form>
<form method=post action=/comments><input name=text value=hi><button id=post>Post</button></form>
<button id=save onclick="fetch('/notes', {method: 'PUT'}).then(r => out.textContent = r.ok ? 'Saved' : 'Not saved')">S</button>
<button id=say onclick="socket.send('hello all')">Say</button><p id=out></p>
<script>socket = new WebSocket(`ws://${location.host}/socket`)</script>
"""


@pytest.fixture
def desk(serve):
    async def listen(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            site.requests.append(f"SEND {message.data}")
        return socket

    site = serve({"/": DESK, "/socket": listen, "*": "Answered"})
    return site


def not_gets(site):
    return [line for line in site.requests if not line.startswith("GET")]


def test_writes_are_refused_in_plain_sight_and_a_search_is_not(desk, live):
    env = live(desk.url)
    for button, method, path in (
        ("#post", "POST", "/comments"),
        ("#say", "SEND", "/socket"),
        ("#save", "PUT", "/notes"),
    ):
        observation, *_, info = env.step(click(button))
        assert info["refused"] == [{"method": method, "url": desk.url + path, "why": "write"}]
        assert "was not sent" in info["error"]
    assert "Not saved" in observation.text
    assert take(env, fill("[name=q]", "tea"), click("#find"))[0].text == "Answered"
    assert not_gets(desk) == ["POST /search"]


def test_writes_pass_when_allowed_and_from_a_person_s_own_script(desk, live, make):
    for env in (live(desk.url, allow_writes=True), make(desk.url)):
        take(env, click("#say"), click("#post"))
    assert not_gets(desk) == ["SEND hello all", "POST /comments"] * 2


def test_another_private_address_is_reached_by_no_road_unless_allowed(serve, live):
    other = serve({"*": "Secret"})
    roads = (
        f"<iframe src={other.url}/frame></iframe><img src=http://localhost:{other.port}/named>"
        f"<script>new WebSocket('ws://127.0.0.1:{other.port}/socket'); fetch('https://127.0.0.1:{other.port}/')</script>"
    )
    site = serve({"/": roads, "/away": lambda _: web.Response(status=302, headers={"Location": f"{other.url}/led"})})
    env = live(site.url)
    refused = list(env.first[1]["refused"])
    for action in (goto("/away"), {"do": "goto", "url": f"http://0x7f.1:{other.port}/odd"}):
        *_, info = env.step(action)
        assert "private address" in info["error"] and "--allow-private" in info["error"]
        refused += info["refused"]
    assert {request["url"].rpartition("/")[2] for request in refused} >= {"frame", "named", "socket", "led", "odd"}
    assert {request["why"] for request in refused} == {"private"} and other.connections == 0
    site.routes["/"] = "Home"
    assert take(live(site.url, allow_private=True), goto("/away"))[0].text == "Secret"


def test_the_reads_that_are_repeated_to_learn_rules_keep_off_private_addresses_too(serve):
    site, other = serve({"*": "Same"}), serve({"*": "Same"})
    plan = task_config(Task(id="t", instruction="Look.", url=f"http://localhost:{site.port}"), {})

    async def probe(origin):
        exchange = Exchange(Request("GET", f"http://localhost:{origin.port}/?n=1", (), b""), 200, (), Body("", 0))
        async with Prober(plan) as prober:
            return await prober.compare(exchange, {"field": "query.n", "recorded": "1", "asked": "2"}, echoed=False)

    assert [asyncio.run(probe(origin)) for origin in (site, other)] == ["same", "unknown"] and not other.connections


def test_an_upstream_proxy_is_reached_but_not_asked_for_a_private_address(serve, live):
    site, other = serve({}), serve({})
    proxy = serve({"*": lambda request: f"Proxied {request.url.port}"})
    env = live(site.url, proxy=proxy.url)
    assert env.first[0].text == f"Proxied {site.port}"
    *_, info = env.step({"do": "goto", "url": f"{other.url}/inner"})
    assert "private address" in info["error"] and "GET /inner" not in proxy.requests


def test_a_bot_wall_at_the_start_is_an_environment_error_without_a_judge(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("weblica.judge.blocklist.user_folder", lambda: tmp_path)
    wall = serve({"/": lambda _: page("Verify you are human", status=403)})
    task = Task(id="t", instruction="Look.", url=wall.url, checks=[{"kind": "answer", "expected": "7"}])
    result = weblica.evaluate([task], "idle", tmp_path / "run")
    assert (result.env_error, result.failure) == (1, 0) and "is blocked" in result.notes[0]
    assert Blocklist().is_listed(wall.url)


def test_the_options_are_checked_and_are_for_tasks():
    with pytest.raises(InputError, match="rate"):
        weblica.make(Task(id="t", instruction="Look.", url="https://shop.example"), rate=0)
    with pytest.raises(InputError, match="for tasks"):
        weblica.make("https://shop.example", allow_writes=False)
