"""Checks on what was done and on nothing else being done, and a task's setup."""

import pytest

import weblica
from tests.proof.conftest import OAK, STEEL
from tests.support.leaks import leaks
from tests.support.list_shop import PASSWORD, SIGN_IN
from tests.support.paths import STORED
from tests.support.steps import click, fill, goto

ADDED = {"kind": "request", "url": "/add", "fields": {"form.tool": "0"}, "count": 1}
ALONE = {"kind": "nothing_else"}
STOP = {"do": "stop"}


def why_unpaid(env, steps):
    env.reset()
    return [env.step(action) for action in [*steps, STOP]][-1][4]["reason"]


@pytest.mark.parametrize("is_live", [False, True])
def test_only_the_named_write_is_paid_and_only_once(shop, is_live):
    origin, path = shop
    where = {"url": origin.url} if is_live else {"snapshot": path}
    task = weblica.Task(id="t", instruction="Add the Oak Trowel.", checks=[ADDED, ALONE], **where)
    with weblica.make(task, **({"allow_writes": True, "rate": 1000} if is_live else {})) as env:
        assert why_unpaid(env, OAK) is None
        assert why_unpaid(env, [goto("/tool/0"), OAK[-1], click("a[href='/']")]) is None
        assert "not with the expected form.tool" in why_unpaid(env, STEEL)
        assert "it was sent 2 times" in why_unpaid(env, [*OAK, goto("/tool/0"), OAK[-1]])
        assert "/remove was sent" in why_unpaid(env, [*OAK, click("#remove")])


def test_a_write_that_was_missed_counts_and_one_that_is_allowed_does_not(shop):
    steps = [goto("/basket"), click("#remove")]
    for allow, is_paid in ([], False), ([{"url": "/remove"}], True):
        task = weblica.Task(id="t", instruction="Look.", snapshot=shop[1], checks=[ALONE | {"allow": allow}])
        with weblica.make(task) as env:
            assert (why_unpaid(env, steps) is None) == is_paid


def test_a_setup_signs_in_uncounted_and_unchecked_and_its_password_stays_out_of_the_run(shop, tmp_path):
    task = weblica.Task(
        id="t",
        instruction="Add it.",
        snapshot=shop[1],
        setup=[*SIGN_IN[:2], fill("input >> nth=2", PASSWORD), SIGN_IN[3]],
        checks=[ADDED, ALONE],
        solution=[*OAK, STOP],
    )
    with weblica.make(task) as env:
        assert "Hello, ada" in env.reset()[0].text
    weblica.save_tasks(tmp_path / "tasks.jsonl", [task])
    result = weblica.evaluate(tmp_path / "tasks.jsonl", "solution", tmp_path / "run", max_steps=4)
    assert (result.success, result.unproven) == (1, 1) and "Unproven tasks" in result.notes[-1]
    assert not leaks([tmp_path / "run"], {"password": PASSWORD})


@pytest.mark.parametrize(
    ("setup", "error", "words"),
    [
        ([click("#absent")], weblica.EnvError, "Action 1 of the setup of the task t failed: nothing visible"),
        ([goto("/nowhere")], weblica.EnvError, "is not in the snapshot"),
        (
            [goto("/login"), fill("input >> nth=2", "correct horse battery")],
            weblica.InputError,
            r"input\[type=password\]",
        ),
    ],
)
def test_a_setup_that_cannot_be_trusted_starts_no_episode(shop, setup, error, words):
    task = weblica.Task(id="t", instruction="Look.", snapshot=shop[1], setup=setup)
    with weblica.make(task) as env, pytest.raises(error, match=words):
        env.reset()


def test_a_task_file_of_version_2_opens_with_its_proof(tmp_path):
    [task] = weblica.load_tasks(STORED / "tasks-2.jsonl")
    assert task.is_proven and task.setup and [check.kind for check in task.checks] == ["request", "nothing_else"]
    assert not task.model_copy(update={"checks": task.checks[:1]}).is_proven
