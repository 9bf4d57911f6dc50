"""`record --explore`, and the coverage that `check` reports."""

import re

from aiohttp import web

import weblica
from tests.support.origin import page
from tests.support.steps import click, fill, goto, take
from weblica.recorder.explore.frontier import Frontier, FrontierEntry
from weblica.snapshots.format.reader import Snapshot

FAST = {"rate": 1000}


def links(*paths):
    return " ".join(f"<a href='{path}'>page {number}</a>" for number, path in enumerate(paths))


def shows(path):
    return f"fetch('{path}').then(r => r.text()).then(t => out.append(t))".replace("'", "&#39;")


def test_a_visitors_ways_are_recorded_and_nothing_else_is_touched(serve, record, make):
    elsewhere = serve({"*": "another site"})
    banner = """<div id=veil style='position:fixed;inset:0;background:#fff'>We use cookies.
        <button onclick='document.cookie="ok=1";veil.remove()'>Accept all</button></div>
        <script>if (document.cookie) veil.remove()</script>"""
    home = f"""{links("/long", "/private/x", "/logout", "/cart/add?id=7", "/note?do=delete", elsewhere.url)}
        <button role=tab onclick='{shows("/reviews")}'>Reviews</button><p id=out></p>
        <button onclick='menu.innerHTML="<a href=/from-menu>deep</a>"'>Menu</button><p id=menu></p>
        <button onclick='location="/from-button"'>Onward</button>
        <button onclick='location="/private/y"'>Staff</button>
        <button onclick='fetch("/heart", {{method: "POST"}})'>♥</button>
        <button onclick='fetch("/note/7/delete")'>✕</button>
        <form method=post action=/guestbook><button>Sign</button></form>{banner}"""
    origin = serve(
        {
            "/": home,
            "/robots.txt": lambda _: web.Response(text="User-agent: *\nDisallow: /private/"),
            "/long": """<div style='height:3000px'></div><p id=end>end</p><script>new IntersectionObserver(([e]) =>
                e.isIntersecting && fetch('/lazy').then(r => r.text()).then(t => end.innerText = t)).observe(end)</script>""",
            "*": lambda request: f"content of {request.path}",
        }
    )
    recorded = record(origin, explore=20, **FAST)

    paths = {"/", "/robots.txt", "/long", "/lazy", "/reviews", "/from-menu", "/from-button"}
    assert set(origin.requests) - {"GET /favicon.ico"} == {f"GET {path}" for path in paths}
    assert not elsewhere.requests
    assert recorded.explored == 4 and recorded.check.ok and len(recorded.check.flows) == 1
    env = make(recorded)
    assert "content of /reviews" in take(env, click("text=Accept all"), click("text=Reviews"))[0].text
    assert "content of /from-menu" in take(env, click("text=Menu"), click("text=deep"))[0].text


def test_endless_links_do_not_use_up_the_budget():
    frontier = Frontier()
    for number in range(500):
        frontier.add(FrontierEntry(f"http://shop/item/{number}", 1))
    frontier.add(FrontierEntry("http://shop/about", 1))
    frontier.add(FrontierEntry("http://shop/help/returns", 3))
    taken = []
    for _ in range(15):
        frontier.count(entry := frontier.take())
        taken.append(entry.url)
    assert taken[:2] == ["http://shop/item/0", "http://shop/about"] and "http://shop/help/returns" in taken


def test_the_budget_holds_and_the_crawl_delay_is_taken_up(serve, record):
    def calendar(request):
        return links(f"/day/{int(request.path[5:]) + 1}")

    robots = web.Response(text="User-agent: weblica\nCrawl-delay: 0.5")
    origin = serve({"/": links("/day/1"), "/robots.txt": robots, "*": calendar, "/favicon.ico": ""})
    said = []
    assert record(origin, explore=4, progress=said.append, **FAST).explored == 4
    assert sorted({line for line in origin.requests if "day" in line}) == [f"GET /day/{n}" for n in (1, 2, 3)]
    assert "robots.txt asks for 0.5 seconds between pages" in said


def test_an_unreadable_robots_txt_forbids_everything(serve, record):
    origin = serve({"/": links("/a"), "/robots.txt": web.Response(status=503)})
    recorded = record(origin, explore=5, **FAST)
    assert "GET /a" not in origin.requests and "robots.txt could not be read" in recorded.warnings[0]


def test_a_single_page_app_replays_by_click_and_by_address_with_its_stamps(serve, record, make):
    def app(request):
        return f"""{links("/view/one", "/view/two")}<p id=out>served {request.path}</p><script>
            onclick = (event) => {{
                event.preventDefault(); history.pushState(0, '', event.target.href);
                fetch('/data' + location.pathname + '?_=' + Date.now()).then(r => r.text()).then(t => out.innerText = t);
            }}</script>"""

    data = ["/data/view/one", "/data/view/two"]
    routes = {path: lambda request: web.Response(text=f"fetched {request.path}") for path in data}
    recorded = record(serve({**routes, "*": app}), explore=5, **FAST)
    env = make(recorded, seed=3)
    assert "fetched /data/view/two" in take(env, {"do": "wait", "seconds": 9}, click("text=page 1"))[0].text
    assert "fetched /data/view/one" in take(env, click("text=page 0"))[0].text
    assert "served /view/two" in take(env, goto("/view/two"))[0].text
    assert [flow.name for flow in recorded.check.flows] == ["start page"]


def test_pages_are_explored_before_a_flows_writes_and_after_them(serve, record, make):
    notes = []

    async def add(request):
        notes.append((await request.post())["note"])
        return web.Response(status=303, headers={"Location": "/", "Set-Cookie": "member=yes"})

    def home(request):
        form = "<form method=post action=/notes><input name=note><button>Go</button></form>"
        return form + links("/list", *["/account", "/logout"] * ("member" in request.cookies))

    origin = serve({"/": home, "/notes": add, "/list": lambda _: f"notes: {notes}", "/account": "your account"})
    flow = [fill("input", "milk"), click("button")]
    recorded = record(origin, flow, explore=10, **FAST)
    assert notes == ["milk"] and "GET /logout" not in origin.requests and recorded.check.ok
    env = make(recorded)
    assert take(env, goto("/list"))[0].text == "notes: []"
    assert take(env, goto("/account"))[1]["misses"]
    assert take(env, goto("/"), *flow, goto("/list"))[0].text == "notes: ['milk']"
    assert take(env, goto("/account"))[0].text == "your account"


def test_writes_are_sent_when_asked_for_but_never_a_sign_out(serve, record):
    buttons = {"session": "Sign out", "basket": "Add to cart"}
    forms = "".join(f"<form method=post action=/{to}><button>{name}</button></form>" for to, name in buttons.items())
    origin = serve({"/": forms, "*": lambda _: page("done")})
    record(origin, explore=3, allow_writes=True, **FAST)
    assert [line for line in origin.requests if line.startswith("POST")] == ["POST /basket"]


def test_coverage_counts_links_and_lists_what_each_page_lacks(serve, record):
    home = links("/a", "/moved", "/b", "/c") + "<button>Hm</button>"
    moved = lambda _: web.Response(status=302, headers={"Location": "/a"})
    origin = serve({"/": home, "/moved": moved, "*": "a page"})
    recorded = record(origin, [goto("/moved")])
    checked = weblica.check(recorded.path, runs=1)
    assert checked.coverage == 0.5
    assert checked.pages[0].missing_links == [f"{origin.url}/b", f"{origin.url}/c"]
    assert checked.pages[0].other_controls == 1


def test_siblings_are_fetched_without_the_browser_with_their_pictures_and_their_own_reads(serve, record, make):
    def item(request):
        number = request.path.split("/")[2]
        if request.path.endswith("/stock"):
            return web.Response(text=f"{number} in stock")
        if request.path.endswith(".svg"):
            return web.Response(text="<svg xmlns='http://www.w3.org/2000/svg'/>", content_type="image/svg+xml")
        script = f"fetch('/item/{number}/stock').then(r => r.text()).then(t => out.append(t)); fetch('/rendered')"
        return f"<img src=/item/{number}/a.svg><p id=out></p><script>{script}</script>"

    origin = serve(
        {"/": links(*(f"/item/{number}" for number in range(20))), "/rendered": {}, "/robots.txt": None, "*": item}
    )
    recorded = record(origin, explore=30, **FAST)
    assert recorded.explored == 21 and origin.requests.count("GET /rendered") < 8
    observation, info = take(make(recorded), click("text=page 19"))
    assert observation.text == "19 in stock" and not info["misses"]


def test_a_list_and_a_search_box_that_a_script_answers_are_tried(serve, record, make):
    titles = {"/1": "Green tea", "/2": "Black tea", "/3": "Coffee"}
    home = f"""{"".join(f"<a href={path}>{title}</a> " for path, title in titles.items())}
        <select onchange="ask('/sorted?by=' + value)"><option>any<option>price<option>name</select>
        <input type=search onkeydown="event.key == 'Enter' && ask('/find?q=' + encodeURIComponent(value))"><p id=out></p>
        <script>const ask = async url => out.textContent = await (await fetch(url)).text()</script>"""
    routes = {
        "/sorted": lambda request: [f"by {request.query['by']}"],
        "/find": lambda request: [title for title in titles.values() if request.query["q"].lower() in title.lower()],
    }
    pages = {path: f"<h1>{title}</h1>" for path, title in titles.items()}
    env = make(record(serve({"/": home, **routes, **pages}), explore=40, **FAST))
    assert take(env, {"do": "select", "selector": "select", "value": "name"})[0].text.endswith('["by name"]')
    observation, _ = take(env, fill("input", "TEA"), {"do": "press", "key": "Enter"})
    assert observation.text.endswith('["Green tea", "Black tea"]')


def test_a_search_from_the_results_of_another_is_recorded_where_a_router_asks_otherwise(serve, record, make):
    home = """<a href=/1>Green tea</a> <a href=/2>Coffee</a> <form><input name=q></form><p id=out></p><script>
        onsubmit = async event => { event.preventDefault(); const url = `/find?q=${event.target.q.value}`
          out.textContent = await (await fetch(url, {headers: {"X-Layout": location.pathname.length > 1}})).text()
          history.pushState(null, "", url) }</script>"""
    find = lambda request: [title for title in ("Green tea", "Coffee") if request.query["q"].lower() in title.lower()]
    env = make(
        record(
            serve({"/": home, "/find": find, "/1": "<h1>Green tea</h1>", "/2": "<h1>Coffee</h1>"}), explore=100, **FAST
        )
    )
    for query, found in ("tea", '["Green tea"]'), ("coffee", '["Coffee"]'):
        assert take(env, fill("input", query), {"do": "press", "key": "Enter"})[0].text.endswith(found)


def test_a_language_that_a_link_chooses_does_not_stay_with_the_explorer(serve, record, make):
    def about(request):
        return "Über uns" if request.cookies.get("lang") == "de" else "About us"

    german = lambda _: page("Willkommen", headers={"Set-Cookie": "lang=de; Path=/"})
    env = make(record(serve({"/": links("/de", "/about"), "/de": german, "/about": about}), explore=5, **FAST))
    assert take(env, click("text=page 1"))[0].text == "About us"
    assert take(env, goto("/de"), goto("/about"))[0].text != "About us"


def test_a_page_that_leads_back_to_the_search_does_so_only_from_there(serve, record, make):
    def item(request):
        came_from = request.headers.get("Referer", "")
        return "<h1>Kettle</h1>" + f'<a href="{came_from}">Back to results</a>' * ("/search" in came_from)

    listing = "<form action=/search><input name=q></form><a href=/item/1>Kettle</a>"
    search = lambda request: listing * ("kettle" in request.query["q"].lower()) or "None"
    env = make(record(serve({"/": listing, "/search": search, "/item/1": item}), explore=20, **FAST))
    assert take(env, click("a"))[0].text == "Kettle"
    observation, _ = take(env, goto("/search?q=KETTLE"), click("a"), click("text=Back to results"))
    assert observation.url.endswith("/search?q=KETTLE")


def test_a_trail_in_the_session_and_a_cookie_of_viewed_items_are_found_to_be_history(serve, record, make):
    trail = []

    def item(request):
        trail.append(request.path)
        seen = request.cookies.get("seen", "").split()
        content = f"<h1>Item</h1><hr>{''.join(f'<b>Viewed {path}</b>' for path in seen)}<hr>"
        return page(content, headers={"Set-Cookie": f'seen="{" ".join([*seen, request.path[6:]])}"; Path=/'})

    def home(_):
        visited = "".join(f'<a href="{path}">.</a>' for path in trail)
        return f"<div class=trail>Trail {visited}</div>{links(*(f'/item/{number}' for number in range(9)))}"

    recorded = record(serve({"/": home, "*": item}), explore=20, **FAST)
    with Snapshot(recorded.path) as snapshot:
        findings = snapshot.rules.findings
    assert [history.start for history in findings.histories] == ["<div class=trail>"]
    assert [(cookie.name, cookie.does) for cookie in findings.cookies] == [("seen", "history")]
    assert take(make(recorded), goto("/item/3"), goto("/item/5"))[0].text == "Item" and not recorded.warnings


def test_failed_requests_to_other_hosts_are_reported(serve, record):
    gone = serve({})
    gone.stop()
    [warning] = record(serve({"/": f"<img src={gone.url}/a.png><script src={gone.url}/a.js></script>"})).warnings
    assert f"2 of the requests to other hosts failed (2 to 127.0.0.1:{gone.port})" in warning


def test_a_search_that_splits_words_at_capitals_is_recorded_as_it_would_be_typed(serve, record, make):
    titles = {"/1": "Rain sensor", "/2": "Timer"}

    def search(request):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]", request.query["q"])
        found = [title for title in titles.values() if all(word.lower() in title.lower().split() for word in words)]
        return f"{len(found)} found"

    home = "<form action=/search><input name=q></form>" + "".join(f"<a href={p}>{t}</a>" for p, t in titles.items())
    pages = {path: f"<h1>{title}</h1>" for path, title in titles.items()}
    env = make(record(serve({"/": home, "/search": search, **pages}), explore=40, **FAST))
    assert [take(env, goto(f"/search?q={query}"))[0].text for query in ("sensor", "Sensor")] == ["1 found"] * 2
