"""The learner's forward and backward passes: log-probabilities, values, the loss and its gradient."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from peft.helpers import disable_input_dtype_casting
from torch import Tensor

from weblica.core.errors import WeblicaError
from weblica.train.algorithms.batch import ForwardOutput, TrainingExample
from weblica.train.algorithms.losses import clipped_loss, kl_penalty, likelihood_loss
from weblica.train.config import Settings
from weblica.train.learner.packing import pack_into_trees, pad_into_rows
from weblica.train.models.network import Network
from weblica.train.samples import Sample


@contextmanager
def _explain_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise WeblicaError(
            "The learner ran out of memory. Lower learner.pass_tokens, or set learner.checkpointing, and go on."
        ) from None


class Gradients:
    """Runs samples through the policy and the value head, in micro-batches. It keeps nothing between calls."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network = network
        self._settings = settings
        self.value_head = torch.nn.Linear(network.decoder.config.hidden_size, 1, device=network.device)
        torch.nn.init.zeros_(self.value_head.weight)
        torch.nn.init.zeros_(self.value_head.bias)
        self.pack = pad_into_rows if network.on_cuda else pack_into_trees
        network.checkpointing = settings.learner.checkpointing
        if settings.learner.compile and network.on_cuda:
            network.layers = network.compile_layers(dynamic=True)

    @property
    def parameters(self) -> list[Tensor]:
        return [*self.network.trainable_parameters.values(), *self.value_head.parameters()]

    @torch.no_grad()
    @_explain_out_of_memory()
    def forward(self, samples: Sequence[Sample]) -> list[ForwardOutput]:
        outputs: dict[int, ForwardOutput] = {}
        for indices, logp, values, _ in self._micro_batches(samples):
            by_sample = torch.split(logp, [len(samples[index].loss_positions) for index in indices])
            for index, logprobs, value in zip(indices, by_sample, values.tolist(), strict=True):
                outputs[index] = ForwardOutput(logprobs.tolist(), value)
        return [outputs[index] for index in range(len(samples))]

    @_explain_out_of_memory()
    def accumulate(self, examples: Sequence[TrainingExample], scale: float) -> Counter[str]:
        """Adds the gradient of `scale` times the summed loss, and returns the summed metrics.

        Nothing is averaged, so the gradient does not depend on how the examples are split.
        """
        sums = Counter[str]()
        for indices, logp, values, computed in self._micro_batches([example.sample for example in examples]):
            loss, metrics = self._loss([examples[index] for index in indices], logp, values)
            (scale * loss).backward()  # type: ignore[no-untyped-call]
            sums.update({name: float(value) for name, value in metrics.items()})
            sums.update({"loss": scale * loss.item(), "computed": computed})
        return sums

    def _loss(
        self, examples: list[TrainingExample], logp: Tensor, values: Tensor
    ) -> tuple[Tensor, dict[str, Tensor | float]]:
        """policy loss + algorithm.kl * KL + algorithm.value_weight * (V - target)^2, each summed.

        `logp` is [tokens] and `values` is [examples]. All the examples have the same terms. Among the metrics,
        "surprise" is the entropy estimate, and "gap" the log-probability mismatch of sampler and learner.
        """
        algorithm = self._settings.algorithm
        first = examples[0]
        tokens = [(example, position) for example in examples for position in example.sample.loss_positions]
        advantage = logp.new_tensor([example.advantage for example, _ in tokens])
        metrics: dict[str, Tensor | float] = {"tokens": len(tokens), "surprise": -logp.detach().sum()}
        if first.imitate:
            loss = likelihood_loss(logp, advantage).sum()
        else:
            stored = [example.proximal_logprobs for example in examples]
            proximal = logp.detach() if first.proximal_logprobs is None else _concatenated(logp, stored)
            sampled = logp.new_tensor([example.sample.logprobs[position] for example, position in tokens])
            behaviour = sampled if first.off_policy else proximal
            loss = clipped_loss(
                logp, proximal, behaviour, advantage, algorithm.clip, algorithm.dual_clip, algorithm.weight_cap
            ).sum()
            metrics["gap"] = (proximal - sampled).abs().sum()
            metrics["clipped"] = (((logp.detach() - proximal).exp() - 1).abs() > algorithm.clip).sum()
        if first.ref_logprobs is not None:
            kl = kl_penalty(logp, _concatenated(logp, [example.ref_logprobs for example in examples])).sum()
            loss = loss + algorithm.kl * kl
            metrics["kl"] = kl.detach()
        if first.value_target is not None:
            value_loss = (values - values.new_tensor([example.value_target for example in examples])).square().sum()
            loss = loss + algorithm.value_weight * value_loss
            metrics["value_error"] = value_loss.detach()
        return loss, metrics

    def _micro_batches(self, samples: Sequence[Sample]) -> Iterator[tuple[list[int], Tensor, Tensor, int]]:
        """Runs each micro-batch forward.

        Yields its samples' indices, the log-probabilities at their loss positions [tokens], their values [samples],
        and how many tokens were computed.
        """
        network = self.network
        for batch in self.pack(network, samples, self._settings.learner.pass_tokens):
            # The hidden state at a prompt's last token gives the value, and predicts the reply's first token.
            prompt_ends = {index: len(samples[index].prompt.ids) - 1 for index in batch.offsets}
            targets = [(index, position) for index in batch.offsets for position in samples[index].loss_positions]
            with disable_input_dtype_casting(network.model):  # it lasts for the backward pass, which may recompute
                with torch.autocast(network.device.type, torch.bfloat16, enabled=network.on_cuda):
                    hidden = network.hidden_states(batch.rows, batch.positions, batch.mask).flatten(0, 1)
                    shifted = [batch.offsets[index][prompt_ends[index] + position] for index, position in targets]
                    logp = self._logprobs(hidden[shifted], [(samples[index], position) for index, position in targets])
                last = hidden[[batch.offsets[index][end] for index, end in prompt_ends.items()]].float()
                values = self.value_head(torch.nn.functional.normalize(last))[:, 0]
                yield list(batch.offsets), logp, values, len(hidden)

    def _logprobs(self, hidden: Tensor, targets: list[tuple[Sample, int]]) -> Tensor:
        """The log-probability of each target, a token of a reply: [tokens, hidden] to [tokens].

        The softmax is the sampler's: at its temperature, and for a constrained reply over the allowed tokens only.
        """
        logp = hidden.sum(-1).float() * 0  # zeros that are in the graph, so that backward works with no targets
        for is_constrained in (False, True):
            group = {row: target for row, target in enumerate(targets) if bool(target[0].allowed) == is_constrained}
            if rows := list(group):
                labels = [sample.reply[position] for sample, position in group.values()]
                if is_constrained:
                    allowed = [sample.allowed[position] for sample, position in group.values()]
                    logits = self.network.logits_among(hidden[rows], allowed)
                    labels = [ids.index(label) for ids, label in zip(allowed, labels, strict=True)]
                else:
                    logits = self.network.logits(hidden[rows])
                logp[rows] = (logits / self._settings.sampler.temperature).log_softmax(-1)[range(len(rows)), labels]
        return logp


def _concatenated(like: Tensor, parts: list[Sequence[float] | None]) -> Tensor:
    return like.new_tensor([number for part in parts for number in part or ()])
