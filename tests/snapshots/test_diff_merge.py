"""`diff` shows what changed between recordings, and `merge` keeps each one's states apart."""

import itertools
import json
import secrets
import time
from collections import defaultdict
from datetime import timedelta

import pytest
from aiohttp import web

import weblica
from tests.support.command import invoke, refusal
from tests.support.forging import SITE, STARTED, build, data, page, post
from tests.support.origin import Origin
from tests.support.panel import panel, presses, shown
from tests.support.steps import click, goto
from weblica.core.flow import load_flow
from weblica.core.profile import Fingerprint, Profile, StorageState
from weblica.http.rules import Rule
from weblica.snapshots.compare.diff import diff
from weblica.snapshots.compare.merge import merge
from weblica.snapshots.compare.responses import NoisyText, mask_noise
from weblica.snapshots.format.manifest import Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.verify import verify

BUTTONS = {name: f"post('/items', {{name: '{name}', id: crypto.randomUUID()}})" for name in ("apple", "pear")}
BUTTONS["list"] = "text('/items?_=' + Date.now())"
OTHER = "http://other.test"


def shop():
    """Each visitor has a list of their own, and each page a new token and the time."""
    visitors, lists = itertools.count(), defaultdict(list)

    async def items(request):
        own = lists[request.cookies["session"]]
        if request.method == "POST":
            own.append((await request.json())["name"])
        return web.Response(text="added" if request.method == "POST" else " ".join(own) or "nothing")

    def home(request):
        noise = f"<meta name=csrf content={secrets.token_hex(16)}><!-- {time.strftime('%F %T', time.gmtime())} -->"
        answer = web.Response(text=noise + panel(BUTTONS), content_type="text/html")
        answer.set_cookie("session", f"s{next(visitors)}{secrets.token_hex(8)}")
        return answer

    return {"/": home, "/items": items, "/about": "<h1>About</h1><p>Open at 9</p><p>Welcome</p>"}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Two with other writes, and the first again after the site has changed."""
    folder, origin = tmp_path_factory.mktemp("recordings"), Origin(shop())

    def record(name, fruit, start="/"):
        steps = [*presses("list", fruit), click("#list", fruit), goto("/about")]
        return weblica.record(origin.url + start, folder / f"{name}.wacz", flows=[{"steps": steps}]).path

    try:
        apple, pear = record("apple", "apple"), record("pear", "pear")
        origin.routes["/about"] = origin.routes["/about"].replace("9", "10")
        return apple, pear, record("later", "apple")
    finally:
        origin.stop()


def test_diff_finds_the_one_change_among_tokens_stamps_and_stand_ins(recordings):
    apple, _, later = recordings
    done = invoke("diff", apple, later, "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["identical"], found["added"], found["removed"]) == (0, False, [], [])
    [change] = found["changed"]
    assert change["url"].endswith("/about") and change["page"] and found["unchanged"] == 4
    assert change["lines"] == ["- <p>Open at 9</p>", "+ <p>Open at 10</p>"]
    assert diff(apple, apple).identical
    assert found["notes"] == [], "one flow, whatever its stand-ins"
    assert "Their flows differ" in diff(*recordings[:2]).notes[0]


def test_diff_pairs_answers_by_state(recordings):
    found = diff(*recordings[:2])
    assert not found.changed and found.unchanged == 2
    for changes, fruit in ((found.removed, "apple"), (found.added, "pear")):
        assert [(c.method, len(c.after)) for c in changes] == [("GET", 1), ("POST", 0), ("GET", 1)]
        assert fruit in changes[1].body
    assert "3 added, 3 removed; 2 answers unchanged" in invoke("diff", *recordings[:2]).stdout


def test_a_merge_passes_check_and_keeps_the_writes_apart(recordings, tmp_path, make):
    done = invoke("merge", *recordings[:2], "-o", both := tmp_path / "both.wacz", "--json")
    merged = json.loads(done.stdout)
    assert (merged["flows"], merged["warnings"]) == (2, [])
    assert merged["parents"] == [verify(path).digest for path in recordings[:2]]
    assert verify(both).ok and verify(both).digest == merged["digest"]
    assert weblica.check(both, runs=1).ok
    env = make(both, seed=1)
    for fruit in ("pear", "apple"):
        assert (shown(env, "list"), shown(env, fruit, "list")) == ("nothing", fruit)
        env.reset(seed=2)
    with Snapshot(both) as joined, Snapshot(recordings[1]) as second:
        visit = len(joined.manifest.visits) - len(second.manifest.visits)
        assert joined.screen(f"{visit}-3.png") == second.screen("0-3.png") is not None
    assert "exists already" in refusal(2, "merge", *recordings[:2], "-o", both)


def test_a_merge_says_where_two_recordings_disagree(recordings, tmp_path):
    [warning] = merge([recordings[0], recordings[2]], tmp_path / "both.wacz").warnings
    assert "answers 1 of the same requests otherwise" in warning and "/about" in warning


DAY, NOON = 86_400, 1_735_819_200  # 2 January 2025


@pytest.mark.parametrize(
    ("old", "new", "is_noise"),
    [
        ("at 2025-01-02T12:00:01Z", "at 2025-01-05T13:00:03Z", True),
        ("now:1735819200123,", "now:1736082000999,", True),
        ("expires 2025-02-01 14:00:00", "expires 2025-02-04 15:00:00", True),
        ("Thu, 02 Jan 2025 12:00:00 GMT", "Sun, 05 Jan 2025 13:00:00 GMT", True),
        ("Today is January 2, 2025.", "Today is January 5, 2025.", True),
        ("nonce='q8Zr4Tb1Lm0xW7Kp2Vd9Ag=='", "nonce='Yt5/Hn3Jc+6Ue1Rb8Mz4Qw=='", True),
        ("/orders/3f2b8c1e-4a5d-4e6f-8a9b-0c1d2e3f4a5b", "/orders/9c8d7e6f-1a2b-4c3d-9e8f-7a6b5c4d3e2f", True),
        ("password Stand-in-4abcdef", "password Stand-in-7ghijkl", True),
        ("made 2025-01-02T12:00:00Z, 1735819200", "made 2025-01-02T12:00:00Z, 1736082000", True),
        ("starts 2025-03-01T10:00:00Z", "starts 2025-03-01T11:00:00Z", False),
        ("due 2025-03-01", "due 2025-03-02", False),
        ("lasts 1:02:03", "lasts 1:12:03", False),
        ("price 1999", "price 2499", False),
        ("order 1234567890", "order 1234567891", False),
        ("/products/Blue-Widget-2024-XL", "/products/Green-Widget-2024-XL", False),
        ("getUserAccountDetails2()", "getUserBillingDetails2()", False),
    ],
)
def test_noise_is_what_is_random_or_moves_with_the_clock(old, new, is_noise):
    one, other = mask_noise(NoisyText(old, NOON), NoisyText(new, NOON + 3 * DAY + 3600))
    assert (one == other) == is_noise


def test_diff_without_rules_and_across_hosts(tmp_path):
    def site(path, origin, days, token, price, picture):
        started = STARTED + timedelta(days)
        address = f"/api?access_token={token}&_={int(started.timestamp())}"
        traffic = [page("/", f"<a href={origin}/a>a</a>", origin), data("/a.png", picture, "image/png", origin)]
        listing = json.dumps({"price": price, "name": "é"}, sort_keys=bool(days), indent=days or None)
        return build(path, *traffic, data(address, listing, site=origin), started=started)

    old = site(tmp_path / "old.wacz", SITE, 0, "k3j9x7q1z8w2", 5, b"\0\1")
    found = diff(old, site(tmp_path / "new.wacz", OTHER, 3, "p0m4n6b2v8c1", 6, b"\0\2"))
    picture, listing = found.changed
    assert (found.added, found.removed, found.notes) == ([], [], [f"{OTHER} is taken for {SITE}."])
    assert listing.url.startswith(OTHER) and listing.lines == ['- "price": 5', '+ "price": 6']
    assert picture.lines[0].startswith("- 2 bytes, SHA-256 ")


def test_a_long_text_gives_a_short_diff_that_shows_the_change(tmp_path):
    def changed(old, new):
        paths = [build(tmp_path / f"{n}.wacz", page("/", text)) for n, text in enumerate((old, new))]
        return diff(*paths).changed[0].lines

    gone, come = changed("word " * 5000 + "red" + " word" * 5000, "word " * 5000 + "blue" + " word" * 5000)
    assert "red" in gone and "blue" in come and len(come) < 160
    rows = [f"<li>{number}" for number in range(20_000)]
    assert changed("".join(rows), "".join([*rows[:9000], "<li>new", *rows[9000:]])) == ["+ <li>new"]
    assert len(changed("".join(rows), "".join(rows).replace("li", "dd"))) == 13


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("text/html; charset=utf-8", b"a\xe9", b"a\xe8"),  # both would decode to U+FFFD
        ("text/html; charset=utf-8", b"a\xe9", b"a\xc3\xa9"),
        ("text/html; charset=iso-8859-1", b"a\xe9", b"a\xc3\xa9"),
        ("text/html; charset=shift_jis", b"\x87\x90", b"\x81\xe0"),  # two codes for one character
        ("text/html", b"\xef\xbb\xbfa", b"a"),
        ("application/json", b'"\xe9"', b'"\xe8"'),
    ],
)
def test_decoding_hides_no_change(tmp_path, kind, old, new):
    paths = [build(tmp_path / f"{n}.wacz", data("/", body, kind)) for n, body in enumerate((old, new))]
    assert len(diff(*paths).changed) == 1


def test_a_page_is_shown_in_the_charset_of_its_meta_tag(tmp_path):
    bodies = [f"<meta charset=windows-1251><p>{word}".encode("cp1251") for word in ("да", "нет")]
    paths = [build(tmp_path / f"{n}.wacz", page("/", body)) for n, body in enumerate(bodies)]
    assert diff(*paths).changed[0].lines == ["- <p>да", "+ <p>нет"]


def visits(*steps, **flow):
    return (Visit(flow=load_flow({"steps": steps, **flow})),)


def test_flows_of_another_start_get_full_addresses_and_their_own_setting(tmp_path):
    first = build(tmp_path / "a.wacz", page("/", "A"), visits=visits(goto("/a")))
    flow = visits(goto("b"), {"do": "goto", "url": "/c"}, start="list")
    traffic = page("/shop/", "B", OTHER), post("/cart", b"7", site=OTHER)
    second = build(tmp_path / "b.wacz", *traffic, visits=flow, seed=9, started=STARTED + timedelta(1))
    third = build(tmp_path / "c.wacz", page("/c", "C"), visits=visits())
    twice = merge([merge([first, second], tmp_path / "ab.wacz").path, third], tmp_path / "abc.wacz")
    with Snapshot(twice.path) as merged:
        one, two, three = merged.manifest.visits
        assert [(e.visit, e.request.url) for e in merged.exchanges()][2:] == [(1, f"{OTHER}/cart"), (2, f"{SITE}/c")]
        assert [len(merged.index.writes(visit)) for visit in range(3)] == [0, 1, 0]
    assert (one, three.flow.start, three.setting) == (visits(goto("/a"))[0], f"{SITE}/c", None)
    assert [two.flow.start, *(step.action.url for step in two.flow.steps)] == [
        OTHER + path for path in ("/shop/list", "/b", "/c")
    ]
    assert (two.setting.site, two.setting.seed, two.setting.started) == (OTHER, 9, STARTED + timedelta(1))


def test_rules_are_joined_and_a_disagreement_is_named(tmp_path):
    def rules(keep, role):
        item = Rule(endpoint=f"PUT {SITE}/notes/*", field="path.2", treat="random", keep=(keep,))
        return [item, Rule(endpoint=f"POST {SITE}/find", role=role), Rule(endpoint=f"GET {SITE}/{keep}", role="beacon")]

    first = build(tmp_path / "a.wacz", page("/", "A"), rules=rules("one", "read"))
    merged = merge(
        [first, build(tmp_path / "b.wacz", page("/b", "B"), rules=rules("two", "write"))], tmp_path / "c.wacz"
    )
    with Snapshot(merged.path) as snapshot:
        assert [rule.role or rule.keep for rule in snapshot.rules.all] == ["beacon", "beacon", "read", ("one", "two")]
        assert list(snapshot.manifest.warnings) == merged.warnings
    assert merged.warnings == [f"The rules disagree on POST {SITE}/find. It stays read, not write."]


def signed_in(domain, value):
    return Profile(storage=StorageState(cookies=[{"name": "sid", "value": value, "domain": domain, "path": "/"}]))


@pytest.mark.parametrize(
    ("manifest", "status", "said"),
    [
        ({"profile": Profile(width=800), "visits": visits()}, 2, "width is 1280 in"),
        ({"profile": Profile(locale="de-DE")}, 0, "had the locale de-DE, and now replays with en-US"),
        ({"profile": signed_in(".shop.test", "1")}, 2, "start with other cookies or storage"),
        ({"redacted": False}, 0, "holds secrets in clear"),
        ({"fingerprint": Fingerprint(browser="B", fonts="f"), "visits": visits()}, 0, "screens are left out"),
    ],
)
def test_what_cannot_be_joined_is_refused_or_named(tmp_path, manifest, status, said):
    first = build(tmp_path / "a.wacz", page("/", "A"), fingerprint=Fingerprint(browser="A", fonts="f"))
    done = invoke("merge", first, build(tmp_path / "b.wacz", page("/b", "B"), **manifest), "-o", tmp_path / "c.wacz")
    assert done.exit_code == status and said in done.output and (tmp_path / "c.wacz").exists() == (status == 0)


def test_the_start_states_of_two_sites_are_joined(tmp_path):
    first = build(tmp_path / "a.wacz", page("/", "A"), profile=signed_in("shop.test", "1"))
    second = build(tmp_path / "b.wacz", page("/", "B", OTHER), profile=signed_in("other.test", "2"))
    with Snapshot(merge([first, second], tmp_path / "c.wacz").path) as merged:
        assert {cookie["value"] for cookie in merged.manifest.profile.storage.cookies} == {"1", "2"}
    assert "at least two" in refusal(2, "merge", first, first)


def test_a_later_flow_is_checked_with_its_own_seed_and_clock(serve, record, tmp_path, make):
    lucky = "<h1 id=n style='font-size:90px'></h1><script>n.textContent = Math.random() + ' ' + Date.now()</script>"
    recorded = record(serve({"/": lucky}), [])
    window = Rule(endpoint=f"GET {OTHER}/since", field="query.t", treat="time")
    script = (
        "<script>fetch('/since?t=' + (Date.now() - 36e5)).then(r => r.text()).then(t => document.write(t))</script>"
    )
    since = data(f"/since?t={int(STARTED.timestamp() - 3600) * 1000}", "last hour", site=OTHER)
    timed = build(tmp_path / "timed.wacz", page("/", script, OTHER), since, rules=[window])
    first = build(tmp_path / "first.wacz", page("/", "First"), started=STARTED + timedelta(9))
    merged = merge([first, recorded.path, timed], tmp_path / "all.wacz")
    assert weblica.check(merged.path, runs=1).ok
    assert make(merged.path).step({"do": "goto", "url": f"{OTHER}/"})[0].text == "last hour"
