"""The trainer's benchmarks, as far as they say something without a clock."""

import importlib

import pytest

from tests.support.paths import ROOT


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def test_rebn_with_a_discount_learns_to_bisect(benchmark):
    discount = benchmark("discount")
    player = discount.Player(0)
    (first_turns, first_wins), *_ = discount.train(player, "rebn", 0.9, steps=60)
    turns, wins = discount.examined(player)
    assert first_turns > 25 and first_wins < 0.8
    assert turns < 4.86 + 1 and wins == 1


def test_the_learner_and_the_sampler_compute_what_the_usual_recipe_does(benchmark, capsys):
    mismatches = benchmark("learner").main(["--tiny"])
    assert len(mismatches) == 2 and max(mismatches.values()) < 1e-4
    assert "samples/s; plain peft" in capsys.readouterr().out
