"""`tasks mine`, on a shop with a little of everything."""

import json

import pytest

import weblica
from tests.support.command import invoke, refusal
from tests.support.list_shop import PASSWORD
from tests.support.scripted_model import ScriptedModel
from tests.support.steps import click


@pytest.fixture(scope="module")
def mined(shop, tmp_path_factory):
    file = tmp_path_factory.mktemp("mined") / "tasks.jsonl"
    done = invoke("tasks", "mine", shop[1].parent, "-o", file, "--count", 12, "--json")
    assert done.exit_code == 0 and json.loads(done.stdout)["tasks"] == 12, done.output
    return file


def answers(file):
    return {task.instruction: task.solution[-1].answer for task in weblica.load_tasks(file)}


def test_each_kind_of_structure_gives_proven_tasks_with_the_right_answers(mined):
    wanted = {
        'Go to the page "Tools".': None,
        'What is the "Price" of "Steel Trowel"?': "$14",
        'In the table on the page "Stock", what is the "In store" of "Oak Trowel"?': "163",
        'How much more does "Steel Trowel" cost than "Oak Trowel"?': "$5",
        'Which is the cheapest item in "Tools"?': "Slate Urn",
        'Sort the list on the page "Tools" by "Lowest price". Which entry comes first?': "Slate Urn",
    }
    assert wanted.items() <= answers(mined).items()
    tasks = weblica.load_tasks(mined)
    assert {"search", "cart"} <= {skill for task in tasks for skill in task.skills}
    assert all(task.is_proven and task.checks[-1].kind == "nothing_else" for task in tasks)
    assert PASSWORD not in mined.read_text()


def test_a_mined_write_holds_on_the_site_itself(shop, mined):
    task = next(task for task in weblica.load_tasks(mined) if "cart" in task.skills and not task.setup)
    with weblica.make(
        task.model_copy(update={"snapshot": None, "url": shop[0].url}), allow_writes=True, rate=1000
    ) as env:
        env.reset()
        assert [env.step(action)[1] for action in task.solution][-1] == 1


def test_a_second_run_changes_nothing(shop, mined):
    before = mined.read_bytes()
    assert weblica.mine_tasks(shop[1], mined, count=12).tasks == 12 and mined.read_bytes() == before
    assert "Ask for 1 to" in refusal(2, "tasks", "mine", shop[1], "--count", 0)


@pytest.mark.parametrize("keeps_quotes", [True, False])
def test_a_model_only_rewords(serve, record, tmp_path, keeps_quotes):
    pages = {"/": "<a href=/about>About us</a>", "/about": "<h1>About us</h1><a href=/>Back</a>"}
    snapshot = record(serve(pages), [click("a")]).path
    wording = 'Please: find "About us".' if keeps_quotes else "Find out who we are."
    with ScriptedModel(lambda body: json.dumps({"instruction": wording})) as server:
        invoke("tasks", "mine", snapshot, "-o", tmp_path / "t.jsonl", "--model", "m", "--base-url", server.url)
    assert list(answers(tmp_path / "t.jsonl")) == [wording if keeps_quotes else 'Open the page "About us".']


def test_a_site_with_nothing_to_ask_gets_no_padding(serve, record, tmp_path):
    result = weblica.mine_tasks(record(serve({"/": "<h1>Closed</h1>"})).path, tmp_path / "tasks.jsonl")
    assert (result.ok, result.tasks) == (False, 0)
