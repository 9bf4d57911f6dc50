"""What the trainer decides without a model: advantages, batches, staleness, and the drawing of tasks."""

import asyncio
import random
from collections import Counter
from statistics import fmean

import pytest
from hypothesis import given, settings, strategies as st
from pytest import approx

import weblica
from weblica.core.errors import InputError, WeblicaError
from weblica.env.blocking import run_blocking
from weblica.judge import Blocklist
from weblica.train.algorithms import advantages
from weblica.train.algorithms.batch import BatchBuilder, ForwardOutput, Trajectory
from weblica.train.config import GROUP_METHODS, AlgorithmSettings, validate_settings
from weblica.train.curriculum import load_curriculum
from weblica.train.dispatcher import REJECTED_IN_A_ROW, Dispatcher, DispatcherState, capacity
from weblica.train.samples import Prompt, Sample

REWARDS = [[0, 0, 1], [1], [0, -0.1]]


def turn(mark=0, version=0):
    return Sample(Prompt((mark,)), (1,), (-0.5,), version)


def episode(rewards, version=0, **more):
    samples = tuple(turn(place, version) for place in range(len(rewards)))
    return Trajectory(samples, tuple(rewards), rewards[-1] == 1, **more)


def built(name, groups, read=None, **changes):
    return BatchBuilder(AlgorithmSettings(name=name, **changes), read).build(groups, random.Random(0))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("reinforce", [0.81, 0.9, 1, 1, -0.09, -0.1]),
        ("rebn", [0.4592, 0.6443, 0.8499, 0.8499, -1.3914, -1.4119]),
        ("grpo", [0.7071] * 4 + [-1.4142] * 2),
        ("dr-grpo", [0.3667] * 4 + [-0.7333] * 2),
        ("rloo", [0.55] * 4 + [-1.1] * 2),
    ],
)
def test_each_method_gives_the_advantages_worked_by_hand(name, expected):
    examples, scale = built(name, [list(map(episode, REWARDS))], gamma=0.9)
    assert [example.advantage for example in examples] == approx(expected, abs=1e-4)
    assert scale == 1 / (3 * 10), "the normaliser is a constant, whatever the episodes' lengths"


def test_rebn_spans_the_batch_and_a_group_method_does_not():
    apart = [[episode(rewards)] for rewards in REWARDS]
    assert built("rebn", apart, gamma=0.9) == built("rebn", [list(map(episode, REWARDS))], gamma=0.9)
    examples, _ = built("dr-grpo", [[episode([1]), episode([0])], [episode([11]), episode([10])]])
    assert [example.advantage for example in examples] == [0.5, -0.5] * 2


def test_gae_gives_the_values_worked_by_hand():
    values = [0.5, 0.6, 0.8]
    assert advantages.gae([0, 0, 1], values, 0, 0.9, 0) == approx([0.04, 0.12, 0.2])
    assert advantages.gae([0, 0, 1], values, 0, 0.9, 0.95) == approx([0.2888, 0.291, 0.2], abs=1e-4)
    assert advantages.gae([0, 0, 1], values, 0, 0.9, 1) == approx([0.31, 0.3, 0.2])
    assert advantages.gae([0, 0, 0], values, 0.7, 0.9, 0.95) == approx([0.0183, -0.0253, -0.17], abs=1e-4)


def test_ppo_values_the_last_observation_only_of_an_episode_that_was_cut_off():
    def read(samples):
        return [ForwardOutput([], [0.5, 0.6, 0.8, 0.7][sample.prompt.ids[0]]) for sample in samples]

    examples, _ = built("ppo", [[episode([0, 0, 0], final=turn(3)), episode([0, 0, 1])]], read, gamma=0.9)
    assert [example.value_target for example in examples] == approx([0.5183, 0.5747, 0.63, 0.7888, 0.891, 1], abs=1e-4)


def test_a_discount_pays_for_bisecting():
    def bisections(low, high, depth=1):
        middle = (low + high) // 2
        halves = (bisections(*half, depth + 1) for half in ((low, middle - 1), (middle + 1, high)))
        return sum(halves, [depth]) if low <= high else []

    def mean_return(turns, gamma):
        return fmean(advantages.returns([0] * (count - 1) + [1], gamma)[0] for count in turns)

    for gamma, expected in {0.9: (0.6718, 0.199), 0.99: (0.962, 0.79), 0.999: (0.9961, 0.9759), 1: (1, 1)}.items():
        assert [mean_return(turns, gamma) for turns in (bisections(1, 50), range(1, 51))] == approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", [*GROUP_METHODS, "rebn"])
def test_t7_a_lone_episode_or_equal_rewards_teach_nothing(name):
    for group in ([episode([1])], [episode([0.1, 0.2]), episode([0.3])] if name != "rebn" else [episode([0, 0])] * 2):
        assert built(name, [group])[0] == []
        assert BatchBuilder(AlgorithmSettings(name=name), None).accepts(group) == (name == "rebn")
    assert not BatchBuilder(AlgorithmSettings(name=name), None).accepts([])


def test_replay_prefers_recent_steps_as_webgym_does():
    assert advantages.recency_weights(3) == approx([0.0714, 0.2857, 0.6429], abs=1e-4)
    rng = random.Random(0)
    draws = [advantages.sample_by_recency("abc", 2, rng) for _ in range(4000)]
    assert all(first != second for first, second in draws)
    firsts = Counter(first for first, _ in draws)
    assert [firsts[name] / 4000 for name in "abc"] == approx([0.0714, 0.2857, 0.6429], abs=0.02)


def test_filtered_reinforce_imitates_the_kept_turns_of_recent_successes():
    builder = BatchBuilder(AlgorithmSettings(name="filtered-reinforce", replay_steps=2), None)
    for version in range(3):
        group = [episode([0, 0, 1], version, kept=(1, 2)), episode([0], version, kept=(0,))]
        examples, scale = builder.build([group], random.Random(0))
    assert {example.sample for example in examples} == {turn(mark, version) for mark in (1, 2) for version in (1, 2)}
    assert all(example.imitate and example.advantage == 1 for example in examples) and scale == 1 / 4


def test_there_is_room_for_four_more_groups():
    assert capacity(batch=4, staleness=2, version=1, accepted=9, running=3) == 4
    assert capacity(batch=4, staleness=0, version=1, accepted=7, running=1) == 0


async def dispatched(play, steps, position, progress=print, **changes):
    """The numbers of each step's groups, their ages, and the dispatcher."""
    trained, ages = [], []
    algorithm = AlgorithmSettings(groups=2, **changes)
    async with Dispatcher(play, bool, algorithm, position, progress) as dispatcher:
        for _ in range(steps):
            groups = await dispatcher.next_batch()
            trained += [group[0].rewards[0] for group in groups]
            ages += map(dispatcher.staleness, groups)
            position.version += 1
            dispatcher.advance()
        return trained, ages, dispatcher


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2), st.integers(0, 5), st.integers())
def test_t4_every_group_is_trained_on_or_counted_and_none_is_too_old(staleness, stop_after, seed):
    position, rng = DispatcherState(), random.Random(seed)

    async def play(number):
        version = position.version
        for _ in range(rng.choice([0, 1, 5, 60])):
            await asyncio.sleep(0)
        return [episode([number], version)] * (rng.random() > 0.3)

    before, ages, first = run_blocking(dispatched(play, stop_after, position, staleness=staleness))
    position = first.position
    after, more_ages, second = run_blocking(dispatched(play, 6 - stop_after, position, staleness=staleness))
    assert len(set(before + after)) == 12 and max(ages + more_ages) <= staleness
    end, dropped = second.position, first.counts.total() + second.counts.total()
    assert end.drawn == 12 + dropped + len(end.pending) and not set(end.pending) & set(before + after)


def test_t4_a_rollout_that_raises_ends_the_wait_and_the_other_rollouts():
    ended = []

    async def play(number):
        try:
            await (asyncio.Event().wait() if number else asyncio.sleep(0))
            raise WeblicaError("lost")
        finally:
            ended.append(number)

    with pytest.raises(WeblicaError, match="lost"):
        run_blocking(dispatched(play, 1, DispatcherState(), staleness=1))
    assert sorted(ended) == [0, 1, 2, 3]


def test_t4_tasks_that_teach_nothing_end_the_run():
    async def play(number):
        return []

    with pytest.raises(WeblicaError, match=f"In {REJECTED_IN_A_ROW} groups.*warm_start.episodes"):
        run_blocking(dispatched(play, 1, DispatcherState(), (said := []).append))
    assert "10 groups in a row had nothing to learn from" in said[0] and len(said) == REJECTED_IN_A_ROW // 10 - 1


def source(path, *difficulties, checked=True):
    """A task for each, on a site of its own. None is ever opened."""
    checks = [{"kind": "text", "text": "Done"}] * checked
    sites = {f"http://{path.stem}{place}.test/": difficulty for place, difficulty in enumerate(difficulties)}
    tasks = [
        weblica.Task(id=str(place), instruction="Go", url=url, difficulty=sites[url], checks=checks)
        for place, url in enumerate(sites)
    ]
    weblica.save_tasks(path, tasks)
    return str(path)


def curriculum(*sources, has_judge=False, **changes):
    return load_curriculum(
        validate_settings({"model": "m", "tasks.sources": sources, "evaluation.every": 0} | changes), has_judge
    )


def shares(tasks, key, rests=lambda url: False):
    counts = Counter(key(tasks.draw(number, rests)) for number in range(2000))
    return {name: count / 2000 for name, count in counts.items()}


def test_sources_are_mixed_by_weight_or_else_by_size(tmp_path):
    sources = source(tmp_path / "a.jsonl", 1, 1, 1), source(tmp_path / "b.jsonl", 1)
    for weights, expected in {(): {"a": 0.75, "b": 0.25}, (1, 4): {"a": 0.2, "b": 0.8}}.items():
        mixed = curriculum(*sources, **{"tasks.weights": weights})
        assert shares(mixed, lambda task: task.site[0]) == approx(expected, abs=0.03)
    with pytest.raises(InputError, match="1 numbers for 2 sources"):
        curriculum(*sources, **{"tasks.weights": [1]})


def test_tasks_are_drawn_and_capped_by_difficulty(tmp_path):
    every = curriculum(source(tmp_path / "a.jsonl", 1, 1, 1, 1, None, 9), **{"tasks.bands": [2, 5, 3]})
    assert shares(every, every.step_cap) == approx({10: 0.2, 20: 0.5, 30: 0.3}, abs=0.03)
    no_medium = curriculum(source(tmp_path / "b.jsonl", 1, 9), **{"tasks.bands": [2, 5, 3]})
    assert shares(no_medium, no_medium.step_cap) == approx({10: 0.4, 30: 0.6}, abs=0.03)
    with pytest.raises(InputError, match="tasks.bands"):
        curriculum(str(tmp_path / "b.jsonl"), **{"tasks.bands": [0, 1, 0]})


def test_a_host_on_the_blocklist_is_not_drawn(tmp_path):
    tasks, blocklist = curriculum(source(tmp_path / "a.jsonl", 1, 1)), Blocklist(tmp_path / "blocklist.json")
    blocklist.add("http://a0.test/anywhere")
    assert {tasks.draw(number, blocklist.is_listed).site for number in range(30)} == {"a1.test"}
    with pytest.raises(WeblicaError, match="has blocked the agent"):
        tasks.draw(0, lambda url: True)


def test_tasks_without_checks_need_a_judge(tmp_path):
    unchecked = source(tmp_path / "a.jsonl", 1, checked=False)
    assert len(curriculum(unchecked, has_judge=True).tasks) == 1
    with pytest.raises(InputError, match="--judge-model"):
        curriculum(unchecked)


def test_whole_sites_are_held_out_of_each_source(tmp_path):
    sources = source(tmp_path / "a.jsonl", *[1] * 10), source(tmp_path / "b.jsonl", *[1] * 5)
    tasks = curriculum(*sources, **{"evaluation.every": 1})
    assert Counter(task.site[0] for task in tasks.held_out) == {"a": 2, "b": 1} and len(tasks.tasks) == 12
    assert not {task.site for task in tasks.held_out} & {task.site for task in tasks.tasks}
    assert len({task.id for task in tasks.held_out}) == len(tasks.held_out)
