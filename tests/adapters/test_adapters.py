"""What needs no counterpart but Gymnasium. The rest is in test_counterparts.py."""

import warnings
from importlib.util import find_spec

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import weblica
from tests.docs.examples import example, run
from tests.support.tiny_site import tiny_tasks
from weblica.adapters.gymnasium import ID
from weblica.adapters.trl import OVER, environment_factory, rows

GAME = "game:GuessTheNumber-v0-hard"


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tiny_tasks(tmp_path / "sites")


@pytest.mark.parametrize("text", [False, True])
def test_gymnasium_s_checker_has_no_complaint(text, tasks):
    with gymnasium.make(ID, source=GAME if text else tasks) as env, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(env.unwrapped)


def test_the_gymnasium_example_runs(tasks, capsys):
    run(example("adapters.md", "Gymnasium"))
    assert capsys.readouterr().out == "Open the page of Assam (720, 1280, 3)\n"


def test_gymnasium_s_vector_earns_the_reward_of_the_chosen_task(tasks):
    envs = gymnasium.make_vec(ID, 2, "sync", source=tasks, marks=True)
    observations, infos = envs.reset(seed=0, options={"task": "price"})
    assert observations in envs.observation_space and list(infos["task"]) == ["price"] * 2
    assert infos["marks"][0][1].name == "Assam"
    assert list(envs.step([{"do": "stop", "answer": answer} for answer in ("9", "12.50")])[1]) == [0, 1]
    envs.close()


@pytest.mark.parametrize(
    ("misuse", "said"),
    [
        (lambda tasks: gymnasium.make(ID, source=[tasks, tasks]), "are named 'open'"),
        (lambda tasks: gymnasium.make(ID, source=tasks).reset(options={"task": "x"}), "There is no task 'x'"),
        (lambda tasks: gymnasium.make(ID, source=tasks).reset(options={"url": "x"}), "no option 'url'"),
        (lambda tasks: gymnasium.make(ID, source=[tasks, GAME]).reset(seed=2), "another screen"),
        (lambda tasks: gymnasium.make(ID, source="absent.jsonl"), "absent.jsonl"),
        (lambda tasks: environment_factory([tasks, GAME]), "has no page"),
    ],
)
def test_misuse_is_named(misuse, said, tasks):
    with pytest.raises(weblica.InputError, match=said):
        misuse(tasks)


def test_trl_s_tools_play_a_row(tasks):
    browser, (opening, pricing) = environment_factory(tasks, screenshots=True, max_steps=3)(), rows(tasks)
    picture, words = browser.reset(**pricing)
    assert picture["image"].size == (1280, 720) and words["text"].startswith("Task: What does Sencha cost?")
    assert "$12.50" in browser.click(1)[1]["text"] and browser.get_reward() == 0
    assert browser.stop(12.5) == OVER == browser.back() and browser.get_reward() == 1
    browser.reset(**opening)
    assert "not valid" in browser.click("Assam")[1]["text"] and "Assam" in browser.click(2)[1]["text"]
    assert browser.wait() == OVER == browser.stop() and browser.get_reward() == 0


def test_trl_gets_no_reward_for_an_episode_that_could_not_begin_or_be_graded(tasks, caplog):
    broken = weblica.Task(
        id="t", instruction="Look", snapshot="sites/teas.wacz", checks=[{"kind": "script", "expression": "("}]
    )
    browser = environment_factory([broken, broken.model_copy(update={"id": "lost", "url": "/nowhere"})])()
    assert browser.reset() != OVER == browser.stop() and browser.get_reward() is None
    assert browser.reset() != OVER == browser.reset("lost") == browser.back() and browser.get_reward() is None
    assert "lacks the start page" in caplog.text


@pytest.mark.skipif(bool(find_spec("gem")), reason="gem-llm is installed")
def test_without_gem_its_ids_name_the_install_command():
    with pytest.raises(weblica.InputError, match="pip install gem-llm"):
        weblica.make("gem:game:Mastermind-v0-easy")
