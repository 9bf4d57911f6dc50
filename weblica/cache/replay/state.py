"""An episode's state, on which the choice of a recording depends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from weblica.http.findings import Join
from weblica.snapshots.format.entries import START


@dataclass(frozen=True)
class State:
    """Where an episode stands among the recorded states. A state's name stands for all the writes that led to it."""

    reached: dict[str, int] = field(default_factory=lambda: {START: 0})
    """The states that the episode has been in, in order, with the page time at which it last came to each."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """By marker, the free text that the episode's writes sent."""
    joins: frozenset[Join] = frozenset()
    """The findings by which its writes led to the state of other writes."""

    @property
    def name(self) -> str:
        return next(reversed(self.reached))

    @property
    def changed_ms(self) -> int:
        return self.reached[self.name]

    def after(self, name: str, ms: int, texts: Mapping[str, str], joins: frozenset[Join]) -> Self:
        earlier = {other: at for other, at in self.reached.items() if other != name}  # a join may lead back
        return replace(self, reached=earlier | {name: ms}, texts={**self.texts, **texts}, joins=self.joins | joins)

    def depth(self, states: Sequence[str]) -> int:
        """How far the episode has followed a visit that went through these states."""
        return max((place for place, name in enumerate(states, 1) if name in self.reached), default=0)
