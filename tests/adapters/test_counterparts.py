"""OpenEnv's client, gem-llm and TRL drive their adapters. `make test-adapters` installs them and runs this."""

import json
import logging
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from importlib.util import find_spec

import pytest

import weblica
from tests.adapters.served import served
from tests.docs.examples import example, run
from tests.support.command import invoke, until
from tests.support.tiny_site import tiny_tasks

GAME, MASTERMIND = "game:GuessTheNumber-v0-hard", "gem:game:Mastermind-v0-easy"
TO_SENCHA, TO_ASSAM, STOP = '{"do": "click", "element": 1}', '{"do": "click", "element": 2}', '{"do": "stop"}'


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"needs {module}: run `make test-adapters`")


@pytest.fixture
def tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tiny_tasks(tmp_path / "sites")


@needs("openenv")
def test_the_openenv_example_runs(tasks):
    with served(tasks) as server:
        ran = run(example("adapters.md", "OpenEnv").replace("http://localhost:8000", server.url))
        until(lambda: not server.pool.active, "the seat")
    assert ran["first"].observation["marks"][0]["name"] == ran["last"].observation["title"] == "Sencha"
    assert (ran["last"].reward, ran["last"].done) == (0, True)


@needs("openenv")
def test_openenv_s_client_brings_the_token_wins_and_is_told_of_a_full_server(tasks):
    from openenv import GenericEnvClient
    from openenv.core import State

    with served(tasks, capacity=1, token="0123456789abcdef") as server:
        with pytest.raises(ConnectionError, match="401"), GenericEnvClient(server.url).sync():
            pass
        url = server.url.replace("//", "//weblica:0123456789abcdef@")
        with GenericEnvClient(url).sync() as env, GenericEnvClient(url).sync() as late:
            env.reset(task="price")
            with pytest.raises(RuntimeError, match="CAPACITY_REACHED"):
                late.reset()
            assert env.step({"do": "stop", "answer": "12.50"}).reward == 1
            assert State(**env.state()).step_count == 1


@needs("openenv")
def test_openenv_s_client_is_told_that_its_lease_expired():
    from openenv import GenericEnvClient

    with served(GAME) as server, GenericEnvClient(server.url).sync() as env:
        env.reset()
        server.lease = 0.2
        env.state()
        until(lambda: not server.pool.active, "the lease's end")
        with pytest.raises(Exception, match="lease expired"):
            env.step({"text": "late"})


@needs("gem")
def test_gem_s_ids_are_ours_and_set_up_no_logging():
    before = logging.getLogger().level
    ran = run(example("adapters.md", "GEM", 1))
    assert "black peg" in ran["obs"] or "Congratulations" in ran["obs"]
    assert logging.getLogger().level == before
    with pytest.raises(weblica.InputError, match="gem-llm has no environment"):
        weblica.make("gem:game:Chess")
    with pytest.raises(weblica.InputError, match="no sandbox"):
        weblica.make("gem:code:CodeContest")


@needs("gem")
def test_gem_s_environments_repeat_in_threads_and_tell_a_win_from_the_limit():
    def play(seed):
        with weblica.make("gem:game:GuessTheNumber-v0-easy") as env:
            steps = [(env.reset(seed=seed)[0], 0, False, False, {})]
            while not any(steps[-1][2:4]):
                steps.append(env.step(rf"\boxed{{{len(steps)}}}"))
            return steps

    outer = random.getstate()
    alone = [play(seed) for seed in range(20)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(play, range(20))) == alone and random.getstate() == outer
    endings = {("Congratulations" in steps[-1][0], steps[-1][4]["success"], *steps[-1][2:4]) for steps in alone}
    assert endings == {(True, True, True, False), (False, False, False, True)}


@needs("gem")
def test_eval_takes_an_id_of_gem(tmp_path):
    done = invoke("eval", MASTERMIND, "--policy", "idle", "--limit", 2, "-o", tmp_path / "run", "--json")
    assert json.loads(done.stdout)["failure"] == 2


@needs("gem")
def test_the_gem_example_runs(tasks):
    ran = run(example("adapters.md", "GEM"))
    assert ran["prompts"][0].startswith('Step 2. Page: "Sencha"') and list(ran["terminated"]) == [False, True]
    assert ran["infos"][1]["final_info"]["answer"] == "42" and "Task: " in ran["prompts"][1]


@needs("gem")
def test_gem_s_vector_and_wrapper_play_to_a_reward_and_to_the_limit(tasks):
    import gem
    from gem.wrappers.observation_wrapper import ObservationWrapper

    gem.register("web:Teas", "weblica.adapters.gem:GemEnv", source=tasks, max_steps=2)
    gem.register("text:Guess", "weblica.adapters.gem:GemEnv", source=GAME)
    envs = gem.make_vec(["web:Teas"] * 2 + ["text:Guess"], [partial(ObservationWrapper, include_chat_template=False)])
    prompts, infos = envs.reset()
    assert [info["task"] for info in infos] == ["open", "price", GAME] and '[2] link "Assam"' in prompts[0]
    prompts, *_ = envs.step([TO_ASSAM, "Hmm.", r"\boxed{0}"])
    assert prompts[0].count("Task: ") == 1 and "not valid" in prompts[1] and "0 is not from" in prompts[2]
    _, rewards, terminated, truncated, _ = envs.step({0: STOP, 1: "Hmm."})
    assert (list(rewards), list(terminated), list(truncated)) == ([1, 0], [True, False], [False, True])


@needs("gem")
def test_a_spawn_in_the_same_state_is_a_fork(tasks):
    from weblica.adapters.gem import GemEnv

    env = GemEnv(tasks, seed=4, standalone=True)
    env.reset()
    assert not env.step(env.sample_random_action())[4]["error"]
    env.step('{"do": "goto", "path": "/"}')
    twin, other = env.spawn(same_state=True), env.spawn()
    prompt = twin.step(TO_SENCHA)[0]
    assert prompt == env.step(TO_SENCHA)[0] and "Task: " in prompt and "Earlier steps" in prompt
    assert other.reset()[1]["seed"] != 4
    for one in (env, twin, other):
        one.close()


def tiny_qwen(folder):
    """Random weights. Two tool calls are a token each, and sampling is held to those, so that it acts."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM, set_seed

    template, pieces = (files("trl") / "chat_templates/qwen3.jinja").read_text(), ByteLevelBPETokenizer()
    pieces.train_from_iterator([template, (files("weblica") / "adapters/trl.py").read_text()], show_progress=False)
    special = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "extra_special_tokens": ["<|im_start|>"]}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, chat_template=template, **special)
    calls = [{"name": "click", "arguments": {"element": 2}}, {"name": "stop", "arguments": {"answer": "12.50"}}]
    tokenizer.add_tokens(calls := [f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in calls])
    set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    Qwen3ForCausalLM(Qwen3Config(vocab_size=len(tokenizer), **sizes, **heads)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    ids, end = tokenizer.convert_tokens_to_ids(calls), tokenizer.eos_token_id
    return {"sequence_bias": [[[one], 50.0] for one in ids] + [[[one, end], 200.0] for one in ids]}


@needs("trl")
def test_the_trl_example_trains_a_step_on_rewards_from_the_browser(tasks, tmp_path, monkeypatch):
    import trl

    sampling = tiny_qwen(tmp_path / "Qwen/Qwen3-0.6B")  # a folder of that name comes before the hub
    small = {"max_steps": 1, "max_tool_calling_iterations": 3, "logging_steps": 1, "use_cpu": True, "bf16": False}
    monkeypatch.setattr(trl, "GRPOConfig", partial(trl.GRPOConfig, **small, generation_kwargs=sampling))
    step = run(example("adapters.md", "TRL"))["trainer"].state.log_history[0]
    assert step["tools/call_frequency"] >= 1 and step["tools/failure_frequency"] == 0
    assert 0 < step["reward"] < 1 and step["grad_norm"] > 0
