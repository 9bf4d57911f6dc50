"""`record --into`, the miss log, and `on_miss="record"`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from aiohttp import web

import weblica
from tests.support.steps import BACK, click, fill, goto, take
from weblica.snapshots.format.reader import Snapshot

HOME = """<a href=/other>other</a> <a href=/logout>leave</a> <p id=out></p>
    <script>const show = (...call) => fetch(...call).then(r => r.text()).then(t => out.innerText = t)</script>
    <input id=term><button id=ask onclick="show('/search', {method: 'POST', body: new URLSearchParams({q: term.value})})">?</button>
    <button id=buy onclick="show('/buy', {method: 'POST'})">!</button>
    <form method=post action=/search><input name=q value=mint><button id=find>find</button></form>"""


async def search(request):
    return web.Response(text=f"found {(await request.post())['q']}")


@pytest.fixture
def origin(serve):
    return serve({"/": HOME, "/search": search, "*": lambda request: f"content of {request.path}"})


def test_logged_reads_are_added_and_writes_are_never_sent(origin, record, make, tmp_path):
    recorded, log = record(origin, stop=False), tmp_path / "misses.jsonl"
    asking = fill("#term", "tea"), click("#ask")
    take(make(recorded, miss_log=log), click("text=other"), BACK, click("#buy"), *asking, click("text=leave"))
    take(make(recorded, miss_log=log), click("#find"))
    grown = weblica.record(into=recorded.path, misses=log, rate=1000)
    origin.stop()
    assert grown.path == recorded.path and grown.digest != recorded.digest and grown.check.ok
    assert not {"POST /buy", "GET /logout"} & set(origin.requests)
    assert any("2 of the logged requests were not recorded" in warning for warning in grown.warnings)
    env = make(grown)
    assert "found tea" in take(env, *asking)[0].text
    assert take(env, click("#find"))[0].text == "found mint"
    take(env, BACK)
    assert take(env, click("text=other"))[0].text == "content of /other"


def test_what_only_a_write_brought_about_is_not_fetched_for_a_visitor_without_it(origin, record, make, tmp_path):
    recorded, log = record(origin, [click("#buy"), goto("/receipt")], stop=False), tmp_path / "misses.jsonl"
    take(make(recorded, miss_log=log), goto("/receipt"))
    grown = weblica.record(into=recorded.path, misses=log)
    assert take(make(grown), goto("/receipt"))[1]["misses"]


def test_a_flow_with_too_many_writes_is_said_not_to_mend_a_miss(origin, record, make, tmp_path):
    once, twice, log = [click("#buy")], [click("#buy"), click("#buy")], tmp_path / "misses.jsonl"
    recorded = record(origin, [*twice, goto("/receipt")], stop=False)
    take(make(recorded, miss_log=log), *once, goto("/receipt"))
    for steps, mended in ((twice, False), (once, True)):
        grown = weblica.record(into=recorded.path, misses=log, flows=[{"steps": steps}], rate=1000)
        assert any("will miss again" in warning for warning in grown.warnings) != mended
        assert bool(take(make(grown), *once, goto("/receipt"))[1]["misses"]) != mended


def test_no_typed_password_lands_in_the_miss_log(serve, record, make, tmp_path):
    origin = serve(
        {
            "/": """<input id=u><input id=p type=password oninput=u.focus()>
                <button id=post onclick="fetch('/in', {method: 'POST', body: new URLSearchParams({x: p.value})})">a</button>
                <button id=get onclick="fetch('/strength?' + new URLSearchParams({x: p.value}))">b</button>""",
            "/in": {},
        }
    )
    recorded, log = record(origin, [click("#post")]), tmp_path / "misses.jsonl"
    env = make(recorded, miss_log=log)
    take(env, fill("#u", "ada"), fill("#p", "sesame open!"), click("#post"), click("#get"))
    (line,) = map(json.loads, log.read_text().splitlines())
    assert "sesame" not in log.read_text() and line["actions"] == [fill("#u", "ada"), click("#post")]


def test_a_new_flow_goes_to_a_new_file_and_a_failure_changes_nothing(origin, record, tmp_path):
    path = Path(record(origin, stop=False).path)
    before, flows = path.read_bytes(), [{"name": "onward", "steps": [click("text=other", "content of")]}]
    grown = weblica.record(output=tmp_path / "grown.wacz", into=path, flows=flows)
    assert grown.check.ok and [flow.name for flow in grown.check.flows] == ["start page", "onward"]
    origin.stop()
    for more in ({"flows": flows}, {"explore": 3}):
        with pytest.raises(weblica.WeblicaError, match="Cannot open"):
            weblica.record(into=path, **more)
    assert path.read_bytes() == before and {file.name for file in tmp_path.iterdir()} == {path.name, "grown.wacz"}


def test_exploring_further_spends_its_budget_on_new_pages(serve, record):
    origin = serve({f"/{number or ''}": f"<a href=/{number + 1}>next</a>" for number in range(9)})
    recorded = record(origin, explore=2, rate=1000, stop=False)
    assert "GET /2" not in origin.requests
    weblica.record(into=recorded.path, explore=2, rate=1000)
    assert "GET /3" in origin.requests and "GET /4" not in origin.requests


def test_environments_add_what_they_fetched_without_losing_each_others(origin, record, make):
    recorded = record(origin, stop=False)
    unstarted, replaying = weblica.make(recorded.path), make(recorded)
    growers = [make(recorded, on_miss="record") for _ in range(2)]
    for number, env in enumerate(growers):
        assert take(env, click("#buy"))[1]["misses"]
        _, info = take(env, goto(f"/page-{number}"))
        assert (
            not info["misses"]
            and {"method": "GET", "url": f"{origin.url}/page-{number}", "status": 200} in info["fetched"]
        )
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda env: env.close(), growers))
    origin.stop()
    assert "POST /buy" not in origin.requests
    with unstarted:
        assert unstarted.reset()[0].text == replaying.reset()[0].text
    env = make(recorded)
    assert [take(env, goto(f"/page-{n}"))[0].text for n in range(2)] == ["content of /page-0", "content of /page-1"]


def test_an_environment_starts_on_a_snapshot_that_has_grown_since_it_was_made(origin, record, tmp_path):
    path = Path(record(origin, stop=False).path).rename(tmp_path / "moved.wacz")
    with weblica.make(path) as env:
        weblica.record(f"{origin.url}/other", into=path)
        env.reset()
        assert take(env, goto("/other"))[0].text == "content of /other"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "Give the address"),
        ({"misses": "log"}, "--into"),
        ({"headed": True, "explore": 3}, "--headed and --explore cannot be combined"),
        ({"listen": 0, "headed": True}, "--headed and --listen cannot be combined"),
        ({"allow_writes": True}, "--explore"),
        ({"explore": 1, "rate": 0}, "--rate"),
        ({"check": False}, "no option .check."),
    ],
)
def test_options_that_do_not_go_together(options, complaint):
    with pytest.raises(weblica.InputError, match=complaint):
        weblica.record(**options)


def test_a_signed_in_snapshot_needs_the_real_state_to_grow(serve, record, make):
    secret = "k3Jx9Qm2Zp7Lw4Tn8Vb1"
    origin = serve({"*": lambda request: "welcome" if request.cookies.get("session") == secret else "sign in"})
    state = {"cookies": [{"name": "session", "value": secret, "domain": "127.0.0.1", "path": "/"}]}
    path = record(origin, storage_state=state, stop=False).path
    with pytest.raises(weblica.InputError, match="--storage-state"):
        weblica.record(f"{origin.url}/inbox", into=path)
    grown = weblica.record(f"{origin.url}/inbox", into=path, storage_state=state)
    assert grown.check.ok and take(make(grown), goto("/inbox"))[0].text == "welcome"
    with Snapshot(path) as snapshot:
        assert secret not in repr([snapshot.manifest, *snapshot.exchanges()])
