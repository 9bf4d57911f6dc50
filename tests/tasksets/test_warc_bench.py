"""WARC-Bench's tasks run offline on its archives, and their own checks pay for the right actions."""

import json
from datetime import UTC, datetime

import pytest

import weblica
from tests.support.steps import click, fill, take
from weblica.tasksets.importer import import_tasks


def at(x, y):
    return {"do": "click", "x": x, "y": y}


def date(months_back, day):
    back = [click(".wx-calendar .wxi-angle-left")] * months_back
    return [click(".wx-datepicker input"), *back, click(f".wx-day:not(.wx-out) >> text='{day}'")]


SOLUTIONS = {
    # The toolbar samples. The two dates are compared as printed in US Pacific time and in UTC.
    ("dev", "online.0"): [at(41, 28)],
    ("dev", "online.2"): date(8, 6),
    ("test", "online.4"): date(11, 21),
    # The Gantt chart
    ("test", "online.187"): [at(420, 36)],
    ("test", "online.193"): [{**at(135, 585), "count": 2}, fill("input[type=range]", "70")],
    # The widget pages
    ("dev", "online.71"): [fill("#email", "test@company.com")],
    ("dev", "online.106"): [click("[data-name=briefcase]")],
    ("dev", "online.136"): [click("#python")],
    ("dev", "online.171"): [fill("[data-row='11'][data-col=A]", "Wireless Keyboard")],
    ("dev", "online.192"): [fill("#searchInput", "Jennifer Martinez")],
    ("dev", "online.237"): [click("#spreadsheetBody tr:nth-child(3) .row-header")],
}


@pytest.fixture(scope="module")
def bench(shared, tmp_path_factory):
    folder, tasks = tmp_path_factory.mktemp("bench"), {}
    for name in ("dev", "test"):
        import_tasks([shared / f"tasks/warc-bench-{name}.json"], folder / name)
        tasks |= {(name, task.id): task for task in weblica.load_tasks(folder / name)}
    return tasks


def reward(env, actions, answer=None):
    env.reset()
    if actions:
        take(env, *actions)
    return env.step({"do": "stop", "answer": answer})[1]


@pytest.mark.parametrize("name", SOLUTIONS, ids="-".join)
@pytest.mark.long
def test_the_right_actions_earn_the_reward_and_idling_does_not(bench, name):
    with weblica.make(bench[name]) as env:
        assert (reward(env, SOLUTIONS[name]), reward(env, [])) == (1, 0)


def test_an_answer_must_be_the_exact_one(bench):
    with weblica.make(bench["test", "online.191"]) as env:
        assert (reward(env, [{"do": "hover", "x": 900, "y": 90}], "30"), reward(env, [], "300")) == (1, 0)


def test_timestamps_and_time_zones(bench):
    assert [task.clock for task in bench.values() if task.clock] == [datetime.fromtimestamp(1743541551, UTC)]
    assert sorted(task.timezone for task in bench.values() if task.timezone) == ["America/Los_Angeles", *["UTC"] * 5]


def test_an_archive_is_found_by_path_name_or_page_and_may_be_absent(shared, tmp_path):
    """No task in the shared files is on the MUI archive, so this one is ours."""
    start, archive = "https://mui.com/material-ui/api/accordion-actions/", shared / "archives/page-mui-docs.wacz"
    check = {"eval_type": "js_matcher", "evaluate_scripts": [{"script": "() => location.hash == '#props'"}]}
    row = {"task_id": "a", "goal": "Go to Props", "env": {"data_path": "x/ui.wacz", "start_url": start}, "eval": check}
    (file := tmp_path / "in/set.json").parent.mkdir()
    file.write_text(json.dumps([row]))

    def imported(name, source=file, **options):
        report = import_tasks([source], tmp_path / name, **options)
        return report, weblica.load_tasks(tmp_path / name)[0]

    report, waiting = imported("absent")
    assert report.without_archive == 1 and "--archives" in report.warnings[0]
    with pytest.raises(weblica.InputError, match="ui.wacz"):
        weblica.make(waiting)
    _, task = imported("by-page", tmp_path / "absent", archives=archive.parent)
    assert task.snapshot.path == archive.resolve()
    for number, place in enumerate(("archives/deep/ui.wacz", "x/ui.wacz")):
        (link := tmp_path / place).parent.mkdir(parents=True)
        link.symlink_to(archive)
        report, found = imported(str(number))
        assert found.snapshot == task.snapshot and not report.warnings
        link.unlink()
    with weblica.make(task) as env:
        assert (reward(env, [click("nav a[href$='#props']")]), reward(env, [])) == (1, 0)
