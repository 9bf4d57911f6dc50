"""The vLLM sampler, against a server of our own that holds to vLLM's protocol."""

import asyncio
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import PIL.Image
import pytest

from tests.support import tiny_models
from tests.support.command import invoke, refusal
from tests.train.served_vllm import ServedVllm, error
from weblica.agent.prompt import ChatMessage
from weblica.core.errors import WeblicaError
from weblica.env.blocking import run_blocking
from weblica.llm import CallFailed
from weblica.train.config import validate_settings
from weblica.train.folder import TrainingFolder
from weblica.train.samples import SampleRequest

GAME = "game:GuessTheNumber-v0-easy"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    made = {}
    return lambda kind: (
        made.get(kind) or made.setdefault(kind, getattr(tiny_models, kind)(tmp_path_factory.mktemp(kind)))
    )


@pytest.fixture
def vllm(models, monkeypatch):
    monkeypatch.setattr("weblica.train.sampling.vllm._Connection.backoff", 0)
    servers = []

    def start(kind="llama"):
        servers.append(ServedVllm(models(kind)))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def parts(tmp_path):
    def build(server):
        from weblica.train.learner.learner import Learner
        from weblica.train.models.load import find_device, find_model, load_encoder, load_network
        from weblica.train.sampling.vllm import VllmSampler

        settings = validate_settings(
            {"model": server.name, "sampler.url": f"{server.url}/v1/", "sampler.temperature": 0.7}
        )
        encoder = load_encoder(spec := find_model(server.name))
        network = load_network(spec, encoder, find_device("cpu"), settings.learner)
        shown = (picture(64, 32), "or", picture(20, 50), picture(64, 32)) if spec.has_vision else ()
        return SimpleNamespace(
            encoder=encoder,
            network=network,
            learner=Learner(network, settings),
            sampler=VllmSampler(network, encoder, settings.sampler, tmp_path / "adapters"),
            request=SampleRequest(encoder.encode_prompt([ChatMessage("user", (*shown, "Find the page."))]), 1, 0.7, 5),
        )

    return build


def picture(width, height):
    PIL.Image.radial_gradient("L").resize((width, height)).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def training(server, folder, *changes):
    settings = [f"model={server.name}", f"sampler.url={server.url}", "learner.device=cpu", *changes]
    return ["train", GAME, "-o", folder, *(part for change in settings for part in ("--set", change))]


@pytest.mark.parametrize(
    "kind", ["qwen3_vl", *(pytest.param(kind, marks=pytest.mark.long) for kind in ("llama", "smolvlm"))]
)
def test_an_update_reaches_the_server_and_no_cache_outlives_it(vllm, parts, tmp_path, kind):
    from weblica.train.learner.gradients import TrainingExample

    made = parts(server := vllm(kind))
    options = tuple(made.encoder.encode_replies(["click 1", "click 2", "stop", "scroll up", "scroll down"]))
    requests = [made.request, replace(made.request, options=options)]

    async def drawn():
        samples = await asyncio.gather(*map(made.sampler.sample, requests))
        for sample, output in zip(samples, made.learner.forward(samples), strict=True):
            assert [sample.logprobs[place] for place in sample.loss_positions] == pytest.approx(
                output.logprobs, abs=1e-4
            )
        assert samples[1].reply in options
        return samples

    async def check():
        async with made.sampler:
            rounds = [await drawn()]
            for version in (0, 1):  # a warm start changes the weights, and not the version
                made.learner.step([TrainingExample(sample, imitate=True) for sample in rounds[0]], 1, 1e-3)
                await made.sampler.update_weights(made.network, version)
                rounds.append(await drawn())
                assert len(server.adapters) == len(list((tmp_path / "adapters").iterdir())) == 1
        return rounds

    for samples in zip(*run_blocking(check()), strict=True):
        assert [sample.version for sample in samples] == [0, 0, 1]
        assert len({round(sample.logprobs[sample.loss_positions[0]], 3) for sample in samples}) == 3
    assert not server.adapters and not (tmp_path / "adapters").exists()


def test_a_reply_under_way_keeps_its_adapter(vllm, parts):
    made, held = parts(server := vllm()), [True]

    async def hold(_):
        while held:
            await asyncio.sleep(0.01)

    async def check():
        async with made.sampler:
            server.before = hold
            slow = asyncio.ensure_future(made.sampler.sample(made.request))
            for version in (1, 2):
                await made.sampler.update_weights(made.network, version)
            assert len(server.adapters) == 2
            held.clear()
            return (await slow).version, (await made.sampler.sample(made.request)).version

    assert run_blocking(check()) == (0, 2)


def test_a_failed_call_is_tried_again_and_a_broken_reply_is_never_a_sample(vllm, parts):
    made = parts(server := vllm())

    def reply(ending, token):
        choice = {"finish_reason": ending, "logprobs": {"content": [{"token_id": token, "logprob": -1.0}]}}
        return {"prompt_token_ids": made.request.prompt.ids, "choices": [choice]}

    answers = [error(503, "busy"), None, reply("abort", 50), reply("stop", made.network.banned_ids[0]), {"choices": []}]

    async def answer(_):
        return answers.pop(0)

    async def check():
        async with made.sampler:
            server.before = answer
            assert (await made.sampler.sample(made.request)).reply
            for kind, words in ((CallFailed, "broke a reply off"), (WeblicaError, "banned"), (CallFailed, "no token")):
                with pytest.raises(kind, match=words):
                    await made.sampler.sample(made.request)

    run_blocking(check())


def test_a_run_trains_through_the_server(vllm, tmp_path):
    server, run = vllm(), TrainingFolder(tmp_path / "run")
    small = [
        "steps=3",
        "algorithm.groups=4",
        "algorithm.staleness=0",
        "evaluation.limit=2",
        "learner.learning_rate=0.02",
    ]
    done = invoke(*training(server, run.path, *small), "--json")
    assert done.exit_code == 0 and json.loads(done.stdout)["steps"] == 3, done.output
    steps = [row for row in run.rows() if row["kind"] == "step"]
    assert len(steps) == 3 and all(row["gradient_norm"] > 0 and row["gap"] < 1e-4 for row in steps)
    assert server.loads > 3 and not server.adapters and not (run.path / "adapters").exists()


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ("learner.lora_rank=0", "not full weights. Set learner.lora_rank"),
        ("sampler.top_k=5", "Set sampler.top_k to 0"),
        ("sampler.temperature=3", "from 0.01 to 2"),
    ],
)
def test_settings_that_vllm_cannot_serve_are_refused(vllm, tmp_path, change, remedy):
    assert remedy in refusal(2, *training(server := vllm(), tmp_path / "run", change))
    assert not server.requests and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda server: setattr(server, "logprobs_mode", "raw_logprobs"), "before its bans and its temperature"),
        (lambda server: setattr(server, "max_model_len", 100), "takes 100 tokens"),
        (lambda server: setattr(server, "name", "other/model"), "has 'other/model'"),
        (
            lambda server: setattr(server, "pixels", {"size": {"shortest_edge": 64, "longest_edge": 256}}),
            "reads other tokens",
        ),
        (lambda server: server.routes.pop("/v1/load_lora_adapter"), "answered 404"),
        (lambda server: server.routes.pop("/inference/v1/generate"), "answered 404"),
        (lambda server: server.stop(), "Cannot reach"),
    ],
)
def test_a_server_that_was_started_wrongly_is_refused_with_the_right_command(vllm, spoil, cause):
    from weblica.train.models.load import find_model, load_encoder
    from weblica.train.sampling.vllm import require_vllm

    server = vllm("qwen3_vl")
    settings = validate_settings({"model": server.name, "sampler.url": server.url, "agent.context": 1024})
    encoder = load_encoder(spec := find_model(server.name))
    run_blocking(require_vllm(spec, encoder, settings))
    spoil(server)
    with pytest.raises(WeblicaError, match=f"{cause}.*\nThis run needs: VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 vllm serve"):
        run_blocking(require_vllm(spec, encoder, settings))


def test_an_adapter_that_the_server_cannot_load_stops_the_run_before_any_episode(vllm, tmp_path):
    server = vllm()
    assert "greater than max_lora_rank" in refusal(1, *training(server, tmp_path / "run", "learner.lora_rank=32"))
    assert {path.name for path in (tmp_path / "run").iterdir()} <= {".lock"}
