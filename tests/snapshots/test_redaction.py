import base64
import gzip
import hashlib
import html
import io
import json
import re
import sqlite3
import tracemalloc
import zipfile
from datetime import UTC, datetime
from urllib.parse import quote, quote_plus, unquote_plus

import pytest
from aiohttp import web
from hypothesis import given, settings, strategies as st

import weblica
from tests.support.origin import page
from tests.support.steps import click, fill, take
from weblica.core.exchange import Exchange, Moment, Piece, Request, header
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import INDEX, Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.redaction import redacted
from weblica.snapshots.redaction.rewrite import Rewriter, apply_edits

PASSWORD = 'mark3r "pass" &wörd/+'
NAMES = "cookie gzipped meta hidden config header query socket event signature stored indexed"
TOKEN = {name: hashlib.sha256(name.encode()).hexdigest()[:28] for name in NAMES.split()}
CLAIMS = base64.urlsafe_b64encode(b'{"sub":"ada","exp":4102444800}').decode().rstrip("=")
JWT = f"eyJhbGciOiJIUzI1NiJ9.{CLAIMS}.{TOKEN['signature']}"
SITE = "http://127.0.0.1:1"
QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def decoded(path):
    """Every byte of the archive, also as it reads with each layer of encoding taken off."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    parts = [gzip.decompress(data) if name.endswith(".gz") else data for name, data in members.items()]
    database = sqlite3.connect(":memory:")
    database.deserialize(members[INDEX])
    for (entry,) in database.execute("select entry from entries"):
        parts.append(base64.urlsafe_b64decode(json.loads(entry)["exchange"]["request"].get("body", "") + "=="))
    database.close()
    whole = b"\n".join(parts)
    for run in set(re.findall(rb"[\w+/-]{12,}", whole)):
        parts += [base64.urlsafe_b64decode(run[skip:][: (len(run) - skip) // 4 * 4]) for skip in range(4)]
    text = b"\n".join(parts).decode("utf-8", "replace")
    return "\n".join([text, unquote_plus(text), html.unescape(text)])


def spooled(folder, *exchanges):
    """A spool from (request, answer's headers, body) and perhaps pieces."""
    spool = Spool.create(folder, Manifest(start_url=SITE, started=datetime.now(UTC), seed=1))
    for order, (request, headers, body, *pieces) in enumerate(exchanges):
        status = 101 if request.is_socket else 200
        spool.add(Exchange(request, status, headers, spool.add_body(body), asked=Moment(order), pieces=tuple(pieces)))
    return spool


def form_post(body):
    return Request("POST", f"{SITE}/login", (("Content-Type", "application/x-www-form-urlencoded"),), body)


def typed(kind):
    return (("Content-Type", kind),)


HOME = f"""<meta name="api-token" content="{TOKEN["meta"]}"><input type=hidden name=form_token value="{TOKEN["hidden"]}">
<script id=config type="application/json">{{"token": "{TOKEN["config"]}"}}</script><body><h1>Welcome</h1><script>
const say = (text) => document.body.append(text, document.createElement("br"));
(async () => {{
  const grant = await (await fetch("/grant")).json();
  say("until " + JSON.parse(atob(grant.jwt.split(".")[1])).exp);
  const headers = {{Authorization: "Bearer " + grant.access_token, "X-Api-Key": grant.apiKey}};
  const first = await (await fetch("/items?access_token=" + grant.links.token, {{headers}})).json();
  say((await (await fetch("/items?page_token=" + first.next_page_token, {{headers}})).json()).item);
  const socket = new WebSocket("ws://" + location.host + "/socket");
  socket.onopen = () => socket.send(config.textContent);
  socket.onmessage = (message) => {{
    say("socket " + JSON.parse(message.data).secret.length);
    const events = new EventSource("/events");
    events.onmessage = (event) => {{ say("event " + JSON.parse(event.data).token.length); events.close(); }};
  }};
}})();
</script>"""
SIGN_IN = [fill("[name=u]", "ada"), fill("[name=p]", PASSWORD), click("button", "event 28")]


def site_with_secrets():
    async def login(request):
        assert (await request.post())["p"] == PASSWORD
        cookies = [("set-COOKIE", f"sid={TOKEN['cookie']}; HttpOnly"), ("Set-Cookie", "lang=en")]
        return web.Response(status=303, headers=[("Location", "/home"), *cookies])

    def grant(request):
        data = {"access_token": TOKEN["gzipped"], "apiKey": TOKEN["header"], "links": {"token": TOKEN["query"]}}
        body = gzip.compress(json.dumps(data | {"jwt": JWT}).encode())
        headers = {"Content-Encoding": "gzip", "ETag": '"hash-of-grant"'}
        return web.Response(body=body, content_type="application/json", headers=headers)

    async def socket(request):
        await (line := web.WebSocketResponse()).prepare(request)
        async for _ in line:
            await line.send_json({"secret": TOKEN["socket"]})
        return line

    return {
        "/": "<form method=post action=/login><input name=u><input name=p type=password><button>Go</button></form>",
        "/login": login,
        "/home": lambda request: HOME if request.cookies.get("sid") == TOKEN["cookie"] else "Signed out",
        "/grant": grant,
        "/items": lambda request: {"item": "second page", "next_page_token": "c9f0a8b7d6e5c4b3a2f1"},
        "/socket": socket,
        "/events": web.Response(text=f'data: {{"token":"{TOKEN["event"]}"}}\n\n', content_type="text/event-stream"),
    }


def test_no_planted_secret_is_stored_and_any_password_signs_in(serve, record, make, tmp_path):
    recorded = record(serve(site_with_secrets()), SIGN_IN)
    assert recorded.check.ok, recorded.check
    stored = decoded(recorded.path)
    assert [secret for secret in ("mark3r", "hash-of-grant", *TOKEN.values()) if secret in stored] == []
    assert all(harmless in stored for harmless in ("lang=en", "c9f0a8b7d6e5c4b3a2f1", CLAIMS))
    assert [path.suffix for path in tmp_path.iterdir()] == [".wacz"]
    for password in (PASSWORD, "x", "something else"):
        observation, info = take(make(recorded), SIGN_IN[0], fill("[name=p]", password), click("button"))
        assert "until 4102444800\nsecond page\nsocket 28" in observation.text and not info["misses"]

    with Snapshot(recorded.path) as first, redacted(first) as second:
        assert first.manifest.redacted and second.manifest == first.manifest
        assert list(second.exchanges()) == list(first.exchanges())
        assert second.rules.all == first.rules.all


def test_keep_secrets_keeps_them(serve, record):
    recorded = record(serve(site_with_secrets()), SIGN_IN, keep_secrets=True)
    stored = decoded(recorded.path)
    assert [name for name, secret in TOKEN.items() if secret not in stored] == ["stored", "indexed"]
    assert PASSWORD in stored


def test_any_password_signs_in_however_the_page_sends_it(serve, record, make):
    form = """<input id=word type=password><button>Go</button><script>
    document.querySelector("button").onclick = async () => {
      const parts = new FormData(), method = "POST", password = word.value;
      parts.set("pwd", password);
      const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(password));
      const proof = [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
      const answers = [
        await fetch("/json", {method, body: JSON.stringify({user: {name: "ada", password}})}),
        await fetch("/multipart", {method, body: parts}),
        await fetch("/hashed", {method, body: JSON.stringify({proof})}),
        await fetch("/basic", {headers: {Authorization: "Basic " + btoa("ada:" + password)}}),
      ];
      document.body.innerText = answers.map((answer) => answer.status).join(" ");
    };</script>"""
    recorded = record(serve({"/": form, "*": {}}), [fill("#word", "mark3r-long-phrase"), click("button", "200")])
    assert recorded.check.ok, recorded.check
    stored = decoded(recorded.path)
    assert "mark3r" not in stored and hashlib.sha256(b"mark3r-long-phrase").hexdigest() not in stored
    for password in ("mark3r-long-phrase", "a guess"):
        assert take(make(recorded), fill("#word", password), click("button"))[0].text == "200 200 200 200"


def test_a_signed_in_start_replays_signed_in(serve, record, make):
    home = """<body><script>indexedDB.open("app").onsuccess = ({target}) => {
      target.result.transaction("auth").objectStore("auth").get("me").onsuccess = async ({target}) => {
        const headers = {"X-Mine": JSON.parse(localStorage.account).accessToken, "X-Also": target.result.refreshToken};
        document.body.innerText = (await (await fetch("/me", {headers})).json()).name + " " + localStorage.theme;
      }}</script>"""
    origin = serve({"/": lambda request: home if request.cookies else "Signed out", "/me": {"name": "Ada"}})
    cookie = {"name": "connect.sid", "value": f"s%3A{TOKEN['cookie']}.a%2Bb", "url": origin.url}
    local = {"account": json.dumps({"accessToken": TOKEN["stored"]}), "theme": "dark"}
    records = [{"key": "me", "value": {"refreshToken": TOKEN["indexed"]}}]
    store = {"name": "auth", "autoIncrement": False, "indexes": [], "records": records}
    kept = {
        "origin": origin.url,
        "localStorage": [{"name": name, "value": value} for name, value in local.items()],
        "indexedDB": [{"name": "app", "version": 1, "stores": [store]}],
    }
    steps = [{"do": "wait", "expect": "Ada dark"}]
    recorded = record(origin, steps, storage_state={"cookies": [cookie], "origins": [kept]})
    assert recorded.check.ok, recorded.check
    stored = decoded(recorded.path)
    assert not any(secret in stored for secret in TOKEN.values())
    assert take(make(recorded, seed=3), {"do": "wait"})[0].text == "Ada dark"


def test_a_common_word_is_replaced_only_as_a_password(serve, record, make):
    form = "<form method=post action=/in><input name=u><input name=p type=password><button>Go</button></form>"
    steps = [fill("[name=u]", "admin"), {"do": "type", "selector": "[name=p]", "text": "admin\n", "expect": "area"}]
    recorded = record(serve({"/": form, "/in": "The admin area"}), steps)
    assert recorded.check.ok, recorded.check
    with Snapshot(recorded.path) as snapshot:
        user, password = (step.action.text for step in snapshot.manifest.visits[0].flow.steps)
        (sent,) = (exchange.request.body for exchange in snapshot.exchanges() if exchange.request.body)
    assert user == "admin" and password != "admin\n" and sent == f"u=admin&p={password.strip()}".encode()
    env = make(recorded)
    assert take(env, steps[0], fill("[name=p]", "other"), click("button"))[0].text == "The admin area"
    env.reset(seed=0)
    assert take(env, fill("[name=u]", "eve"), fill("[name=p]", "admin"), click("button"))[1]["misses"]


def test_hashed_scripts_still_run_and_screens_that_show_a_secret_go(serve, record):
    script = f'const settings = {{apiKey: "{TOKEN["config"]}"}}; document.body.append("loaded ");'
    inline = f'const more = {{token: "{TOKEN["meta"]}"}}; document.body.append("inline");'
    integrity, allowed = (base64.b64encode(hashlib.sha384(s.encode()).digest()).decode() for s in (script, inline))
    start = page(
        f'<body><a href=/key>Key</a><script src=/a.js integrity="sha384-{integrity}"></script><script>{inline}</script>',
        headers={"Content-Security-Policy": f"script-src 'self' 'sha384-{allowed}'"},
    )
    routes = {"/": start, "/a.js": web.Response(text=script, content_type="text/javascript"), "/key": TOKEN["config"]}
    recorded = record(serve(routes), [{"do": "wait", "expect": "loaded inline"}, click("a", TOKEN["config"])])
    assert recorded.check.ok, recorded.check
    stored = decoded(recorded.path)
    assert not any(secret in stored for secret in (TOKEN["config"], TOKEN["meta"], integrity, allowed))
    with Snapshot(recorded.path) as snapshot:
        assert [name for name, _ in snapshot.screens()] == ["0-0.png", "0-1.png"]


def test_a_password_in_the_address_is_replaced(serve, tmp_path):
    def guarded(request):
        known = request.headers.get("Authorization") == "Basic " + base64.b64encode(b"ada:mark3r@1").decode()
        return "Inside" if known else web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="x"'})

    url = serve({"*": guarded}).url.replace("//", "//ada:mark3r%401@")
    recorded = weblica.record(url, tmp_path / "site.wacz", flows=[{"steps": [{"do": "wait", "expect": "Inside"}]}])
    assert recorded.check.ok, recorded.check
    assert "mark3r" not in decoded(recorded.path)


def test_streams_keep_their_pieces(tmp_path):
    frame, chunks = b"\0\1mark3r-pass\0", [b"data: mark3", b"r-pass\n\n", b"data: end\n\n"]
    socket = Request("GET", f"{SITE}/socket", (("Upgrade", "websocket"),))
    spool = spooled(
        tmp_path / "spool",
        (form_post(b"password=mark3r-pass"), (), b""),
        (socket, (), frame + b"mark3r-pass", Piece(len(frame), Moment(), "binary"), Piece(11, Moment(), "text")),
        (
            Request("GET", SITE),
            typed("text/event-stream"),
            b"".join(chunks),
            *(Piece(len(c), Moment()) for c in chunks),
        ),
    )
    with redacted(spool) as clean:
        login, messages, events = clean.exchanges()
        stand_in = login.request.body.removeprefix(b"password=")
        assert [piece.size for piece in messages.pieces] == [len(frame), len(stand_in)]
        assert read_body(clean, messages.body)[len(frame) :] == stand_in
        assert read_body(clean, events.body) == b"data: " + stand_in + b"\n\ndata: end\n\n"
        assert sum(piece.size for piece in events.pieces) == events.body.size and events.pieces[2].size == 11


def test_stand_ins_are_random_and_keep_a_tokens_shape(tmp_path):
    token = "0b9c1f6e-52a7-4c3d-9e8f-7a6b5c4d3e2f"
    spool = spooled(tmp_path / "spool", (Request("GET", SITE, (("X-Auth-Token", token),)), (), b""))
    drawn = set()
    for _ in range(2):
        with redacted(spool) as clean:
            drawn.add(header(next(clean.exchanges()).request.headers, "x-auth-token"))
    assert len(drawn - {token}) == 2
    assert all(re.sub("[0-9a-f]", "x", stand_in) == re.sub("[0-9a-f]", "x", token) for stand_in in drawn)


def test_another_clients_own_token_still_matches(tmp_path):
    request = Request("GET", f"{SITE}/items?api_key={TOKEN['query']}&q=tea", (("Authorization", "Bearer abc12"),))
    with redacted(spooled(tmp_path / "spool", (request, (), b"tea"))) as clean:
        write_snapshot(tmp_path / "site.wacz", clean)
        keys = [clean.rules.signature(each).key for each in (next(clean.exchanges()).request, request)]
    assert keys[0] == keys[1]
    assert not re.search(f"abc12|{TOKEN['query']}", decoded(tmp_path / "site.wacz"))


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", '{"password": "Password", "token": "keyword.control", "token_type": "Bearer"}'),
        ("application/json", '{"items": [{"key": "9f8e7d6c5b4a39281706f5e4"}], "nextToken": "a1b2c3d4e5f6a7b8"}'),
        ("text/javascript", 'this.password=password;a={token:"className",secret:"base64url"};b.token=parse2Tokens(c)'),
        ("text/html", '<a href="/login?next=/a1b2c3d4e5">Go</a><meta name=author content="Ada1234567">'),
    ],
)
def test_what_is_no_secret_stays(tmp_path, kind, body):
    jar = "lang=en-US; tz=America%2FLos_Angeles; auth=pending; token_until=1798201231000; login=ada@example.com"
    request = Request("GET", f"{SITE}/story?sid=1234&token=USDC", (("Cookie", jar),))
    spool = spooled(tmp_path / "spool", (request, typed(kind), body.encode()), (form_post(b"pwd=password"), (), b""))
    with redacted(spool) as clean:
        assert next(clean.exchanges()) == next(spool.exchanges())


def test_a_large_body_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("weblica.core.io.files.MAX_TEXT_BYTES", 1 << 20)  # reading the manifest reserves this much
    with (tmp_path / "large").open("w+b") as large:
        large.truncate(48 << 20)
        large.seek((32 << 20) - 9)
        large.write(TOKEN["cookie"].encode())
        large.seek(0)
        request = Request("GET", SITE, (("Cookie", f"sid={TOKEN['cookie']}"),))
        spool = spooled(tmp_path / "spool", (request, typed("application/octet-stream"), large))
    tracemalloc.start()
    try:
        with redacted(spool) as clean:
            assert tracemalloc.get_traced_memory()[1] < 12 << 20
            (exchange,) = clean.exchanges()
            with clean.open_body(exchange.body) as body:
                body.seek((32 << 20) - 9)
                assert f"sid={body.read(28).decode()}" == header(exchange.request.headers, "cookie")
    finally:
        tracemalloc.stop()
    assert exchange.body.size == 48 << 20 and not list(spool.folder.glob("weblica-*"))


def in_base64(alphabet):
    return lambda text: base64.b64encode(text.encode(), alphabet).decode()


@QUICK
@given(
    secret=st.text("abcXYZ019 &\"'<>/+%=?~é", min_size=6, max_size=30).map("s{}t".format),
    gaps=st.lists(st.text("mnop:", min_size=1, max_size=9), min_size=2, max_size=5),
    encode=st.sampled_from([str, quote, quote_plus, json.dumps, html.escape, in_base64(b"+/"), in_base64(b"-_")]),
    others=st.sampled_from([0, 20]),
    chunk_bytes=st.integers(1, 200),
    cut=st.integers(1, 40),
)
def test_rewriting_commutes_with_encoding_and_chunking(secret, gaps, encode, others, chunk_bytes, cut):
    stand_in = "Q7" * len(secret.encode())
    stand_in = stand_in[: len(secret.encode())]
    unused = {f"unused-{'z' * (number % 2) * 12}{number}": "never" for number in range(2 * others)}
    data = encode(secret.join(gaps)).encode()
    edits = Rewriter({secret: stand_in} | unused).edits(io.BytesIO(data), chunk_bytes=chunk_bytes)
    pieces = [Piece(len(data[start : start + cut]), Moment()) for start in range(0, len(data), cut)]
    result = bytearray()
    resized = apply_edits(io.BytesIO(data), edits, result.extend, pieces)
    assert result == encode(stand_in.join(gaps)).encode()
    assert sum(piece.size for piece in resized) == len(result) and min(piece.size for piece in resized) >= 0


@pytest.mark.parametrize(
    ("value", "is_kept"),
    [
        ("/ada/greenhouse/_edit/main/README.md", True),
        ("/reset/password/Xk29fJq0Lm38ZpQa71", False),
        ("/x9Kq/2LmZ0pQa71Bv4Rt8Yw", False),
    ],
)
def test_a_cookie_that_names_the_page_to_return_to_is_no_secret(tmp_path, value, is_kept):
    headers = (("Set-Cookie", f"back={quote(value, '')}; HttpOnly"),)
    with redacted(spooled(tmp_path / "spool", (Request("GET", SITE), headers, value.encode()))) as clean:
        (exchange,) = clean.exchanges()
        assert (clean.open_body(exchange.body).read() == value.encode()) == is_kept
