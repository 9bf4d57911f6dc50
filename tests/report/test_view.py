"""`weblica view`, with its page opened in a real browser."""

import io
import json
from dataclasses import asdict
from pathlib import Path

import pytest
from PIL import Image
from playwright.async_api import async_playwright

from tests.support.command import invoke, refusal
from tests.support.handmade import SITE, get, handmade, post, visit
from tests.support.made import made
from tests.support.paths import STORED
from tests.support.steps import click, fill
from weblica.browser.process.find import find_browser
from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange, Moment, Request
from weblica.env.blocking import run_blocking
from weblica.http.findings import Cookie, Effect
from weblica.http.rules import Rule, Rules
from weblica.recorder.check import Check
from weblica.recorder.coverage.measure import PageCoverage
from weblica.report.snapshot import write_snapshot_page
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

MARKUP = """</script></title>"'><img src=x onerror="window.ran=1"><script>window.ran=1</script>{{7*7}}"""
HOME = """<script>window.ran = 1; fetch("/extra")</script><input id=name> <a href=/absent>absent</a>
    <a id=go href=/two style="position: absolute; left: 300px; top: 200px; width: 100px; height: 40px">go</a>"""


def in_browser(path, look):
    async def run():
        async with async_playwright() as playwright:
            page = await (await playwright.chromium.launch(executable_path=find_browser())).new_page()
            noise = []
            page.on("console", lambda message: noise.append(message.text))
            page.on("pageerror", lambda error: noise.append(error))
            page.on(
                "request", lambda request: request.url.startswith(("data:", path.as_uri())) or noise.append(request)
            )
            await page.goto(path.as_uri())
            await look(page, noise)

    run_blocking(run())


def test_the_page_shows_it_all_and_archive_text_stays_text(serve, record, tmp_path):
    origin = serve({"/": HOME, "/two": "There", "/extra": {}})
    steps = [fill("#name", MARKUP), click("#go"), {"do": "click", "x": 50, "y": 60}]
    with Snapshot(record(origin, {"name": MARKUP, "steps": steps}).path) as snapshot:
        spool = Spool.create(tmp_path / "spool", snapshot.manifest.model_copy(update={"warnings": (MARKUP,)}))
        spool.add_all(snapshot)
    spool.drop(lambda exchange: exchange.request.url.endswith("/extra"))
    spool.save_rules(Rules([Rule(endpoint=f"GET {origin.url}/x", field=MARKUP, treat="ignore", why=MARKUP)]))
    for number in range(300):
        request, moment = Request("GET", f"{origin.url}/item-{number}?{MARKUP}"), Moment(order=100 + number)
        spool.add(Exchange(request, 200, (("Content-Type", MARKUP),), spool.add_body(b""), 0, moment, moment))
    write_snapshot(tmp_path / "odd.wacz", spool)
    page = tmp_path / "odd.html"
    assert invoke("view", tmp_path / "odd.wacz", "-o", page).stdout == f"Wrote {page}\n"

    async def look(page, noise):
        for part in (".notice", "#flows h3", "#flows .said", "#rules table", "#requests tbody"):
            assert MARKUP in await page.locator(part).first.text_content()
        assert f"GET {origin.url}/extra" in await page.inner_text("#misses")
        assert "1 of 2" in await page.inner_text("#coverage")
        assert await page.locator(".frame img").count() == 4 == await page.locator("img").count()
        box = page.locator(".frame").nth(1).locator("rect")
        assert [float(await box.get_attribute(name)) for name in ("x", "y", "width")] == [292, 192, 116]
        assert float(await page.locator(".frame circle").first.get_attribute("cy")) == 60

        rows = page.locator("#requests tbody tr")
        assert await rows.count() == 200
        await page.click(".more")
        assert await rows.count() > 300
        await page.fill("input", "ITEM-29 -item-299")
        await page.reload()
        assert await rows.count() == 10
        await page.click(".screen")
        await page.keyboard.press("ArrowRight")
        assert "#go" in await page.inner_text("dialog")
        assert not noise and await page.evaluate("window.ran") is None

        await page.evaluate("text => { document.body.innerHTML = text }", MARKUP)  # were escaping ever to fail
        await page.wait_for_function("() => document.images[0].complete")
        assert await page.evaluate("window.ran") is None

    in_browser(page, look)


def test_hundreds_of_findings_stay_readable_and_their_text_stays_text(tmp_path):
    kinds = tuple(f"GET {SITE}/section-{name}/*" for name in range(200))
    visits = [visit((post(f"/add/{number}"),), after=(0, 1)) for number in range(100)]
    changes = [{}, {"edit": ((MARKUP, "Ann"),)}, {"only": (f"{SITE}/?{MARKUP}",)}]
    effects = [Effect(visit=n, kinds=kinds, why=f"Seen {MARKUP}", **more) for n in range(1, 101) for more in changes]
    first = visit((get("/"), "<a href=/cart>Cart</a>"), (post("/login"),), (get("/cart"), "Empty"))
    site = handmade(
        tmp_path / "site.wacz", first, *visits, effects=effects, cookies=[Cookie(name=MARKUP, does="nothing")]
    )

    brief = invoke("inspect", site).stdout
    assert "Findings  301" in brief and "After: POST /login, POST /add/0" in brief and "and 295 more" in brief
    assert len(brief.splitlines()) < 40 and max(map(len, brief.splitlines())) < 220
    assert invoke("inspect", site, "--findings").stdout.count("Evidence: Seen") == 300
    assert json.loads(invoke("inspect", site, "--json").stdout)["findings"][-1]["list"] == "cookies"

    async def look(page, noise):
        assert (await page.locator("#findings").bounding_box())["height"] < 300
        assert MARKUP in await page.inner_text("#findings")
        for summary in ("What writes change", "Visit 100, after 2 writes"):
            await page.click(f"summary:has-text('{summary}')")
        edited = page.locator(".finding:visible").nth(1)
        await edited.locator("summary").click()
        shown = await edited.inner_text()
        assert all(text in shown for text in (f"Evidence: Seen {MARKUP}", f"- {MARKUP}", "GET /section-199/*"))
        assert "only after 1 write" in await page.locator("#coverage").text_content()
        assert not noise and await page.evaluate("window.ran") is None

    invoke("view", site, "-o", tmp_path / "site.html")
    in_browser(tmp_path / "site.html", look)


def test_a_page_that_is_listed_and_also_lacking_says_why(tmp_path):
    cart, why = f"{SITE}/cart", "it was recorded only after 2 writes that had not been made"
    pages = [PageCoverage(f"{SITE}/{name}", 1, [cart], reasons={cart: why}) for name in "ab"] + [PageCoverage(cart)]
    check = Check(ok=True, identical=True, misses=0, runs=1, exact=True, flows=[], notes=[], coverage=0.5, pages=pages)
    with Snapshot(STORED / "snapshot-1.wacz") as snapshot:
        write_snapshot_page(tmp_path / "site.html", "site", snapshot, [], asdict(check), [])
    assert (tmp_path / "site.html").read_text().count(f"its link misses on 2 pages, since {why}.") == 1


@pytest.mark.parametrize("is_expected", [True, False])
def test_a_screen_that_replays_differently_keeps_its_ring_and_is_marked_unless_that_is_expected(
    is_expected, serve, record, tmp_path
):
    origin = serve({"/": "<a href=/two>go</a>", "/two": "There"})
    with Snapshot(record(origin, {"steps": [click("a")]}).path) as snapshot:
        manifest = snapshot.manifest
        if is_expected:
            elsewhere = manifest.fingerprint.model_copy(update={"fonts": "others"})
            manifest = manifest.model_copy(update={"fingerprint": elsewhere})
        (spool := Spool.create(tmp_path / "spool", manifest)).add_all(snapshot)
    Image.new("RGB", (1280, 720), "teal").save(teal := io.BytesIO(), "PNG")
    spool.save_screen("0-0.png", teal.getvalue())
    write_snapshot(tmp_path / "site.wacz", spool)
    invoke("view", tmp_path / "site.wacz", "-o", tmp_path / "site.html")
    page = (tmp_path / "site.html").read_text()
    assert page.count("<rect") == 1
    assert ("to be expected" in page) == is_expected
    assert page.count("replays differently") == page.count("As it was recorded") == (not is_expected)


def test_without_stored_screens_the_replayed_one_is_shown_and_no_other_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made(Path("shop.wacz"))
    assert json.loads(invoke("view", "shop.wacz", "--json").stdout)["path"] == "shop.html"
    assert Path("shop.html").read_text().count("data:image/webp") == 1
    assert "not a page that Weblica wrote" in refusal(2, "view", "shop.wacz", "-o", "shop.wacz")


@pytest.mark.parametrize("screen, shown", [(None, 4), (b"<svg onload=alert(1)>", 3)])
def test_without_a_browser_what_is_stored_is_shown(screen, shown, tmp_path, monkeypatch):
    async def no_browser(*_):
        raise EnvError("There is no browser.")

    monkeypatch.setattr("weblica.env.runtime.Runtime.borrow", no_browser)
    with Snapshot(STORED / "snapshot-1.wacz") as snapshot:
        (spool := Spool.create(tmp_path / "spool", snapshot.manifest)).add_all(snapshot)
    if screen:
        spool.save_screen("0-0.png", screen)
    write_snapshot(tmp_path / "fruit.wacz", spool)
    assert invoke("view", tmp_path / "fruit.wacz", "-o", tmp_path).exit_code == 0
    text = (tmp_path / "index.html").read_text()
    assert "There is no browser." in text and text.count("data:image/webp") == shown
