"""`weblica train` from end to end. But for one test, the models are tiny and random."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from pytest import approx

import weblica
from tests.rollout.test_collector import survivors
from tests.rollout.test_ray import cluster  # noqa: F401 - a fixture
from tests.support import tiny_models
from tests.support.command import invoke, refusal, running, until
from tests.support.paths import STORED
from tests.support.steps import click
from tests.support.tiny_site import tiny_tasks
from weblica.agent.policy import View
from weblica.core.errors import EnvError, InputError, WeblicaError
from weblica.env.text.games import GuessTheNumber
from weblica.env.text.tasks import env_tasks
from weblica.rollout.runs.store import Run
from weblica.train.config import flattened
from weblica.train.folder import TrainingFolder

SMALL = {
    "preset": "cpu-text",
    "steps": 2,
    "envs": 4,
    "sampler.batch": 2,
    "algorithm.groups": 2,
    "algorithm.group_size": 3,
    "algorithm.staleness": 0,
    "algorithm.outcome_only": False,
    "learner.learning_rate": 0.01,
    "evaluation.every": 0,
}


def game_tasks(path, id="game:GuessTheNumber-v0-easy,max_number=4,max_turns=2", seed=0):
    weblica.save_tasks(path, env_tasks(id, 10, seed))
    return path


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    return game_tasks(tmp_path_factory.mktemp("game") / "game.jsonl")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.llama(tmp_path_factory.mktemp("model"))


@pytest.fixture
def train(game, model, tmp_path):
    """Returns the run's folder."""

    def run(name="run", tasks=game, watch=lambda row: None, **tables):
        chosen = SMALL | {"model": str(model)} | flattened(tables)
        return TrainingFolder(weblica.train_policy(tasks, tmp_path / name, settings=chosen, watch=watch).run)

    return run


def flags(model, **tables):
    chosen = SMALL | {"model": str(model)} | flattened(tables)
    return [part for name, value in chosen.items() for part in ("--set", f"{name}={json.dumps(value)}")]


def weights(run, step=None):
    """As one vector, from the file that peft or transformers reads."""
    import torch
    from safetensors.torch import load_file

    [path] = run.checkpoints()[max(run.checkpoints()) if step is None else step].glob("*.safetensors")
    return torch.cat([weight.flatten() for _, weight in sorted(load_file(path).items())])


def rows(run, kind="step"):
    return [row for row in run.rows() if row["kind"] == kind]


def history(run):
    """Without timings, and without the sampler's rounding, which depends on what shared its batch."""
    return [{name: row[name] for name in row if "seconds" not in name and name != "gap"} for row in run.rows()]


def evaluated(tasks, model, output, *more):
    done = invoke("eval", tasks, "--model", model, "-o", output, "--json", *more)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", ["dr-grpo", "grpo", "rloo", "rebn", "reinforce", "ppo", "filtered-reinforce"])
def test_each_algorithm_updates_the_policy_while_it_plays(train, name):
    run = train(algorithm={"name": name, "staleness": 1})
    assert [row["step"] for row in run.rows()] == [1, 2] and not weights(run).equal(weights(run, 0))
    assert rows(run)[0]["staleness"] == 0 and rows(run)[0].get("gap", 0) < 1e-4 and rows(run)[1]["staleness"] <= 1
    assert ("value_error" in rows(run)[0]) == (name == "ppo")


def test_a_run_says_at_once_what_it_cannot_test_and_in_the_end_that_it_learned_nothing(model, tmp_path):
    weblica.save_tasks(few := tmp_path / "few.jsonl", env_tasks("game:GuessTheNumber-v0-easy,max_turns=1", 2, 0))
    tables = {"steps": 1, "evaluation": {"every": 1}, "algorithm": {"groups": 1, "group_size": 1}}
    done = invoke("train", few, "-o", tmp_path / "run", *flags(model, **tables))
    assert done.stderr.index(f"to hold any out of {few}") < done.stderr.index("Loading")
    assert "RL had nothing to learn from" in done.stdout


def test_a_learning_rate_of_zero_changes_nothing(train):
    run = train(learner={"learning_rate": 0}, steps=1)
    assert rows(run)[0]["gradient_norm"] > 0 and weights(run).equal(weights(run, 0))


def test_a_run_is_evaluated_charted_and_opened_by_peft(train, game, model, tmp_path):
    import peft
    import transformers
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    held_out = {"every": 2, "sources": [str(game)]}
    run = train(steps=3, evaluation=held_out, output={"tensorboard": True, "keep": 1}, algorithm={"kl": 0.1})
    assert list(run.checkpoints()) == [0, 3] and [row["step"] for row in rows(run, "evaluation")] == [0, 2, 3]
    assert rows(run)[0]["kl"] == 0 < rows(run)[1]["kl"]
    assert all(row["gap"] < 1e-4 for row in rows(run)), "T5: each step was sampled from the latest weights"
    charted = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("step/mean_reward")
    assert [point.value for point in charted] == approx([row["mean_reward"] for row in rows(run)])

    opened = peft.PeftModel.from_pretrained(transformers.LlamaForCausalLM.from_pretrained(model), run.checkpoints()[3])
    adapter = [weight for name, weight in opened.named_parameters() if "lora_" in name]
    assert sum(float(weight.abs().sum()) for weight in adapter) == approx(float(weights(run).abs().sum()))

    def replies(folder):
        with Run(folder) as played:
            return {one.task_id: [turn.reply for turn in one.turns] for one in played.episodes()}

    for step, path in {3: run.path, 0: run.checkpoints()[0]}.items():
        evaluated(game, path, tmp_path / f"again-{step}")
        assert replies(tmp_path / f"again-{step}") == replies(run.evaluation(f"step-{step}"))
    assert replies(tmp_path / "again-0") != replies(tmp_path / "again-3")


def test_a_plain_folder_is_evaluated_with_the_agents_flags(game, model, tmp_path):
    result = evaluated(game, model, tmp_path / "run", "--max-tokens", 600, "--temperature", 1)
    assert result["success"] + result["failure"] == 10
    assert "Cannot load the model" in refusal(2, "eval", game, "--model", game.parent)


@pytest.mark.long
def test_all_the_weights_of_a_vision_model_are_trained_and_saved_whole(train, game, tmp_path):
    run = train(model=str(tiny_models.qwen3_vl(tmp_path / "model")), learner={"lora_rank": 0}, steps=1)
    assert not weights(run).equal(weights(run, 0))
    onwards = train("onwards", model=str(run.checkpoints()[1]), learner={"lora_rank": 0}, steps=0)
    assert weights(onwards).equal(weights(run))
    assert evaluated(game, run.path, tmp_path / "scores", "--limit", 2)["unjudged"] == 0


@pytest.mark.parametrize("from_a_run", [False, pytest.param(True, marks=pytest.mark.long)])
def test_the_warm_start_teaches_a_model_to_write_a_move(train, game, tmp_path, from_a_run):
    warm_start = {"episodes": 6, "epochs": 12, "batch": 6, "learning_rate": 0.02}
    if from_a_run:
        warm_start["run"] = weblica.evaluate(game, "solution", tmp_path / "solved").run
    writing, held_out = {"choose": False, "max_tokens": 8}, {"every": 1, "sources": [str(game)]}
    run = train(steps=0, warm_start=warm_start, agent=writing, evaluation=held_out, learner={"lora_rank": 0})
    untrained, warmed = rows(run, "evaluation")
    assert rows(run, "warm_start")[0]["episodes"] == 6 and untrained["success"] == 0 < warmed["success"]


class Flaky(GuessTheNumber):
    def play(self, *parts):
        if parts[0] == "1":
            raise EnvError("The table fell over.")
        return super().play(*parts)._replace(reward=1.0)


def test_an_environment_error_never_becomes_a_reward(train, tmp_path):
    weblica.register("game:Flaky-v0", Flaky, max_number=3, max_turns=1)
    [row] = rows(train(tasks=game_tasks(tmp_path / "flaky.jsonl", "game:Flaky-v0"), steps=1, algorithm={"groups": 6}))
    assert row["env_error"] > 0 and row["mean_reward"] == 1 and "loss" not in row


class Unwinnable(GuessTheNumber):
    def play(self, *parts):
        return super().play(*parts)._replace(won=False)


def test_outcome_only_learns_nothing_from_near_misses(train, tmp_path):
    weblica.register("game:Unwinnable-v0", Unwinnable, max_number=9, max_turns=1)
    tasks = game_tasks(tmp_path / "lost.jsonl", "game:Unwinnable-v0")
    paid, unpaid = (
        rows(train(str(only), tasks, steps=1, algorithm={"outcome_only": only}))[0] for only in (False, True)
    )
    assert paid["gradient_norm"] > 0 and "loss" not in unpaid and unpaid["mean_reward"] > 0


@pytest.mark.parametrize("name", ["ppo", pytest.param("filtered-reinforce", marks=pytest.mark.long)])
def test_t8_a_run_that_was_stopped_ends_as_an_unbroken_one_does(train, name):
    """It fails after step 3, so that step is done again from the checkpoint of step 2."""

    def fail(row):
        if row["step"] == 3:
            raise WeblicaError("The power went.")

    tables = {"steps": 3, "algorithm": {"name": name, "kl": 0.1}, "learner": {"mini_batch": 6, "warmup": 3}}
    whole = train("whole", **tables)
    with pytest.raises(WeblicaError, match="power"):
        train("broken", watch=fail, **tables)
    (half_written := whole.path.with_name("broken") / "checkpoints" / ".draft").mkdir()
    (half_written / "state.pt").write_bytes(b"PK")
    broken = TrainingFolder(weblica.train_policy(output=whole.path.with_name("broken")).run)
    assert history(broken) == history(whole) and weights(broken).equal(weights(whole))


def test_t8_a_run_goes_on_only_as_it_began(train, game, tmp_path):
    run = train(steps=1)
    before = (run.path / "training.toml").read_text(), run.rows()
    with pytest.raises(InputError, match="other tasks"):
        train(tasks=game_tasks(tmp_path / "other.jsonl", seed=1))
    with pytest.raises(InputError, match="learner.learning_rate = 0.01"):
        train(learner={"learning_rate": 1})
    assert before == ((run.path / "training.toml").read_text(), run.rows())
    assert len(rows(train(tasks=shutil.copy(game, tmp_path / "moved.jsonl")))) == 2
    (run.checkpoints()[2] / "state.pt").write_bytes(b"PK")
    with pytest.raises(InputError, match="step-2 is damaged. Delete it"):
        train()


def test_a_version_1_run_goes_on_and_a_newer_one_is_refused(model, tmp_path, monkeypatch):
    shutil.copytree(STORED / "training-1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(model, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    assert evaluated("game.jsonl", "run", "scores", "--limit", 2)["unjudged"] == 0
    done = invoke("train", "-o", "run", "--steps", 2)
    assert done.exit_code == 0 and "Going on after step 1" in done.stderr and "Trained for 2 steps" in done.stdout
    for path, spelled in (("run/checkpoints/step-2/weblica.json", '"version": '), ("run/training.toml", "version = ")):
        Path(path).write_text(Path(path).read_text().replace(f"{spelled}1", f"{spelled}2"))
        assert "Upgrade Weblica" in refusal(2, "train", "-o", "run")


def test_what_cannot_work_is_refused_before_any_work(game, model, tmp_path, monkeypatch):
    import transformers

    def refused(*arguments, tasks=game, **tables):
        return refusal(2, "train", tasks, "-o", tmp_path / "run", *flags(model, **tables), *arguments)

    transformers.LlamaConfig(hidden_size=2**17, num_hidden_layers=2).save_pretrained(tmp_path / "huge")
    assert "GiB on cpu" in (said := refused("--model", tmp_path / "huge")) and "smaller model" in said
    assert "Did you mean learner.learning_rate" in refused("--set", "learning_rate=1")
    assert "cuda:0" in refused(learner={"device": "cuda:99"})
    weblica.save_tasks(tmp_path / "open.jsonl", [weblica.Task(id="a", instruction="Look", url="http://shop.test/")])
    assert "--judge-model" in refused(tasks=tmp_path / "open.jsonl")
    (tmp_path / "empty.jsonl").write_text("\n")
    assert "no task" in refused(tasks=tmp_path / "empty.jsonl")
    assert invoke("train", tmp_path / "empty.jsonl", *flags(model)).stderr.startswith("Error"), "nothing is announced"
    assert "is a snapshot, and this needs a task file" in refused(tasks=tmp_path / "shop.WACZ")
    assert "not a training run" in refused("-o", game.parent)
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install 'weblica[wandb]'" in refused(output={"wandb": "project"})
    monkeypatch.setitem(sys.modules, "peft", None)
    assert "pip install 'weblica[train]'" in refused()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("card", [79.1, 39.4, 22.3])
@pytest.mark.parametrize("is_text", [False, True])
def test_what_is_chosen_for_a_card_fits_it(card, is_text, monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: type("Card", (), {"total_memory": card * 2**30}))
    chosen = json.loads(invoke("train", *["game:Wordle-v0-easy"] * is_text, "--show", "--json").stdout)
    assert gibibytes(chosen, monkeypatch) < card - 1


@pytest.mark.parametrize("preset", ["weblica", "webgym", "gem"])
def test_each_preset_for_a_gpu_fits_8b_in_80_gib(preset, monkeypatch):
    chosen = json.loads(invoke("train", "--preset", preset, "--show", "--json").stdout)
    assert 30 < gibibytes(chosen | {"model": "Qwen/Qwen3-VL-8B-Instruct"}, monkeypatch) < 78


def gibibytes(chosen, monkeypatch):
    import torch
    import transformers

    from weblica.train.config import Settings
    from weblica.train.models import load
    from weblica.train.models.load import ModelSpec

    shapes = {"8B": (8.77, 36, 4096, 12288), "4B": (4.44, 36, 2560, 9728), "2B": (2.13, 28, 2048, 6144)}
    billions, layers, hidden, inner = shapes[chosen["model"].replace("1.7B", "2B").removesuffix("-Instruct")[-2:]]
    text = {"num_hidden_layers": layers, "hidden_size": hidden, "intermediate_size": inner, "num_key_value_heads": 8}
    config = (
        transformers.Qwen3VLConfig(text_config=text) if "VL" in chosen["model"] else transformers.Qwen3Config(**text)
    )
    monkeypatch.setattr(load, "num_parameters", lambda _: int(billions * 1e9))
    card = torch.device("cuda:0")
    return load.estimate_memory(ModelSpec("", config), Settings(**chosen), card, card)[card] / 2**30


SHORT = {"tasks.max_steps": [2, 2, 2]}


def test_a_model_learns_from_the_screenshots_and_solutions_of_a_site(train, tmp_path):
    small = {"name": "reinforce", "groups": 1, "group_size": 2, "kl": 0.1}
    seeing, teas = str(tiny_models.smolvlm(tmp_path / "model")), tiny_tasks(tmp_path / "teas")
    run = train(tasks=teas, model=seeing, steps=1, algorithm=small, warm_start={"episodes": 1}, **SHORT)
    assert rows(run, "warm_start")[0]["turns"] == 2 and rows(run)[0]["replayed"] == 2 and rows(run)[0]["gap"] < 1e-4


@pytest.mark.long
def test_one_run_mixes_a_recorded_site_synthesized_ones_and_a_live_one(train, serve, record, tmp_path):
    pages = {"/": "<title>Home</title>Open <a href=/tea>Tea</a>", "/tea": "<title>Tea</title>Open"}
    live, recorded = serve(pages), record(serve(pages), [click("text=Tea")])
    for name, place in {"live": {"url": live.url}, "recorded": {"snapshot": recorded.path}}.items():
        task = weblica.Task(id="t", instruction="Stop", checks=[{"kind": "text", "text": "Open"}], **place)
        weblica.save_tasks(tmp_path / f"{name}.jsonl", [task])
    weblica.synthesize("nav", tmp_path / "sites", sites=1, writer="generator")
    sources = [tmp_path / "live.jsonl", tmp_path / "recorded.jsonl", tmp_path / "sites" / "tasks.jsonl"]
    mixed = {"name": "rebn", "groups": 4, "group_size": 1, "staleness": 1}
    run = train(tasks=sources, algorithm=mixed, **{"tasks.max_steps": [6, 6, 6], "tasks.weights": [1, 1, 1]})
    total = {name: sum(row[name] for row in rows(run)) for name in ("live", "replayed", "env_error", "success")}
    assert total["live"] + total["replayed"] == 8 and total["env_error"] == 0 and "GET /" in live.requests
    assert 0 < total["live"] < total["success"] < 8, "only the synthesized tasks are beyond a random policy"
    assert not weights(run).equal(weights(run, 0))


@pytest.mark.long
def test_t8_ctrl_c_leaves_no_process_and_the_same_command_ends_as_an_unbroken_run(train, model, tmp_path):
    tasks, small = tiny_tasks(tmp_path / "teas"), {"name": "ppo", "groups": 1, "group_size": 2}
    tables = {"steps": 3, "algorithm": small, **SHORT}
    command, broken = (
        ("train", tasks, "-o", tmp_path / "broken", *flags(model, **tables)),
        TrainingFolder(tmp_path / "broken"),
    )
    with running(tmp_path, *command) as run:
        until(lambda: 1 in broken.checkpoints() or run.process.poll() is not None, "the first step", 180)
        theirs = run.descendants()
        run.process.send_signal(signal.SIGINT)
        assert run.process.wait(60) == 130 and "To go on" in run.said and "Traceback" not in run.said
    assert theirs and not survivors(theirs) and 3 not in broken.checkpoints()
    assert invoke(*command).exit_code == 0
    whole = train("whole", tasks, **tables)
    assert history(broken) == history(whole) and weights(broken).equal(weights(whole))


def launched(*arguments):
    """What two processes on loopback print."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = ["torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    command = list(map(str, [sys.executable, "-m", *launcher, *arguments]))
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}) as run:
        try:
            printed, _ = run.communicate(timeout=240)
        except subprocess.TimeoutExpired:
            run.terminate()
            raise
        assert run.returncode == 0
    return printed


@pytest.mark.long
def test_two_processes_give_the_gradient_of_one(tmp_path):
    import torch

    kit = import_module("tests.train.rig")
    rig = kit.Rig(tiny_models.qwen3_vl(tmp_path / "model"))
    launched(kit.__file__, tmp_path / "model", tmp_path / "result.pt")
    (size, outputs, gradients), calls = torch.load(tmp_path / "result.pt"), kit.parallel_calls(rig)
    assert size == 2 and outputs == [approx(kit.loss_positions(example.sample), abs=1e-4) for example in calls[0]]
    for gradient, call in zip(gradients, calls, strict=True):
        assert kit.distance(gradient, kit.gradient(rig.gradients(), call)) < 1e-5


@pytest.mark.long
def test_the_command_runs_on_two_processes(train, game, model, tmp_path):
    tables = {"algorithm": {"name": "ppo", "kl": 0.1}}
    printed = launched("-m", "weblica", "train", game, "-o", tmp_path / "two", *flags(model, **tables), "--json")
    two, one = TrainingFolder(json.loads(printed)["run"]), train(**tables)
    for name in ("mean_reward", "loss", "gradient_norm"):
        assert [row[name] for row in rows(two)] == approx([row[name] for row in rows(one)], rel=1e-3)


@pytest.mark.long
def test_rollouts_and_evaluations_share_a_ray_cluster_that_either_would_fill(cluster, model, tmp_path):  # noqa: F811
    tasks, small = tiny_tasks(tmp_path / "teas"), {"name": "ppo", "groups": 1, "group_size": 2}
    tables = {"algorithm": small, **SHORT, "evaluation": {"every": 9, "sources": [str(tasks)]}}
    command = "train", tasks, *flags(model, steps=1, **tables), "--ray", cluster.address, "--json"
    with running(
        tmp_path, *command, cwd=tmp_path, env=cluster.env | {"WEBLICA_BROWSER": str(tmp_path / "none")}
    ) as run:
        folder = TrainingFolder(tmp_path / run.result()["run"])
    assert [row["success"] + row["failure"] for row in folder.rows()] == [2, 2, 2]


@pytest.mark.long
def test_smolvlm_makes_the_rewarded_action_likelier_from_screenshots(train, tmp_path):
    """Any other action uses up the one step, so only stopping is rewarded."""
    from weblica.train.agent import Renderer

    [task, _] = weblica.load_tasks(tiny_tasks(tmp_path / "teas"))
    task = weblica.Task(id="t", instruction="Look", snapshot=task.snapshot, checks=[{"kind": "text", "text": "Assam"}])
    weblica.save_tasks(tmp_path / "look.jsonl", [task])
    name, learner = "HuggingFaceTB/SmolVLM-256M-Instruct", {"learning_rate": 2e-4}
    tables = {"tasks.max_steps": [1, 1, 1], "algorithm": {"name": "grpo", "groups": 1, "group_size": 4}}
    run = train(tasks=tmp_path / "look.jsonl", model=name, learner=learner, sampler={"temperature": 2}, **tables)
    rig = import_module("tests.train.rig").Rig(name, learner={"lora_rank": 8})
    with weblica.make(task, marks=True) as env:
        view = View(task.instruction, env.reset(seed=0)[0], (), 1, 0)
    renderer = Renderer(rig.encoder, rig.changed(agent={"choose": True}).agent)
    sample = renderer.as_sample(view, next(one for one in renderer.options(view).values() if one.reply == "stop"))
    logprobs = []
    for checkpoint in run.checkpoints().values():
        rig.network.load_weights(import_module("torch").load(checkpoint / "state.pt")["weights"])
        logprobs.append(sum(rig.gradients().forward([sample])[0].logprobs))
    print("log-probability of the rewarded action, by step:", logprobs, run.rows())
    assert sample.prompt.images and logprobs[0] < logprobs[1] < logprobs[2] and rows(run)[0]["gap"] < 1e-3
    assert sum(rig.plain_logprobs(sample)) == approx(logprobs[-1], abs=1e-3)
