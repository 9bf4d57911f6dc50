"""Every action, on a live page."""

import io

import pytest
from hypothesis import given, settings, strategies as st
from PIL import Image

from tests.support.steps import BACK, WAIT, click, fill, goto, take
from weblica import actions
from weblica.core.actions import action_json, parse_action
from weblica.core.errors import ActionError

LOG = "<pre id=log></pre><script>const say = text => log.append(text + '\\n')</script>"


def centre(observation, name):
    mark = next(mark for mark in observation.marks if mark.name == name)
    return {"x": mark.x + mark.width / 2, "y": mark.y + mark.height / 2}


def test_b6_clicks_land_on_their_pixel_in_every_corner(serve, make):
    site = serve({"/": LOG + "<script>onclick = e => say(`${e.clientX},${e.clientY} ${e.isTrusted}`)</script>"})
    env = make(site, viewport=(900, 500))
    corners = [(0, 0), (899, 0), (0, 499), (899, 499)]
    observation, _ = take(env, *({"do": "click", "x": x, "y": y} for x, y in corners))
    assert observation.text.splitlines() == [f"{x},{y} true" for x, y in corners]
    assert Image.open(io.BytesIO(observation.screenshot)).size == (900, 500)
    assert env.step({"do": "click", "x": 900, "y": 0})[4]["error"] == "(900, 0) is outside the 900x500 screen"


def test_clicks_by_selector_scroll_into_view_and_reach_into_frames_and_shadow_trees(serve, make):
    site = serve(
        {
            "/": LOG
            + """<button hidden onclick="say('hidden')">Go</button><div style="height:3000px"></div>
            <button onclick="say('far')" ondblclick="say('twice')" oncontextmenu="say('menu')">Go</button>
            <div id=host></div><iframe src=/frame></iframe>
            <script>host.attachShadow({mode: 'open'}).innerHTML = `<b onclick="say('shadow')">In the shade</b>`</script>""",
            "/frame": "<a onclick=\"this.append(' clicked')\">Framed</a>",
        }
    )
    go = click("button")
    observation, _ = take(make(site), go, go | {"count": 2}, go | {"button": "right"}, click("b"), click("text=Framed"))
    assert " ".join(observation.text.split()) == "far far far twice menu shadow Go In the shade Framed clicked"


def test_text_is_filled_typed_and_sent(serve, make):
    form = "<form><input name=q value=old aria-label=Words><input name=d type=date><div contenteditable>x</div></form>"
    site = serve({"/": form.replace("</form>", "<button>Send</button></form>")})
    env = make(site, marks=True)
    field = centre(env.first[0], "Words")
    observation, _ = take(
        env,
        {"do": "fill", **field, "text": "né"},
        {"do": "type", "text": " 日本 x"},
        {"do": "press", "key": "backspace"},
        click("[name=d]"),
        fill("[name=d]", "2024-02-29"),
        fill("div", "rich"),
    )
    assert "rich" in observation.text
    observation, _ = take(env, {"do": "press", "selector": "[name=q]", "key": "Enter"})
    assert observation.url == f"{site.url}/?q=n%C3%A9+%E6%97%A5%E6%9C%AC+&d=2024-02-29"
    observation, _ = take(
        env, {"do": "click", **field}, {"do": "press", "key": "ctrl+a"}, {"do": "type", "text": "new\n"}
    )
    assert observation.url == f"{site.url}/?q=new&d="


def test_a_long_text_is_typed_whole(serve, make):
    text = " ".join(map(str, range(80)))
    env = make(serve({"/": "<input oninput='document.title = value'>"}))
    assert take(env, {"do": "type", "selector": "input", "text": text})[0].title == text


def test_hover_opens_a_menu(serve, make):
    site = serve({"/": "<style>li{display:none} ul:hover li{display:block}</style><ul>Menu<li>Settings</ul>"})
    env = make(site)
    assert env.first[0].text == "Menu"
    assert take(env, {"do": "hover", "selector": "ul"})[0].text == "Menu\nSettings"


def test_drags_work_a_slider_and_drop_an_item(serve, make):
    site = serve(
        {
            "/": """<input type=range value=0 style="position:absolute;left:0;top:300px;width:400px" onchange="say(value)">
            <p id=a draggable=true ondragstart="event.dataTransfer.setData('text', 'pear')">Pear</p>
            <p id=b ondragover="return false" ondrop="say(event.dataTransfer.getData('text'))">Basket</p>"""
            + LOG
        }
    )
    slide = {"do": "drag", "x": 10, "y": 310, "to": {"x": 700, "y": 310}}
    observation, _ = take(make(site), slide, {"do": "drag", "selector": "#a", "to": {"selector": "#b"}})
    assert observation.text.split()[-2:] == ["100", "pear"]


def test_scroll_moves_what_is_under_the_point_and_then_the_page(serve, make):
    site = serve(
        {
            "/": """<div id=box style="position:fixed;top:0;width:200px;height:200px;overflow:auto">
            <div style="height:300px"></div></div><div style="height:5000px"></div><p id=at style="position:fixed;top:0">
            <script>setInterval(() => at.textContent = `${box.scrollTop} ${scrollY}`, 100)</script>"""
        }
    )
    env, inside = make(site), {"do": "scroll", "x": 150, "y": 150, "amount": 100}
    assert take(env, inside)[0].text == "100 0"
    assert take(env, {"do": "scroll"})[0].text == "100 576"
    assert take(env, inside | {"direction": "up"})[0].text == "0 576"
    assert take(env, {"do": "press", "key": "End"})[0].text == "0 4296"


def test_goto_back_and_forward(serve, make):
    site = serve({"/": "<a href=#part>one</a>", "/two": "two"})
    env = make(site)
    assert env.step(BACK)[4]["error"] == "there is no page to go back to"
    assert take(env, click("a"), goto("two"))[0].text == "two"
    assert take(env, BACK)[0].url == f"{site.url}/#part"
    assert take(env, BACK)[0].url == f"{site.url}/"
    assert take(env, {"do": "forward"}, {"do": "forward"})[0].text == "two"


def test_local_and_internal_addresses_cannot_be_opened(serve, make, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("marker")
    site = serve(
        {"/": f"<a href='{secret.as_uri()}'>file</a> <b onclick=\"window.open('chrome://version')\">chrome</b>"}
    )
    env = make(site)
    for url in (
        secret.as_uri(),
        f" FILE://{secret}",
        "chrome://version",
        "view-source:" + site.url,
        "javascript:1",
        "data:,a",
    ):
        observation, *_, info = env.step({"do": "goto", "url": url})
        assert info["error"].startswith("only http and https addresses can be opened")
    for target in ("a", "b"):
        observation, _ = take(env, click(target))
        assert "marker" not in observation.text and not observation.url.startswith(("file:", "chrome:"))


def test_wait_is_at_least_a_second_and_stop_ends_the_episode(serve, make):
    env = make(serve({"/": LOG + "<script>setTimeout(say, 1900, 'soon'); setTimeout(say, 30000, 'late')</script>"}))
    assert take(env, WAIT)[0].text == "soon"
    assert take(env, actions.Wait(seconds=30))[0].text == "soon\nlate"
    _, reward, terminated, truncated, info = env.step({"do": "stop", "answer": "42"})
    assert (reward, terminated, truncated, info["answer"]) == (0, True, False, "42")
    with pytest.raises(Exception, match=r"Call reset\(\) first"):
        env.step(WAIT)


def test_an_impossible_action_is_reported_and_the_episode_goes_on(serve, make):
    site = serve(
        {"/": "<button disabled>No</button><p>Words</p><a>Under</a><div id=veil style='position:fixed;inset:50px 0 0'>"}
    )
    env = make(site)
    for action, error in [
        ("click", "an action looks like"),
        ({"do": "fly"}, "must be one of click, hover"),
        ({"do": "click"}, "give a target"),
        ({"do": "click", "x": 1}, "give both x and y"),
        (click("#absent"), "nothing visible matches '#absent'"),
        (click("p["), "is not a valid selector"),
        (click("button"), "'button' is disabled"),
        (click("a"), 'is covered by <div id="veil">'),
        ({"do": "click", "element": 9}, "there is no element 9"),
        (fill("p", "text"), "not an <input>"),
        ({"do": "fill", "text": "x"}, "no field has the focus"),
        ({"do": "select", "selector": "#veil", "value": "x"}, "no option 'x' came into view"),
        ({"do": "press", "key": "Control+Nonsense"}, "Unknown key"),
        ({"do": "upload", "name": "a.txt"}, "no file chooser is open"),
    ]:
        observation, _, terminated, truncated, info = env.step(action)
        assert error in info["error"] and not terminated and not truncated
    assert "Words" in observation.text


def test_marks_and_tree_describe_the_controls(serve, make):
    site = serve(
        {
            "/": """<h1>Shop</h1><a href=/cart>Cart</a><label>Name <input value=Ada></label>
            <input type=checkbox checked aria-label=Gift><button style="display:none">Hidden</button><iframe src=/frame></iframe>""",
            "/frame": "<button onclick=\"this.append('!')\">Pay</button>",
        }
    )
    env = make(site, marks=True, tree=True)
    observation = env.first[0]
    assert [(mark.number, mark.role, mark.name, mark.url) for mark in observation.marks] == [
        (1, "link", "Cart", f"{site.url}/cart"),
        (2, "textbox", "Name", None),
        (3, "checkbox", "Gift", None),
        (4, "button", "Pay", None),
    ]
    for line in ('heading "Shop" [level=1]', 'textbox "Name": Ada', 'checkbox "Gift" [checked]', 'button "Pay"'):
        assert line in observation.tree
    assert observation.marked_screenshot not in (None, observation.screenshot)
    assert "Pay!" in take(env, {"do": "click", "element": 4})[0].text


def test_a_list_is_marked_with_what_can_be_chosen(serve, make):
    page = "<select><option>Beds<option disabled>Lamps<optgroup label=Soft><option label=Sofas>s</optgroup></select>"
    assert [mark.choices for mark in make(serve({"/": page}), marks=True).first[0].marks] == [("Beds", "Sofas")]


def test_a_long_label_can_be_chosen_as_its_mark_gives_it(serve, make):
    long = "I have read the terms. " * 10
    page = f"<select onchange='document.title = this.value'><option value=no>{long}No<option value=yes>{long}Yes"
    env = make(serve({"/": page}), marks=True)
    [mark] = env.first[0].marks
    assert take(env, {"do": "select", "element": mark.number, "value": mark.choices[1]})[0].title == "yes"


CUSTOM_LISTS = """<h1>Pear</h1>
<button id=aria role=combobox aria-expanded=false aria-controls=fruit>Fruit</button>
<ul id=fruit role=listbox hidden style="height: 40px; overflow: auto">
  <li role=option>Apple<li role=option aria-disabled=true>Fig<li role=option>Lime<li role=option data-value=p>Pear</ul>
<div id=plain style="width: 80px">Pick one</div><div id=menu style="opacity: 0"><p><b>Plum</b><p><b>Pear</b></div>
<a href=/away>Away</a>
<script>
  const open = (is) => { aria.ariaExpanded = is; fruit.hidden = !is };
  aria.onclick = () => open(fruit.hidden);
  fruit.onclick = (event) => { document.title += " aria:" + event.target.innerText; open(false) };
  plain.onclick = () => setTimeout(() => menu.style.opacity = 1, 50);
  menu.onclick = (event) => { document.title += " plain:" + event.target.innerText; menu.style.opacity = 0 };
</script>"""


def test_select_opens_a_custom_list_and_clicks_its_option(serve, make):
    env = make(serve({"/": CUSTOM_LISTS, "/away": "Pear"}), marks=True)
    opener = centre(env.first[0], "Fruit")

    def select(value, **target):
        observation, *_, info = env.step({"do": "select", "value": value, **target})
        return observation.title.rpartition(" ")[2], info["error"]

    assert select("pear", **opener) == ("aria:Pear", None)
    still_open = "the list is open now, but has no option 'Fig'; it has 'Apple', 'Lime', 'Pear'"
    assert select("Fig", **opener) == ("aria:Pear", still_open)
    assert select("Lime", **opener) == ("aria:Lime", None)
    assert select("Pear", selector="#plain") == ("plain:Pear", None)
    assert select("p", selector="#aria") == ("aria:Pear", None)
    assert select("Pear", selector="a")[1] == "the target was clicked, but no option 'Pear' came into view"


def test_select_finds_a_custom_list_in_a_frame(serve, make):
    frame = CUSTOM_LISTS.replace("document.title", "top.document.title")
    env = make(serve({"/": "<iframe src=/list style='margin: 90px; height: 400px'></iframe>", "/list": frame}))
    assert take(env, {"do": "select", "selector": "#aria", "value": "Pear"})[0].title == "aria:Pear"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.fixed_dictionaries(
        {"do": st.sampled_from(["click", "fill", "scroll", "goto", "wait", "drag", "STOP", None])},
        optional=dict.fromkeys(
            ["x", "y", "selector", "text", "url", "to", "seconds", "answer"],
            st.none() | st.floats() | st.text(max_size=5) | st.lists(st.integers(), max_size=1),
        ),
    )
)
def test_any_json_is_an_action_that_round_trips_or_a_plain_error(value):
    try:
        action = parse_action(value)
    except ActionError as error:
        assert "\n" not in str(error)
    else:
        assert parse_action(action_json(action)) == action
