"""The learner and the sampler in this process, on tiny random models, against the models' own forward pass."""

import asyncio
import math
import random
from collections import Counter
from dataclasses import replace
from functools import cache
from importlib import import_module

import pytest
from hypothesis import given, settings, strategies as st
from pytest import approx

from tests.support import tiny_models
from weblica.agent.policy import Decision, Past, View
from weblica.core.actions import Scroll
from weblica.core.errors import InputError, WeblicaError
from weblica.core.observation import Observation
from weblica.env.blocking import run_blocking
from weblica.llm import CallFailed
from weblica.train.algorithms.batch import TrainingExample
from weblica.train.config import AgentSettings
from weblica.train.samples import Prompt, Sample, SampleRequest, constrained_sample

FAMILIES = ["llama", "qwen3_vl", "smolvlm"]
seeded = settings(max_examples=3, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def kit():
    return import_module("tests.train.rig")


@pytest.fixture(scope="module")
def rigs(kit, tmp_path_factory):
    """By family. A test that changes the weights makes its own."""
    return cache(lambda family: kit.Rig(getattr(tiny_models, family)(tmp_path_factory.mktemp(family))))


@pytest.fixture
def learner(kit, rigs):
    def make(**tables):
        from weblica.train.learner.learner import Learner

        rig = kit.Rig(rigs("llama").settings.model, **tables)
        return rig, Learner(rig.network, rig.settings)

    return make


def test_the_losses_give_the_values_worked_by_hand():
    import torch

    from weblica.train.algorithms.losses import clipped_loss, kl_penalty, likelihood_loss

    rho, advantage = torch.tensor([(1.5, 1), (0.5, 1), (0.5, -1), (1.5, -1), (5, -1)]).T
    assert clipped_loss(rho.log(), 0 * rho, 0 * rho, advantage).tolist() == approx([-1.2, -0.5, 0.8, 1.5, 3])
    columns = torch.tensor([(-0.8, -1, -1.2, 1), (-1, -1, -1 - math.log(5.1), 1)]).T
    assert clipped_loss(*columns).tolist() == approx([-1.4657, 0], abs=1e-4), "a weight over 5 drops its token"
    returns = torch.tensor([0.81, 0.9, 1, 1, -0.09, -0.1])
    assert float(likelihood_loss(torch.full((6,), -0.5), returns).sum() / 3) == approx(0.5867, abs=1e-4)
    assert kl_penalty(torch.zeros(2), torch.tensor([0.0, 1.0])).tolist() == approx([0, math.e - 2])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("burst", "sampling"), [(1, {}), (8, {"temperature": 0.7, "top_k": 3}), (8, {"temperature": 1.5, "top_p": 0.5})]
)
def test_t3_sampler_learner_and_the_models_own_pass_agree(kit, rigs, family, burst, sampling):
    """The own pass has the token types, the rope index and DeepStack, whose loss is otherwise silent."""
    from weblica.train.learner.packing import pack_into_trees, pad_into_rows

    rig, temperature = rigs(family), sampling.get("temperature", 1.0)
    samples = kit.drawn(rig.engine(burst, **sampling), rig.requests(3, 8, temperature))
    assert {len(sample.prompt.images) for sample in samples} == ({0} if family == "llama" else {0, 1, 2})
    for sample in samples:
        assert sample.logprobs == approx(rig.plain_logprobs(sample, temperature), abs=1e-4)
    gradients = rig.gradients(sampler=sampling)
    for gradients.pack in (pack_into_trees, pad_into_rows):
        for sample, output in zip(samples, gradients.forward(samples), strict=True):
            assert output.logprobs == approx(kit.loss_positions(sample), abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_the_pictures_and_the_adapter_matter_enough_for_that_to_tell(rigs, family):
    rig = rigs(family)
    one, other = (Sample(rig.prompt("open", picture), (100, 101)) for picture in (0, 1))
    assert one.prompt.ids == other.prompt.ids
    with rig.network.model.disable_adapter():
        bare = rig.plain_logprobs(one)
    assert rig.plain_logprobs(one) not in (approx(bare, abs=0.01), approx(rig.plain_logprobs(other), abs=0.01))


def test_a_call_between_two_decode_steps_disturbs_nothing(kit, rigs):
    """The model keeps `rope_deltas` from its last call."""
    rig = rigs("qwen3_vl")
    engine, requests, other = rig.engine(), rig.requests(3, 3), Sample(rig.prompt(0, "and", 2), (100,))

    def disturb():
        rig.plain(other)
        engine.network.model.get_base_model().model.rope_deltas = rig.network.model.get_base_model().model.rope_deltas

    assert kit.drawn(engine, requests, disturb) == kit.drawn(rig.engine(), requests)


def test_a_twin_in_bf16_keeps_the_rotary_frequencies_and_the_adapter_apart(kit, rigs):
    import torch

    network = rigs("qwen3_vl").network
    sampler_network = network.inference_copy(kit.CPU, torch.bfloat16)
    assert (
        sampler_network.dtype == torch.bfloat16
        and sampler_network.trainable_parameters.keys() == network.trainable_parameters.keys()
    )
    assert torch.equal(sampler_network.decoder.rotary_emb.inv_freq, network.decoder.rotary_emb.inv_freq)
    pairs = zip(
        network.model.parameters(), network.inference_copy(kit.CPU, torch.float32).model.parameters(), strict=True
    )
    assert all((own.data_ptr() != twins.data_ptr()) == own.requires_grad for own, twins in pairs)


@pytest.mark.parametrize(
    ("temperature", "limits", "expected"),
    [
        (1, {}, [0.1, 0, 0.5, 0.4]),
        (0.5, {}, [1 / 42, 0, 25 / 42, 16 / 42]),
        (1, {"top_k": 2}, [0, 0, 5 / 9, 4 / 9]),
        (1, {"top_p": 0.6}, [0, 0, 5 / 9, 4 / 9]),
        (1, {"top_p": 0.4}, [0, 0, 1, 0]),
        (0, {}, [0, 0, 1, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_they_should_be(temperature, limits, expected):
    import torch

    from weblica.train.sampling.local import sample_tokens

    logits, noise = torch.tensor([0.1, 0, 0.5, 0.4]).log().expand(1000, -1), torch.linspace(0, 1, 1000)
    drawn, _ = sample_tokens(logits, torch.full((1000,), float(temperature)), noise, **limits)
    assert (drawn.bincount(minlength=4) / 1000).tolist() == approx(expected, abs=0.002) and 1 not in drawn


@seeded
@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([1, 8]))
def test_reusing_the_slots_never_changes_a_log_probability(kit, rigs, seed, slots, burst):
    rig = rigs("qwen3_vl")
    engine, requests = rig.engine(burst, batch=slots + 1), rig.requests(seed, 6)
    samples = kit.drawn(engine, requests)
    going_on = [
        replace(request, prompt=Prompt(sample.prompt.ids + sample.reply + (100,), sample.prompt.images))
        for request, sample in zip(requests, samples, strict=True)
    ]
    for sample in samples + kit.drawn(engine, going_on[::-1]):
        assert sample.logprobs == approx(rig.plain_logprobs(sample), abs=1e-4)


def test_a_shared_prompt_is_read_once(kit, rigs):
    engine, prompt = rigs("qwen3_vl").engine(), rigs("qwen3_vl").prompt("open", 0)
    kit.drawn(engine, [SampleRequest(prompt, seed, 1, 5) for seed in range(4)])
    assert engine.kv_cache.tokens_prefilled == len(prompt.ids) + 3


def test_a_reply_may_fill_the_context_beside_idle_slots(kit, rigs):
    rig = rigs("llama")
    requests = [SampleRequest(Prompt((100,) * length), 0, 1, 10) for length in (390, 3, 390)]
    for sample in kit.drawn(rig.engine(8), requests):
        assert sample.logprobs == approx(rig.plain_logprobs(sample), abs=1e-4)


@seeded
@given(st.integers(0, 1000), st.integers(1, 400), st.integers(0, 6), st.booleans())
def test_t7_the_gradient_does_not_depend_on_how_the_batch_is_split(kit, rigs, seed, tokens, cut, checkpointing):
    from weblica.train.learner.packing import pack_into_trees, pad_into_rows

    rig = rigs("qwen3_vl")
    examples = rig.examples(seed)
    alone = kit.gradient(rig.gradients(), *([example] for example in examples))
    gradients = rig.gradients(learner={"pass_tokens": tokens, "checkpointing": checkpointing})
    for gradients.pack in (pack_into_trees, pad_into_rows):
        assert kit.distance(kit.gradient(gradients, examples[:cut], examples[cut:]), alone) < 1e-4


def test_t7_a_batch_with_nothing_to_learn_has_a_zero_gradient(kit, learner):
    rig, trainer = learner()
    forced = replace(constrained_sample(rig.prompt("open"), ((100, 101),), (100, 101)), logprobs=(0, 0))
    before = rig.network.weights()
    for examples in ([TrainingExample(forced)], [TrainingExample(example.sample, 0) for example in rig.examples(0, 2)]):
        metrics = trainer.update(examples, 1, 0)
        assert metrics["loss"] == metrics["gradient_norm"] == 0 and all(map(math.isfinite, metrics.values()))
    assert trainer.update([], 1, 0) == {}
    assert all(weight.equal(before[name]) for name, weight in rig.network.weights().items())


def test_t2_the_loss_covers_the_sampled_ids_even_where_their_text_is_spelled_otherwise(rigs):
    rig = rigs("llama")
    letters = tuple(rig.encoder.tokenizer.convert_tokens_to_ids(list("scroll")))
    assert rig.encoder.encode_replies([rig.encoder.decode(letters)])[0][:-1] != letters
    sample = Sample(rig.prompt("open the page"), letters)
    sums = rig.gradients().accumulate([TrainingExample(sample, imitate=True)], 1)
    assert (sums["tokens"], sums["loss"]) == (6, approx(-sum(rig.plain_logprobs(sample)), abs=1e-3))


def test_an_update_follows_the_advantages_and_logs_the_gap(kit, learner):
    rig, trainer = learner(learner={"learning_rate": 1e-3, "epochs": 3}, algorithm={"kl": 0.1})
    samples = [example.sample for example in rig.examples(3, 2)]
    stale = [replace(sample, logprobs=tuple(logp - 0.25 for logp in sample.logprobs)) for sample in samples]
    metrics = trainer.update([TrainingExample(stale[0], 1), TrainingExample(stale[1], -1)], 1, 0)
    assert metrics["gap"] == approx(0.25, abs=1e-4) and metrics["kl"] > 0 and metrics["clipped"] > 0
    good, bad = (sum(rig.plain_logprobs(sample)) - sum(sample.logprobs) for sample in samples)
    assert good > 0 > bad


def test_the_critic_learns_at_any_learning_rate_of_the_policy(learner):
    rig, trainer = learner(learner={"learning_rate": 1e-6, "epochs": 30})
    [example] = rig.examples(0, 1)
    trainer.update([replace(example, advantage=0, value_target=0.8)], 1, 0)
    assert trainer.forward([example.sample])[0].value == approx(0.8, abs=0.25)


def test_the_learning_rate_warms_up_and_falls(learner):
    rig, trainer = learner(steps=4, learner={"learning_rate": 0.01, "warmup": 1, "schedule": "cosine"})
    rates = [trainer.update(rig.examples(0, 1), 1, step)["learning_rate"] for step in range(3)]
    assert rates == approx([0.005, 0.00854, 0.005], abs=1e-5)


def test_t5_a_refresh_reaches_the_sampler_and_no_reply_spans_two_versions(kit, rigs):
    rig, old = kit.Rig(rigs("qwen3_vl").settings.model), rigs("qwen3_vl")
    requests = [SampleRequest(rig.prompt("open", 0), seed, 1, 12) for seed in range(4)]

    async def around_a_refresh():
        async with rig.sampler() as sampler:
            asked = [asyncio.ensure_future(sampler.sample(request)) for request in requests]
            while not sampler.engine.kv_cache.tokens_prefilled:
                await asyncio.sleep(0)
            rig.shake(1)
            await sampler.update_weights(rig.network, 1)
            return await asyncio.gather(*asked, sampler.sample(requests[0]))

    samples = run_blocking(around_a_refresh())
    assert (samples[0].version, samples[-1].version) == (0, 1) and samples[0].logprobs != samples[-1].logprobs
    for sample in samples:
        assert sample.logprobs == approx((old, rig)[sample.version].plain_logprobs(sample), abs=1e-4)


def test_t4_a_sampler_that_fails_tells_every_episode_and_one_that_gives_up_harms_none(rigs):
    import torch

    def exhausted(*_, **__):
        raise torch.OutOfMemoryError

    async def run(requests):
        async with rigs("llama").sampler() as sampler:
            first, *rest = (asyncio.ensure_future(sampler.sample(request)) for request in requests)
            await asyncio.sleep(0)
            first.cancel()
            assert all(await asyncio.gather(*rest))
            sampler.engine.network.layers = [exhausted]
            return await asyncio.gather(*map(sampler.sample, requests), return_exceptions=True)

    errors = run_blocking(run(rigs("llama").requests(0, 4)))
    assert all(isinstance(error, WeblicaError) and "sampler.batch" in str(error) for error in errors)


def browsing(kit, steps, instruction="Open it"):
    seen = [Observation(kit.picture(step), "http://shop.test/", "Shop", "", marks=()) for step in range(steps + 1)]
    return View(instruction, seen[-1], [Past(one, Decision((Scroll(),), "scroll"), None) for one in seen[:-1]], 5, 0)


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_t1_a_long_episode_loses_whole_steps_with_their_pictures(kit, rigs, family):
    from weblica.train.agent import Renderer

    rig, view = rigs(family), browsing(kit, 4)
    context, shown = 10_000, []
    with pytest.raises(CallFailed, match="agent.context"):
        while True:
            prompt = Renderer(rig.encoder, AgentSettings(context=context, max_tokens=1)).prompt(view)
            assert prompt.ids.count(rig.encoder.vision.image_token_id) == sum(
                image.num_tokens for image in prompt.images
            )
            assert prompt.images[-1].png == view.observation.screenshot
            context, shown = len(prompt.ids), [*shown, len(prompt.images)]
    assert shown == [5, 3, 2, 1]


def test_t1_a_sample_whose_placeholders_miss_its_features_fails_alone(rigs):
    from weblica.train.models.network import BadSample

    rig = rigs("qwen3_vl")
    good = SampleRequest(rig.prompt("open", 0), 0, 1, 2)
    bad = replace(good, prompt=Prompt((*good.prompt.ids, rig.encoder.vision.image_token_id), good.prompt.images))

    async def both():
        async with rig.sampler() as sampler:
            return await asyncio.gather(sampler.sample(bad), sampler.sample(good), return_exceptions=True)

    assert list(map(type, run_blocking(both()))) == [BadSample, Sample]


@pytest.mark.parametrize("family", FAMILIES)
def test_t6_a_reserved_token_is_neither_sampled_nor_spelled_by_text(kit, rigs, family):
    rig = rigs(family)
    tokenizer, reserved = rig.encoder.tokenizer, [tiny_models.IMAGE, tiny_models.START, *tiny_models.AROUND_IMAGES]
    marks = tokenizer.convert_tokens_to_ids([*reserved, tiny_models.END])
    hostile, plain = rig.prompt("".join([*reserved, tiny_models.END, "\ud800"]), 0), rig.prompt("open", 0)
    assert [token for token in hostile.ids if token in marks] == [token for token in plain.ids if token in marks]
    samples = kit.drawn(rig.engine(8), [SampleRequest(hostile, seed, 100, 80) for seed in range(8)])
    seen = Counter(token for sample in samples for token in sample.reply)
    assert len(seen) > 150, "no top-k applies unless it is asked for"
    assert not seen.keys() & marks[:-1] and max(seen) < len(tokenizer)


def test_the_cache_of_image_features_is_bounded():
    import torch

    from weblica.train.models.vision import FeatureCache

    features, computed = FeatureCache(80), []
    for key in "abacab":
        features.get(key, lambda key=key: computed.append(key) or torch.zeros(10))
    assert (computed, features.tensors.currsize) == (list("abcb"), 80)


@pytest.mark.long
def test_compiled_layers_give_the_same_and_new_lengths_compile_nothing(kit, rigs):
    """The CUDA path, but for the graph and the kernels. Both halves compile at once, on threads of their own."""
    from concurrent.futures import ThreadPoolExecutor

    from torch._dynamo.utils import counters

    from weblica.train.learner.packing import pad_into_rows
    from weblica.train.sampling.local import Engine

    plain, rig = rigs("qwen3_vl"), kit.Rig(rigs("qwen3_vl").settings.model)
    sampler_network = rig.network.inference_copy(kit.CPU, rig.network.dtype)
    sampler_network.layers, writing = (
        sampler_network.compile_layers(True, "eager"),
        sampler_network.compile_layers(False, "eager"),
    )
    engine = Engine(sampler_network, writing, rig.encoder.eos_token_ids, rig.settings.sampler, 400, 8)
    engine.decoder._graphs = {408: lambda: engine.decoder._step(4, 408)}
    gradients = rig.gradients(learner={"checkpointing": True, "pass_tokens": 300})
    gradients.pack, rig.network.layers = pad_into_rows, rig.network.compile_layers(True, "eager")

    def learn(examples):
        gradients.forward([example.sample for example in examples])
        return kit.gradient(gradients, examples)

    graphs = []
    with ThreadPoolExecutor(1) as sampling, ThreadPoolExecutor(1) as learning:
        for seed in random.Random(0).sample(range(100), 8):
            examples = plain.examples(seed, 10)
            samples, found = (
                sampling.submit(kit.drawn, engine, rig.requests(seed, 10)),
                learning.submit(learn, examples),
            )
            assert kit.distance(found.result(), kit.gradient(plain.gradients(), examples)) < 1e-4
            for sample in samples.result():
                assert sample.logprobs == approx(plain.plain_logprobs(sample), abs=1e-4)
            graphs.append(counters["stats"]["unique_graphs"])
    assert 0 < graphs[3] == graphs[-1], graphs
    assert not any("recompile" in reason for reason in counters["unimplemented"])


def test_a_model_of_another_kind_is_refused(rigs, tmp_path):
    import transformers

    from weblica.train.models.load import find_model, patch_and_verify

    transformers.MistralConfig(sliding_window=64).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="mistral model.*Llama"):
        find_model(str(tmp_path))
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    scaled = transformers.GraniteForCausalLM(transformers.GraniteConfig(**shape, vocab_size=64, logits_scaling=8))
    with pytest.raises(InputError, match="granite model"):
        patch_and_verify(scaled, "scaled")
