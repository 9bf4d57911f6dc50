"""A reward means that the site would have paid it. Each false reward stands beside an honest episode that is paid."""

import pytest
from aiohttp import web

import weblica
from tests.support.origin import Origin, page
from tests.support.steps import BACK, WAIT, click, fill, goto
from weblica import Task

SEARCH = """<input id=q><button id=find>Find</button> <button id=extra>Extra</button> <a href=#top>Top</a>
<button id=reviews onclick="fetch('/reviews').then(sent => sent.ok || (out.textContent = 'No reviews'))">Reviews</button>
<p id=out></p><ul id=rows><li>Old kettle</ul><script>
find_ = async () => {
  const answer = await fetch("/api/search?q=" + q.value);
  if (answer.ok) rows.innerHTML = await answer.text();
};
document.getElementById("find").onclick = find_;
extra.onclick = () => fetch("/widget").finally(() => extra.textContent = "Opened");
</script>"""
OPTIMIST = """<button onclick="fetch('/notes', {method: 'POST', body: 'title=x&by=me'}); this.textContent = 'Saved'">Save</button>
<a href=/about>About</a><form method=post action=/add><input name=item value=7><button id=add>Add</button></form>"""


def shop():
    """Its cart is each visitor's own."""
    carts = {}

    def cart_of(request):
        return carts.setdefault(request.cookies.get("visitor"), [])

    def home(request):
        answer = page("""<a href=/cart>Cart</a> <a href=/about>About</a> <a href=/about target=_blank>Tab</a> Old draft
            <form method=post action=/add><input name=item value=trowel><button id=add>Add</button></form>
            <button id=count onclick="document.cookie = 'count=' + (window.n = (window.n ?? 0) + 1)">More</button>
            <button id=consent onclick="fetch('/api/consent', {method: 'POST', body: '{}'})">Fine</button>
            <button id=track onclick="fetch('/api/events', {method: 'POST', body: JSON.stringify({event: 'a'})})">Menu</button>
            <button id=agree onclick="document.cookie = 'cookie_consent=yes'">Agree</button>""")
        if "visitor" not in request.cookies:
            answer.set_cookie("visitor", f"k3J9x7Q1z8W2m5N6p{len(carts)}")
            carts[f"k3J9x7Q1z8W2m5N6p{len(carts)}"] = []
        return answer

    async def add(request):
        cart_of(request).append((await request.post())["item"])
        return web.Response(status=303, headers={"Location": "/cart"})

    def cart(request):
        links = "<a href=#top>Top</a> <a href=/about>About</a> <a href=/about target=_blank>Tab</a>"
        return f"{len(cart_of(request))} in the cart. {links}"

    return {
        "/": home,
        "/add": add,
        "/cart": cart,
        "/about": "Since 1990",
        "/count": lambda request: f"Count is {request.cookies.get('count', 0)}",
        "/search": SEARCH,
        "/api/search": lambda request: web.Response(text=f"<li>New {request.query['q']}"),
    }


ADD, HOME = click("#add"), goto("/")
FIND = [goto("/search"), fill("#q", "spade"), click("#find")]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    origin = Origin(shop())
    flows = [[goto("/about"), goto("/cart"), *FIND, HOME, ADD, goto("/about"), HOME], [click("#count"), goto("/count")]]
    recorded = weblica.record(
        origin.url, tmp_path_factory.mktemp("shop") / "shop.wacz", flows=[{"steps": steps} for steps in flows]
    )
    origin.stop()
    return recorded.path


def text(words, **more):
    return {"kind": "text", "text": words, **more}


def played(check, actions, where, **options):
    """The reason at `stop`, which is None if the episode was paid, and the info of each step."""
    place = {"url": where.url} if isinstance(where, Origin) else {"snapshot": where}
    with weblica.make(Task(id="t", instruction="Do it", checks=[check], **place), **options) as env:
        env.reset()
        infos = [env.step(action)[4] for action in actions]
        _, reward, _, _, info = env.step({"do": "stop", "answer": "1990"})
    assert (reward, info["success"]) == ((0, False) if info["reason"] else (1, True))
    return info["reason"], [*infos, info]


ONE = text("1 in the cart")
ADDED = {"kind": "request", "url": "/add", "fields": {"form.item": "trowel"}}
OTHER = [fill("[name=item]", "hoe"), ADD]
TWICE = [ADD, HOME, ADD]
MISSING = "is not in the snapshot"


@pytest.mark.parametrize(
    ("check", "actions", "why"),
    [
        ({"kind": "url", "url": "/thanks"}, [goto("/thanks"), WAIT], MISSING),
        ({"kind": "url", "url": "/about"}, [goto("/about/")], MISSING),
        ({"kind": "url", "url": "/about"}, [goto("/nowhere"), BACK, goto("/about")], None),
        *((text("Not recorded"), [goto(path)], MISSING) for path in ("/x", "/x?", "/ä |^?a='[é]", "/%78/../y#z")),
        (text("Old draft", match="absent"), [goto("/nowhere"), goto("/about"), BACK], MISSING),
        (text("Old draft", match="absent"), [{"do": "goto", "url": "http://127.0.0.1:1/"}], "got no answer"),
        ({"kind": "script", "expression": "!document.forms.length"}, [goto("/nowhere")], MISSING),
        ({"kind": "storage", "key": "cart", "value": None}, [goto("/nowhere")], MISSING),
        ({"kind": "answer", "type": "number", "expected": "1990"}, [goto("/nowhere")], None),
        (ONE, [ADD], None),
        (ONE, TWICE, MISSING),
        (ONE, [*TWICE, BACK, goto("/cart"), click("text=Top"), click("text=Tab"), BACK], MISSING),
        (ONE | {"at": "/cart"}, [ADD, HOME], None),
        (ONE | {"at": "/cart"}, [ADD, HOME, *OTHER], MISSING),
        (ONE, [*OTHER, HOME, ADD], MISSING),
        (ONE | {"at": "/cart"}, [ADD, goto("/cart/add?id=9")], MISSING),
        (text("Old kettle"), [*TWICE, goto("/search"), goto("/about"), BACK], MISSING),
        (text("Since 1990"), [ADD, goto("/search"), goto("/about")], None),
        (ADDED, [ADD, goto("/nowhere")], None),
        (ADDED, [*OTHER, HOME, ADD], None),
        (ADDED | {"fields": {"form.item": "hoe"}}, OTHER, MISSING),
        (ADDED | {"fields": {"form.id": "trowel"}}, [ADD], "not with the expected form.id"),
        (text("No reviews"), [goto("/search"), click("#reviews")], MISSING),
        (text("Old kettle"), [goto("/search"), click("#reviews")], None),
        ({"kind": "url", "url": "/about"}, [click("#consent"), click("#track"), goto("/about")], None),
        (text("Count is 1"), [click("#count"), click("#agree"), goto("/count")], None),
        (text("Count is 1"), [click("#count"), click("#count"), goto("/count")], "other cookies"),
        (text("Old kettle"), [goto("/search"), fill("#q", "rake"), click("#find")], MISSING),
        (text("New spade"), [goto("/search"), fill("#q", "rake"), click("#find"), *FIND[1:]], None),
        (text("Opened"), [goto("/search"), click("#extra")], MISSING),
        (text("Widget", match="absent"), [goto("/search"), click("#extra")], MISSING),
    ],
)
def test_a_check_holds_only_on_what_the_site_would_have_shown(snapshot, check, actions, why):
    reason, _ = played(check, actions, snapshot)
    if why is None:
        assert reason is None
    else:
        assert reason.startswith(f"Check 1 ({check['kind']}) does not hold: ") and why in reason


def test_a_login_in_its_address_does_not_hide_that_a_page_is_missing(snapshot):
    with weblica.make(snapshot) as env:
        address = env.reset()[0].url.replace("//", "//ada:pw@") + "nowhere"
        assert env.step({"do": "goto", "url": address})[4]["false_page"]
        assert (
            MISSING
            in played({"kind": "storage", "key": "cart", "value": None}, [{"do": "goto", "url": address}], snapshot)[0]
        )


def test_a_search_that_misses_its_data_has_left_the_snapshot(snapshot):
    _, infos = played(text("New rake"), [*FIND, fill("#q", "rake"), click("#find"), WAIT], snapshot)
    assert [info["left_snapshot"] for info in infos] == [False] * 4 + [True, False, False]
    assert [info["false_page"] for info in infos] == [False] * 4 + [True] * 3
    assert "/api/search?q=rake" in infos[-1]["doubt"]


def test_a_page_that_stays_is_not_the_one_that_a_check_asks_for(snapshot):
    assert "cannot be opened" in played(text("Old draft", at="/nowhere"), [], snapshot, on_miss="stay")[0]
    assert played(text("Old draft"), [goto("/nowhere")], snapshot, on_miss="stay")[0] is None


def test_the_reason_names_the_check_that_failed(snapshot):
    either = {"kind": "any", "of": [{"kind": "url", "url": "/cart"}, text("Sold out")]}
    task = Task(id="t", instruction="Do it", snapshot=snapshot, checks=[text("Old draft"), either])
    with weblica.make(task) as env:
        start = env.reset()[0].url
        reason = env.step({"do": "stop"})[4]["reason"]
    assert reason == f"Check 2 (any) does not hold: url: the address is {start}; text: the text is not there."


def test_a_write_that_a_live_site_never_took_is_not_paid(serve):
    status = [200]

    def answer(request):
        return web.Response(status=status[0], text="Thank you", content_type="text/html")

    site = serve({"/": OPTIMIST, "/about": "Since 1990", "/add": answer, "/notes": answer})
    added, save = {"kind": "request", "url": "/add"}, click("text=Save")

    def reason(check, *actions, **options):
        return played(check, actions, site, rate=1000, **options)[0]

    assert "held back" in reason(added, ADD)
    assert "held back" in reason(text("Saved"), save)
    assert reason(text("Since 1990"), save, click("text=About")) is None
    assert reason(added, ADD, allow_writes=True) is None
    assert reason(text("Saved"), save, allow_writes=True) is None
    status[0] = 422
    assert "status 422" in reason(added, ADD, allow_writes=True)
    status[0] = 500
    assert "status 500" in reason(text("Saved"), save, allow_writes=True)


def test_a_page_that_does_not_exist_proves_nothing(serve):
    site = serve({"/": "Home", "*": lambda request: page(f"There is no {request.path}", status=404)})
    for check in ({"kind": "url", "url": "/done"}, text("done"), text("Home", match="absent")):
        assert "status 404" in played(check, [goto("/done")], site, rate=1000)[0]
    assert played(text("There is no", at="/done"), [], site, rate=1000)[0] is None


@pytest.mark.parametrize(("typed", "is_paid"), [("мир", True), ("дом", False)])
@pytest.mark.parametrize(
    "check",
    [
        {"kind": "url", "url": "/find?q=мир"},
        {"kind": "url", "url": "/find?q=%EC%E8%F0"},
        {"kind": "request", "method": "GET", "url": "/find", "fields": {"query.q": "мир"}},
    ],
)
def test_a_form_in_a_legacy_charset_is_paid_for_the_right_word_alone(serve, check, typed, is_paid):
    def form(request):
        html = "<form action=/find role=search><input name=q><button>Поиск</button></form>"
        return web.Response(body=html.encode("cp1251"), content_type="text/html", charset="windows-1251")

    reason, _ = played(check, [fill("input", typed), click("button")], serve({"/": form, "/find": form}))
    assert (reason is None) == is_paid
