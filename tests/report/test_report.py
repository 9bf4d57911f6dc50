"""`weblica view RUN`, with its page opened in a real browser."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

import weblica
from tests.report.test_view import MARKUP
from tests.support.command import invoke, refusal
from tests.support.scripted_judge import episode_on, live_task, screen, stored_run
from tests.support.steps import click
from tests.support.tiny_site import tiny_tasks
from weblica.browser.process.find import find_browser
from weblica.core.actions import parse_action
from weblica.core.episode import Finding, Screen, Turn, Verdict
from weblica.env.blocking import run_blocking
from weblica.http.rules import Rule, Rules
from weblica.report.film import Picture, drawings
from weblica.report.pages import percent
from weblica.report.run import shared_tasks
from weblica.rollout.runs.store import RunSettings, WritableRun
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.format.writer import write_snapshot

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browse():
    """Opens a page, and fails on any error in it and any request but for a file in the page's folder.

    `harm` comes after that check, since it makes the browser complain.
    """
    playwright = run_blocking(async_playwright().start())
    browser = run_blocking(playwright.chromium.launch(executable_path=find_browser()))

    async def visit(path, look, harm):
        page, noise, home = await browser.new_page(), [], f"{path.parent.as_uri()}/"
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error))
        page.on("request", lambda request: request.url.startswith(home) or noise.append(request))
        await page.goto(path.as_uri())
        await look(page)
        assert not noise
        if harm:
            await harm(page)

    yield lambda path, look, harm=None: run_blocking(visit(path, look, harm))
    run_blocking(browser.close())
    run_blocking(playwright.stop())


def viewed(*arguments):
    return Path(json.loads(invoke("view", *arguments, "--json").stdout)["path"])


def made_run(folder, outcomes, benchmark="b", attempts=1):
    """`outcomes` has those of each task's attempts, by its id."""
    tasks = [live_task(id=name, instruction=f"Find {name}", skills=[name[0]]) for name in outcomes]
    seen = [screen(1), screen(len(folder.name))]
    folder.mkdir(parents=True)
    settings = RunSettings(benchmarks=[benchmark], policy={"name": "made"}, attempts=attempts)
    with WritableRun.create(folder, settings, {benchmark: tasks}) as run:
        run.revise(
            episodes := [
                episode_on(seen, benchmark=benchmark, task_id=name, attempt=attempt, verdict=Verdict(outcome=outcome))
                for name, each in outcomes.items()
                for attempt, outcome in enumerate(each)
            ]
        )
        for episode in episodes[:1]:
            run.add(episode, seen)
    return folder


async def shown_width(picture):
    await picture.scroll_into_view_if_needed()
    return await picture.evaluate("image => image.decode().then(() => image.naturalWidth)")


def test_a_real_run_has_its_actions_on_its_screens_and_each_episode_an_address(browse, tmp_path):
    def wanderer(view):
        steps = [{"do": "click", "x": 1000, "y": 180}, {"do": "fly"}, {"do": "click", "selector": "text=Gone"}]
        steps = [{"do": "click", "selector": "text=Assam"}] if "Assam" in view.instruction else steps
        return [*steps, {"do": "stop", "answer": "No idea"}][len(view.history)]

    weblica.evaluate(tiny_tasks(tmp_path / "teas"), wanderer, run := tmp_path / "run")
    screens = set(run.rglob("*.png"))
    assert viewed(run) == run / "report.html" and set(run.rglob("*.png")) == screens

    async def look(page):
        assert await page.inner_text(".big") == "50.0%"
        assert "Without the 1 that left the snapshot, it is 100%" in await page.inner_text(".headline")
        assert await page.locator("#by-skill .series").evaluate_all(
            "bars => bars.map(bar => bar.width.baseVal.valueInSpecifiedUnits)"
        ) == [50, 0]
        await page.click("#by-difficulty >> text=hard")
        await expect(page.locator("#tally")).to_have_text("1 of 2")
        await page.click("#rows a")
        await expect(page.locator(".frame")).to_have_count(5)
        await page.reload()
        await expect(page.locator("h1:visible")).to_have_text("What does Sencha cost?")
        assert "12.5" in await page.inner_text(".checks") and "No idea" in await page.inner_text(".answer")

        frames = page.locator(".frame")
        assert await shown_width(frames.first.locator("img")) == 1280
        picture, mark = [await frames.first.locator(part).last.bounding_box() for part in ("img", "circle")]
        place = [
            (mark[at] + mark[side] / 2 - picture[at]) / picture[side] for at, side in (("x", "width"), ("y", "height"))
        ]
        assert place == pytest.approx([1000 / 1280, 180 / 720], abs=0.003)
        assert await frames.nth(1).locator(".cast").inner_text() == "Format error"
        assert 8 < float(await frames.nth(2).locator("circle").first.get_attribute("cy")) < 28
        assert "/gone" in await frames.nth(3).locator(".notice").inner_text()

        await page.go_back()
        await expect(page.locator("#tally")).to_have_text("1 of 2")
        await expect(page.locator("[name=difficulty]")).to_have_value("hard")

    browse(run / "report.html", look)


def test_many_episodes_are_filtered_and_sorted_and_the_report_can_be_moved(browse, tmp_path):
    outcomes = {f"{'ab'[n % 2]}{n}": ["success", ("failure", "env_error", "unjudged")[n % 3]] for n in range(150)}
    run = made_run(tmp_path / "run", outcomes, attempts=3)
    viewed(run, "-o", tmp_path / "out/a #1?.html")
    shutil.rmtree(run)
    moved = (tmp_path / "out").rename(tmp_path / "moved")

    async def look(page):
        assert "300 of 450 episodes" in await page.inner_text(".notice")
        cells = await page.locator("#by-benchmark td").all_inner_texts()
        assert [cell.strip() for cell in (cells[2], *cells[4:7])] == ["75.0%", "200", "50", "50"]
        await page.click("nav >> text=Episodes")
        await expect(rows := page.locator("#rows tbody tr")).to_have_count(100)
        await page.click("#more")
        await expect(rows).to_have_count(200)
        await page.select_option("[name=outcome]", "environment error")
        await page.select_option("[name=skill]", "a")
        await expect(rows).to_have_count(25)
        await page.fill("[name=words]", "A1 -a10")
        for _ in range(2):
            await page.click("th >> text=Task")
        await page.reload()
        await expect(rows.locator("a")).to_have_text([f"Find a{n}" for n in (148, 142, 136, 130, 124, 118, 112, 16)])
        await rows.first.click()
        await page.click(".neighbours >> text=Next")
        await expect(page.locator("h1:visible")).to_have_text("Find a142")
        await expect(page.locator(".verdict h3")).to_have_text("Environment error")
        await page.click(".attempts a.good")
        await expect(page.locator(".verdict h3")).to_have_text("Success")
        assert await shown_width(page.locator("img").first) == 32
        assert 0 < await page.locator("script[src]").count() < len(list(moved.rglob("*.js")))

    async def without_its_folder(page):
        shutil.rmtree(moved / "a #1?.files")
        await page.reload()
        await expect(page.locator(".notice:visible")).to_contain_text("Keep that folder beside this page")

    browse(moved / "a #1?.html", look, without_its_folder)


def test_the_judge_is_shown_and_all_text_stays_text(browse, tmp_path):
    texts = dict.fromkeys(("id", "instruction", "reference"), MARKUP)
    task = live_task(**texts, skills=[MARKUP], rubric=[{"facts": [MARKUP]}], checks=[{"kind": "text", "text": MARKUP}])
    findings = [Finding(kind="fact", text=MARKUP, holds=holds, reasoning=MARKUP) for holds in (True, False, None)]
    opinion = Verdict(outcome="failure", by="judge", judge=MARKUP, reason=MARKUP, findings=findings, keypoints=[1])
    episode = episode_on(
        seen := [screen(1), screen(2)],
        benchmark=MARKUP,
        task_id=MARKUP,
        answer=MARKUP + "\ud800",
        verdict=Verdict(outcome="success", by="checks"),
        second_opinion=opinion,
    )
    after = Screen(hash=episode.turns[0].screen.hash, url=MARKUP, misses=[MARKUP], missed=1)
    turn = Turn(actions=[{"do": "type", "text": MARKUP}], reply=MARKUP, reasoning=MARKUP, screen=after)
    settings = RunSettings(benchmarks=[MARKUP], policy={"name": MARKUP, MARKUP: MARKUP}, judge=MARKUP)
    with WritableRun.create(tmp_path, settings, {MARKUP: [task]}) as run:
        run.add(episode.model_copy(update={"turns": (turn,)}), seen)

    async def look(page):
        assert await page.locator(".agreement .tile b").all_inner_texts() == ["–", "0%", "0%"]
        for part in (".headline", "#by-benchmark", "#by-skill"):
            assert MARKUP in await page.text_content(part)
        await page.click("text=Where they disagree")
        await page.click("#rows a")
        parts = ("h1:visible", ".checks", ".answer", ".findings", ".cast", ".reasoning", ".notes details")
        for part in (*parts, ".notes .notice", ".keypoint"):
            await expect(page.locator(part).first).to_contain_text(MARKUP)
        await expect(page.locator(".findings .tag:visible")).to_have_text(["no"])
        await page.click("text=other questions: 1 passed, 1 left open")
        await expect(page.locator(".findings .tag:visible")).to_have_text(["no", "yes", "open"])
        assert await page.locator(".frame").evaluate_all("all => all.map(one => one.matches('.keypoint'))") == [0, 1]
        assert await page.locator("img").count() == 2

    async def were_escaping_to_fail(page):
        await page.evaluate("text => { document.body.innerHTML = text }", MARKUP)
        await page.wait_for_function("() => document.images[0].complete")
        assert await page.evaluate("window.ran") is None

    browse(viewed(tmp_path), look, were_escaping_to_fail)


def test_a_failed_episode_shows_its_check_its_screen_and_its_inexact_responses(browse, serve, record, tmp_path):
    home = """<button onclick="fetch('/add', {method: 'POST'})">Add</button> <a href="/next?r=k3j9x7q1z8">Next</a>"""
    origin = serve({"/": home, "/add": {}, "/next": "There"})
    with Snapshot(record(origin, {"steps": [click("button"), click("a")]}).path) as snapshot:
        (spool := Spool.create(tmp_path / "spool", snapshot.manifest)).add_all(snapshot)
    spool.save_rules(Rules([Rule(endpoint=f"GET {origin.url}/next", field="query.r", treat="random")]))
    write_snapshot(tmp_path / "site.wacz", spool)
    checks = [{"kind": "text", "text": "There"}, {"kind": "nothing_else", "allow": [{"url": MARKUP}]}]
    task = weblica.Task(id="t", instruction="Look", snapshot=tmp_path / "site.wacz", checks=checks)
    weblica.save_tasks(tmp_path / "tasks.jsonl", [task])
    steps = [{"do": "type", "text": "\n"}, click("button"), {"do": "goto", "url": "/next?r=p7m2w9c4t6"}, {"do": "stop"}]
    weblica.evaluate(tmp_path / "tasks.jsonl", lambda view: steps[len(view.history)], tmp_path / "run", workers=0)

    async def look(page):
        await page.click("nav >> text=Episodes")
        await page.click("#rows a")
        await expect(page.locator(".failed dd")).to_have_text(
            [
                "does not hold",
                f"The page made no other write, apart from POST {MARKUP}",
                f"POST {origin.url}/add was sent, which the task does not ask for",
                "In the request sent from screen 2",
            ]
        )
        await expect(page.locator(".blamed .step")).to_have_text("2")
        await expect(page.locator(".inexact")).to_have_text("Replay gave 1 inexact response, on the way to screen 4.")
        await page.click(".inexact button")
        assert "A rule let another value through. It differs in query.r." in await page.inner_text("#enlarged")
        await page.click("text=Close")

        await page.click(".thumbnail")
        position, focused = page.locator("#enlarged output"), page.locator("#enlarged :focus")
        await page.keyboard.press("ArrowRight")
        await expect(position).to_have_text("Screen 3 of 5")
        await expect(focused).to_have_text("Next →")
        address = await page.locator("#enlarged .address").bounding_box()
        await page.mouse.move(address["x"] + 200, middle := address["y"] + 12)
        await page.mouse.down()
        await page.mouse.move(2, middle)
        await page.mouse.up()
        await page.dblclick("#enlarged .said b")
        assert (await page.evaluate("String(getSelection())")).strip() == "goto"
        await page.click("#enlarged >> text=Previous")
        await expect(position).to_have_text("Screen 2 of 5")
        await page.keyboard.press("End")
        await page.keyboard.press("Escape")
        await expect(last := page.locator(".strip .screen").last).to_be_focused()
        await expect(last).to_be_in_viewport()
        await page.keyboard.press("Enter")
        await page.mouse.click(2, 300)
        await expect(position).to_be_hidden()

    browse(viewed(tmp_path / "run"), look)


def test_two_runs_are_compared_on_the_tasks_that_they_share(browse, tmp_path):
    good, bad = "success", "failure"
    ours = {"won": [bad, good], "lost": [bad], "tied": [good], "crashed": ["env_error"], "ours": [good]}
    theirs = {"theirs": [bad], "won": [bad, bad], "lost": [good], "tied": [good], "crashed": [good]}
    runs = made_run(tmp_path / "new", ours), made_run(tmp_path / "older", theirs, benchmark="renamed")

    async def look(page):
        assert await page.locator(".big").all_inner_texts() == ["50.0%", "60.0%"]
        standings = await page.locator("#standings a").all_inner_texts()
        assert standings == ["1 won", "1 lost", "1 tied", "0 both failed", "1 no verdict"]
        await page.click("text=1 won")
        await expect(page.locator("#rows td.figure")).to_have_text(["1 of 2", "0 of 2"])
        await page.click("#rows a")
        await expect(page.locator(".verdict h3")).to_have_text(["Success", "Failure"])
        assert [await shown_width(strip.locator("img").last) for strip in await page.locator(".strip").all()] == [
            32
        ] * 2
        await page.evaluate("document.querySelector('.answer').append('\\n'.repeat(5))")
        await page.evaluate("document.querySelector('.frame .notes').append('long '.repeat(200))")
        tops = "all => all.map(one => [one.getBoundingClientRect().top, one.parentElement.offsetHeight])"
        assert len({tuple(top) for top in await page.locator(".frame").evaluate_all(tops)}) == 1
        await page.locator(".attempts a").first.click()
        await expect(page.locator(".verdict h3")).to_have_text(["Failure", "Failure"])

    assert viewed(*runs) == runs[0] / "versus-older.html"
    browse(runs[0] / "versus-older.html", look)


def test_a_run_may_be_empty_or_lack_its_screens(browse, tmp_path):
    async def empty(page):
        assert "0 of 1 episodes" in await page.inner_text(".notice") and await page.inner_text(".big") == "–"
        await page.goto(f"{page.url}#episode?in=b&task=t")
        await expect(page.locator(".notice:visible")).to_have_text("This report has no such episode.")

    async def blank(page):
        await page.goto(f"{page.url}#episode?in=b&task=t")
        await expect(page.locator(".blank")).to_have_count(2)

    browse(viewed(made_run(tmp_path / "empty", {"t": []})), empty)
    lost, other = (run := stored_run(tmp_path / "run", ["12"])).rglob("*.png")
    lost.unlink()
    other.write_text("This file is no picture, and must not be passed on.")
    browse(viewed(run, "-o", tmp_path / "out.html"), blank)
    assert not list(tmp_path.glob("out.files/*.png"))


def test_only_an_earlier_report_is_replaced_and_bad_input_is_refused(tmp_path):
    run, other = made_run(tmp_path / "run", {"a": ["success"]}), made_run(tmp_path / "other", {"b": ["failure"]})
    (tmp_path / "mine.files").mkdir()
    assert "did not write it" in refusal(2, "view", run, "-o", tmp_path / "mine.html")
    assert "not a page" in refusal(2, "view", run, "-o", run / "run.json")
    assert "share no task" in refusal(2, "view", run, other)
    assert "Both runs" in refusal(2, "view", run, run)
    assert "neither `weblica eval` nor" in refusal(2, "view", tmp_path)
    assert "is not a run" in refusal(2, "view", run, tmp_path)
    for source in (run, other):
        viewed(source, "-o", tmp_path / "out.html")
    assert sorted(file.suffix for file in tmp_path.glob("out.files/[0-9a-f]*")) == [".js", ".png", ".png"]


def test_a_turns_points_go_to_its_actions_in_order():
    taken = [
        {"do": "fill", "selector": "#a", "text": "x"},
        {"do": "drag", "element": 1, "to": {"selector": "#b"}},
        {"do": "press", "key": "Enter"},
        {"do": "type", "element": 2, "text": "x"},
        {"do": "scroll", "x": 50, "y": 390},
        {"do": "click", "selector": "#absent"},
    ]
    drawn = drawings(list(map(parse_action, taken)), [(1, 2), (3, 4), (5, 6), (50, 390)], Picture("", 800, 400))
    none = (None, None)
    assert [each[1:] for each in drawn] == [none, ((1, 2), (3, 4)), none, ((5, 6), None), ((50, 300), (50, 400)), none]


def test_tasks_are_shared_by_id_and_instruction():
    same, reworded = live_task(), live_task(instruction="Another")
    ours = {("a", "t"): same, ("b", "t"): same, ("c", "t"): reworded}
    assert shared_tasks(ours, {("b", "t"): same, ("c", "t"): same}) == {("a", "t"): ("c", "t"), ("b", "t"): ("b", "t")}


def test_runs_share_a_task_whose_password_has_another_stand_in_in_each():
    def tasks(instruction):
        return {("a", "t"): live_task(instruction=instruction)}

    ours, stand_ins = tasks("Sign in as ada with k3Jq!"), ["k3Jq!", "9!xBm"]
    assert shared_tasks(ours, tasks("Sign in as ada with 9!xBm"), stand_ins)
    assert shared_tasks(ours, tasks("Sign in as ada with R3al!"), stand_ins), "the other run never typed it"
    assert not shared_tasks(ours, tasks("Sign in as bob with 9!xBm"), stand_ins)


def test_only_none_and_all_read_as_such():
    assert list(map(percent, (0, 0.0001, 0.5, 0.9999, 1, None))) == ["0%", "0.1%", "50.0%", "99.9%", "100%", "–"]
