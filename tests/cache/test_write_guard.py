"""The write guard: what it holds back from a live site, and the reads beside those that must get through."""

import json
from urllib.parse import quote

import pytest
from aiohttp import web
from hypothesis import given, settings, strategies as st

from tests.cache.test_live_guards import live  # noqa: F401
from tests.support.origin import page
from tests.support.steps import BACK, click, fill, goto, take
from weblica.cache.guards.writes import WriteGuard, get_may_write, may_be_probed
from weblica.core.exchange import Request
from weblica.core.trigger import TextField, Trigger
from weblica.core.urls import is_at_origin
from weblica.core.vocabulary import concepts, terms
from weblica.http.roles import guess_role
from weblica.http.vocabulary import is_term

SITE = "https://shop.example"
LANGUAGES = "en de fr es pt it nl pl cs sv tr ru uk ja zh ko ar fa hi id vi".split()  # noqa: SIM905


def link(path, label="", **markup):
    url = SITE + quote(path, safe="/?&=%")
    return get_may_write(url, as_page=True, trigger=Trigger("input", label=label, link=url, **markup))


def ask(line, body=None, page=False, **headers):
    method, path = line.split()
    kind = "application/x-www-form-urlencoded" if isinstance(body, str) else "application/json"
    headers = {"content-type": kind, "sec-fetch-mode": "navigate" if page else "cors"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    content = body if isinstance(body, str) else json.dumps(body) if body is not None else ""
    return Request(method, path if "://" in path else SITE + path, tuple(headers.items()), content.encode())


def judge(request, trigger):
    guard = WriteGuard(SITE)
    guard.follow(trigger)
    return guard.judge(request)


def test_addresses_that_give_an_order():
    orders = """/logout /users/sign_out /?do=logout /LogOff /logout.html /index.php?route=account/logout /blog/logout
        /cart/add/blue-shirt /cart/add?id=7 /?add-to-cart=7 /cart/clear /delete-my-account /notes/7/delete.json
        /deleteitem.php?id=3 /n?a=delete&id=7 /orders/7/cancel /products/7/add /update?id=7&status=done /blog/7/delete
        /x?_wpnonce=1a2b /verify?token=abc /x?_method=DELETE /articles/delete-all /checkout/cart/add/uenc/a/delete/7
        /notizen/loeschen/1 /notizen/löschen/1 /warenkorb/hinzufuegen?id=7 /abmelden /alle-notizen-loeschen
        /deconnexion /notas/eliminar/3 /koszyk/usun/3 /sepet/sil/3 /cikis /заметки/удалить/3 /udalit?id=3 /メモ/削除/3
        /post.php?post=7&action=trash /vm/7?action=stop /services/nginx/restart /todo/7/done
        /complete/7 /invoice/7/duplicate /files/delete/a.pdf /files/remove/a.docx /a.png?do=delete
        /笔记/删除/3 /메모/삭제/3 /حذف/3 /हटाएं/3 /hapus/3 /dang-xuat"""
    reads = """/ /list?page=2 /catalog/outdoor /posts/add /posts/add?next=/home /posts/update/7 /pages/3/add_subpage/
        /issues/new /posts/7/edit /checkout /order/17 /archive/2024 /buy /kaufen/wohnung /login?next=/logout
        /blog/how-to-add-a-plugin/ /wiki/Delete_key /wiki/Delete /help/how-to-log-out /2024/05/remove-wine-stains
        /posts/dateien-sicher-loeschen /products/clear-glass-vase /docs/api/remove.html /icons/delete.svg?v=2
        /search?q=delete /search?type=buy&city=york /list?pageToken=a8Xk /doku.php?id=start&do=login&sectok=
        /w?title=A&action=history /doku.php?id=start&do=recent /trash /guides/complete /s?type=flat&city=7
        /files/report.pdf?token=abc /api/remove/index.html
        /deleted-scenes /eliminatorias /gui/them /ファイルを削除する方法 /購入履歴 /如何删除文件 /w/index.php?title=A&action=edit"""
    assert [path for path in orders.split() if not link(path)] == []
    assert [path for path in reads.split() if link(path)] == []


def test_labels_that_give_an_order():
    orders = (
        "Delete|Delete Quarterly Report|Add to cart|Buy|Save|Log out|Notiz löschen|In den Warenkorb|Se déconnecter|SİL"
        "|ÇIKIŞ YAP|Удалить заметку|この記事を削除|加入购物车|장바구니 담기|أضِف إلى السلة|कार्ट में जोड़ें|Xóa|🗑"
    )
    titles = (
        "Next|Clear glass vase|Like a Rolling Stone|Add a plugin in five steps|How to delete|Clear filters|Save 20%"
        "|Orders|Music you like|Create a website|削除済み|Xem thêm|Catalog outlet"
    )
    assert [label for label in orders.split("|") if not link("/i/7", label)] == []
    assert [label for label in titles.split("|") if link("/i/7", label)] == []
    assert not link("/posts/7/comments/new", "Add comment") and not link("/kaufen", "Kaufen")
    assert not link("/i/7", "Remove wine stains", only_shows=True)
    assert link("/i/7", "Onward", marked=True) and link("/i/7", look="fa fa-trash") and link("/i/7", "✕", nofollow=True)
    assert not link("/login", "Log in", nofollow=True)


START, LOAD, CLICK = Trigger("start"), Trigger("load"), Trigger("input", label="More")
TYPING = Trigger("input", fields=(TextField("search", "w", used=True),), typed="tea")


def form(label, *fields, **markup):
    return Trigger("input", label=label, submits=True, fields=fields, **markup)


def text(name, value="tea", kind="text"):
    return TextField(kind, name, value=value)


def stored(name):
    return {"operationName": name, "variables": {"id": 7}, "extensions": {"persistedQuery": {"sha256Hash": "ab"}}}


POSTBACK = "__VIEWSTATE=dDw1&ctl00%24txt=tea&ctl00%24email=&ctl00%24btn=Go"
CASES = [
    ("read", ask("POST /api/boot", {}), START),
    ("read", ask("POST /search", "q=tea&csrf=1", page=True), LOAD),
    ("read", ask("POST /", "w=tea&authenticity_token=x", page=True), form("Los", text("w"), in_search=True)),
    ("read", ask("POST /x", "w=tea", page=True), form("検索", text("w"))),
    ("read", ask("POST /Order.aspx", POSTBACK, page=True), form("Suchen", text("txt"), text("qty", "1"))),
    ("read", ask("POST /buscar", "q=tea&type=comprar", page=True), form("Enviar", text("q"), text("en", "York"))),
    ("read", ask("POST /", POSTBACK, page=True), form("Zoeken", text("txt"), text("e", "", "personal"))),
    ("read", ask("POST /api/hints", {"text": "te"}), TYPING),
    ("read", ask("POST /api/poisk", {"text": "tea"}), CLICK),
    ("read", ask("POST /api/items", {"page": 2, "sort": "name"}), CLICK),
    ("read", ask("POST /api/getOrder", {"id": 7}), LOAD),
    ("read", ask("POST /graphql", {"query": "query Order { items }"}), form("Run", text("q", "{}", "textarea"))),
    ("read", ask("POST /graphql", stored("ProductDetails")), START),
    ("read", ask("GET /find?w=tea&csrf=1", page=True), form("Go", text("w", kind="search"))),
    ("read", ask("GET /api/menu?nonce=1a"), START),
    ("read", ask("GET /address/new?for=7"), Trigger("input", label="Add address")),
    ("read", ask("SEND /socket", "ping"), CLICK),
    ("read", ask("POST /query", "0_owner=ada&update=Update", page=True), form("Update", text("0_owner", "ada"))),
    ("read", ask("POST /Grid.aspx", "__EVENTTARGET=grid&__EVENTARGUMENT=Page%242", page=True), CLICK),
    ("read", ask("POST /api/rows", "draw=2&start=10&columns%5B0%5D%5Bdata%5D=a&search%5Bvalue%5D="), CLICK),
    ("read", ask("GET /people?e=a%40b.example", page=True), form("Search", text("e", "a@b.example", "personal"))),
    ("write", ask("POST /profile", "name=Ada&update=Update", page=True), form("Update", text("name", "Ada"))),
    ("write", ask("POST /api/playlist/7", {"sort": [3, 1, 2]}), CLICK),
    ("write", ask("POST /api/listItem", {"id": 7, "price": 20}), CLICK),
    ("write", ask("POST /settings", "page=home&sort=name", page=True), form("OK")),
    ("write", ask("POST /api/messages/7/seen", {}), START),
    ("read", ask("GET /icons/delete/24.svg"), LOAD),
    ("read", ask("GET /photos/7.jpg"), Trigger("input", label="Delete", confirmed=True)),
    ("write", ask("POST /graphql", stored("OrderHistoryQuery")), CLICK),
    ("write", ask("POST /graphql", stored("DeleteSavedQuery")), CLICK),
    ("write", ask("POST /graphql", stored("AccountDetails")), Trigger("input", confirmed=True)),
    ("write", ask("GET /f/7.jpg", page=True), Trigger("input", link=SITE + "/f/7.jpg", confirmed=True)),
    ("write", ask("GET /f/7.jpg?csrf_token=ab", page=True), CLICK),
    ("write", ask("GET /photos/delete/7.jpg"), CLICK),
    ("write", ask("POST /api/track", {"product": 7, "email": "a@b.example"}), CLICK),
    ("write", ask("DELETE /heartbeat"), CLICK),
    ("write", ask("POST /api/events", {"event": {"title": "Lunch"}}), CLICK),
    ("beacon", ask("POST /api/events", {"event": "menu_open"}), CLICK),
    ("read", ask("SEND /socket", {"type": "subscribe", "channel": "prices"}), LOAD),
    ("write", ask("POST /api/boot", {}), LOAD),
    ("write", ask("POST /api/orders", {"item": 7, "card": "saved"}), START),
    ("write", ask("POST /api/orders", {"item": 7, "quantity": 1}), START),
    ("write", ask("GET /api/say?m=Hello+all"), Trigger("input", fields=(text("m", "Hello all", "textarea"),))),
    ("write", ask("POST /api/cart/add", {"item": 7}), START),
    ("write", ask("POST /comments", "text=hi", page=True), START),
    ("write", ask("DELETE /items/7"), START),
    ("write", ask("POST /search", "q=tea&_method=put", page=True), form("Search", text("q"))),
    ("write", ask("POST /search", {"q": "tea"}, x_http_method_override="DELETE"), CLICK),
    ("write", ask("POST /search", "q=tea", page=True), form("Save search", text("q"), in_search=True)),
    ("write", ask("POST /search", "q=tea&email=a", page=True), form("Go", text("q"), text("e", "a", "personal"))),
    ("write", ask("POST /api/search-history", {"q": "tea"}), TYPING),
    ("write", ask("POST /api/points", {"earn": 1}), TYPING),
    ("write", ask("POST /get-started", "plan=pro", page=True), form("Go")),
    ("write", ask("POST /wallet/load-funds", {"sum": 5}), CLICK),
    ("write", ask("POST /find-a-tutor", "name=Ada", page=True), form("Go", text("name", "Ada"))),
    ("write", ask("POST /support", "query=help", page=True), form("Go", text("query", "help", "textarea"))),
    ("write", ask("POST /db/query", {"sql": "delete from notes"}), CLICK),
    ("write", ask("POST /graphql", {"query": "mutation { wipe }"}), START),
    ("write", ask("POST /graphql", [{"query": "{ a }"}, stored("Finalize")]), CLICK),
    ("write", ask("POST /graphql", stored("UpdateDetails")), CLICK),
    ("write", ask("POST /snippets", {"query": "{ a }", "name": "mine"}), CLICK),
    ("write", ask("GET /graphql?query=mutation%7Bwipe%7D"), START),
    ("write", ask("GET /guestbook?t=hi", page=True), form("Go", text("t", "hi", "textarea"))),
    ("write", ask("GET /api/n?i=7"), Trigger("input", label="Löschen")),
    ("write", ask("GET /api/n?i=7"), Trigger("input", confirmed=True)),
    ("write", ask("GET /api/n?i=7"), Trigger("input", label="Ja", question="Notiz wirklich löschen?")),
    ("write", ask("GET /api/n?i=7&_wpnonce=1a"), CLICK),
    ("write", ask("GET /api/update?id=7"), START),
    ("write", ask("POST /x", "a=1", sec_fetch_mode="no-cors"), Trigger("input", label="Buy")),
    ("write", ask("SEND /socket", {"text": "hi"}), CLICK),
    ("write", ask("SEND /socket", {"type": "delete", "id": 7}), START),
    ("beacon", ask("POST /x", "a=1", sec_fetch_mode="no-cors"), START),
    ("beacon", ask("POST /api/v1/track", {"event": "view"}), CLICK),
    ("beacon", ask("POST https://ads.example/bid", {"slot": 1}), LOAD),
]


def test_requests_are_judged_by_their_structure_and_by_what_set_them_off():
    assert [(request, trigger) for verdict, request, trigger in CASES if judge(request, trigger) != verdict] == []


def test_replay_takes_for_a_read_what_the_guard_does_by_the_request_alone():
    posts = [request for _, request, _ in CASES if request.method == "POST"]
    reads = [request for request in posts if judge(request, CLICK) == "read"]
    reads.append(ask("POST /catalog", "csrfmiddlewaretoken=abc&q=tea", page=True))
    assert len(reads) > 8 and [request for request in reads if guess_role(request, SITE) == "write"] == []


def test_what_the_start_page_asked_for_may_be_asked_again_but_nothing_else_at_that_address():
    guard = WriteGuard(SITE)
    guard.follow(START)
    for request in (ask("POST /rpc", {"what": "stock", "id": 1}), ask("GET /api/news?_=1800000000")):
        guard.note_sent(request, guard.judge(request))
    guard.follow(LOAD)
    bodies = [{"what": "stock", "id": 2}, {"what": "scrap", "id": 1}, {"what": "stock", "id": 1, "n": 5}]
    assert [guard.judge(ask("POST /rpc", body)) for body in bodies] == ["read", "write", "write"]
    guard.follow(Trigger("input", label="Delete"))
    assert guard.judge(ask("GET /api/news?_=1800000005")) == "read"


def test_only_a_read_by_its_protocol_is_probed():
    requests = [ask("GET /api/items?n=1"), ask("POST /graphql", {"query": "{ a }"})]
    requests += [ask("GET /api/bestellen?n=1"), ask("GET /api/order?n=1"), ask("POST /search", {"q": "tea"})]
    assert [may_be_probed(request, SITE) for request in requests] == [True, True, False, False, False]


def test_the_vocabulary_has_every_language_and_no_word_that_both_searches_and_writes():
    for concept in ("signs_out", "acts", "changes", "edits", "sends", "searches", "challenges"):
        assert set(concepts("requests")[concept]) == set(LANGUAGES), concept
    verbs = "signs_out", "acts", "may_act", "changes", "edits", "sends"
    assert [term for term in terms("requests", "searches") if is_term(term, *verbs)] == []


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(terms("requests", "acts"))), st.sampled_from("-_"), st.booleans())
def test_no_spelling_hides_an_act(term, space, capitals):
    assert link(f"/n/7/{(term.title() if capitals else term).replace(' ', space)}")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_any_text_gets_a_verdict_and_a_put_is_never_a_read(words, body):
    trigger = Trigger("input", label=words, fields=(text(words, body),), typed=body, submits=True)
    assert judge(ask(f"POST /{quote(words)}", body), trigger) in ("read", "write", "beacon")
    assert judge(ask(f"PUT /{quote(words)}", body), trigger) != "read"


CONTROLS = """<a id=label href=/n/1>Notiz löschen</a> <a id=method href=/n/2 data-method=delete>Two</a>
<a id=asks href=/n/3>Three</a> <a id=hop href=/hop>Hop</a> <a id=out href=/abmelden>Tschüss</a>
<button id=script onclick="fetch('/n/4')">削除</button> <button id=heart onclick="new Image().src='/n/5'">♥</button>
<button id=worker onclick="new Worker('/worker.js')">Work</button> <a id=onward href=/processing>Onward</a>
<form action=/n/6><textarea name=t>hi</textarea><button id=book>Go</button></form>
<form method=post action=/get-a-quote><input id=mail type=email name=e></form>
<iframe srcdoc="<button id=framed onclick=fetch('/n/7')>Supprimer</button>"></iframe>
<form method=post action=/s role=search><input id=term name=w><input type=hidden name=csrf value=k></form>
<input id=live type=search oninput="post('/hints', {text: this.value})"> <a id=plain href=/wiki/Delete_key>Delete key</a>
<script>
const post = (path, body) => fetch(path, {method: 'POST', body: JSON.stringify(body)});
post('/data', {part: 1}); asks.addEventListener('click', event => confirm('Sure?') || event.preventDefault());
</script>"""


@pytest.fixture
def controls(serve):
    worker = "fetch('/n/8', {method: 'POST'})"
    return serve(
        {
            "/": CONTROLS,
            "/hop": lambda _: web.Response(status=302, headers={"Location": "/notes/delete/9"}),
            "/worker.js": lambda _: web.Response(text=worker, content_type="text/javascript"),
            "/processing": "<script>fetch('/n/10', {method: 'POST'}); navigator.sendBeacon('/api/track')</script>",
            "/robots.txt": None,
            "*": "Answered",
        }
    )


def changes(site):
    return [line for line in site.requests if line.split()[1].startswith(("/n", "/abmelden", "/get-a", "/api"))]


@pytest.mark.parametrize("mode", ["auto", "portable"])
def test_no_control_changes_a_live_site_and_reading_goes_on(controls, live, mode):  # noqa: F811
    env, enter = live(controls.url, mode=mode), {"do": "press", "key": "Enter"}
    names = "label method asks hop out script heart worker book framed".split()  # noqa: SIM905
    take(env, fill("#mail", "ada@example.com"))
    for action in (enter, *(click(f"#{name}") for name in names), goto("/n/2")):
        info = env.step(action)[4]
        assert [refusal["why"] for refusal in info["refused"]] == ["write"], action
    assert take(env, fill("#live", "tea"), fill("#term", "löschen"), enter)[0].text == "Answered"
    assert take(env, goto("/"), click("#plain"))[0].text == "Answered"
    refused = env.step(goto("/processing"))[4]["refused"]
    assert sorted(refusal["why"] for refusal in refused) == ["beacon", "write"]
    assert changes(controls) == [] and {"POST /hints", "POST /s"} < set(controls.requests)
    assert controls.requests.count("POST /data") == 2


def test_the_explorer_changes_nothing_and_says_what_it_held_back(controls, record):
    recorded = record(controls, explore=10, rate=1000)
    assert changes(controls) == [] and {"GET /wiki/Delete_key", "GET /processing"} < set(controls.requests)
    [warning] = [warning for warning in recorded.warnings if "held back" in warning]
    assert [path for path in ("/n/1", "/n/2", "/n/3", "/delete/9", "/n/10") if path not in warning] == []


def test_a_write_is_not_sent_again_by_going_back_nor_by_the_browser_itself(serve, live):  # noqa: F811
    def drop(request):
        request.transport.abort()
        return ""

    buttons = "".join(
        f"<button id={name} onclick=\"fetch('/{name}', {{method: 'POST'}})\">Go</button>" for name in ("slow", "drop")
    )
    ordering = "<script>fetch('/orders', {method: 'POST'})</script>"
    site = serve(
        {"/": buttons, "/slow": lambda _: web.Response(status=408), "/drop": drop, "/order": ordering, "*": ""}
    )
    env = live(site.url, allow_writes=True)
    take(env, click("#slow"), click("#drop"), goto("/order"), goto("/"))
    assert [refusal["why"] for refusal in env.step(BACK)[4]["refused"]] == ["repeat"]
    assert [line for line in site.requests if "POST" in line] == ["POST /slow", "POST /drop", "POST /orders"]


def test_a_flows_write_is_neither_probed_nor_tried_again_after_a_429(serve, record):
    def stamped(path):
        return f"fetch('{path}?r=' + Math.floor(Math.random() * 1e4))"

    home = f"""<button id=a onclick="{stamped("/n")}">Entfernen</button><button id=b onclick="{stamped("/news")}">B</button>
        <a href=/n/7 onclick="return confirm('Sure?')">Seven</a>"""
    site = serve({"/": home, "/n/7": lambda _: page("Slow down", status=429), "*": "Same"})
    record(site, [click("#a"), click("#b")], stop=False)
    with pytest.raises(Exception, match="429"):
        record(site, [click("a")])
    paths = [line.split()[1].partition("?")[0] for line in site.requests]
    assert (paths.count("/n"), paths.count("/n/7")) == (1, 1) and paths.count("/news") > 1


def test_a_header_is_for_one_origin_and_for_its_upgrade_to_https():
    own = ["https://shop.example/a", "https://SHOP.example:443/"]
    others = ["http://shop.example/", "https://shop.example:8443/", "https://cdn.shop.example/"]
    assert [is_at_origin(url, SITE) for url in own + others] == [True] * 2 + [False] * 3
    assert is_at_origin(SITE, "http://shop.example/") and not is_at_origin(SITE, "http://shop.example:8080/")


def test_a_header_reaches_no_other_port_in_recording_or_probing(serve, record):
    seen = {"own": [], "other": []}

    def noting(name, content):
        return lambda request: seen[name].append(request.headers.get("X-Key")) or content

    other = serve({"*": noting("other", "")})
    script = f"<script>fetch('{other.url}/a?r=' + Math.floor(Math.random() * 1e4), {{mode: 'no-cors'}})</script>"
    record(serve({"*": noting("own", script)}), headers={"X-Key": "k8Jd02mZqP71"})
    assert set(seen["own"]) == {"k8Jd02mZqP71"} and set(seen["other"]) == {None} and len(seen["other"]) > 1
