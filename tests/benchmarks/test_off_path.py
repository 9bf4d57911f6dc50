"""The measure of reach and truth tells a true screen from a false one, and both from a miss."""

import importlib

import pytest

from tests.support.paths import ROOT
from tests.support.steps import click


@pytest.fixture
def off_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("off_path")


def test_a_changed_price_is_false_and_a_changed_time_is_not(off_path, serve, record):
    def shop(time, price):
        links = "".join(f"<a href=/{name}>{name}</a> " for name in ("tea", "coffee"))
        return {"/": f"{links} Open since {time}", "/tea": f"Tea costs {price}", "/coffee": "Coffee"}

    site = serve(shop("9:05", "$4"))
    snapshot = record(site, [click("text=tea")], stop=False).path
    site.routes = shop("10:15", "$5")

    live, replayed = (off_path.play(source, [click("text=tea")]) for source in (site.url, snapshot))
    assert not replayed.stopped
    assert off_path.false_screen(live, replayed) == "step 1: the application shows '$5', and replay '$4'"

    live, replayed = (off_path.play(source, [click("text=coffee")]) for source in (site.url, snapshot))
    assert replayed.stopped == f"step 1: GET {site.url}/coffee missed"
    assert not live.stopped and not off_path.false_screen(live, replayed)
