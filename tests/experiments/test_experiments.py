"""Recording a site that keeps state, with and without `--app`, and replaying it off the recorded path."""

import html
import http.client
import random
import re
import shlex
import sys
import threading
from urllib.parse import urlencode, urlsplit

import pytest

import weblica
from tests.cache.test_replay_property import opened
from tests.support import stateful_shop
from tests.support.stateful_shop import NAMES, Shop
from tests.support.steps import click, fill, goto, take
from weblica.cache.proxy.protocol import ChannelConfig
from weblica.snapshots.format.reader import Snapshot

APP = f"{shlex.join([sys.executable, '-S', stateful_shop.__file__])} {{port}}"
ENTER = {"do": "press", "key": "Enter"}
BUY = [click("text=Copper Kettle"), click("text=Add to cart", "has been added"), click("text=Cart")]
NOTE = [click("text=Notes"), fill("#note", "Descale the kettle"), ENTER | {"expect": "Descale"}]
MAIL = [click("text=Inbox"), click("text=Your invoice", "2 unread"), click("text=Inbox")]
TEXTS = ["Descale the kettle", "Buy tea, then milk!", "Ok", "It's 5 o'clock", "<b>bold</b>", "x" * 400]
QUERIES = ["kettle", "Copper KETTLE", "teapot steel", "clay", "zebra"]
AS_A_PAGE = {"Accept": "text/html", "Upgrade-Insecure-Requests": "1"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.wacz"
    flows = [{"name": "errands", "steps": [*BUY, *NOTE, *MAIL]}]
    return weblica.record("http://127.0.0.1:{port}", path, flows=flows, explore=40, app=APP)


@pytest.fixture
def shared_shop():
    """The shop as somebody else's site."""
    server = stateful_shop.server(0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.url = f"http://127.0.0.1:{server.server_port}"
    yield server
    server.shutdown()
    server.server_close()


def moves(page):
    """What a visitor can send from a page."""
    found = [[("GET", address, None)] for address in re.findall(r'<a href="?([^">]+)', page)]
    found.append([("GET", f"/search?{urlencode({'q': query})}", None) for query in QUERIES])
    found += [[("GET", f"/?by={by}", None) for by in ("price", "name")]] * ("<select" in page)
    found += [[("POST", address, {})] for address in re.findall(r"action=(/add/\d+)", page)] * 5
    return found + [[("POST", "/note", {"text": text}) for text in TEXTS]] * 5 * ("id=note" in page)


def wander(port, origin, chance):
    """Walks at random through the snapshot and the oracle until a miss. Returns the requests that were answered."""
    oracle, answered, request, headers = Shop(), [], ("GET", "/", None), AS_A_PAGE
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    while len(answered) < 14:
        method, address, form = request
        kind = {} if form is None else {"Content-Type": "application/x-www-form-urlencoded"}
        connection.request(method, origin + address, None if form is None else urlencode(form), headers | kind)
        response = connection.getresponse()
        shown = response.read().decode() or response.getheader("Location")
        if response.getheader("X-Weblica") == "miss":
            break
        answered.append(request)
        status, real = oracle.answer(*request)
        assert (response.status, html.unescape(shown)) == (status, html.unescape(real)), answered
        headers = headers if status == 303 else AS_A_PAGE | {"Referer": origin + address}
        request = ("GET", real, None) if status == 303 else chance.choice(chance.choice(moves(real)))
    connection.close()
    return answered


def walks(recorded, count):
    with Snapshot(recorded.path) as snapshot:
        start = snapshot.manifest.start_url
        config = ChannelConfig(start, snapshot.manifest.started.timestamp(), snapshot.path, snapshot.digest)
    found = []
    for seed in range(count):
        with opened(config) as port:
            found.append(wander(port, start.rstrip("/"), random.Random(seed)))
    return found


def random_flow(chance):
    item = [goto("/"), click(f"text={chance.choice(NAMES)}"), click("text=Add to cart")]
    note = [click("text=Notes"), fill("#note", chance.choice(TEXTS[:3])), ENTER]
    mail = [click("text=Inbox"), click(f"li:nth-child({chance.randint(1, 3)}) a")]
    parts = [item, note, mail, [click("text=Cart")]]
    return {"steps": [step for part in chance.sample(parts, 3) for step in part]}


def test_every_response_is_the_origins_after_this_episodes_writes_or_a_miss(shop):
    answered = [request for walk in walks(shop, 300) for request in walk]
    assert len({address for method, address, _ in answered if address.startswith("/add/")}) > 3
    assert {form["text"] for _, _, form in answered if form} == set(TEXTS[:4])
    assert len({address for _, address, _ in answered if address.startswith("/briefe/")}) > 1
    assert len(answered) > 4 * 300


@pytest.mark.parametrize("seed", [1, 2])
def test_the_same_holds_for_random_flows(tmp_path, seed):
    chance = random.Random(seed)
    flows = [random_flow(chance), random_flow(chance)]
    recorded = weblica.record("http://127.0.0.1:{port}", tmp_path / "s.wacz", flows=flows, explore=20, app=APP)
    assert recorded.check.ok
    assert sum(method == "POST" for walk in walks(recorded, 200) for method, *_ in walk) > 10


def test_the_findings_name_the_message_the_get_that_writes_the_text_and_the_search(shop):
    assert shop.check.ok and not shop.warnings
    with Snapshot(shop.path) as snapshot:
        findings = snapshot.rules.findings
    does = {re.sub(r"http://[^/]+", "", found.name): found.does for found in findings.operations}
    assert does == {"POST /add/*": "message", "GET /briefe/*": "write"}
    assert [(text.field, text.punctuation) for text in findings.texts] == [("form.text", ".,!?:'-")]
    assert [search.ignores for search in findings.searches] == [("case", "spacing", "order")]
    assert any(effect.edit for effect in findings.effects) and all(found.why for _, found in findings.each())


def test_a_page_that_was_read_only_before_a_write_shows_the_new_total_and_is_named_as_inferred(shop, make):
    env = make(shop)
    observation, info = take(env, *BUY[:1], click("text=Add to cart"), click("text=Shop"), click("text=Clay Ladle"))
    assert "$2 " in observation.text and "3 left" in observation.text and "has been added" not in observation.text
    assert not info["misses"]
    infos = [take(env, goto(f"/item/{number}"))[1] for number in range(1, 12)]
    assert any(each["why"] == "inferred" and "edit" in each["evidence"] for info in infos for each in info["inexact"])
    assert "2 left" in take(env, goto("/item/0"))[0].text


def test_own_words_are_shown_back(shop, make):
    env = make(shop)
    observation, info = take(env, fill("[name=q]", "STEEL teapot"), ENTER)
    assert "1 for “STEEL teapot”" in observation.text and not info["misses"]
    take(env, goto("/item/0"), click("text=Add to cart"), click("text=Notes"))
    observation, info = take(env, fill("#note", "Ask Ada about lids"), ENTER)
    assert "Ask Ada about lids" in observation.text and info["inexact"][0]["why"] == "inferred"


def test_without_an_app_only_the_flows_writes_are_sent_and_nothing_false_is_shown(shared_shop, tmp_path):
    recorded = weblica.record(
        shared_shop.url, tmp_path / "s.wacz", flows=[{"steps": [*BUY, *NOTE]}], explore=30, rate=1e3
    )
    assert [request for request in shared_shop.requests if request.startswith("POST")] == ["POST /add/0", "POST /note"]
    assert len(shared_shop.shop.opened) == 1
    assert any("reading may change this site" in warning for warning in recorded.warnings)
    with Snapshot(recorded.path) as snapshot:
        start = [e for e in snapshot.index.entries() if not e.state and e.exchange.status == 200]
        pages = [snapshot.open_body(entry.exchange.body).read().decode() for entry in start]
    assert len(pages) > 12 and all("2 unread" in page for page in pages)


def test_without_an_app_a_flow_that_sees_an_earlier_ones_work_gets_a_warning(shared_shop, tmp_path):
    flows = [{"steps": BUY}, {"steps": [click("text=Cart")]}]
    recorded = weblica.record(shared_shop.url, tmp_path / "s.wacz", flows=flows, rate=1e3)
    assert any("One visitor has changed what the next sees" in warning for warning in recorded.warnings)


def test_with_a_reset_each_flow_begins_in_the_seed_state(shared_shop, tmp_path, make, monkeypatch):
    marker, answer = tmp_path / "dirty", Shop.answer

    def answer_after_reset(shop, *request):
        if not marker.exists():
            shop.__init__()
            marker.touch()
        return answer(shop, *request)

    monkeypatch.setattr(Shop, "answer", answer_after_reset)
    flows = [{"steps": [click(f"text={name}"), click("text=Add to cart"), click("text=Cart")]} for name in NAMES[:2]]
    recorded = weblica.record(shared_shop.url, tmp_path / "s.wacz", flows=flows, reset=f"rm -f {marker}")
    assert not recorded.warnings
    observation, _ = take(make(recorded), *flows[1]["steps"])
    assert NAMES[1] in observation.text and NAMES[0] not in observation.text
    assert urlsplit(observation.url).path == "/cart"
