"""An imported archive behaves as the site did."""

import csv
import io
import json

import pytest
from mitmproxy.io import FlowWriter
from mitmproxy.test import tflow
from mitmproxy.websocket import WebSocketMessage

from tests.support.foreign import JSON, SITE, THEN, entry, har, imported, request, response, zipped
from tests.support.steps import WAIT, click, take
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.importer.job import import_archives

MS = int(THEN * 1000)
TEXT = {"Content-Type": "text/plain"}
SHOW = (
    "const show = text => document.body.append(text, ' '); const get = (...all) => fetch(...all).then(r => r.text());"
)


def page(script, body=""):
    return f"<body>{body}<script>{SHOW}{script}</script>"


def rules_of(result):
    with Snapshot(result.path) as snapshot:
        return {rule.field: rule.treat for rule in snapshot.rules.all}


@pytest.mark.long
def test_every_outside_page_shows_its_text_in_the_same_pixels(shared, tmp_path, make):
    with (shared / "archives/SOURCES.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["visible_text"]]
    assert len(rows) > 10
    for row in rows:
        source, output = shared / "archives" / row["file"], tmp_path / f"{row['file']}.wacz"
        with make(import_archives(source, output, start=row["start_url"])) as env:
            first, again = env.first[0], env.reset(seed=0)[0]
        assert row["visible_text"] in first.text, row["file"]
        assert first.screenshot == again.screenshot, row["file"]


def test_the_page_has_its_time_its_storage_and_answers_to_its_stamps(tmp_path, make):
    script = """(async () => {
        show(new Date().toISOString().slice(0, 16)); show(document.cookie); show(localStorage.mode);
        show(await get(`/news?_=${Date.now()}&r=${Math.random()}`));
        show((await fetch('/unsaved', {method: 'POST'})).status);
    })()"""
    tool = {"Sec-Fetch-Mode": "navigate", "X-Crawl": "7", "Cookie": "theme=dark"}
    content = har(
        entry("/", page(script), asked=tool),
        entry(f"/news?_={MS + 2010}&r=0.8123456789012345", "Fresh", TEXT, at=2, asked={"X-Crawl": "7", "From": "me"}),
        entry("/unsaved", {"size": 5}, TEXT, at=3, method="POST", asked={"Cookie": "theme=dark; later=1"}),
    )
    state = {"browserState": {"localStorage": {SITE: {"mode": "compact"}}}}
    env = make(imported(tmp_path, zipped({"a.har": content, "datapackage.json": json.dumps(state)})), seed=3)
    assert env.first[0].text == "2021-03-04T05:06 theme=dark compact Fresh 404"
    assert [miss["url"] for miss in env.first[1]["misses"]] == [f"{SITE}/unsaved"]


def test_reads_follow_the_users_writes_and_no_reports(tmp_path, make):
    buttons = """<button id=add onclick="get('/items', {method: 'POST', body: '{&quot;n&quot;:1}'})">+</button>
        <button id=list onclick="get('/items').then(show)">?</button>"""
    content = har(
        entry("/", page("", buttons)),
        entry("/stats", "{}", JSON, at=1, method="POST", sent={"seen": "banner"}),
        entry("https://ads.example/set", "{}", JSON, at=2, method="POST", sent={"id": 1}),
        entry("/items", "none", TEXT, at=3),
        entry("/items", "{}", JSON, at=4, method="POST", sent={"n": 1}),
        entry("/items", "one", TEXT, at=5),
    )
    env = make(imported(tmp_path, content))
    assert take(env, click("#list"), WAIT, *[WAIT] * 5, click("#list"))[0].text.endswith("none none")
    observation, info = take(env, click("#add"), click("#list"))
    assert observation.text.endswith("none none one") and not info["misses"]


def test_a_start_page_after_a_write_needs_no_write(tmp_path, make):
    signing_in = response("/login", b"", {"Location": "/home"}, 303) + request("/login", "POST", b"user=a&password=bcd")
    env = make(imported(tmp_path, signing_in + response("/home", b"Welcome", at=1)))
    assert env.first[0].text == "Welcome"


def socket_in_har(frames):
    listed = [
        {"type": "send" if sent else "receive", "time": THEN + at, "opcode": 1, "data": text}
        for at, sent, text in frames
    ]
    return har(entry("wss://shop.example/live", {}, {"Upgrade": "websocket"}, 101, _webSocketMessages=listed))


def socket_in_dump(frames):
    flow = tflow.twebsocketflow()
    flow.request.url, flow.request.timestamp_start = f"{SITE}/live", THEN
    flow.websocket.messages = [WebSocketMessage(1, sent, text.encode(), THEN + at) for at, sent, text in frames]
    FlowWriter(file := io.BytesIO()).add(flow)
    return file.getvalue()


@pytest.mark.parametrize("archived", [socket_in_har, socket_in_dump])
def test_socket_messages_are_replayed(tmp_path, make, archived):
    script = "const live = new WebSocket('wss://shop.example/live'); live.onmessage = event => show(event.data)"
    start = har(entry("/", page(script, "<button onclick=\"live.send('price')\">Ask</button> ")))
    env = make(imported(tmp_path, start, archived([(0.1, False, "Hello"), (30, True, "price"), (30.1, False, "42")])))
    assert take(env, WAIT)[0].text == "Ask Hello"
    assert take(env, click("button"), WAIT)[0].text == "Ask Hello 42"


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({f"?t={MS}": "a", f"?t={MS + 1000}": "b"}, {"query.t": "clock"}),
        ({f"?from={MS - 3_600_000}&to={MS}": "a"}, {"query.from": "time", "query.to": "clock"}),
        ({"?v=k3j9x7q1z": "Same again", "?v=p0w8m2n5b": "Same again"}, {"query.v": "random"}),
        ({"?v=k3j9x7q1z": "One thing", "?v=p0w8m2n5b": "Another"}, {}),
        ({"?v=k3j9x7q1z": "[]", "?v=p0w8m2n5b": "[]"}, {}),
        ({"?v=k3j9x7q1z": "Only once"}, {}),
        ({"?v=given4you": "Same again", "?v=p0w8m2n5b": "Same again"}, {}),
        ({"?q=k3j9x7q1z": "Nothing found", "?q=p0w8m2n5b": "Nothing found"}, {}),
        ({"?no=100200301": "Sold out", "?no=100200302": "Sold out"}, {}),
        ({f"?orderId={MS}": "An id that looks like a stamp"}, {}),
        ({f"?since={MS + 5}": "The site gave this stamp"}, {}),
        ({f"?day={MS - 86_400_000}": "Somebody chose this time"}, {}),
        ({"?lat=0.8123456789012345": "A place"}, {}),
    ],
)
def test_only_what_selects_nothing_gets_a_rule(tmp_path, answers, expected):
    reads = [entry(f"/api{query}", text, TEXT, at=1) for query, text in answers.items()]
    assert rules_of(imported(tmp_path, har(entry("/", f"given4you {MS + 5}"), *reads))) == expected
