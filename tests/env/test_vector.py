import asyncio
import threading

import numpy
import pytest

import weblica
from tests.docs.examples import example, run
from tests.support.steps import click
from tests.support.tiny_site import tiny_tasks
from weblica.env.registry import _entries
from weblica.env.text.base import TextEnv

GAME, STOP = "game:GuessTheNumber-v0-easy", {"do": "stop"}


class Dice(TextEnv):
    """Shows a throw. The reply says what else happens."""

    gate = threading.Event()
    broken = False

    def begin(self):
        if self.broken:
            self.broken = False
            raise weblica.EnvError("The dice are lost.")
        return str(self.chance.random()), {}

    def respond(self, action):
        if action == "crash":
            raise RuntimeError("crashed")
        if action == "dawdle":
            assert self.gate.wait(60)
        self.broken = action == "break"
        return f"after {action}", float(action != "on"), action in ("end", "break"), action == "limit", {"was": action}


@pytest.fixture(autouse=True)
def registered():
    weblica.register("vector:Dice", Dice)
    yield
    del _entries()["vector:Dice"]


@pytest.fixture
def dice():
    with weblica.make_vec("vector:Dice", 3) as envs:
        envs.first = envs.reset(seed=7)
        yield envs


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return weblica.load_tasks(tiny_tasks(tmp_path / "sites"))


def test_the_example_runs(tasks):
    ran = run(example("environment.md", "Many at once"))
    assert [observation.title for observation in ran["observations"]] == ["Teas"] * 4


def test_autoreset_keeps_the_task_and_the_last_page_and_its_seed_repeats_alone(tasks):
    with weblica.make_vec(tasks, max_steps=2) as envs:
        envs.reset(seed=0)
        envs.step([click("text=Assam"), click("text=Assam")])
        observations, rewards, terminated, truncated, infos = envs.step([STOP, click("text=Home")])
        assert (rewards, terminated, truncated) == ([1, 0], [True, False], [False, True])
        assert [info["instruction"] for info in infos] == [task.instruction for task in tasks]
        assert (observations[0].title, infos[0]["final_obs"].title) == ("Teas", "Assam")
        assert infos[0]["final_info"]["success"] is True
        drawn = envs.step({1: click("text=Sencha")})[0]
    with weblica.make(tasks[1]) as env:
        env.reset(seed=infos[1]["seed"])
        assert [env.step(click("text=Sencha"))[0]] == drawn


def test_the_seed_chooses_among_the_tasks_of_a_file(tasks):
    with weblica.make_vec("sites/tasks.jsonl", num_envs=2) as envs:
        assert [info["task"] for info in envs.reset(seed=1)[1]] == ["price", "open"]
        _, rewards, _, _, infos = envs.step([{"do": "stop", "answer": "12.50"}] * 2)
        assert rewards == [1, 0]
        assert [info["instruction"] for info in infos] == [tasks[info["seed"] % 2].instruction for info in infos]


def test_seeds_differ_between_environments_and_episodes_and_repeat(dice):
    def throws(seed):
        return [dice.reset(seed=seed)[0], *(dice.step(["end"] * 3)[0] for _ in range(4)), dice.reset()[0]]

    assert [info["seed"] for info in dice.first[1]] == [7, 8, 9]
    first = throws(7)
    assert len({throw for row in first for throw in row}) == 18
    assert throws(numpy.int64(7)) == first
    assert throws([8, 8, 7]) == [[row[1], row[1], row[0]] for row in first]


def test_a_subset_comes_back_in_the_order_given_and_the_rest_stand_still(dice):
    observations, rewards, terminated, truncated, infos = dice.step({2: "limit", numpy.int64(0): "on"})
    assert (observations[1], rewards, terminated, truncated) == ("after on", [1, 0], [False, False], [True, False])
    assert (infos[0]["final_obs"], infos[0]["final_info"], infos[1]) == ("after limit", {"was": "limit"}, {"was": "on"})
    assert dice.reset(seed=7, only=[1])[0] == dice.first[0][1:2]


def test_receive_does_not_wait_for_the_slowest(dice):
    Dice.gate.clear()
    dice.send({0: "dawdle", 2: "on"})
    assert list(dice.receive()) == [2]
    with pytest.raises(weblica.WeblicaError, match="Environment 0 has a step under way"):
        dice.step(["on"] * 3)
    Dice.gate.set()
    assert dice.receive()[0][0] == "after dawdle"
    with pytest.raises(weblica.WeblicaError, match="No step is under way"):
        dice.receive()


def test_a_step_that_raises_loses_none_that_was_sent_with_it(dice):
    dice.send(["on", "crash", "end"])
    received, crashes = {}, 0
    while len(received) + crashes < 3:
        try:
            received |= dice.receive()
        except RuntimeError:
            crashes += 1
    assert (sorted(received), crashes) == ([0, 2], 1)


def test_a_failed_autoreset_keeps_the_reward_and_is_tried_again(dice):
    _, rewards, terminated, _, infos = dice.step(["break", "end", "on"])
    assert (rewards, terminated, infos[0]["env_error"]) == ([1, 1, 0], [True, True, False], "The dice are lost.")
    _, rewards, _, truncated, infos = dice.step({0: "end"})
    assert (rewards, truncated, infos[0]["final_info"]) == ([0], [True], {"env_error": "The dice are lost."})
    assert dice.step({0: "on"})[0] == ["after on"]


def test_without_autoreset_an_ended_game_waits_for_its_reset():
    async def play():
        async with weblica.make_vec_async([GAME, "vector:Dice"], autoreset=False) as envs:
            await envs.reset()
            assert (await envs.step(["no number", "on"]))[1:3] == ([-0.1, 0], [True, False])
            with pytest.raises(weblica.WeblicaError, match="No episode is running in environment 0"):
                await envs.step([r"\boxed{5}", "end"])
            await envs.reset(only=[0])
            assert (await envs.step([r"\boxed{50}", "on"]))[2] == [False, False]
        with pytest.raises(weblica.WeblicaError, match="closed"):
            await envs.reset()

    asyncio.run(play())


@pytest.mark.parametrize(
    ("misuse", "said"),
    [
        (lambda envs: envs.step(["on"]), "Give 3 actions, not 1"),
        (lambda envs: envs.step("end"), "Give a list"),
        (lambda envs: envs.step(STOP), "Give a list"),
        (lambda envs: envs.step({-1: "on"}), "no environment -1"),
        (lambda envs: envs.reset(seed=[1]), "Give 3 seeds"),
        (lambda envs: envs.reset(seed=0.5), "whole number"),
        (lambda envs: envs.reset(only=[1, 1]), "once"),
        (lambda _: weblica.make_vec([]), "nothing to play"),
        (lambda _: weblica.make_vec([GAME, GAME], 1), "at least that of the sources"),
    ],
)
def test_misuse_is_named(misuse, said, dice):
    with pytest.raises(weblica.InputError, match=said):
        misuse(dice)


def test_a_fork_has_the_writes_storage_history_and_timers_of_its_episode(serve, record, make):
    cart = []
    body = """<button onclick="localStorage.n = Math.random(); document.cookie = 'c=' + Math.random();
        fetch('/add', {method: 'POST'})">Add</button> <a href=/cart>Cart</a>"""
    shown = "<script>setTimeout(() => document.body.append(localStorage.n, document.cookie, Date.now()), 2500)</script>"
    site = serve({"/": body, "/add": lambda _: cart.append(1) or [], "/cart": lambda _: f"{len(cart)} items{shown}"})
    env = make(record(site, [click("a")], [click("button"), click("a")]), seed=3)
    env.step(click("button")), env.step(click("nothing")), env.step(click("a"))
    rest = [{"do": "wait", "seconds": 3}, {"do": "back"}, click("a")]
    with env.fork() as twin:
        steps = [twin.step(action) for action in rest]
    assert steps == [env.step(action) for action in rest]
    assert "c=0." in steps[0][0].text and steps[2][0].text == "1 items"
