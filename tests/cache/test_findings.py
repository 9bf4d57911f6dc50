"""A response serves another state, or other words, only as far as a finding goes, and is then named as inferred."""

from urllib.parse import quote_plus

import pytest

from tests.support.handmade import (
    MISS,
    SITE,
    Answered,
    episode_on,
    fetch,
    get,
    handmade,
    played,
    post,
    redirected,
    visit,
)
from weblica.core.exchange import Request
from weblica.core.flow import Flow
from weblica.http.findings import Cookie, Effect, FreeText, History, Join, Operation, Referrer, Search
from weblica.http.kinds import kind_of, operation_of
from weblica.http.rules import Rule

HOME, CART, ABOUT = get("/"), get("/cart"), get("/about")
SIGN_IN, OAK, STEEL = post("/login", "user=ann"), post("/add", "item=oak"), post("/add", "item=steel")
STYLE = fetch("/site.css")


def kinds(*requests):
    return tuple(map(kind_of, requests))


@pytest.fixture
def made(tmp_path):
    return lambda *visits, **findings: handmade(tmp_path / "site.wacz", *visits, **findings)


@pytest.mark.parametrize(
    ("requests", "shown"),
    [
        ([CART], "empty"),
        ([OAK, CART], "oak"),
        ([OAK, STEEL, CART], "oak steel"),
        ([STEEL, CART], "steel"),
        ([STEEL, OAK], MISS),
        ([STEEL, OAK, CART], "steel"),
        ([OAK, OAK], MISS),
        ([OAK, HOME], MISS),
        ([get("/receipt")], MISS),
        ([OAK, STEEL, STYLE], "p {}"),
    ],
)
def test_without_findings_a_response_serves_only_its_own_state(made, requests, shown):
    style = Answered(STYLE, "p {}", headers={"Content-Type": "text/css"})
    first = (HOME, "Home"), style, (CART, "empty"), (OAK,), (CART, "oak"), (STEEL,), (CART, "oak steel")
    site = made(visit(*first, (get("/receipt"), "Thanks")), visit((STEEL,), (CART, "steel")))
    assert played(site, *requests) == (shown, None)


def test_an_asset_fits_any_state_though_its_first_recording_failed(made):
    style = Answered(STYLE, "p {}", headers={"Content-Type": "text/css"})
    assert played(made(visit(Answered(STYLE, "busy", 503), style, (OAK,))), OAK, STYLE) == ("p {}", None)


@pytest.mark.parametrize(
    ("requests", "shown", "evidence"),
    [
        ([get("/item/1")], "Guest: spade", None),
        ([SIGN_IN, ABOUT], "Since 1990", "alike"),
        ([SIGN_IN, get("/item/1")], "Ann: spade", "named"),
        ([SIGN_IN, HOME], "Welcome", None),
        ([SIGN_IN, get("/item/2")], MISS, None),  # it is not in `only`
        ([SIGN_IN, get("/item/3")], MISS, None),  # it lacks the passage
        ([SIGN_IN, get("/item/4")], MISS, None),  # it has the passage twice
        ([SIGN_IN, get("/item/1", Range="bytes=0-2")], MISS, None),
        ([SIGN_IN, get("/item/5")], MISS, None),
        ([SIGN_IN, CART], MISS, None),
        ([SIGN_IN, OAK, HOME], "Welcome", "since"),
        ([SIGN_IN, OAK, ABOUT], MISS, None),  # effects are never chained
        ([SIGN_IN, OAK, get("/item/1")], MISS, None),
        ([SIGN_IN, STEEL], MISS, None),  # nor is a write inferred
    ],
)
def test_an_effect_carries_its_kinds_of_read_into_one_state(made, requests, shown, evidence):
    items = {1: "Guest: spade", 2: "Guest: hoe", 3: "Sold out", 4: "Guest: Guest: towel"}
    pages = [(HOME, "Home"), (ABOUT, "Since 1990"), (CART, "empty"), *((get(f"/item/{n}"), items[n]) for n in items)]
    named = {"kinds": kinds(get("/item/1")), "edit": (("Guest:", "Ann:"),)}
    named["only"] = tuple(f"{SITE}/item/{number}" for number in (1, 3, 4, 5))
    effects = [
        Effect(visit=1, kinds=kinds(ABOUT, HOME, STEEL), why="alike"),
        Effect(visit=1, why="named", **named),
        Effect(visit=2, since=1, kinds=kinds(HOME, ABOUT, get("/item/1")), why="since"),
    ]
    visits = visit(*pages, (STEEL,)), visit((SIGN_IN,), (HOME, "Welcome")), visit((OAK,), after=(1, 1))
    assert played(made(*visits, effects=effects), *requests) == (shown, evidence)


def test_a_page_from_before_a_write_does_not_undo_that_write_s_cookie(made):
    def setting(request, cookie):
        return Answered(request, "Done", headers={"Set-Cookie": cookie})

    visits = visit(setting(HOME, "count=0"), setting(ABOUT, "seen=1")), visit(setting(OAK, "count=1"))
    with episode_on(made(*visits, effects=[Effect(visit=1, kinds=kinds(HOME, ABOUT))])) as episode:
        assert episode.ask(OAK, HOME) == "Done" and "Set-Cookie" not in episode.response.headers
        assert episode.ask(ABOUT) == "Done" and episode.response.headers["Set-Cookie"] == "seen=1"
        assert "are unchanged" in episode.evidence


@pytest.mark.parametrize(
    ("requests", "shown"),
    [
        ([OAK, ABOUT], "after oak"),
        ([OAK, STEEL, ABOUT], "after both"),
        ([OAK, SIGN_IN, ABOUT], "signed in"),
        ([OAK, SIGN_IN, CART], "Ann's oak"),
        ([ABOUT], MISS),
        ([SIGN_IN], MISS),
        ([OAK, STEEL, SIGN_IN], MISS),
        ([OAK, STEEL, HOME], "from the start of the last"),
    ],
)
def test_a_visit_begins_in_the_state_where_a_step_of_another_ends(made, requests, shown):
    site = made(
        visit((HOME, "Home"), (OAK,), (STEEL,)),
        visit((ABOUT, "after oak"), (SIGN_IN,), (ABOUT, "signed in"), after=(0, 1)),
        visit((ABOUT, "after both"), after=(0, 2)),
        visit((CART, "Ann's oak"), after=(1, 1)),
        visit((HOME, "from the start of the last"), after=(2, 0)),
    )
    assert played(site, *requests) == (shown, None)


def test_a_visit_that_goes_on_knows_the_items_that_the_earlier_one_made(made):
    def put(name, sent):
        return Request("PUT", f"{SITE}/notes/{name}", body=sent.encode())

    oak, elm = "k3j9x7q1", "p5m2w8z4"
    site = made(
        visit((put(oak, "oak"),), (put(elm, "elm"),)),
        *(visit((put(name, "done"),), (CART, f"{name} is done"), after=(0, 1)) for name in (oak, elm)),
        rules=[Rule(endpoint=f"PUT {SITE}/notes/*", field="path.2", treat="random")],
    )
    own = "a1b2c3d4", "e5f6g7h8"
    for name in own:
        assert played(site, put(own[0], "oak"), put(own[1], "elm"), put(name, "done"), CART)[0] == f"{name} is done"


@pytest.mark.parametrize(
    ("shown_by", "requests", "shown"),
    [
        ((), [OAK, CART], "Added. oak"),
        ((), [OAK, CART, CART], "oak"),
        ((), [OAK, HOME, CART], "oak"),
        ((), [OAK, fetch("/count"), CART], "Added. oak"),
        ((), [OAK, CART, HOME], "Home"),
        (kinds(CART), [OAK, CART, CART], "oak"),
        (kinds(CART), [OAK, ABOUT, CART], "Added. oak"),
        (kinds(CART), [OAK, CART, ABOUT], MISS),
    ],
)
def test_a_message_is_shown_once(made, shown_by, requests, shown):
    site = made(
        visit((OAK,), (fetch("/count"), "1"), (CART, "Added. oak"), (CART, "oak"), (HOME, "Home")),
        visit((ABOUT, "Since 1990") if shown_by else (HOME, "Added. Home"), after=(0, 0)),
        operations=[Operation(name=operation_of(OAK), does="message", shown_by=shown_by)],
    )
    assert played(site, *requests) == (shown, None)


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_message_in_a_cookie_is_shown_once_without_a_finding(made, goes_on):
    added = redirected(OAK, "/cart", **{"Set-Cookie": "flash=added"})
    pending = get("/cart", Cookie="flash=added")
    pages = Answered(pending, "Added. oak", headers={"Set-Cookie": "flash=; Max-Age=0"}), (HOME, "Home")
    site = made(visit(added), visit(*pages, after=(0, 0))) if goes_on else made(visit(added, *pages))
    assert played(site, OAK, pending, HOME)[0] == "Home"
    assert played(site, OAK, pending, CART)[0] == played(site, OAK, HOME)[0] == MISS


@pytest.mark.parametrize(
    ("does", "request_", "after_it", "without_it"),
    [("write", get("/mail/7"), "2 unread", "3 unread"), ("read", post("/preview", "text=a"), "3 unread", "3 unread")],
)
def test_an_experiment_overrules_the_method(made, does, request_, after_it, without_it):
    traffic = (HOME, "3 unread"), (request_, "Hello"), (HOME, after_it), (ABOUT, "later")
    site = made(visit(*traffic), operations=[Operation(name=operation_of(request_), does=does)])
    assert (played(site, request_, HOME)[0], played(site, HOME)[0]) == (after_it, without_it)
    assert played(site, ABOUT)[0] == (MISS if does == "write" else "later")


FROM_LIST, REMOVE = post("/add", "item=oak&from=list"), post("/remove", "item=oak")


@pytest.mark.parametrize(
    ("requests", "shown", "evidence"),
    [
        ([OAK, CART], "oak", None),
        ([FROM_LIST], "/list", None),
        ([FROM_LIST, get("/list")], "List, 1 in the cart", None),
        ([FROM_LIST, CART], "oak", "joined"),
        ([FROM_LIST, STEEL, CART], "oak steel", "joined"),
        ([OAK, get("/list")], "List, 1 in the cart", "joined"),
        ([OAK, REMOVE, CART], "empty", "undone"),
        ([OAK, REMOVE, OAK, CART], "oak", "undone"),
        ([OAK, REMOVE, get("/list")], MISS, None),
    ],
)
def test_joined_visits_share_what_follows(made, requests, shown, evidence):
    site = made(
        visit((CART, "empty")),
        visit(redirected(OAK, "/cart"), (CART, "oak")),
        visit((STEEL,), (CART, "oak steel"), after=(1, 1)),
        visit(redirected(FROM_LIST, "/list")),  # the same write, in a visit that the finding does not name
        visit(redirected(FROM_LIST, "/list"), (get("/list"), "List, 1 in the cart")),
        visit((REMOVE,), after=(1, 1)),
        joins=[Join(visit=4, same_as=1, why="joined"), Join(visit=5, same_as=0, why="undone")],
    )
    assert played(site, *requests) == (shown, evidence)


def issue(title):
    return post("/issues/new", f"title={quote_plus(title)}")


MARKER = "Quorv zim's plinth"
MARKED = "it was recorded with markers in place of this episode's text"


@pytest.mark.parametrize(
    ("requests", "shown", "evidence"),
    [
        ([issue("Fix the hose")], "/issues/fix-the-hose", "any text"),
        ([issue("Ann's hose"), HOME], "<li>Ann&#x27;s hose</li>", MARKED),
        ([issue("Fix the hose"), fetch("/issues.json")], '["Fix the hose"]', MARKED),
        ([issue("Fix the hose"), get("/issues/fix-the-hose")], "<h1>FIX THE HOSE</h1>", "it names text"),
        ([issue("Fix the hose"), get("/issues/another")], MISS, None),
        ([issue("Fix the hose"), STYLE], "p {}", None),
        ([issue("Water the beans"), HOME], "<li>As the flow typed it</li>", None),
        ([issue("Water the beans"), fetch("/issues.json")], '["Water the beans"]', MARKED),
        *(
            ([issue(text)], MISS, None)
            for text in ("", "No", "x" * 41, "*Bold* hose", "<b>hose", "Why not?", "Old news")
        ),
    ],
)
def test_free_text_of_the_tested_kind_is_shown_back(made, requests, shown, evidence):
    slug = "/issues/quorv-zims-plinth"
    marked = visit(
        redirected(issue(MARKER), slug),
        (get(slug), f"<h1>{MARKER.upper()}</h1>"),
        (HOME, "<li>Quorv zim&#x27;s plinth</li>"),
        (fetch("/issues.json"), f'["{MARKER}"]'),
        Answered(STYLE, "p {}", headers={"Content-Type": "text/css"}),
    )
    bounds = {"punctuation": "'", "shortest": 3, "longest": 40, "taken": ("old-news",)}
    free = FreeText(operation=operation_of(issue("")), field="form.title", marker=MARKER, why="any text", **bounds)
    site = made(visit((issue("Water the beans"),), (HOME, "<li>As the flow typed it</li>")), marked, texts=[free])
    body, why = played(site, *requests)
    assert body == shown
    assert why.startswith(evidence) if evidence else why is None


def search(query, more=""):
    return get(f"/search?q={quote_plus(query)}{more}")


@pytest.mark.parametrize(
    ("ignores", "requests", "shown"),
    [
        (["case"], [search("Oak Trowel")], "For Oak Trowel: the oak trowel"),
        (["case"], [search("OAK trowel"), search("OAK trowel", "&page=2")], "More for OAK trowel"),
        (["case"], [search("oak  trowel")], MISS),
        (["case"], [search("trowel oak")], MISS),
        (["case"], [search("oak trowel?")], MISS),
        (["case", "spacing"], [search(" oak  trowel")], "For  oak  trowel: the oak trowel"),
        (["case", "order"], [search("trowel Oak")], "For trowel Oak: the oak trowel"),
        (["case", "punctuation"], [search("oak trowel?")], "For oak trowel?: the oak trowel"),
        (["case", "spacing", "order", "punctuation"], [search("elm trowel")], MISS),
    ],
)
def test_searches_that_the_site_takes_for_one_share_a_recording(made, ignores, requests, shown):
    found = Search(endpoint=f"GET {SITE}/search", field="query.q", ignores=ignores)
    first, second = search("oAk tRoWeL"), search("oAk tRoWeL", "&page=2")
    site = made(visit((first, "For oAk tRoWeL: the oak trowel"), (second, "More for oAk tRoWeL")), searches=[found])
    assert played(site, *requests) == (shown, None if shown == MISS else found.describe())


@pytest.mark.parametrize(
    ("does", "recorded", "asked", "path", "shown", "why"),
    [
        (None, "", "mode=1", "/", "Home", "approximate"),
        ("nothing", "", "mode=1", "/", "Home", "inferred"),
        ("nothing", "mode=1", "mode=1", "/", "Home", None),
        ("history", "", "mode=1", "/", "Home", "inferred"),
        ("history", "mode=1", "", "/", MISS, None),
        ("history", "mode=1", "mode=2", "/", MISS, None),
        ("chooses", "mode=1", "mode=1", "/", "Home", None),
        ("chooses", "mode=1", "mode=2", "/", MISS, None),
        ("chooses", "", "mode=2", "/", MISS, None),
        ("chooses", "mode=1", "mode=2", "/about", "Since 1990", "inferred"),
    ],
)
def test_a_tested_cookie_decides_whether_a_recording_fits(made, does, recorded, asked, path, shown, why):
    def page(path, cookie):
        return get(path, Cookie=cookie) if cookie else get(path)

    found = [Cookie(name="mode", does=does, same=kinds(ABOUT))] if does else []
    site = made(visit((page("/", recorded), "Home"), (page("/about", recorded), "Since 1990")), cookies=found)
    with episode_on(site) as episode:
        assert episode.ask(page(path, asked)) == shown
        assert [each["why"] for each in episode.report.inexact] == [why] * bool(why)


@pytest.mark.parametrize(
    ("request_", "shown", "evidence"),
    [
        (HOME, "<div id=trail>a <div>b</div></div>Home", None),
        (ABOUT, "<div id=trail></div><div>About</div>", "a trail"),
        (CART, "Cart", None),
    ],
)
def test_only_a_flow_s_own_pages_keep_their_history_of_reading(made, request_, shown, evidence):
    trail = "<div id=trail>a <div>b</div></div>"
    history = History(start="<div id=trail>", least="<div id=trail></div>", why="a trail")
    flow = visit((HOME, f"{trail}Home"), flow=Flow(steps=()))
    site = made(flow, visit((ABOUT, f"{trail}<div>About</div>"), (CART, "Cart")), histories=[history])
    assert played(site, request_) == (shown, evidence)


@pytest.mark.parametrize(
    ("came_from", "shown", "evidence"),
    [
        ("/search?q=oak", '<a href="/search?q=oak">Back</a>', None),
        ("/search?q=elm", '<a href="/search?q=elm">Back</a>', "a way back"),
        ("/", "No way back", None),
        ("/list", "No way back", None),
    ],
)
def test_a_page_s_way_back_leads_to_where_the_episode_came_from(made, came_from, shown, evidence):
    pages = {"/search?q=oak": '<a href="/search?q=oak">Back</a>', "/": "No way back"}
    traffic = [(get("/item/1", Referer=SITE + path), body) for path, body in pages.items()]
    site = made(
        visit(*traffic),
        referrers=[Referrer(pages="/item/*", opened_from="/search", only_links_back=True, why="a way back")],
    )
    assert played(site, get("/item/1", Referer=SITE + came_from)) == (shown, evidence)


@pytest.mark.parametrize(
    ("recorded", "asked", "shown"),
    [
        ({}, {}, "/repo"),
        ({"Cookie": "redirect_to=%2Frepo"}, {"Cookie": "redirect_to=%2Frepo"}, "/repo"),
        ({"Cookie": "redirect_to=%2Frepo"}, {"Cookie": 'redirect_to="/repo"'}, "/repo"),
        ({"Cookie": "redirect_to=%2Frepo"}, {"Cookie": "redirect_to=%2Fissues"}, MISS),
        ({"Cookie": "redirect_to=%2Frepo"}, {}, MISS),
        ({}, {"Cookie": "redirect_to=%2Fissues%2F12"}, MISS),
        ({}, {"Cookie": "volver=https%3A%2F%2Fshop.test%2Fcart"}, MISS),
        ({}, {"Cookie": "redirect_to="}, "/repo"),
        ({"Cookie": "sid=/k3J9x7Q1z8W2m5N6p4R0a=="}, {"Cookie": "sid=/a1B2c3D4e5F6g7H8i9J0k=="}, "/repo"),
        ({"Referer": f"{SITE}/repo"}, {"Referer": f"{SITE}/repo"}, "/repo"),
        ({"Referer": f"{SITE}/repo"}, {"Referer": f"{SITE}/list"}, MISS),
        ({"Referer": f"{SITE}/login"}, {"Referer": f"{SITE}/list"}, "/repo"),
    ],
)
def test_a_redirect_is_not_served_to_who_would_be_led_back_elsewhere(made, recorded, asked, shown):
    cookies = [Cookie(name=name, does="nothing") for name in ("redirect_to", "volver")]  # to reads
    site = made(visit(redirected(post("/login", "user=ann", **recorded), "/repo")), cookies=cookies)
    assert played(site, post("/login", "user=ann", **asked))[0] == shown


def test_each_page_to_return_to_gets_its_own_redirect(made):
    writes = {path: post("/login", "user=ann", Cookie=f"redirect_to={path}") for path in ("/repo", "/issues")}
    site = made(*(visit(redirected(write, path)) for path, write in writes.items()))
    assert [played(site, write)[0] for write in writes.values()] == list(writes)
