"""What `tasks propose` and `record --tasks` make of a task that an agent has solved."""

import pytest

import weblica
from tests.proof.conftest import OAK
from tests.proof.test_write_checks import why_unpaid
from tests.support.steps import click, goto
from weblica.env.blocking import run_blocking
from weblica.rollout.task_jobs.job import Dropped, proven

TWO = [*OAK, goto("/tool/0"), OAK[-1]]


def proposed(shop, instruction, checks, steps, answer=None):
    solution = [*steps, {"do": "stop", "answer": answer}]
    task = weblica.Task(id="t", instruction=instruction, snapshot=shop[1], checks=checks, solution=solution)
    return run_blocking(proven(task, is_proposed=True))


def test_a_task_that_changes_and_asks_needs_both(shop):
    checks = [{"kind": "answer", "type": "money", "expected": "$23"}, {"kind": "url", "url": "/basket"}]
    task = proposed(shop, "Add two Oak Trowels, and tell me the total.", checks, TWO, "$23")
    with weblica.make(task) as env:
        for steps, reward in ([], 0), ([goto("/basket")], 0), (OAK, 0), (TWO, 1):
            env.reset()
            assert [env.step(action)[1] for action in [*steps, task.solution[-1]]][-1] == reward


def test_a_job_stays_done_when_the_page_that_shows_it_is_left(shop):
    task = proposed(shop, "Add the Oak Trowel.", [{"kind": "text", "text": "Total $14"}], OAK)
    with weblica.make(task) as env:
        assert why_unpaid(env, [*OAK, click("a[href='/']")]) is None


def test_an_agents_blunder_does_not_become_a_part_of_the_task(shop):
    with pytest.raises(Dropped) as dropped:
        proposed(shop, "Add the Oak Trowel.", [{"kind": "text", "text": "Oak Trowel Total"}], [*OAK, click("#remove")])
    assert dropped.value.reason == "needless write"
