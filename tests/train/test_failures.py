"""An episode without a verdict is counted, and teaches nothing."""

import itertools

import pytest

import weblica
from tests.support.scripted_judge import judging
from tests.support.scripted_model import ScriptedModel, refused
from tests.train.test_runs import SHORT, SMALL, game, game_tasks, model, rows, train  # noqa: F401 - and fixtures
from weblica.env.text.games import GuessTheNumber


class Generous(GuessTheNumber):
    def play(self, *parts):
        return super().play(*parts)._replace(reward=1.0)


def test_a_bad_sample_is_dropped_and_counted(train, tmp_path, monkeypatch):  # noqa: F811
    from weblica.train.models.network import BadSample
    from weblica.train.sampling.local import LocalSampler

    calls, sample = itertools.count(), LocalSampler.sample

    async def bad_twice(sampler, request):
        if next(calls) in (0, 4):
            raise BadSample("Its placeholders miss its pictures.")
        return await sample(sampler, request)

    monkeypatch.setattr(LocalSampler, "sample", bad_twice)
    weblica.register("game:Generous-v0", Generous, max_number=3, max_turns=1)
    [row] = rows(train(tasks=game_tasks(tmp_path / "generous.jsonl", "game:Generous-v0"), steps=1))
    assert (row["unjudged"], row["mean_reward"]) == (2, 1) and "loss" not in row, "a zero would have made an advantage"


def test_a_judge_that_gives_no_verdict_stops_the_run_before_any_update(serve, model, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("weblica.rollout.circuit_breaker.ERRORS_IN_A_ROW", 2)
    task = weblica.Task(id="t", instruction="Look", url=serve({"/": "Hello"}).url)
    weblica.save_tasks(tasks := tmp_path / "open.jsonl", [task])
    settings, steps = SMALL | SHORT | {"model": str(model), "algorithm.groups": 1, "algorithm.group_size": 1}, []
    with ScriptedModel(judging(blocked=refused())) as server:
        judge = weblica.Judge(server.model(), text=True)
        with pytest.raises(weblica.WeblicaError, match="2 groups in a row got no verdict.*The judge gave no verdict"):
            weblica.train_policy(tasks, tmp_path / "run", settings=settings, judge=judge, watch=steps.append)
    assert not steps
