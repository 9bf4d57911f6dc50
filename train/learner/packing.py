"""Lays samples out for a pass through the model: as padded rows, or as one tree in which equal beginnings merge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from weblica.train.models.attention import rounded
from weblica.train.models.network import Network, PositionedTokens, Token
from weblica.train.samples import Sample


@dataclass(frozen=True)
class MicroBatch:
    rows: list[list[Token]]
    positions: Tensor
    """[axes, rows, tokens]"""
    mask: Tensor | None
    places: dict[int, Sequence[int]]
    """For each sample in it, by its number: where its tokens are, counting through the rows."""


def pad_into_rows(network: Network, samples: Sequence[Sample], budget: int) -> Iterator[MicroBatch]:
    """Padded on the right, which needs no mask, so that the fastest attention applies."""
    spelled = [_needed(network, sample) for sample in samples]
    waiting = sorted(range(len(samples)), key=lambda number: -len(spelled[number].tokens))
    while waiting:
        width = rounded(len(spelled[waiting[0]].tokens))
        numbers, waiting = waiting[: (count := max(budget // width, 1))], waiting[count:]
        rows = [spelled[number] for number in numbers]
        yield MicroBatch(
            [row.tokens + [0] * (width - len(row.tokens)) for row in rows],
            torch.stack([pad(row.positions, (0, width - len(row.tokens))) for row in rows], 1),
            None,
            {number: range(row * width, (row + 1) * width) for row, number in enumerate(numbers)},
        )


def pack_into_trees(network: Network, samples: Sequence[Sample], budget: int) -> Iterator[MicroBatch]:
    """The episodes of a group, and the steps of a prompt that only grows, share most of their tokens."""
    tree = _Tree()
    for number in sorted(range(len(samples)), key=lambda number: _order(samples[number])):
        spelled = _needed(network, samples[number])
        if tree.tokens and len(tree.tokens) + len(spelled.tokens) - len(tree.path(spelled)) > budget:
            yield tree.laid_out()
            tree = _Tree()
        tree.add(number, spelled)
    if tree.tokens:
        yield tree.laid_out()


class _Tree:
    def __init__(self) -> None:
        self.tokens: list[Token] = []
        self._children: dict[tuple[int, Token], int] = {}
        self._parents: list[int] = []
        self._positions: list[Tensor] = []
        self._places: dict[int, Sequence[int]] = {}

    def path(self, spelled: PositionedTokens) -> list[int]:
        """As far as the tree has it."""
        path: list[int] = []
        for token in spelled.tokens:
            if (child := self._children.get((path[-1] if path else -1, token))) is None:
                break
            path.append(child)
        return path

    def add(self, number: int, spelled: PositionedTokens) -> None:
        path = self._places[number] = self.path(spelled)
        self._positions.append(spelled.positions[:, len(path) :])
        for token in spelled.tokens[len(path) :]:
            self._parents.append(path[-1] if path else -1)
            self._children[self._parents[-1], token] = len(self.tokens)
            path.append(len(self.tokens))
            self.tokens.append(token)

    def laid_out(self) -> MicroBatch:
        """A token attends to its ancestors."""
        mask = torch.eye(len(self.tokens), dtype=torch.bool).numpy()
        for node, parent in enumerate(self._parents):
            if parent >= 0:
                mask[node] |= mask[parent]
        positions = torch.cat(self._positions, 1)[:, None]
        return MicroBatch([self.tokens], positions, torch.from_numpy(mask)[None, None], self._places)


def _needed(network: Network, sample: Sample) -> PositionedTokens:
    """Up to the token from which the reply's last decision is read."""
    return network.tokens_and_positions(sample.prompt, sample.reply[: max(sample.loss_positions, default=0)])


def _order(sample: Sample) -> tuple[object, ...]:
    return [image.key for image in sample.prompt.images], sample.prompt.ids + sample.reply
