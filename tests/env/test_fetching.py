"""`on_miss="record"` stores only what the site would show this episode, and loses none of that."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from random import Random

import pytest
from aiohttp import web

import weblica
from tests.support.command import invoke, refusal
from tests.support.made import digest_of, made
from tests.support.origin import page
from tests.support.steps import click, goto, take
from weblica.cache.record.on_miss import Claim, Identity
from weblica.core.exchange import Request
from weblica.core.profile import Profile, StorageState
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.redaction.standins import token_stand_ins

SECRET = "s3Xk92LmQp07Zr41Vb85"
STAND_IN = token_stand_ins([SECRET], False, Random(0))[SECRET]
SITE = "http://shop.test/"
PICTURE = "<svg xmlns='http://www.w3.org/2000/svg'/>"
WALL = """<title>Just a moment...</title><script src=/cdn-cgi/challenge-platform/h/g/orchestrate/chl_page/v1></script>
    Verifying that you are human."""


def identity(cookies=(), redacted=True):
    storage = StorageState(cookies=[{"name": name, "value": value} for name, value in cookies])
    facts = {"started": datetime.now(UTC), "seed": 1, "redacted": redacted}
    return Identity(Manifest(start_url=SITE, profile=Profile(storage=storage), **facts))


def asking(path="", **headers):
    return Request("GET", SITE + path, tuple((name.replace("_", "-"), value) for name, value in headers.items()))


@pytest.mark.parametrize(
    ("request_", "claim"),
    [
        (asking("about?q=tea", Cookie="theme=dark; _ga=GA1.2.12345678.1700000000"), Claim.NOBODY),
        (asking(Referer=f"{SITE}?token={STAND_IN}"), Claim.NOBODY),
        (asking(X_CSRF_Token=STAND_IN), Claim.SESSION),
        (asking(Cookie="theme=dark; sid=k3j9"), Claim.STAND_IN),
        (asking(Cookie=f"copied={STAND_IN}"), Claim.STAND_IN),
        (asking(Authorization="Basic YTpi"), Claim.STAND_IN),
        (asking(X_Client=f"v1 eyJhIjoxfQ.eyJhIjoxfQ.{STAND_IN}"), Claim.STAND_IN),
        (asking("feed?api_key=k3j9x7w2"), Claim.STAND_IN),
        (asking(f"reset/{STAND_IN}"), Claim.STAND_IN),
    ],
)
def test_what_a_request_claims(request_, claim):
    assert identity([("theme", "dark"), ("sid", "k3j9")]).claim_of(request_) == claim


def test_a_visitor_who_started_signed_in_is_not_taken_for_nobody_once_the_cookie_is_gone():
    storage = StorageState(cookies=[{"name": "sid", "value": STAND_IN, "domain": ".shop.test"}])
    facts = {"started": datetime.now(UTC), "seed": 1, "redacted": True}
    visitor = Identity(Manifest(start_url=SITE, profile=Profile(storage=storage), **facts))
    claims = [visitor.claim_of(Request("GET", f"http://{host}/")) for host in ("a.shop.test", "myshop.test")]
    assert claims == [Claim.STAND_IN, Claim.NOBODY]


def test_real_credentials_claim_an_account():
    request, stored = asking(Cookie=f"sid={SECRET}"), [("sid", SECRET)]
    assert identity(stored, redacted=False).claim_of(request) == Claim.ACCOUNT
    assert identity(stored).claim_of(request, (("Cookie", "sid=real"),)) == Claim.ACCOUNT
    assert identity(stored).claim_of(request, (("X-Team", "blue"),)) == Claim.STAND_IN


@pytest.mark.parametrize(
    ("answers", "claim"),
    [
        ([("", 302, True)], Claim.SESSION),
        ([("", 200, True), ("list", 200, False)], Claim.SESSION),
        ([("", 200, True), ("demo", 302, False)], Claim.STAND_IN),
        ([("demo", 200, False)], Claim.STAND_IN),
        ([(f"?token={STAND_IN}", 200, True)], Claim.STAND_IN),
    ],
)
def test_where_a_cookie_came_from_tells_a_session_from_an_account(answers, claim):
    visitor = identity()
    for path, status, at_start in answers:
        visitor.observe(asking(path), status, (("Set-Cookie", f"sid={STAND_IN}; HttpOnly"),), at_start)
    assert visitor.claim_of(asking(Cookie=f"sid={STAND_IN}")) == claim


def redirect(target, status=302, **headers):
    return web.Response(status=status, headers={"Location": target, **headers})


def fetched_paths(path, origin):
    with Snapshot(path) as snapshot:
        visits = snapshot.manifest.visits
        added = [each for each in snapshot.exchanges() if visits[each.visit].title == "fetched on a miss"]
    return {each.request.url.removeprefix(origin.url) for each in added} - {"/favicon.ico"}


def is_missed(env, path):
    observation, info = take(env, goto(path))
    return any(miss["kind"] == "page" for miss in info["misses"]), observation.text


def test_a_visitor_with_a_session_gets_public_pages_until_signing_in(serve, record, make):
    def home(_):
        form = "<form method=post action=/in><input type=password name=password value=x><button>In</button></form>"
        return page(form, headers={"Set-Cookie": f"sessionid={SECRET}; HttpOnly"})

    late = (
        "<button onclick=\"new Image().src = '/logo.svg'; new Image().src = '/me.svg'; fetch('/cart')\">More</button>"
    )
    origin = serve(
        {
            "/": home,
            "/in": late,
            "/logo.svg": lambda _: web.Response(text=PICTURE, content_type="image/svg+xml"),
            "/me.svg": lambda _: web.Response(text=PICTURE, content_type="image/svg+xml", headers={"Vary": "Cookie"}),
            "/old": lambda _: redirect("/new", 301),
            "/account": lambda _: redirect("/login"),
            "*": lambda request: f"content of {request.path}",
        }
    )
    recorded = record(origin, [click("button")], stop=False)
    env = make(recorded, on_miss="record")
    assert is_missed(env, "/about") == (False, "content of /about")
    assert is_missed(env, "/old") == (False, "content of /new")
    missed, text = is_missed(env, "/account")
    assert missed and "Not recorded" in text
    env.reset()
    _, info = take(env, click("button"), click("button"))
    assert {miss["url"].removeprefix(origin.url) for miss in info["misses"]} == {"/cart", "/me.svg"}
    assert is_missed(env, "/orders")[0] and "GET /orders" not in origin.requests
    env.close()
    assert fetched_paths(recorded.path, origin) == {"/about", "/old", "/new", "/logo.svg"}


def test_signed_in_pages_are_fetched_only_with_credentials_that_the_site_takes(serve, record, make):
    def answer(request):
        if request.cookies.get("sessionid") == SECRET:
            return f"Ada's {request.path}"
        return "<input type=password>" if request.path == "/form" else redirect("/form")

    origin = serve({"*": answer})
    state = {"cookies": [{"name": "sessionid", "value": SECRET, "domain": "127.0.0.1", "path": "/"}]}
    recorded = record(origin, storage_state=state, stop=False)
    for cookie, paths in ((None, ["/orders"]), ("expired", ["/orders", "/form"]), (SECRET, ["/orders"])):
        env = make(recorded, on_miss="record", headers=cookie and {"Cookie": f"sessionid={cookie}"})
        assert [is_missed(env, path)[0] for path in paths] == [cookie != SECRET] * len(paths)
        env.close()
        assert fetched_paths(recorded.path, origin) == ({"/orders"} if cookie == SECRET else set())


def test_a_header_that_the_recording_had_is_needed_again(serve, record, make):
    origin = serve({"*": lambda request: f"for {request.headers.get('X-Team', 'nobody')}"})
    recorded = record(origin, headers={"X-Team": "blue"}, stop=False)
    assert is_missed(make(recorded, on_miss="record"), "/more")[0]
    assert is_missed(make(recorded, on_miss="record", headers={"x-team": "blue"}), "/more") == (False, "for blue")


def test_a_refusal_or_a_wall_is_a_miss_and_so_is_the_way_to_it(serve, make, tmp_path):
    origin = serve(
        {
            "/wall": WALL,
            "/detour": lambda _: redirect("/wall"),
            "/moved": lambda _: redirect("/thé?q=a b#top"),
            "/thé": "tea",
            "*": lambda request: page("refused", status=int(request.path[1:4]) if request.path[1].isdigit() else 404),
        }
    )
    made(path := tmp_path / "site.wacz", site=f"{origin.url}/")
    env = make(path, on_miss="record")
    for place in ("/wall", "/detour", "/401", "/403", "/429", "/503"):
        assert is_missed(env, place)[0], place
    assert is_missed(env, "/404") == (False, "refused") and is_missed(env, "/moved") == (False, "tea")
    env.close()
    assert fetched_paths(path, origin) == {"/404", "/moved", "/th%C3%A9?q=a%20b"}


def test_no_check_holds_on_a_wall_that_only_its_body_gives_away(serve, tmp_path):
    origin = serve({"/wall": WALL, "/open": "Verifying nothing."})
    digest = made(path := tmp_path / "site.wacz", site=f"{origin.url}/")
    checks = [{"kind": "text", "text": "Verifying"}]
    task = weblica.Task(id="a", instruction="Look.", url="/", snapshot={"path": path, "digest": digest}, checks=checks)
    with weblica.make(task, on_miss="record") as env:
        for place, reward in (("/wall", 0), ("/open", 1)):
            env.reset()
            take(env, goto(place))
            assert env.step({"do": "stop"})[1] == reward


KILLED = """
import os, sys, weblica
envs = [weblica.make("site.wacz", on_miss="record", headers={"X-Key": sys.argv[1]}) for _ in range(3)]
for number, env in enumerate(envs):
    env.reset()
    env.step({"do": "goto", "path": f"/{number}"})
print(flush=True)
input()
os.kill(os.getpid(), 9)
"""


@pytest.mark.long
def test_what_a_killed_process_fetched_is_added_by_recover_or_by_the_next_run(serve, make, tmp_path):
    origin = serve({"*": lambda request: f"{request.path} for {request.headers.get('X-Key')}"})
    parent = made(path := tmp_path / "site.wacz", site=f"{origin.url}/")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLED, SECRET], cwd=tmp_path, **pipes) as job:
        job.stdout.readline()
        first, second, third = tmp_path.glob("*.partial")
        assert first.stat().st_mode & 0o777 == 0o700 and "still using" in refusal(2, "recover", first)
        make(path, on_miss="record").close()
        assert third.exists() and not fetched_paths(path, origin)
        job.communicate(b"\n")
    apart = json.loads(invoke("recover", first, "-o", tmp_path / "apart.wacz", "--json").stdout)["path"]
    assert invoke("recover", second).exit_code == 0 and len(fetched_paths(path, origin)) == 1
    make(path, on_miss="record").close()
    assert fetched_paths(path, origin) | fetched_paths(apart, origin) == {"/0", "/1", "/2"}
    assert digest_of(path) != parent and not list(tmp_path.glob("*.partial"))
    with Snapshot(path) as snapshot:
        assert not any(SECRET.encode() in snapshot.open_body(each.body).read() for each in snapshot.exchanges())


def test_what_cannot_be_added_is_kept(serve, tmp_path):
    origin = serve({"*": "a page"})
    made(path := tmp_path / "site.wacz", site=f"{origin.url}/")
    original = path.read_bytes()
    env = weblica.make(path, on_miss="record")
    env.reset()
    take(env, goto("/more"))
    made(path, seed=2)
    with pytest.raises(weblica.WeblicaError, match="another recording.*weblica recover"):
        env.close()
    env.close()
    path.write_bytes(original)
    assert invoke("recover", *tmp_path.glob("*.partial")).exit_code == 0
    assert fetched_paths(path, origin) == {"/more"}
