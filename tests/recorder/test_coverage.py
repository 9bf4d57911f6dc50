"""Coverage counts what a task would do, in the state of each screen, and beyond the first click."""

import pytest

from tests.support.handmade import SITE, Answered, fetch, get, handmade, post, redirected, visit
from tests.support.steps import fill
from weblica.core.flow import Flow
from weblica.http.findings import Effect, FreeText, Search
from weblica.http.kinds import kind_of, operation_of
from weblica.recorder.coverage.measure import Coverage, Screen
from weblica.snapshots.format.reader import Snapshot

HOME, OAK = get("/"), post("/add", "item=oak")
TYPING = Flow.model_validate({"steps": [fill("input", "Fix the hose"), fill("input", "ann")]})


def links(*paths):
    return "".join(f"<a href={path}>Go</a>" for path in paths)


def adding(item):
    return f"<form method=post action=/add><input type=hidden name=item value={item}><button>Add</button></form>"


@pytest.fixture
def measured(tmp_path):
    """The coverage of the first visit's screens, which are given by their path and HTML, one for each step."""

    def measure(screens, *visits, **findings):
        with Snapshot(handmade(tmp_path / "site.wacz", *visits, **findings)) as snapshot:
            coverage = Coverage(snapshot)
            coverage.add(0, [Screen(SITE + path, html, (), ()) for path, html in screens])
            return coverage.share, coverage.pages

    return measure


@pytest.mark.parametrize(
    ("behind_a", "share"),
    [("The end", 0.5), (links("/end"), 0.5), (links("/end", "/gone"), 0.25), (links("/fork"), 0.25), (links("/x"), 0)],
)
def test_a_link_counts_only_as_far_as_a_task_gets_behind_it(measured, behind_a, share):
    home = links("/a", "/b", "https://elsewhere.test/")
    pages = (HOME, home), (get("/a"), behind_a), (get("/end"), "The end"), (get("/fork"), links("/end", "/gone"))
    found, [page] = measured([("/", home)], visit(*pages))
    assert (found, page.links, page.missing_links) == (share, 2, [f"{SITE}/b"])


@pytest.mark.parametrize("has_evidence", [False, True])
def test_each_screen_is_judged_in_its_own_state(measured, has_evidence):
    both = links("/about", "/cart")
    effects = [Effect(visit=0, kinds=(kind_of(get("/about")),))] if has_evidence else []
    flow = visit((HOME, both), redirected(OAK, "/cart"), (get("/cart"), "oak"))
    screens = [("/", both), ("/cart", both)]
    _, (home, cart) = measured(screens, flow, visit((get("/about"), "Since 1990")), effects=effects)
    assert home.reasons == {f"{SITE}/cart": "it was recorded only after 1 write that had not been made"}
    assert cart.missing_links == ([] if has_evidence else [f"{SITE}/about"])
    assert (home.after_writes, cart.after_writes) == (0, 1)


def test_recorded_links_do_not_hide_that_few_buttons_are(measured):
    home = links("/end") + "".join(map(adding, ("oak", "elm", "ash", "fir")))
    others = visit((get("/end"), "The end"), redirected(OAK, "/cart"), (get("/cart"), "oak"))
    share, [page] = measured([("/", home)], visit((HOME, home)), others)
    assert (page.actions, page.missing_actions) == (4, [f"POST {SITE}/add {item}" for item in ("elm", "ash", "fir")])
    assert share == pytest.approx(2 / 3 + 1 / 3 * 1 / 4)


@pytest.mark.parametrize("is_free", [False, True])
def test_a_form_is_sent_with_the_agent_s_own_text_but_with_the_recorded_login(measured, is_free):
    forms = """<form method=post action=/issues><input name=title></form>
        <form method=post action=/login><input name=user><input name=password type=password></form>"""
    writes = (
        post("/issues", "title=Fix+the+hose"),
        post("/issues", "title=Quorv+zim"),
        post("/login", "user=ann&password=x"),
    )
    free = FreeText(operation=operation_of(writes[0]), field="form.title", marker="Quorv zim", shortest=3, longest=80)
    visits = visit((HOME, forms), flow=TYPING), *(visit((write, "Done")) for write in writes)
    _, [page] = measured([("/", forms)], *visits, texts=[free] * is_free)
    assert (page.actions, page.missing_actions) == (2, [] if is_free else [f"POST {SITE}/issues"])


@pytest.mark.parametrize("is_tested", [False, True])
def test_searches_are_for_the_site_s_titles_and_each_order_is_tried(measured, is_tested):
    home = """<nav><h2>Main menu</h2></nav><h1>Oak Trowel</h1><form action=/find><input name=q></form>
        <form action=/list><select name=by><option>name<option>price<option>age</select></form>"""
    reads = [(get(path), "Some") for path in ("/find?q=oAk+tRoWeL", "/list?by=price")]
    searches = [Search(endpoint=f"GET {SITE}/find", field="query.q", ignores=("case",))] * is_tested
    _, [page] = measured([("/", home)], visit((HOME, home)), visit(*reads), searches=searches)
    missing = ["find?q=Oak+Trowel"] * (not is_tested) + ["find?q=trowel", "list?by=age"]
    assert (page.actions, page.missing_actions) == (4, [f"GET {SITE}/{path}" for path in missing])


def test_on_a_site_with_a_router_a_link_needs_the_request_that_its_script_sends(measured):
    home = links("/a", "/b", "/c")

    def routed(path, page):
        return Answered(fetch(path, Referer=SITE + page, Router=page), acting=True)

    pages = [(get(path), "The end") for path in ("/a", "/b", "/c")]
    flow = visit((HOME, home), routed("/a", "/"), routed("/b", "/a"), flow=Flow(steps=()))
    _, [page] = measured([("/", home)], flow, visit(*pages))
    assert page.missing_links == [f"{SITE}/b", f"{SITE}/c"]


def test_what_is_no_address_only_misses(measured):
    odd = (
        Answered(get("/odd", Referer="http://["), status=301, headers={"Location": "http://["}),
        Answered(fetch("/data", Referer="http://["), acting=True),
    )
    home = links("/odd", "http://[") + "<form method=post action='http://['></form>"
    share, [page] = measured([("/", home)], visit((HOME, home), *odd, flow=Flow(steps=())))
    assert (share, page.missing_links) == (0, [f"{SITE}/odd"])


def test_a_page_lacks_if_its_data_does(measured):
    data = Answered(fetch("/count", Referer=f"{SITE}/about"), "0", headers={"Content-Type": "application/json"})
    effects = [Effect(visit=0, kinds=(kind_of(get("/about")),))]
    visits = visit((OAK, links("/about"))), visit((get("/about"), "Since 1990"), data)
    _, [page] = measured([("/add", links("/about"))], *visits, effects=effects)
    assert "its data" in page.reasons[f"{SITE}/about"]
