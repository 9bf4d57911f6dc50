"""What the browser does outside the page: dialogs, lists, choosers, downloads and tabs."""

import asyncio
import io
from pathlib import Path

from aiohttp import web
from PIL import Image
from playwright.async_api import Download

from tests.support.steps import BACK, WAIT, click, take


def test_b1_dialogs_are_accepted_and_their_text_is_seen(serve, make):
    site = serve(
        {
            "/": """<button onclick="alert('Hello'); out.append(confirm('Delete it?'), ' ', prompt('Name?', 'Ada'))">Ask</button>
            <p id=out></p><a href=/next>Leave</a>
            <script>onbeforeunload = event => event.preventDefault(); setTimeout(alert, 100, 'Welcome')</script>""",
            "/next": "Left",
        }
    )
    env = make(site)
    assert env.first[1]["dialogs"] == [{"kind": "alert", "text": "Welcome"}]
    observation, info = take(env, click("button"))
    assert [dialog["text"] for dialog in info["dialogs"]] == ["Hello", "Delete it?", "Name?"]
    assert "[confirm, accepted] Delete it?" in observation.text and "true Ada" in observation.text
    observation, info = take(env, click("a"))
    assert observation.text.endswith("Left") and info["dialogs"][0]["kind"] == "beforeunload"


def test_b2_a_native_list_is_on_the_screen_and_takes_clicks_keys_and_select(serve, make):
    select = """<select aria-label=Fruit onchange="out.append(value, ' ')"><option>apple<option value=p>Pear
        <optgroup label=Stone><option disabled>peach<option>plum</select>"""
    policy = "<meta http-equiv=Content-Security-Policy content=\"style-src 'none'\">"
    site = serve({"/": f"{policy}<dialog id=box>{select}<p id=out></dialog><script>box.showModal()</script>"})
    env = make(site, marks=True)
    opened, _ = take(env, click("select"))
    still_open, _ = take(env, WAIT)
    options = {mark.name: mark for mark in still_open.marks if mark.role == "option"}
    assert list(options) == ["apple", "Pear", "peach", "plum"] and opened.screenshot != env.first[0].screenshot
    for name in ("peach", "plum"):
        observation, _ = take(env, {"do": "click", "x": options[name].x + 9, "y": options[name].y + 9})
    assert [mark.role for mark in observation.marks] == ["combobox"]
    keys = [{"do": "press", "key": key} for key in ("Space", "ArrowUp", "Enter")]
    observation, _ = take(env, *keys, {"do": "select", "element": 1, "value": "APPLE"})
    assert observation.text.endswith("plum p apple") and len(observation.marks) == 1
    assert (
        "it has 'apple', 'Pear', 'plum'" in env.step({"do": "select", "selector": "select", "value": "fig"})[4]["error"]
    )


def test_b2_a_label_opens_its_list_on_the_screen(serve, make):
    env = make(serve({"/": "<label for=s>Fruit</label><select id=s><option>apple<option>pear</select>"}), marks=True)
    observation, info = take(env, click("label"))
    assert not info["env_error"]
    assert [mark.name for mark in observation.marks if mark.role == "option"] == ["apple", "pear"]


def test_b2_a_file_chooser_never_blocks_and_takes_a_file(serve, make):
    site = serve({"/": "<input type=file onchange=\"files[0].text().then(t => this.after(files[0].name, ': ', t))\">"})
    env = make(site)
    assert "a file chooser is open" in take(env, click("input"))[0].text
    assert take(env, {"do": "upload", "name": "a.txt", "text": "first"})[0].text == "a.txt: first"
    assert "b.txt: more" in take(env, {"do": "upload", "selector": "input", "name": "b.txt", "text": "more"})[0].text


def test_b3_downloads_are_reported_and_the_page_stays_usable(serve, record, make, monkeypatch):
    attachment = {"Content-Disposition": "attachment; filename=table.csv"}
    site = serve(
        {
            "/": """<a id=csv href=/table>csv</a> <a id=pdf href=/paper.pdf target=_blank>pdf</a>
            <a id=named href=/plain download=notes.txt>named</a> <a id=made download=made.txt>made</a>
            <script>made.href = URL.createObjectURL(new Blob(['12345']))</script>""",
            "/table": lambda _: web.Response(text="a,b", headers=attachment),
            "/paper.pdf": lambda _: web.Response(body=b"%PDF-1.4", content_type="application/pdf"),
            "/plain": lambda _: web.Response(text="note"),
        }
    )
    files = {"#named": ("notes.txt", 4), "#pdf": ("paper.pdf", 8), "#made": ("made.txt", 5), "#csv": ("table.csv", 3)}
    recorded = record(site, [click(link) for link in reversed(files)])
    env, saved, path_of = make(recorded), [], Download.path

    async def noting(download):
        saved.append(Path(await path_of(download)))
        return saved[-1]

    monkeypatch.setattr(Download, "path", noting)
    for link, (name, size) in files.items():
        observation, info = take(env, click(link))
        assert [(download["name"], download["bytes"]) for download in info["downloads"]] == [(name, size)]
        assert observation.text == f"[downloaded] {name}\ncsv pdf named made" and not info["misses"]
    assert recorded.check.ok and [path.exists() for path in saved] == [True] * 4
    env.reset()
    assert not any(path.exists() for path in saved)


def test_b4_a_slow_navigation_a_removed_frame_and_endless_beacons_all_settle(serve, make):
    async def slow(_):
        await asyncio.sleep(1.5)
        return "<body bgcolor=navy>Arrived <script>setInterval(() => navigator.sendBeacon('/beat'), 50)</script>"

    page = '<a href=/slow onmousedown="nextSibling.remove()">Go</a><iframe style=display:block src=/slow></iframe>'
    env = make(serve({"/": page, "/slow": slow, "/beat": {}}))
    observation, _ = take(env, click("a"))
    assert observation.text == "Arrived"
    assert Image.open(io.BytesIO(observation.screenshot)).getpixel((600, 400))[:3] == (0, 0, 128)


def test_b7_new_tabs_are_followed_with_the_same_clock_and_left_when_they_close(serve, record, make):
    stamp = "<script>document.write(new Date().toISOString(), ' ', Math.random())</script>"
    site = serve(
        {
            "/": """Home <a href=/tab target=_blank>tab</a> <button onclick="window.open('/popup')">popup</button>
            <i onclick="window.open().document.write('Written')">blank</i>""",
            "/tab": f"Tab {stamp}",
            "/popup": f"Popup {stamp} <b onclick=\"opener.document.body.append('Done'); window.close()\">close</b>",
        }
    )
    steps = [click("a", "Tab"), BACK, click("button", "Popup"), click("b", "Done"), click("i", "Written")]
    recorded = record(site, steps)
    assert recorded.check.ok and recorded.check.identical
    env = make(recorded)
    seen = [take(env, {k: v for k, v in step.items() if k != "expect"})[0] for step in steps]
    assert [observation.url.removeprefix(site.url) for observation in seen[:4]] == ["/tab", "/", "/popup", "/"]
    assert take(make(recorded), click("a"))[0].text == seen[0].text
