"""`weblica tasks skills`."""

import json
import re

import pytest

from tests.support.command import invoke, refusal
from tests.support.scripted_judge import stored_run
from tests.support.scripted_model import ScriptedModel, images_of, in_turn, prompt_of, refused
from weblica.synth import skill_mining
from weblica.synth.skills import known_skills

MAP = {"name": "Map", "description": "Pan a map to a place."}


@pytest.fixture
def run(tmp_path):
    return stored_run(tmp_path / "run", ["a", "b", "c"])


def flags(server, output):
    return "--base-url", server.url, "--no-cache", "--concurrency", 1, "-o", output


def merging(body):
    skills = re.findall(r'"number": (\d+), "skill": "(.*)"', prompt_of(body))
    return {
        "new_groups": [] if MAP["description"] in prompt_of(body) else [MAP],
        "placed": [{"number": number, "group": "map" if "map" in name else "search"} for number, name in skills],
    }


def test_known_skills_are_counted_and_new_ones_written_for_synth(run, tmp_path, monkeypatch):
    monkeypatch.setattr(skill_mining, "_NAMES_AT_ONCE", 2)
    names = in_turn({"skills": ["Zoom a map", "drag a map", "type a query"]}, refused(), {"skills": ["zoom a map "]})
    with ScriptedModel(lambda body: names(body) if images_of(body) else merging(body)) as server:
        result = json.loads(invoke("tasks", "skills", run, *flags(server, tmp_path / "s.json"), "--json").stdout)
        assert "exists" in refusal(2, "tasks", "skills", run, *flags(server, tmp_path / "s.json"))
    assert (result["known"], result["new"]) == ({"search": 1}, {"map": 2})
    assert [result[name] for name in ("episodes", "unnamed", "names", "unmerged")] == [3, 1, 3, 0]
    assert MAP["description"] in prompt_of(server.requests[-1])
    assert known_skills([tmp_path / "s.json"])["map"].widgets == ("zoom a map", "drag a map")


@pytest.mark.parametrize(
    "merged",
    [
        {"placed": []},
        {"placed": [{"number": 1, "group": "nowhere"}]},
        {"new_groups": [MAP | {"name": "../a map"}], "placed": [{"number": 1, "group": "../a map"}]},
    ],
)
def test_a_merge_that_does_not_add_up_writes_nothing(run, tmp_path, merged):
    with ScriptedModel(lambda body: merged if "groups so far" in prompt_of(body) else {"skills": ["zoom"]}) as server:
        assert "could not be merged" in refusal(1, "tasks", "skills", run, "--text", *flags(server, tmp_path / "s"))
    assert not (tmp_path / "s").exists() and not any(map(images_of, server.requests))
