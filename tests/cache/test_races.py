"""Requests that were under way together may come in another order, and timers may fire in another state."""

import pytest
from aiohttp import web

import weblica
from tests.support.foreign import THEN, entry, har, imported
from tests.support.panel import missed, panel, press, presses, shown
from tests.support.steps import WAIT, take
from weblica.core.traffic import REFRESH

TEXT = {"Content-Type": "text/plain"}
OAK, ELM, LIST = "send('PUT', '/oak', 1)", "send('PUT', '/elm', 1)", "text('/list')"


def together(*scripts):
    return f"(await Promise.all([{', '.join(scripts)}])).join(' ')"


SCRIPTS = {
    "list": LIST,
    "oak": OAK,
    "elm": ELM,
    "list_oak": together(LIST, OAK),
    "oak_list": together(OAK, LIST),
    "elm_oak": together(ELM, OAK),
    "oak_then_list": f"{OAK}.then(() => {LIST})",
}


def archive(folder, **times):
    """Each of `list`, `oak` and `elm` at its time in seconds. The list names the writes before it."""
    order = sorted(times, key=times.get)
    traffic = [
        entry("/list", f"[{' '.join(order[:place])}]", TEXT, at=times[name])
        if name == "list"
        else entry(f"/{name}", name, TEXT, at=times[name], method="PUT", sent=1)
        for place, name in enumerate(order)
    ]
    return imported(folder, har(entry("/", panel(SCRIPTS)), *traffic))


@pytest.mark.parametrize(
    ("times", "pressed", "result"),
    [
        ({"oak": 5, "list": 5.002}, "list_oak", "[oak] oak"),
        ({"list": 5, "oak": 5.002}, "oak_list", "oak []"),
        ({"oak": 5, "elm": 5.002}, "elm_oak", "elm oak"),
    ],
)
def test_requests_that_raced_are_answered_as_they_were(tmp_path, make, times, pressed, result):
    assert shown(make(archive(tmp_path, **times)), pressed) == result


@pytest.mark.parametrize(
    ("times", "pressed", "kind"),
    [
        ({"oak": 5, "list": 5.002}, "list", "read"),
        ({"oak": 5, "elm": 5.002}, "elm", "write"),
        ({"list": 5, "oak": 5.002}, "oak_then_list", "read"),
        ({"list": 2, "oak": 5}, "oak_list", "read"),
    ],
)
def test_a_request_that_is_in_no_race_misses_within_its_step(tmp_path, make, times, pressed, kind):
    result, info = press(make(archive(tmp_path, **times)), pressed)
    assert result.endswith("Not recorded") and [miss["kind"] for miss in info["misses"]] == [kind]


def test_a_socket_message_waits_for_the_write_that_it_raced(tmp_path, make):
    script = "const live = new WebSocket('wss://shop.example/live'); live.onmessage = ({data}) => out.append(data)"
    page = panel({"both": f"(live.send('buy'), setTimeout(() => {OAK}, 10), 'Sent. ')"}, script)
    start = entry("/", page)
    frames = [("send", 5.002, "buy"), ("receive", 5.003, "Bought")]
    messages = [{"type": kind, "time": THEN + at, "opcode": 1, "data": text} for kind, at, text in frames]
    socket = entry("wss://shop.example/live", {}, {"Upgrade": "websocket"}, 101, _webSocketMessages=messages)
    env = make(imported(tmp_path, har(start, socket, entry("/oak", "oak", TEXT, at=5, method="PUT", sent=1))))
    assert shown(env, "both") == "Sent. Bought"


def test_a_missed_refresh_leaves_the_page_as_it_is_until_a_state_in_which_it_was_recorded(tmp_path, make):
    script = f"const load = () => {LIST}.then((list) => document.title = list); load()"
    page = entry("/", panel({"oak": OAK, "elm": ELM, "list": "load()"}, script))
    writes = [entry(f"/{name}", name, TEXT, at=at, method="PUT", sent=1) for name, at in (("oak", 5), ("elm", 9))]
    lists = entry("/list", "[]", TEXT, at=1), entry("/list", "[oak elm]", TEXT, at=15)
    env = make(imported(tmp_path, har(page, *writes, *lists)))
    shown(env, "oak")
    assert missed(env, "list")["reason"] == REFRESH
    observation, info = take(env, WAIT)
    assert (observation.title, info["misses"], info["false_page"]) == ("[]", [], True)
    observation, info = take(env, *presses("elm"))
    assert (observation.title, info["misses"], info["false_page"]) == ("[oak elm]", [], False)


def test_missed_refreshes_leave_the_browser_a_connection(tmp_path, make):
    script = "const load = () => [...'abcdefgh'].map((name) => fetch('/data/' + name)); load()"
    site = "http://shop.example"
    page = entry(f"{site}/", panel({"oak": OAK, "again": "load().length", "list": LIST}, script))
    data = [entry(f"{site}/data/{name}", name, TEXT, at=1) for name in "abcdefgh"]
    later = entry(f"{site}/oak", "oak", TEXT, at=5, method="PUT", sent=1), entry(f"{site}/list", "[oak]", TEXT, at=9)
    env = make(imported(tmp_path, har(page, *data, *later)))
    assert len(press(env, "oak", "again")[1]["misses"]) == 8
    assert shown(env, "list") == "[oak]"


def test_a_page_that_polls_and_saves_its_layout_on_a_timer_replays_at_any_pace(serve, record):
    script = """let layout = 'narrow';
    const tick = () => text('/status').then(() => send('PUT', '/layout', layout));
    tick(); setInterval(tick, 4000)"""
    buttons = {"widen": "send('PUT', '/layout', layout = 'wide')", "oak": OAK, "elm": ELM, "list": LIST}
    site = serve({"/": panel(buttons, script), "/layout": lambda _: web.Response(status=204), "*": lambda _: {}})
    recorded = record(site, [*presses("widen", "oak"), {"do": "wait", "seconds": 4}, *presses("elm", "list")])
    checked = weblica.check(recorded.path, runs=1, seed=1, waits=True)
    assert recorded.check.ok and checked.ok
    assert not checked.misses
