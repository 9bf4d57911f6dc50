"""A person in a real window, played by xdotool on a virtual screen."""

import itertools
import os
import shutil
import signal
import subprocess
import time

import pytest
from aiohttp import web

from tests.support.command import refusal, running, until
from tests.support.origin import page
from weblica.browser.person import Transcript
from weblica.core.actions import Back, action_json
from weblica.snapshots.format.reader import Snapshot

# Tells the test where the page lies on the screen, once the pointer is over it, and when it is ready for the next move.
PROBE = """<link rel=icon href=data:,><style>body { margin: 0; height: 3000px } body > * { position: absolute; left: 20px }</style>
<script>
onmousemove = (e) => document.title = `at ${e.screenX - e.clientX} ${e.screenY - e.clientY} ${location.pathname} ${e.target.tagName}`;
onload = () => document.title = `loaded ${location.pathname}`;
onscroll = () => document.title = `scrolled`;
</script>"""
FORM = """<form method=post action=/order style="top: 20px">
<input name=who style="position: absolute; height: 30px">
<select name=size style="position: absolute; top: 60px; height: 30px"><option>small<option>large</select>
<input name=note style="position: absolute; top: 160px; height: 30px"><button hidden></button></form>"""
MENU = """<style>nav a { display: none } nav:hover a { display: block; height: 40px }</style>
<nav style="top: 100px; width: 100px"><div style="height: 40px">Menu</div><a href=/about>About</a></nav>"""


@pytest.fixture(scope="module")
def screen():
    if not all(map(shutil.which, ("Xvfb", "xdotool", "chromium"))):
        pytest.skip("this needs Xvfb, xdotool and chromium")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x1000x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


class Person:
    def __init__(self, screen):
        self._screen = screen

    def do(self, *arguments):
        command, desktop = ["xdotool", *map(str, arguments)], os.environ | self._screen
        return subprocess.run(command, env=desktop, capture_output=True, text=True, check=False).stdout

    def see(self, title):
        return until(lambda: self.do("search", "--name", title, "getwindowname"), f"the title {title!r}", 30)

    def find_page(self, path="/"):
        places, search = itertools.cycle((600, 601)), ("search", "--name", f"^at .* {path}", "getwindowname")
        title = until(lambda: self.do("mousemove", next(places), 500, *search), "the page")
        self._left, self._top = map(int, title.split()[1:3])

    def move(self, x, y):
        self.do("mousemove", self._left + x, self._top + y, "sleep", 0.3)

    def click(self, x, y):
        self.move(x, y)
        self.do("click", 1, "sleep", 0.3)

    def press(self, key):
        time.sleep(0.5)  # nobody reaches the browser's controls at once
        self.do("key", key)


@pytest.fixture
def shop(serve):
    orders = []

    async def order(request):
        orders.append(" ".join((await request.post()).values()))
        return web.Response(status=303, headers={"Location": "/orders"})

    routes = {"/": PROBE + FORM, "/order": order, "/about": PROBE + "<p>About us", "/help": PROBE + "<p>Help"}
    return serve(routes | {"/orders": lambda _: page(f"{PROBE}<p>Ordered: {', '.join(orders)}</p>{MENU}")})


def test_what_a_person_does_becomes_a_flow_that_replays(screen, shop, tmp_path, make):
    path, person = tmp_path / "shop.wacz", Person(screen)
    with running(tmp_path, "record", shop.url, "--headed", "-o", path, "--json", env=os.environ | screen) as command:
        command.wait_for("Browse in the window")
        person.find_page()
        person.click(60, 35)
        person.do("type", "Adx")
        person.do("key", "BackSpace", "type", "a")
        person.click(40, 95)
        person.click(40, 148)
        person.click(60, 195)
        person.do("type", "soon\n")
        person.see("/orders")
        person.find_page("/orders")
        person.move(40, 120)
        person.see("/orders DIV")
        person.click(40, 160)
        person.see("/about")
        person.press("alt+Left")
        person.see("/orders")
        person.press("alt+Right")
        person.see("/about")
        person.press("ctrl+l")
        person.do("sleep", 0.3, "type", f"{shop.url}/help\n")
        person.see("/help")
        person.move(500, 300)
        person.do("click", "--repeat", 2, 5)
        person.see("scrolled")
        person.press("ctrl+w")
        recorded = command.result()
    shop.stop()

    with Snapshot(path) as snapshot:
        actions = [action_json(step.action) for step in snapshot.manifest.visits[0].flow.steps]
        [write] = [entry for entry in snapshot.index.entries() if entry.role == "write"]
    assert actions[:-1] == [
        {"do": "click", "selector": 'input[name="who"]'},
        {"do": "fill", "selector": 'input[name="who"]', "text": "Ada"},
        {"do": "select", "selector": 'select[name="size"]', "value": "large"},
        {"do": "click", "selector": 'input[name="note"]'},
        {"do": "type", "selector": 'input[name="note"]', "text": "soon"},
        {"do": "press", "key": "Enter"},
        {"do": "hover", "selector": 'div:has-text("Menu")'},
        {"do": "click", "selector": 'a:has-text("About")'},
        {"do": "back"},
        {"do": "forward"},
        {"do": "goto", "url": f"{shop.url}/help"},
    ]
    assert actions[-1]["do"] == "scroll"
    assert (write.exchange.request.url, write.exchange.asked.step) == (f"{shop.url}/order", 6)
    assert recorded["check"]["ok"] and recorded["check"]["identical"] and not recorded["check"]["misses"]
    env = make(path)
    assert "Ordered: Ada large soon" in [env.step(action)[0] for action in actions[:6]][-1].text


@pytest.mark.long
def test_ctrl_c_ends_a_headed_recording_and_a_person_can_browse_the_snapshot(screen, shop, tmp_path):
    path, person, desktop = tmp_path / "shop.wacz", Person(screen), os.environ | screen
    with running(tmp_path, "record", shop.url, "--headed", "-o", path, "--json", env=desktop) as command:
        command.wait_for("Browse in the window")
        command.process.send_signal(signal.SIGINT)
        recorded = command.result()
    assert recorded["check"]["ok"] and not recorded["warnings"]

    connections = shop.connections
    with running(tmp_path, "replay", path, "--json", env=desktop) as command:
        command.wait_for("Close the window")
        person.find_page()
        person.click(60, 35)
        person.do("type", "Eve\n")
        command.wait_for(f"miss: POST {shop.url}/order")
        person.press("ctrl+w")
        assert command.result()["misses"] == 1
    assert shop.connections == connections


def test_a_typed_password_is_not_stored_and_a_new_tab_is_followed(screen, serve, tmp_path):
    account = """<input id=x type=password style="top: 20px; height: 30px">
    <a href=/terms target=_blank style="top: 80px">Terms</a>"""
    buttons = "".join(
        f'<p id={name} style="top: {top}px; margin: 0"><button>Agree</button></p>'
        for name, top in (("first", 20), ("second", 80))
    )
    origin = serve({"/": PROBE + account, "/terms": PROBE + buttons})
    path, person = tmp_path / "account.wacz", Person(screen)
    with running(tmp_path, "record", origin.url, "--headed", "-o", path, "--json", env=os.environ | screen) as command:
        command.wait_for("Browse in the window")
        person.find_page()
        person.click(60, 35)
        person.do("type", "tulip-7431")
        person.click(35, 88)
        person.see("/terms")
        person.find_page("/terms")
        person.click(40, 90)
        command.process.send_signal(signal.SIGINT)
        assert command.result()["check"]["ok"]
    with Snapshot(path) as snapshot:
        steps = snapshot.manifest.visits[0].flow.steps
        assert "tulip" not in snapshot.manifest.model_dump_json()
    assert [(step.action.do, step.action.selector) for step in steps[1:]] == [
        ("fill", '#x[type="password"]'),
        ("click", 'a:has-text("Terms")'),
        ("click", '#second button:has-text("Agree")'),
    ]


def test_without_a_display_it_says_so_and_leaves_nothing(shop, tmp_path):
    bare = {"DISPLAY": None, "WAYLAND_DISPLAY": None}
    assert "no display" in refusal(1, "record", shop.url, "--headed", "-o", tmp_path / "shop.wacz", env=bare)
    assert not list(tmp_path.iterdir())


CLICK, KEY = {"do": "click", "selector": "b"}, {"do": "press", "key": "Tab"}
DRAG = {"do": "drag", "x": 1, "y": 1, "to": {"x": 50, "y": 1}}


def typed(text, do="type"):
    return {"do": do, "selector": "input", "text": text}


def scroll(amount, **more):
    return {"do": "scroll", "amount": amount, **more}


@pytest.mark.parametrize(
    ("heard", "steps"),
    [
        ([typed("a"), typed("ab")], [typed("ab")]),
        ([typed("a"), KEY, typed("ab")], [typed("a"), KEY, typed("ab", "fill")]),
        ([scroll(300), scroll(300), scroll(300)], [scroll(600), scroll(300)]),
        ([scroll(300), scroll(100, direction="up")], [scroll(300), scroll(100, direction="up")]),
        ([CLICK, CLICK, {"do": "click", "count": 2, "x": 1, "y": 1}], [CLICK | {"count": 2}]),
        ([CLICK, DRAG], [DRAG]),
        ([{"do": "click"}], []),
    ],
)
def test_small_events_are_condensed_into_steps(heard, steps):
    transcript = Transcript(720)
    for seen in heard:
        transcript.add_event(seen)
    assert [action_json(step.action) for step in transcript.flow("").steps] == steps


def test_closing_a_tab_is_a_step_only_if_the_person_goes_on():
    transcript = Transcript(720)
    transcript.leave_tab(1)
    assert not transcript.flow("").steps
    transcript.add_event(CLICK)
    assert transcript.flow("").steps[0].action == Back()
