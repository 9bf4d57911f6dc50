"""A learner and a sampler on one tiny model, and the model's own forward pass to hold them against.

It imports torch, so tests get it through a fixture, and only the pytest workers that run them pay for that.
"""

import io
import random
from dataclasses import replace

import PIL.Image
import torch

from weblica.agent.prompt import ChatMessage
from weblica.train.algorithms.batch import TrainingExample
from weblica.train.config import flattened, validate_settings
from weblica.train.learner.gradients import Gradients
from weblica.train.models.load import find_model, load_encoder, load_network
from weblica.train.samples import Sample, SampleRequest
from weblica.train.sampling.local import Engine, LocalSampler, PendingReply

CPU = torch.device("cpu")
LABELS = ["stop", "scroll down", "scroll up", "scroll up and down", "back"]


def picture(seed, size=(48, 32)):
    pixels = random.Random(seed).randbytes(3 * size[0] * size[1])
    PIL.Image.frombytes("RGB", size, pixels).save(png := io.BytesIO(), "png")
    return png.getvalue()


PICTURES = [picture(0), picture(1), picture(2, (16, 56))]


class Rig:
    def __init__(self, folder, **tables):
        usual = {"model": str(folder), "sampler.batch": 4, "agent.context": 400, "agent.max_tokens": 12}
        self.settings, self.spec = validate_settings(usual | flattened(tables)), find_model(str(folder))
        self.encoder = load_encoder(self.spec)
        self.network = load_network(self.spec, self.encoder, CPU, self.settings.learner)
        self.shake(0)

    def shake(self, seed):
        """Peft starts lora_B at zero, which would hide a broken adapter."""
        rng = torch.Generator().manual_seed(seed)
        for weight in self.network.trainable_parameters.values():
            weight.data.normal_(0, 0.1, generator=rng)

    def changed(self, **tables):
        return validate_settings(flattened(self.settings.model_dump()) | flattened(tables))

    def gradients(self, **tables):
        return Gradients(self.network, self.changed(**tables))

    def engine(self, burst=1, **sampler):
        sampler_network = self.network.inference_copy(CPU, torch.float32)
        return Engine(
            sampler_network,
            sampler_network.layers,
            self.encoder.eos_token_ids,
            self.changed(sampler=sampler).sampler,
            400,
            burst,
        )

    def sampler(self):
        sampler_network = self.network.inference_copy(CPU, torch.float32)
        return LocalSampler(
            sampler_network, self.encoder.eos_token_ids, self.changed(sampler={"batch": 2}).sampler, 400, False
        )

    def prompt(self, *parts):
        """A number stands for a picture."""
        shown = [PICTURES[part] if isinstance(part, int) and self.spec.has_vision else str(part) for part in parts]
        return self.encoder.encode_prompt([ChatMessage("user", tuple(shown))])

    def requests(self, seed, count=6, temperature=1.0):
        """Free and chosen, long and short, with beginnings in common, and with pictures that differ behind equal ids."""
        rng, options = random.Random(seed), tuple(self.encoder.encode_replies(LABELS))
        parts = [("open the", 0), ("open the", 1), ("open the", 0, "page", 2), ("open",), (2, "x" * 140)]
        prompts = [self.prompt(*rng.choice(parts), rng.choice(["", " go", " go on"])) for _ in range(count)]
        return [
            SampleRequest(prompt, rng.getrandbits(31), temperature, rng.randint(1, 12), options * (place % 2))
            for place, prompt in enumerate(prompts)
        ]

    @torch.no_grad()
    def plain(self, sample, temperature=1.0):
        """[reply, vocabulary]: log-probabilities by transformers and peft alone, with the model's own attention."""
        ids, inputs = torch.tensor([sample.prompt.ids + sample.reply]), {}
        if images := [PIL.Image.open(io.BytesIO(image.png)) for image in sample.prompt.images]:
            processor = self.encoder.vision.processor
            if self.spec.config.model_type == "qwen3_vl":
                inputs = dict(processor(images=images, return_tensors="pt"))
                inputs["mm_token_type_ids"] = (ids == self.encoder.vision.image_token_id).int()
            else:
                inputs = dict(processor(images=[images], do_image_splitting=False, return_tensors="pt"))
        config = self.network.decoder.config
        ours, config._attn_implementation = config._attn_implementation, "eager"
        logits = self.network.model(input_ids=ids, **inputs, use_cache=False).logits[0, len(sample.prompt.ids) - 1 : -1]
        config._attn_implementation = ours
        logits[:, self.network.banned_ids] = -torch.inf
        for row, allowed in zip(logits, sample.allowed, strict=False):
            row[[token for token in range(len(row)) if token not in allowed]] = -torch.inf
        return (logits / temperature).log_softmax(-1)

    def plain_logprobs(self, sample, temperature=1.0):
        return self.plain(sample, temperature)[range(len(sample.reply)), sample.reply].tolist()

    def examples(self, seed, count=6):
        rng, samples = random.Random(seed), drawn(self.engine(), self.requests(seed, count))
        return [TrainingExample(sample, rng.uniform(-1, 1), value_target=rng.random()) for sample in samples]


def drawn(engine, requests, between=lambda: None):
    """One request joins in each round that has room, while the others are under way."""
    pending_replies = [PendingReply(request, random.Random(request.seed)) for request in requests]
    waiting, running = pending_replies[2:], pending_replies[:2]
    while running:
        engine.step(running)
        between()
        running = [pending for pending in running if not pending.done]
        if waiting and len(running) < len(engine.kv_cache.tokens):
            running.append(waiting.pop(0))
    return [
        Sample(pending.request.prompt, tuple(pending.reply), tuple(pending.logprobs), 0, tuple(pending.allowed))
        for pending in pending_replies
    ]


def loss_positions(sample):
    return [sample.logprobs[place] for place in sample.loss_positions]


def gradient(gradients, *batches, data_parallel=None):
    """As one vector, summed over the batches."""
    for weight in gradients.parameters:
        weight.grad = None
    for examples in batches:
        (data_parallel or gradients).accumulate(examples, 0.1)
    parts = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in gradients.parameters]
    return torch.cat([part.flatten() for part in parts])


def distance(one, other):
    """As a share of the second's length."""
    return float((one - other).norm() / other.norm())


def parallel_calls(rig):
    """The last has fewer examples than there are processes."""
    examples = rig.examples(0, 5)
    return [examples, [replace(examples[0], value_target=None)]]


if __name__ == "__main__":  # under a launcher: MODEL RESULT
    import os
    import sys

    from weblica.train.learner.data_parallel import DataParallel

    rig = Rig(sys.argv[1])
    data_parallel = DataParallel(rig.gradients())
    if int(os.environ["RANK"]):
        rig.shake(1)  # it must get the first's weights
        data_parallel.run_worker()
    else:
        calls = parallel_calls(rig)
        outputs = [output.logprobs for output in data_parallel.forward([example.sample for example in calls[0]])]
        torch.save(
            (
                data_parallel.size,
                outputs,
                [gradient(data_parallel.gradients, call, data_parallel=data_parallel) for call in calls],
            ),
            sys.argv[2],
        )
        data_parallel.shutdown()
