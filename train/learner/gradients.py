"""The learner's passes through the model: log-probabilities, values and gradients. It keeps nothing between calls."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from peft.helpers import disable_input_dtype_casting
from torch import Tensor

from weblica.core.errors import WeblicaError
from weblica.train.algorithms.batch import Floats, ForwardOutput, TrainingExample
from weblica.train.algorithms.losses import clipped_loss, kl_penalty, likelihood_loss
from weblica.train.config import Settings
from weblica.train.learner.packing import pack_into_trees, pad_into_rows
from weblica.train.models.network import Network
from weblica.train.samples import Sample


class Gradients:
    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self._settings = network, settings
        self.value_head = torch.nn.Linear(network.decoder.config.hidden_size, 1, device=network.device)
        torch.nn.init.zeros_(self.value_head.weight)
        torch.nn.init.zeros_(self.value_head.bias)
        self._on_cuda = network.device.type == "cuda"
        self.pack = pad_into_rows if self._on_cuda else pack_into_trees
        network.checkpointing = settings.learner.checkpointing
        if settings.learner.compile and self._on_cuda:
            network.layers = network.compile_layers(dynamic=True)

    @property
    def parameters(self) -> list[Tensor]:
        return [*self.network.trainable_parameters.values(), *self.value_head.parameters()]

    @torch.no_grad()
    def forward(self, samples: Sequence[Sample]) -> list[ForwardOutput]:
        found: dict[int, ForwardOutput] = {}
        with _within_memory():
            for numbers, logprobs, values, _ in self._passes(samples):
                each = torch.split(logprobs, [len(samples[number].loss_positions) for number in numbers])
                found |= {
                    n: ForwardOutput(one.tolist(), v) for n, one, v in zip(numbers, each, values.tolist(), strict=True)
                }
        return [found[number] for number in range(len(samples))]

    def accumulate(self, examples: Sequence[TrainingExample], scale: float) -> Counter[str]:
        """Adds the gradient of `scale` times the summed loss, which does not depend on how the lessons are split."""
        sums = Counter[str]()
        with _within_memory():
            for numbers, logprobs, values, computed in self._passes([example.sample for example in examples]):
                loss, metrics = self._loss([examples[number] for number in numbers], logprobs, values)
                (scale * loss).backward()  # type: ignore[no-untyped-call]
                sums.update({name: float(value) for name, value in metrics.items()}, computed=computed)
                sums.update({"loss": scale * loss.item()})
        return sums

    def _loss(
        self, examples: list[TrainingExample], logp: Tensor, values: Tensor
    ) -> tuple[Tensor, dict[str, Tensor | float]]:
        algorithm, now, first = self._settings.algorithm, logp.detach(), examples[0]
        places = [(example, place) for example in examples for place in example.sample.loss_positions]
        advantage = logp.new_tensor([example.advantage for example, _ in places])
        metrics: dict[str, Tensor | float] = {"tokens": len(places), "surprise": -now.sum()}
        if first.imitate:
            loss = likelihood_loss(logp, advantage).sum()
        else:
            proximal = (
                now
                if first.proximal_logprobs is None
                else _joined(logp, [example.proximal_logprobs for example in examples])
            )
            drawn = logp.new_tensor([example.sample.logprobs[place] for example, place in places])
            limits = algorithm.clip, algorithm.dual_clip, algorithm.weight_cap
            loss = clipped_loss(logp, proximal, drawn if first.off_policy else proximal, advantage, *limits).sum()
            metrics["gap"] = (proximal - drawn).abs().sum()
            metrics["clipped"] = (((now - proximal).exp() - 1).abs() > algorithm.clip).sum()
        if first.ref_logprobs is not None:
            divergence = kl_penalty(logp, _joined(logp, [example.ref_logprobs for example in examples])).sum()
            loss, metrics["kl"] = loss + algorithm.kl * divergence, divergence.detach()
        if first.value_target is not None:
            error = (values - values.new_tensor([example.value_target for example in examples])).square().sum()
            loss, metrics["value_error"] = loss + algorithm.value_weight * error, error.detach()
        return loss, metrics

    def _passes(self, samples: Sequence[Sample]) -> Iterator[tuple[list[int], Tensor, Tensor, int]]:
        """Of each: its samples' numbers, their decided tokens' log-probabilities, their values, and its size."""
        network = self.network
        for laid in self.pack(network, samples, self._settings.learner.pass_tokens):
            starts = {number: len(samples[number].prompt.ids) - 1 for number in laid.places}
            reads = [(n, place) for n in laid.places for place in samples[n].loss_positions]
            with disable_input_dtype_casting(network.model):  # it lasts for the backward pass, which may recompute
                with torch.autocast(network.device.type, torch.bfloat16, enabled=self._on_cuda):
                    hidden = network.hidden_states(laid.rows, laid.positions, laid.mask).flatten(0, 1)
                    before = hidden[[laid.places[n][starts[n] + place] for n, place in reads]]
                    logprobs = self._logprobs(before, [(samples[n], place) for n, place in reads])
                last = hidden[[laid.places[number][start] for number, start in starts.items()]].float()
                values = self.value_head(torch.nn.functional.normalize(last))[:, 0]
                yield list(laid.places), logprobs, values, len(hidden)

    def _logprobs(self, hidden: Tensor, reads: list[tuple[Sample, int]]) -> Tensor:
        """Logits are taken for the reply only, and over the same tokens as when it was drawn."""
        found, temperature = hidden.sum(-1).float() * 0, self._settings.sampler.temperature
        for is_choice in (False, True):
            if not (rows := [row for row, (sample, _) in enumerate(reads) if bool(sample.allowed) == is_choice]):
                continue
            tokens = [reads[row][0].reply[reads[row][1]] for row in rows]
            if is_choice:
                allowed = [reads[row][0].allowed[reads[row][1]] for row in rows]
                logits = self.network.logits_among(hidden[rows], allowed)
                tokens = [among.index(token) for among, token in zip(allowed, tokens, strict=True)]
            else:
                logits = self.network.logits(hidden[rows])
            found[rows] = (logits / temperature).log_softmax(-1)[range(len(rows)), tokens]
        return found


def _joined(like: Tensor, parts: list[Floats | None]) -> Tensor:
    return like.new_tensor([number for part in parts for number in part or ()])


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise WeblicaError(
            "The learner ran out of memory. Lower learner.pass_tokens, or set learner.checkpointing, and go on."
        ) from None
