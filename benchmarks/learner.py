"""The product's learner and sampler beside the usual recipe, on the shape of Qwen3-VL-8B with random weights.

A step is a 1280x704 screenshot (880 tokens), 600 tokens of text, of which the first 400 are shared, and a reply of 128.
The learner has seen its screenshots before, and the sampler has not. The usual recipe is handed its pixels on the
device, while the product starts from PNG files. It needs a card of 80 GB, and no browser or download.
"""

import argparse
import asyncio
import gc
import io
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

import PIL.Image
import torch
import transformers
from support.figures import give

from weblica.train.algorithms.batch import TrainingExample
from weblica.train.config import validate_settings
from weblica.train.learner.learner import Learner
from weblica.train.models.load import compute_dtype, find_device, make_trainable, patch_and_verify
from weblica.train.models.network import Network
from weblica.train.models.vision import QwenVision
from weblica.train.samples import Prompt, Sample, SampleRequest
from weblica.train.sampling.local import LocalSampler

IMAGE, FIRST_WORD, USUAL_PASS, RUNS = 3, 10, 4, 3
TEXT = {"num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288, "vocab_size": 151936}
TEXT |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
TEXT |= {"rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}}
VISION = {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "out_hidden_size": 4096}
VISION |= {"deepstack_visual_indexes": [8, 16, 24]}
TINY_TEXT = TEXT | {"num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 96, "vocab_size": 99}
TINY_TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2}
TINY_VISION = {"depth": 3, "hidden_size": 32, "intermediate_size": 48, "num_heads": 2, "out_hidden_size": 64}
TINY_VISION |= {"deepstack_visual_indexes": [0, 1, 2]}


@dataclass(frozen=True)
class Workload:
    """The sizes of a step, in tokens and pixels, and of the learner's and the sampler's batches."""

    shared: int = 400
    text: int = 600
    reply: int = 128
    screen: tuple[int, int] = (1280, 704)
    examples: int = 12
    batch: int = 64


class LearnerBench:
    """A model with random weights, random prompts for it, and a clock that waits for the device."""

    def __init__(self, tiny: bool) -> None:
        self.work = work = Workload(8, 20, 4, (96, 64), 4, 4) if tiny else Workload()
        self.device = find_device("cpu" if tiny else "cuda")
        self._rng = random.Random(0)
        context = max(work.text + work.screen[0] * work.screen[1] // 32**2 + work.reply, 64)
        flat = {"agent.context": context, "agent.max_tokens": work.reply, "sampler.batch": work.batch}
        self.settings = validate_settings(flat | {"model": "random", "learner.learning_rate": 0})
        text, vision = (TINY_TEXT, TINY_VISION) if tiny else (TEXT, VISION)
        config = transformers.Qwen3VLConfig(
            text_config=text, vision_config=vision, image_token_id=IMAGE, tie_word_embeddings=False
        )
        torch.manual_seed(0)
        with self.device:
            model = transformers.AutoModelForImageTextToText.from_config(config, dtype=compute_dtype(self.device))
        patch_and_verify(model, "The random model")
        model = make_trainable(model, self.settings.learner).eval()
        for weight in (weight for name, weight in model.named_parameters() if "lora_B" in name):
            torch.nn.init.normal_(weight, std=0.005)  # at peft's 0, a broken adapter would not show
        sizes = {"shortest_edge": 32**2, "longest_edge": 2**24}
        self._processor = transformers.Qwen2VLImageProcessorPil(patch_size=16, size=sizes)
        self._vision = QwenVision(config, self._processor, None)
        self._vocabulary = range(FIRST_WORD, text["vocab_size"])
        self.network = Network(model, self._vision, [IMAGE], self.settings.learner.image_cache_mb << 20)
        self._shared = self.words(work.shared)

    def words(self, count: int) -> tuple[int, ...]:
        return tuple(self._rng.choices(self._vocabulary, k=count))

    def prompt(self) -> Prompt:
        blocks = PIL.Image.frombytes("RGB", (40, 22), self._rng.randbytes(40 * 22 * 3))
        blocks.resize(self.work.screen, PIL.Image.Resampling.NEAREST).save(png := io.BytesIO(), "PNG")
        image, own = self._vision.image(png.getvalue()), self.words(self.work.text - self.work.shared)
        return Prompt((*self._shared, own[0], *self._vision.placeholder_ids(image), *own[1:]), (image,))

    def inputs(self, samples: list[Sample]) -> dict[str, torch.Tensor]:
        """The samples as the inputs of a transformers model."""
        ids = torch.tensor([sample.prompt.ids + sample.reply for sample in samples], device=self.device)
        screens = [PIL.Image.open(io.BytesIO(sample.prompt.images[0].png)) for sample in samples]
        pixels = self._processor(images=screens, return_tensors="pt").to(self.device, self.network.dtype)
        return {"input_ids": ids, "mm_token_type_ids": (ids == IMAGE).int(), **pixels}

    def now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def seconds(self, work: Callable[[], object]) -> float:
        """The median, after a first run that warms up and compiles."""
        times = []
        for _ in range(1 + RUNS):
            began = self.now()
            work()
            times.append(self.now() - began)
        return median(times[1:])

    @contextmanager
    def plain(self) -> Iterator[Any]:
        """The model as peft and transformers run it."""
        config = self.network.decoder.config
        ours, config._attn_implementation = config._attn_implementation, "sdpa"
        yield self.network.model
        config._attn_implementation = ours
        self.network.model.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()


def usual_learner(bench: LearnerBench, samples: list[Sample]) -> tuple[float, list[float]]:
    """Checkpointing, all logits, fp32 adapters, and the vision tower in every pass. Also its log-probabilities."""
    passes = [bench.inputs(samples[start : start + USUAL_PASS]) for start in range(0, len(samples), USUAL_PASS)]
    optimiser = torch.optim.AdamW(bench.network.trainable_parameters.values(), lr=0, fused=True)
    found = []

    def step() -> None:
        optimiser.zero_grad()
        found.clear()
        for inputs in passes:
            logits = model(**inputs, use_cache=False).logits[:, :-1].float()
            logits[..., IMAGE] = -torch.inf
            logprobs = logits.log_softmax(-1).gather(2, inputs["input_ids"][:, 1:, None])[:, -bench.work.reply :]
            (-logprobs.sum() / len(samples)).backward()
            found.append(logprobs.detach().flatten())
        optimiser.step()

    with bench.plain() as model:
        model.train().gradient_checkpointing_enable()
        seconds = bench.seconds(step)
        model.eval().gradient_checkpointing_disable()
        model.disable_input_require_grads()
    return len(samples) / seconds, torch.cat(found).tolist()


def usual_sampler(bench: LearnerBench) -> float:
    inputs = bench.inputs([Sample(bench.prompt(), ()) for _ in range(bench.work.batch)])
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    options = {"do_sample": True, "top_k": 0, "max_new_tokens": bench.work.reply, "suppress_tokens": [IMAGE]}
    with bench.plain() as model:
        return bench.work.batch / bench.seconds(lambda: model.generate(**inputs, **options, eos_token_id=None))


async def our_sampler(bench: LearnerBench) -> tuple[float, list[Sample]]:
    settings = bench.settings
    times = []
    sampler_network = bench.network.inference_copy(bench.device, compute_dtype(bench.device))
    async with LocalSampler(
        sampler_network, (), settings.sampler, settings.agent.context, settings.learner.compile
    ) as sampler:
        for version in range(1 + RUNS):
            requests = [SampleRequest(bench.prompt(), seed, 1, bench.work.reply) for seed in range(bench.work.batch)]
            await sampler.update_weights(bench.network, version)
            began = bench.now()
            samples = await asyncio.gather(*map(sampler.sample, requests))
            times.append(bench.now() - began)
    return bench.work.batch / median(times[1:]), samples


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="a toy model on the CPU, where both mismatches should be 0")
    if not (tiny := parser.parse_args(arguments).tiny) and not torch.cuda.is_available():
        parser.error("there is no CUDA card here. Give --tiny to run the same code on the CPU.")
    transformers.logging.set_verbosity_error()
    device = "A toy model on the CPU" if tiny else f"The Qwen3-VL-8B shape on {torch.cuda.get_device_name()}"
    bench = LearnerBench(tiny)
    usual_steps = usual_sampler(bench)
    steps, samples = asyncio.run(our_sampler(bench))
    method = f"{device}, {bench.work.batch} at once. Median of {RUNS}"
    give(
        "The sampler",
        f"{steps:.2f} steps/s",
        f"`generate`: {usual_steps:.2f}",
        f"{steps / usual_steps:.2f}",
        method=method,
    )
    gc.collect()
    samples = samples[: bench.work.examples]
    usual_rate, usual_logprobs = usual_learner(bench, samples)
    learner = Learner(bench.network, bench.settings)
    examples = [TrainingExample(sample) for sample in samples]
    rate = len(examples) / bench.seconds(lambda: learner.update(examples, 1 / len(examples), 0))
    ours = [logprob for output in learner.forward(samples) for logprob in output.logprobs]
    others = {"the sampler": [one for sample in samples for one in sample.logprobs], "plain peft": usual_logprobs}
    mismatches = {name: fmean(abs(a - b) for a, b in zip(ours, theirs, strict=True)) for name, theirs in others.items()}
    apart = ", ".join(f"{name} {mismatch:.4f}" for name, mismatch in mismatches.items())
    method = f"{device}, {len(examples)} samples. Mean log-probability mismatch with it: {apart}"
    give(
        "The learner",
        f"{rate:.2f} samples/s",
        f"plain peft: {usual_rate:.2f}",
        f"{rate / usual_rate:.2f}",
        method=method,
    )
    return mismatches


if __name__ == "__main__":
    main()
