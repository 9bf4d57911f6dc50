"""What experiments may not conclude, and what they do when a site is unkind."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web
from hypothesis import given, seed, settings, strategies as st

from tests.support.origin import announcing
from tests.support.steps import click, fill, goto, take
from weblica.http.findings import edited
from weblica.recorder.experiments.tokens import is_given_token
from weblica.recorder.explore.controls import Control
from weblica.recorder.explore.looks import Looks
from weblica.recorder.lab.comparer import Answer, Comparer
from weblica.recorder.lab.crawl_policy import MOST_REFUSALS
from weblica.recorder.lab.pages import read_page
from weblica.recorder.reading.effects import EffectSurvey
from weblica.snapshots.format.reader import Snapshot

FAST = {"rate": 1000}
ENTER = {"do": "press", "key": "Enter"}


def answer(body, template="/"):
    return Answer("200 ", body.encode(), time.time(), template)


def at(minutes_from_now):
    return time.strftime("%H:%M", time.gmtime(time.time() + 60 * minutes_from_now))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("<input value=9f86d081884c7d659a2f>", "<input value=2c26b46b68ffc68ff99b>", True),
        ('["$","jaLftT-yf00BP77ox9DZmv"]', '["$","SPkbD__fTXK1HusSAMWrDv"]', True),
        ("<p>Took 12ms</p>", "<p>Took &lt;1ms</p>", True),
        ('<a class="serious button">', '<a class="button serious">', True),
        ('<a class="serious button">', '<a class="button">', False),
        ("<p>Saved at {0}</p>", "<p>Saved at {-1}</p>", True),
        ("<p>Your slot: {0}</p>", "<p>Your slot: {480}</p>", False),
        ("<p>Your slot: {0}</p>", "<p>Your slot: {15}</p>", False),
        ("<b>$42.50</b>", "<b>$0.00</b>", False),
        ("<a href=/copper-trowel-with-handle_1>", "<a href=/bamboo-trowel-with-handle_4>", False),
        ("<p>getLatestPackageVersion</p>", "<p>getOldestPackageVersion</p>", False),
    ],
)
def test_only_tokens_and_the_times_of_this_recording_are_noise(one, other, same):
    for minutes in (0, -1, 15, 480):
        one, other = (text.replace(f"{{{minutes}}}", at(minutes)) for text in (one, other))
    assert Comparer().same(answer(one), answer(other)) == same


def test_a_number_that_varies_by_itself_is_noise_on_its_own_template_alone():
    comparer = Comparer()
    comparer.learn_noise(answer("<tr><td>7</td>"), answer("<tr><td>8</td>"))
    assert comparer.same(answer("<tr><td>5</td>"), answer("<tr><td>0</td>"))
    assert not comparer.same(answer("<tr><td>5</td>", "/stock"), answer("<tr><td>0</td>", "/stock"))


def test_an_order_is_noise_only_where_it_was_seen_to_vary_by_itself():
    comparer, orders = Comparer(), [answer(f'<a data-kinds="{kinds}">') for kinds in ("a,b,c", "b,c,a", "c,a,b", "a,b")]
    assert not comparer.same(*orders[:2])
    comparer.learn_noise(*orders[:2])
    assert comparer.same(*orders[1:3]) and not comparer.same(*orders[2:])


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(*[st.lists(st.sampled_from(["<p>a", "<p>b", "<li>c", "</ul>", '{"k":1,"', "x\n", "é"]), max_size=30)] * 2)
def test_an_edit_that_is_learned_turns_the_one_response_into_the_other(before, after):
    old, new = "".join(before), "".join(after)
    if edit := Comparer().edit_between(answer(old), answer(new)):
        assert edited(old.encode(), edit).split() == new.encode().split()


@pytest.mark.parametrize(
    ("field", "one", "other", "is_token"),
    [
        ("form.sectok", "9f86d081884c7d65", "2c26b46b68ffc68f", True),
        ("form.date", "1799000000", "1799000300", True),
        ("query.rev", "1799000000", "1799000300", False),
        ("form.note", "9f86d081884c7d65", "2c26b46b68ffc68f", False),
    ],
)
def test_an_id_that_differs_between_instances_is_no_token(field, one, other, is_token):
    assert is_given_token(field, one, other) == is_token


def test_a_page_is_read_as_a_browser_would():
    page = read_page(
        "http://shop/a/b",
        """<base href=/c/><a href="d é#top">One</a><a href="http://[">Bad</a><a href=mailto:a@b>Mail</a>
        <noscript><img src=/pixel></noscript><img src=p.png>
        <form role=search action=http://shop><input name=q><select name=by><option>new<option value=p selected>price
        </select><input type=checkbox name=sale><button name=go value=1>Go</button></form>""",
    )
    [form] = page.forms
    assert ([link.url for link in page.links], page.assets) == (["http://shop/c/d%20%C3%A9"], ("http://shop/c/p.png",))
    assert form.address("q", "a b", by_enter=True) == "http://shop/?q=a+b&by=p&go=1"
    assert form.is_search and form.choices == (("by", "new"), ("sale", "on"))


def shop(serve, tmp_path, items):
    """A shop whose seed state comes back when the file `dirty` is removed. Returns it and the command for that."""
    bought, dirty = [], tmp_path / "dirty"

    def handle(request):
        if not dirty.exists():
            bought.clear()
            dirty.touch()
        _, section, number = f"{request.path}/".split("/")[:3]
        if section == "buy":
            bought.append(number)
            return "Thank you"
        if section == "item":
            form = f"<form method=post action=/buy/{number}><button>Buy</button></form>"
            return "Sold out" if number in bought else f"In stock{form}"
        listing = "".join(f"<a href=/item/{n}>item {n}</a> " for n in range(items))
        return {"cart": f"Cart: {bought}", "": f"<a href=/cart>Cart</a> {listing}"}.get(section)

    return serve({"*": handle}), f"rm -f {dirty}"


def test_buying_another_item_is_not_taken_for_the_flows_purchase(serve, record, make, tmp_path):
    origin, reset = shop(serve, tmp_path, 14)
    flow = [goto("/cart"), *(goto(f"/item/{number}") for number in range(13, 0, -1)), click("text=Buy")]
    observation, info = take(make(record(origin, flow, reset=reset)), goto("/item/2"), click("text=Buy"), goto("/cart"))
    assert observation.text == "Cart: ['2']" or info["misses"]


def test_an_effect_says_nothing_of_a_page_that_only_a_later_flow_read(serve, record, make, tmp_path):
    origin, reset = shop(serve, tmp_path, 3)
    buying = [goto("/item/0"), goto("/item/1"), {"do": "wait"}]
    origin.routes["/item/1"] = "<form method=post action=/buy/2><button>Buy</button></form>"
    recorded = record(origin, [*buying, click("text=Buy")], [goto("/item/2")], reset=reset)
    env = make(recorded)
    observation, info = take(env, goto("/item/1"), click("text=Buy"), goto("/item/2"))
    assert observation.text == "Sold out" or info["misses"]
    assert take(env, goto("/item/0"))[0].text.startswith("In stock")


def test_an_experiment_that_fails_costs_no_recording(serve, record, tmp_path, monkeypatch):
    monkeypatch.setattr(EffectSurvey, "run", lambda _: 1 / 0)
    recorded = record(shop(serve, tmp_path, 1)[0], [goto("/item/0"), click("text=Buy"), goto("/cart")], **FAST)
    [warning] = recorded.warnings
    assert recorded.check.ok and warning.startswith("Experiments broke off") and "ZeroDivisionError" in warning


def test_a_site_that_refuses_reads_is_soon_sent_no_more(serve, record):
    words = " ".join(f"word{chr(97 + number // 26)}{chr(97 + number % 26)}" for number in range(200))
    home = f"<form action=/search><input name=q></form><p>{words}</p>"
    origin = serve({"/": home, "/search": lambda _: web.Response(status=403)})
    recorded = record(origin, explore=100, **FAST)
    assert sum("/search" in request for request in origin.requests) <= MOST_REFUSALS + 2
    assert any("turned away many reads" in warning for warning in recorded.warnings)


def test_no_search_is_served_after_an_agents_own_text(serve, record, make, tmp_path):
    notes, dirty = [], tmp_path / "dirty"

    async def home(request):
        if not dirty.exists():
            notes[:] = ["Fix the gate"]
            dirty.touch()
        if request.method == "POST":
            notes.append((await request.post())["note"])
            raise web.HTTPSeeOther("/")
        found = [note for note in notes if request.query.get("q", "") in note.lower()]
        return f"<form method=post><input name=note></form><form><input name=q></form><p>{'<p>'.join(found)}"

    def steps(note):
        return [fill("[name=note]", note), ENTER, fill("[name=q]", "fix"), ENTER]

    env = make(record(serve({"/": home}), steps("Buy seeds"), reset=f"rm -f {dirty}"))
    assert "Fix the printer" in take(env, *steps("Fix the printer")[:2])[0].text
    assert take(env, *steps("")[2:])[1]["misses"]


def webmail(serve, tmp_path):
    """Opening a message marks it as read. Returns the site, what has been opened, and the command to reset it."""
    opened, dirty = set(), tmp_path / "dirty"

    def handle(request):
        if not dirty.exists():
            opened.clear()
            dirty.touch()
        if request.method == "POST":
            return web.Response(status=303, headers={"Location": "/inbox", "Set-Cookie": "user=a1b2c3d4e5"})
        if request.path == "/":
            return "<form method=post><input type=password name=password><button>Enter</button></form>"
        if "user" not in request.cookies:
            return web.Response(status=302, headers={"Location": "/"})
        opened.update([request.path] if request.path.startswith("/message/") else [])
        links = "".join(f"<a href=/message/{number}>Letter {number}</a> " for number in range(4))
        return f"<b>{4 - len(opened)} unread</b> <a href=/inbox>Inbox</a> <a href=/sent>Sent</a> {links}"

    return serve({"/robots.txt": None, "*": handle}), opened, f"rm -f {dirty}"


SIGN_IN = [fill("input", "a-long-password"), click("button")]


def test_a_get_that_writes_behind_a_sign_in_spoils_no_other_page(serve, record, make, tmp_path):
    origin, _, reset = webmail(serve, tmp_path)
    recorded = record(origin, [*SIGN_IN, click("text=Letter 1"), click("text=Inbox")], explore=20, reset=reset)
    env = make(recorded)
    assert take(env, *SIGN_IN, click("text=Sent"))[0].text.startswith("4 unread")
    assert take(env, click("text=Inbox"), click("text=Letter 2"), click("text=Inbox"))[0].text.startswith("3 unread")


def test_on_somebody_elses_site_the_explorer_opens_no_message(serve, record, tmp_path):
    origin, opened, _ = webmail(serve, tmp_path)
    assert record(origin, SIGN_IN, explore=20, **FAST).explored > 1 and not opened


def test_a_message_that_waits_for_the_next_page_is_shown_once_or_missed(serve, record, make):
    waiting = []

    def show(request):
        button = "<button onclick=\"fetch('/save', {method: 'POST'})\">Save</button> <a href=/other>Other</a>"
        return f"<p>{waiting.pop() if waiting else 'Nothing new'}</p>{button}"

    origin = serve({"/save": lambda _: waiting.append("Saved") or {}, "*": show})
    recorded = record(origin, [goto("/other"), goto("/"), click("button")], **FAST)
    env = make(recorded)
    assert take(env, click("button"), goto("/"))[0].text.startswith("Saved")
    assert take(env, goto("/"))[1]["misses"]
    assert take(make(recorded), click("button"), goto("/other"))[1]["misses"]


def test_a_page_that_changes_once_by_itself_makes_no_read_a_write(serve, record):
    def home(_):
        return f"<a href=/a>A</a> <a href=/b>B</a><p>{'Indexed' if 'GET /a' in origin.requests else 'Indexing'}</p>"

    origin = serve({"/": home, "/a": "One", "/b": "Two"})
    with Snapshot(record(origin, [click("text=B")], explore=6, reset="true").path) as snapshot:
        assert not snapshot.rules.findings.operations
        assert f"{origin.url}/a" in {exchange.request.url for exchange in snapshot.exchanges()}


def test_a_sign_in_is_known_by_its_field_and_a_users_name_makes_no_page_a_search(serve, record, make, tmp_path):
    notes, dirty = [], tmp_path / "dirty"

    async def handle(request):
        if not dirty.exists():
            notes.clear()
            dirty.touch()
        form = await request.post()
        if "p" in form:
            sent.add(form["p"])
            return web.Response(status=303, headers={"Location": "/ada/notes", "Set-Cookie": "user=a1b2c3d4e5"})
        if "note" in form:
            notes.append(form["note"])
            raise web.HTTPSeeOther("/ada/notes")
        if "user" not in request.cookies:
            return "<form method=post><input name=u><input type=password name=p><button>Enter</button></form>"
        return f"<form method=post><input name=note></form><p>{'<p>'.join(notes)}"

    def steps(note):
        return [fill("[name=u]", "ada"), fill("[name=p]", "many plain words"), ENTER, fill("[name=note]", note), ENTER]

    sent = set()
    recorded = record(serve({"/robots.txt": None, "*": handle}), steps("Buy seeds"), reset=f"rm -f {dirty}")
    observation, info = take(make(recorded), *steps("Fix the gate"))
    assert "Fix the gate" in observation.text and not info["misses"]
    assert sent == {"many plain words"}


def test_a_link_is_judged_by_its_address_where_a_script_has_given_it_another_look():
    looks = Looks(SimpleNamespace(site="http://shop.example/"))
    [link] = read_page("http://shop.example/list", "<a class=item href=?sort=age>Oldest</a>").links
    assert not looks.is_safe(link)
    looks.learn_link(replace(Control.of_link(link), look="a auto_id_3 item"), may_write=False)
    assert looks.is_safe(link)


def test_a_write_in_own_words_comes_with_the_news_of_a_socket_from_before_it(serve, record, make):
    home = """<button id=start onclick="fetch('/start', {method: 'POST'})">Start</button><input id=text>
        <button id=add onclick="fetch('/note', {method: 'POST', body: new URLSearchParams({text: text.value})})">Add</button>
        <script>new WebSocket(`ws://${location.host}/news`).onmessage = event => document.body.append(event.data)</script>"""
    origin = serve({"/": home, "/start": {}} | announcing("/note", "A note has come"))
    recorded = record(origin, [click("#start"), fill("#text", "Buy seeds"), click("#add")], reset="true")
    for steps in (
        [fill("#text", "Fix the gate"), click("#add")],
        [fill("#text", "Buy seeds"), click("#add"), click("#add")],
    ):
        observation, info = take(make(recorded), click("#start"), *steps)
        assert info["misses"] or observation.text.count("A note has come") == len(steps) - 1


def test_a_search_is_never_taken_as_unchanged_because_other_searches_are(serve, record, make):
    kinds = [
        "apple",
        "birch",
        "cedar",
        "daisy",
        "elder",
        "fennel",
        "ginger",
        "hazel",
        "ivory",
        "juniper",
        "kelp",
        "laurel",
        "maple",
        "nettle",
        "olive",
    ]
    texts = dict.fromkeys(kinds, "Water it daily.")

    def search(request):
        query = request.query["q"]
        return f"<p>Results for {query}</p><p>{texts.get(query.lower(), 'Nothing')}</p>"

    def save(_):
        texts["fennel"] = "Never water it."
        return {}

    links = "".join(f"<a href=/{kind}>{kind}</a> " for kind in kinds)
    home = f"<form action=/search><input name=q></form>{links}<button onclick=fetch('/save',{{method:'POST'}})>Save</button>"
    origin = serve({"/": home, "/search": search, "/save": save} | {f"/{kind}": f"<h1>{kind}</h1>" for kind in kinds})
    env = make(record(origin, [click("button")], explore=50, rate=1000))
    observation, info = take(env, click("button"), goto("/search?q=fennel"))
    assert "Never water it." in observation.text and not info["misses"]
