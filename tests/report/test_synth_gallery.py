"""A stored `synth` folder of version 1, and its gallery in a real browser."""

import json
import shutil

import pytest
from PIL import Image

from tests.report.test_view import MARKUP, in_browser
from tests.support.command import invoke, refusal
from tests.support.paths import STORED
from tests.support.steps import click
from weblica.synth.folder import SiteFolder


@pytest.fixture
def folder(tmp_path):
    copy = shutil.copytree(STORED / "synth-1", tmp_path / "sites")
    (copy / "0000-rateharbor.wacz").touch()
    return copy


def test_a_folder_of_version_1_opens_and_a_newer_one_is_refused(folder):
    sites = SiteFolder(folder)
    [note] = sites.notes()
    assert (sites.settings.skills, note.name) == (["nav", "search", "form"], "RateHarbor")
    assert [task.checks[0].kind for task in sites.tasks_of(note)] == ["answer", "storage"]
    (folder / "synth.json").write_text('{"version": 2}')
    assert "Upgrade Weblica" in refusal(2, "view", folder)


def test_the_gallery_filters_many_sites_and_text_stays_text(folder, tmp_path):
    note = json.loads((folder / "sites/0000.json").read_text())
    Image.new("RGB", (1280, 720), "teal").save(folder / "sites/0000.jpg")
    for number in range(1, 70):
        (folder / f"sites/{number:04}.json").write_text(json.dumps(note | {"number": number, "rejected": []}))
    task = note["tasks"][0] | {"id": "only-1", "instruction": f"A search {MARKUP}", "setup": [click("#sign-in")]}
    rejected = dict.fromkeys(("instruction", "reason", "detail"), MARKUP)
    odd = {"number": 70, "name": MARKUP, "style": "Odd", "tasks": [task], "rejected": [rejected], "faults": [MARKUP]}
    (folder / "sites/0070.json").write_text(json.dumps(note | odd))
    assert invoke("view", folder, "-o", tmp_path / "gallery.html").exit_code == 0

    async def look(page, noise):
        cards = page.locator(".exhibit")
        assert (await cards.count(), await page.inner_text("#tally")) == (60, "71 sites, 141 tasks")
        await page.click("#more")
        assert await cards.count() == 71 and await cards.locator("img").count() == 1
        await page.click("button:has-text('claim passes')")
        assert await page.inner_text("#tally") == "1 of 71 sites, 1 of 2 rejections"
        await page.click("[data-facet=skill][value=search]")
        await page.reload()
        assert await page.inner_text("#tally") == "70 of 71 sites, 70 of 141 tasks", "the word alone is no skill"
        assert "1 of 2 tasks" in await cards.first.inner_text()
        await page.click("[aria-pressed=true]")
        for words, tally in (("only-1", "1 of 71 sites, 1 of"), ("-whiskers -odd", "70 of 71 sites, 70 of")):
            await page.fill("#filter", words)
            assert (await page.inner_text("#tally")).startswith(tally)
        await page.fill("#filter", "rateharbor WHISKERS")
        await cards.first.click()
        await page.click("summary")
        shown = await page.inner_text("#site")
        assert "The stored item" in shown and '"PD-9973"' in shown and "#save" in shown and "appeal" not in shown
        await page.keyboard.press("Escape")
        await page.fill("#filter", "odd")
        await cards.click()
        await page.reload()
        assert "#sign-in" in await page.text_content("#site")
        assert (await page.inner_text("#site")).count(MARKUP) == 6
        assert not await page.evaluate("window.ran") and not noise

    in_browser(tmp_path / "gallery.html", look)
