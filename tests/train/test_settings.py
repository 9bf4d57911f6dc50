"""A run's settings, and what the trainer imports."""

import json
import subprocess
import sys

import pytest

from tests.support.command import invoke, refusal
from weblica.train.config import PRESETS


def shown(*arguments):
    return json.loads(invoke("train", "--show", "--json", *arguments).stdout)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_is_valid_and_what_is_shown_can_be_read_back(preset, tmp_path):
    (tmp_path / "all.toml").write_text(invoke("train", "--preset", preset, "--show").stdout)
    assert shown("--preset", "cpu", "--config", tmp_path / "all.toml") == shown("--preset", preset)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_flags_override_a_file_whose_paths_are_relative_to_it(tmp_path, encoding, newline):
    text = 'preset = "CPU"\n\nsteps = 7\nseed = 1\n[Tasks]\nsources = "thé.jsonl"\n[warm-start]\nEpisodes = 3\n'
    (tmp_path / "mine.toml").write_text(text, encoding, newline=newline)
    chosen = shown("--config", tmp_path / "mine.toml", "--seed", 2, "--set", "algorithm.name=ppo")
    assert (chosen["steps"], chosen["seed"], chosen["warm_start"]["episodes"]) == (7, 2, 3)
    assert (chosen["tasks"]["sources"], chosen["algorithm"]["name"]) == ([str(tmp_path / "thé.jsonl")], "ppo")


def test_a_change_is_checked_against_the_preset_that_is_chosen():
    changes = ("learner.device=cpu", "agent.context=256", "algorithm.group_size=1")
    chosen = shown("game:Wordle-v0-easy", *(f"--set={change}" for change in changes))
    assert (chosen["agent"]["context"], chosen["algorithm"]["name"]) == (256, "rebn")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("stepz = 1", "Did you mean steps?"),
        ("[learner]\nlr = 1", "no setting learner.lr"),
        ("learner = 1", "no setting learner"),
        ("steps = ", "not valid TOML"),
        ("steps = -1", "steps"),
        ("[learner]\nlearning_rate = nan", "learner.learning_rate"),
        ("[tasks]\nsources = [1]", "tasks.sources"),
        ('[algorithm]\nname = "grpo"\ngroup_size = 1', "at least 2"),
        ("version = 2", "Upgrade Weblica"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, said):
    (tmp_path / "mine.toml").write_text(text)
    assert said in refusal(2, "train", "--preset", "cpu", "--config", tmp_path / "mine.toml", "--show")


@pytest.mark.long
def test_the_learner_loads_neither_browser_nor_proxy():
    code = "import sys, weblica.train.learner.learner; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "torch" in loaded and not loaded & {"playwright", "mitmproxy"}
