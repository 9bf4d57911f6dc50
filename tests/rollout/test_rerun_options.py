"""Whatever plays a stored episode again does so with the run's options."""

import weblica
from tests.support.command import invoke
from tests.support.steps import click
from tests.support.tiny_site import tiny_tasks
from weblica.rollout.runs.rerun import replay_options
from weblica.rollout.runs.store import RunSettings, WritableRun


def test_a_run_that_stayed_on_a_miss_repeats_and_exports(tmp_path):
    task = weblica.load_tasks(tiny_tasks(tmp_path / "teas"))[0]
    astray = weblica.Task(**dict(task) | {"solution": [click("text=Gone"), *task.solution]})
    assert weblica.evaluate([astray], "solution", tmp_path / "run", options={"on_miss": "stay"}).success == 1
    for command in ("rerun", tmp_path / "run"), ("sft", tmp_path / "run", "-o", tmp_path / "rows.jsonl"):
        assert (done := invoke(*command)).exit_code == 0, done.output


def test_a_run_without_screenshots_repeats(tmp_path):
    tasks = weblica.load_tasks(tiny_tasks(tmp_path / "teas"))[:1]
    assert weblica.evaluate(tasks, "solution", tmp_path / "run", options={"screenshots": False}).success == 1
    for command in ("rerun", tmp_path / "run"), ("view", tmp_path / "run", "-o", tmp_path / "report"):
        assert (done := invoke(*command)).exit_code == 0, done.output


def test_the_mode_is_kept_and_nothing_is_fetched_again(tmp_path):
    options = {"mode": "portable", "on_miss": "record", "tools": "python"}
    with WritableRun.create(tmp_path, RunSettings(benchmarks=[], policy={}, options=options), {}) as run:
        assert replay_options(run) == {"mode": "portable", "on_miss": "page", "screenshots": True}
