"""A page's polls are recorded in each state of a flow, whether or not their timer fired there."""

import pytest
from aiohttp import web

import weblica
from tests.support.panel import panel, presses
from tests.support.steps import take
from weblica.snapshots.format.reader import Snapshot

BUTTONS = {
    "oak": "send('PUT', '/plant', 'oak')",
    "elm": "live.send('plant elm')",
    "ash": "live.send('plant ash')",
}
SOCKET = "const live = new WebSocket(`ws://${location.host}/live`);"
POLL = """const poll = async () => document.title = await text(`/trees?${Date.now()}`);
poll(); setInterval(poll, 5000);"""
PAST_THE_TIMER = {"do": "wait", "seconds": 6}


def garden(script):
    trees = []

    async def plant(request):
        trees.append(await request.json())
        return {}

    async def live(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            trees.append(message.data.split()[1])
            await socket.send_str("done")
        return socket

    def listed(_):
        return web.Response(text=f"[{' '.join(trees)}]")

    return {"/": panel(BUTTONS, script), "/plant": plant, "/live": live, "/trees": listed}


def test_a_poll_shows_each_state_of_the_flow_also_after_a_sockets_message(serve, record, make):
    recorded = record(serve(garden(SOCKET + POLL)), presses("oak", "elm", "ash"))
    env = make(recorded)
    for name, trees in ("oak", "[oak]"), ("elm", "[oak elm]"), ("ash", "[oak elm ash]"):
        observation, info = take(env, *presses(name), PAST_THE_TIMER)
        assert (observation.title, info["misses"]) == (trees, [])
    checked = weblica.check(recorded.path, runs=1, seed=1, waits=True)
    assert checked.ok and not checked.misses


def test_a_missed_poll_fails_the_check_of_a_stored_flow(serve, record, monkeypatch):
    monkeypatch.setattr("weblica.recorder.experiments.polls.MOST_POLLS", 0)
    recorded = record(serve(garden(SOCKET + POLL)), presses("oak", "elm", "ash"))
    checked = weblica.check(recorded.path, runs=1, seed=1, waits=True)
    assert checked.misses and not checked.ok


def test_a_poll_does_not_hide_its_first_recording_from_a_later_write(serve, record, make):
    routes = {
        "/": panel({"oak": BUTTONS["oak"]}, POLL)
        + "<form method=post action=/leave><button id=leave>.</button></form>",
        "/trees": lambda _: web.Response(text="many"),
        "/plant": lambda _: {},
        "/leave": lambda _: web.Response(status=303, headers={"Location": "/gone"}),
        "/gone": "<a id=back href=/>Back</a>",
    }
    env = make(record(serve(routes), presses("oak", "leave")))
    take(env, *presses("oak"))
    assert not take(env, PAST_THE_TIMER)[1]["misses"]
    observation, info = take(env, *presses("leave", "back"))
    assert (observation.title, info["misses"]) == ("many", [])


@pytest.mark.parametrize("call", ["text('/csrf')", "send('POST', '/session', 1)"])
def test_what_may_renew_a_credential_is_not_taken_for_a_poll(serve, record, call):
    recorded = record(serve(garden(call) | {"*": lambda _: {}}), presses("oak"))
    with Snapshot(recorded.path) as snapshot:
        assert not any(visit.title.startswith("polling") for visit in snapshot.manifest.visits)


def test_a_message_that_a_repeat_has_used_up_is_reported_and_not_served_as_the_state(serve, record):
    waiting = []
    routes = garden(POLL) | {
        "/plant": lambda _: waiting.append("Planted") or {},
        "/trees": lambda _: web.Response(text=waiting.pop() if waiting else "No news"),
    }
    with Snapshot(record(serve(routes), presses("oak")).path) as snapshot:
        assert any("gave a message only once" in warning for warning in snapshot.manifest.warnings)
        assert not any(visit.title.startswith("polling") for visit in snapshot.manifest.visits)


def test_a_read_that_the_pages_own_autosave_has_changed_shows_no_message(serve, record):
    layout = ["narrow"]

    async def keep_layout(request):
        if request.method == "GET":
            return layout
        layout[:] = await request.json()
        return web.Response(status=204)

    routes = {
        "/": "<form method=post action=/enter><button id=enter>.</button></form>",
        "/enter": lambda _: web.Response(status=303, headers={"Location": "/desk"}),
        "/desk": panel({}, "text('/layout').then(() => send('PUT', '/layout', ['wide']))"),
        "/layout": keep_layout,
    }
    with Snapshot(record(serve(routes), presses("enter")).path) as snapshot:
        assert layout == ["wide"] and not snapshot.rules.findings.operations
