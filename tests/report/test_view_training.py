"""`weblica view` of a training run, and the charts that it draws."""

import json
import math
import runpy
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies as st

from tests.report.test_view import MARKUP, in_browser
from tests.support.command import invoke, refusal
from tests.support.paths import ROOT, STORED
from weblica.report.charts import MAX_POINTS, Chart, Series, draw_charts, ticks
from weblica.train.config import validate_settings
from weblica.train.folder import TrainingFolder

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def run(tmp_path):
    folder = TrainingFolder(tmp_path / "run #1")
    folder.path.mkdir()
    folder.store(validate_settings({"model": MARKUP, "steps": 5, "sampler.url": "http://me:hunter22@localhost:8000"}))
    for step, untrained, rate in ((0, True, 0.05), (0, False, 0.25), (2, False, 0.75)):
        folder.add({"kind": "evaluation", "step": step, "untrained": untrained, "success_rate": rate})
    folder.add({"kind": "step", "step": 1, "seconds": 30, "episodes": 10, "success_rate": 0.3, "gap": math.nan})
    folder.add({"kind": "step", "step": 2, "seconds": 45, "episodes": 25, "success_rate": None, "gap": MARKUP})
    shutil.copytree(STORED / "run-text-1", folder.evaluation("step-2"))
    return folder


def test_the_page_has_the_curves_and_leads_to_an_evaluation(run):
    page = Path(json.loads(invoke("view", run.path, "--json").stdout)["path"])
    assert page == run.path / "report.html" and "hunter22" not in page.read_text()

    async def look(tab, noise):
        def points(title):
            return tab.locator(f"svg[aria-label='{title}'] circle").all_text_contents()

        assert await points("Success") == ["step 1: 30%", "step 0: 25%", "step 2: 75%"]
        assert await points("Episodes a minute") == ["step 1: 20", "step 2: 60"]
        assert await tab.locator("svg").count() == 2
        assert (await tab.locator(".tile b").all_text_contents())[:4] == ["5.0%", "25.0%", "75.0%", "25"]
        assert MARKUP in await tab.inner_text(".start") and not await tab.evaluate("window.ran") and not noise
        await tab.click("#evaluations a")
        await tab.wait_for_selector(".headline")

    in_browser(page, look)


def test_a_page_written_elsewhere_leaves_the_run_alone(run, tmp_path):
    before = set(run.path.iterdir())
    assert invoke("view", run.path, "-o", tmp_path / "site" / "curves.html").exit_code == 0
    assert (tmp_path / "site" / "curves.files" / "step-2.html").is_file() and set(run.path.iterdir()) == before


def test_a_run_that_has_just_begun_and_one_that_is_damaged(run):
    run.rewind(None)
    assert invoke("view", run.path).exit_code == 0
    assert "No step has ended yet" in (run.path / "report.html").read_text()
    (run.path / "metrics.jsonl").write_text("nonsense\n")
    assert "is damaged" in refusal(2, "view", run.path)


def test_runs_and_a_baseline_are_drawn_into_one_image(run, tmp_path, monkeypatch):
    image, script = tmp_path / "curves.svg", ROOT / "benchmarks" / "learning_curves.py"
    runs = [f"lr=0 <&>={run.path}", str(run.path)]
    monkeypatch.setattr(sys, "argv", ["", *runs, "--baseline", "overlap=0.25", "-o", str(image)])
    runpy.run_path(str(script), run_name="__main__")
    tree = ElementTree.parse(image)
    texts = {text.text: text for text in tree.iter(f"{SVG}text")}
    assert {"lr=0 <&>", "run #1"} < set(texts) and len(list(tree.iter(f"{SVG}polyline"))) == 4
    assert texts["overlap"].get("y") == next(tree.iter(f"{SVG}circle")).get("cy")


def test_a_long_line_is_thinned():
    image = ElementTree.fromstring(draw_charts([Chart("long", [Series("", [(x, x % 7) for x in range(20_000)])])]))
    assert MAX_POINTS / 2 < len(next(image.iter(f"{SVG}polyline")).get("points").split()) <= MAX_POINTS


@settings(derandomize=True, max_examples=50, database=None)
@given(st.integers(-1000, 1000), st.integers(0, 1000), st.integers(-12, 12))
def test_ticks_are_few_and_span_the_data(start, length, power):
    low, high, slack = start * 10.0**power, (start + length) * 10.0**power, 10.0 ** (power - 5)
    found = ticks(low, high)
    assert 2 <= len(found) <= 7 and found[0] <= low + slack and found[-1] >= high - slack


def test_the_legend_names_only_the_lines_that_are_drawn():
    image = draw_charts([Chart("Success", [Series("training", [(1, 0.5)]), Series("held out", [])])])
    assert "training" in image and "held out" not in image
