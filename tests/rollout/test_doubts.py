"""A held-back write is flagged and scored, a failure says why, and a judge pays for nothing that the site never did."""

import json

import pytest

import weblica
from tests.support.command import invoke
from tests.support.scripted_judge import episode_on, judging, kinds_of, live_task, screen
from tests.support.scripted_model import ScriptedModel, prompt_of
from tests.support.steps import click
from weblica.env.blocking import run_blocking

STOP = {"do": "stop"}


def test_a_refused_write_is_scored_flagged_and_left_out_of_a_second_rate(serve, tmp_path):
    origin = serve({"/": "Teas <form method=post action=/order><button>Order</button></form>"})
    tasks = [
        live_task(id=name, url=origin.url, checks=[{"kind": "text", "text": text}], solution=[*steps, STOP])
        for name, text, steps in (("order", "Thank you", [click("button")]), ("look", "Teas", []))
    ]
    weblica.save_tasks(tmp_path / "tasks.jsonl", tasks)
    command = "eval", tmp_path / "tasks.jsonl", "--policy", "solution", "--rate", "inf", "-o", tmp_path / "run"
    result, printed = json.loads(invoke(*command, "--json").stdout), invoke(*command).stdout
    assert (result["success_rate"], result["write_refused"], result["success_rate_unrefused"]) == (0.5, 1, 1)
    assert "The others' success is 100.0%" in printed and "Check 1 (text) does not hold" in printed
    invoke("view", tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text()
    assert "1 in which a write was refused</a>, it is <b>100%" in page and "Check 1 (text) does not hold" in page


@pytest.mark.parametrize(
    ("fields", "ends_falsely", "replies", "outcome", "asked"),
    [
        ({}, False, {}, "success", set()),
        ({"left_snapshot": True}, False, {}, "success", set()),
        ({"write_refused": True}, False, {"unsent": True}, "failure", {"unsent"}),
        ({"write_missed": True}, False, {"unsent": True}, "failure", {"unsent"}),
        ({"write_refused": True}, False, {"unsent": False}, "success", {"unsent"}),
        ({}, True, {"false_end": True}, "success", {"false_end"}),
        ({}, True, {"false_end": False}, "failure", {"false_end"}),
        ({"answer": None}, True, {}, "failure", set()),
    ],
)
def test_a_judge_pays_only_where_the_doubt_does_not_matter(fields, ends_falsely, replies, outcome, asked):
    seen, bodies = [screen(1), screen(2, "The last page")], []
    episode = episode_on(seen, **fields)
    [turn] = episode.turns
    turn = turn.model_copy(update={"screen": turn.screen.model_copy(update={"is_false": ends_falsely})})

    async def verdict(server):
        async with weblica.Judge(server.model(cache=False), text=True) as judge:
            return await judge.verdict(live_task(), episode.model_copy(update={"turns": (turn,)}), seen)

    with ScriptedModel(lambda body: bodies.append(body) or judging(**replies)(body)) as server:
        assert run_blocking(verdict(server)).outcome == outcome
    assert {kind for body in bodies for kind in kinds_of(body)} & {"unsent", "false_end"} == asked
    assert any("The last page" in prompt_of(body) for body in bodies if kinds_of(body) != ["blocked"]) != ends_falsely
