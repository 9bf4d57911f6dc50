"""A stored `synth` folder of version 1, and its gallery in a real browser."""

import json
import shutil

import pytest
from PIL import Image

from tests.report.test_view import MARKUP, in_browser
from tests.support.command import invoke, refusal
from tests.support.paths import STORED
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
    task = note["tasks"][0] | {"instruction": MARKUP}
    rejected = dict.fromkeys(("instruction", "reason", "detail"), MARKUP)
    odd = {"number": 70, "name": MARKUP, "style": "Odd", "tasks": [task], "rejected": [rejected], "faults": [MARKUP]}
    (folder / "sites/0070.json").write_text(json.dumps(note | odd))
    assert invoke("view", folder, "-o", tmp_path / "gallery.html").exit_code == 0

    async def look(page, noise):
        cards = page.locator(".exhibit")
        assert (await cards.count(), await page.inner_text("#tally")) == (60, "71 of 71 sites")
        await page.click("#more")
        assert await cards.count() == 71 and await cards.locator("img").count() == 1
        await page.click("button:has-text('claim passes')")
        assert await cards.count() == 1
        await page.fill("#filter", "rateharbor WHISKERS")
        await cards.first.click()
        await page.click("summary")
        shown = await page.inner_text("#site")
        assert '"PD-9973"' in shown and "#save" in shown and "appeal" not in shown
        await page.keyboard.press("Escape")
        await page.fill("#filter", "odd")
        await cards.click()
        assert (await page.inner_text("#site")).count(MARKUP) == 6
        assert not await page.evaluate("window.ran") and not noise

    in_browser(tmp_path / "gallery.html", look)
