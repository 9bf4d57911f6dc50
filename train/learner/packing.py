"""Lays samples out in micro-batches: as padded rows, or as a prefix tree in which shared tokens are computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad

from weblica.train.models.network import Network, PositionedTokens, Token, padded_length
from weblica.train.samples import Sample

_ROOT = -1


@dataclass(frozen=True)
class MicroBatch:
    """The inputs of one pass through the model."""

    rows: list[list[Token]]
    positions: Tensor
    """[axes, rows, tokens]"""
    mask: Tensor | None
    """[1, 1, tokens, tokens], or None for a causal mask."""
    offsets: dict[int, Sequence[int]]
    """For each sample in it, by index: where its tokens are in the flattened rows."""


def pad_into_rows(network: Network, samples: Sequence[Sample], max_tokens: int) -> Iterator[MicroBatch]:
    """One row for each sample, longest first. Right padding needs no mask, so the fastest attention kernel applies."""
    inputs = [_model_input(network, sample) for sample in samples]
    waiting = sorted(range(len(samples)), key=lambda index: -len(inputs[index].tokens))
    while waiting:
        width = padded_length(len(inputs[waiting[0]].tokens))
        rows = {index: inputs[index] for index in waiting[: max(max_tokens // width, 1)]}
        del waiting[: len(rows)]
        yield MicroBatch(
            rows=[tokens + [0] * (width - len(tokens)) for tokens, _ in rows.values()],
            positions=torch.stack([pad(positions, (0, width - len(tokens))) for tokens, positions in rows.values()], 1),
            mask=None,
            offsets={index: range(row * width, (row + 1) * width) for row, index in enumerate(rows)},
        )


def pack_into_trees(network: Network, samples: Sequence[Sample], max_tokens: int) -> Iterator[MicroBatch]:
    """One prefix tree for each micro-batch. A group's episodes, and an episode's turns, share most of their tokens."""
    tree = _PrefixTree()
    for index in sorted(range(len(samples)), key=lambda index: _prefix_order(samples[index])):
        sequence = _model_input(network, samples[index])
        if tree.tokens and len(tree.tokens) + len(sequence.tokens) - len(tree.match(sequence)) > max_tokens:
            yield tree.micro_batch()
            tree = _PrefixTree()
        tree.add(index, sequence)
    if tree.tokens:
        yield tree.micro_batch()


@dataclass
class _PrefixTree:
    """A trie of tokens. A node is its offset in `tokens`."""

    tokens: list[Token] = field(default_factory=list)
    _nodes: dict[tuple[int, Token], int] = field(default_factory=dict)
    """By parent and token. A parent comes before its children."""
    _positions: list[Tensor] = field(default_factory=list)
    _paths: dict[int, Sequence[int]] = field(default_factory=dict)

    def match(self, sequence: PositionedTokens) -> list[int]:
        """The nodes of the sequence's longest prefix that is in the tree."""
        path: list[int] = []
        for token in sequence.tokens:
            if (child := self._nodes.get((path[-1] if path else _ROOT, token))) is None:
                break
            path.append(child)
        return path

    def add(self, index: int, sequence: PositionedTokens) -> None:
        path = self.match(sequence)
        self._positions.append(sequence.positions[:, len(path) :])
        for token in sequence.tokens[len(path) :]:
            self._nodes[path[-1] if path else _ROOT, token] = len(self.tokens)
            path.append(len(self.tokens))
            self.tokens.append(token)
        self._paths[index] = path

    def micro_batch(self) -> MicroBatch:
        """The tree as one row, in which each token attends to itself and its ancestors."""
        mask = torch.eye(len(self.tokens), dtype=torch.bool).numpy()
        for (parent, _), node in self._nodes.items():
            if parent != _ROOT:
                mask[node] |= mask[parent]
        positions = torch.cat(self._positions, 1)[:, None]
        return MicroBatch([self.tokens], positions, torch.from_numpy(mask)[None, None], self._paths)


def _model_input(network: Network, sample: Sample) -> PositionedTokens:
    """The prompt, and the reply up to the token that predicts its last loss position."""
    return network.tokens_and_positions(sample.prompt, sample.reply[: max(sample.loss_positions, default=0)])


def _prefix_order(sample: Sample) -> tuple[object, ...]:
    """A sort key that brings samples with a common prefix together."""
    return [image.key for image in sample.prompt.images], sample.prompt.ids + sample.reply
