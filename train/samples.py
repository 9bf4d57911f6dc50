"""What passes between the agent, a sampler and the learner: token ids, which are never decoded and encoded again."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from weblica.train.models.network import Network

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Image:
    """Known by its hash. There is one such object for a picture, however many prompts show it."""

    key: str
    png: bytes = field(compare=False, repr=False)
    num_tokens: int = field(compare=False)
    """How many placeholders stand for it."""
    grid_thw: tuple[int, ...] = field(default=(), compare=False)
    """Its patches, where positions depend on them."""


@dataclass(frozen=True)
class Prompt:
    ids: Ids
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class SampleRequest:
    prompt: Prompt
    seed: int
    temperature: float
    max_tokens: int
    options: tuple[Ids, ...] = ()
    """If there are any, the reply is one of these. None of them begins with another."""


@dataclass(frozen=True)
class Sample:
    prompt: Prompt
    reply: Ids
    logprobs: tuple[float, ...] = ()
    """The sampler's own, one for each token of the reply: at its temperature, before any top-k or top-p."""
    version: int = 0
    """How many updates the weights that drew it had had."""
    allowed: tuple[Ids, ...] = ()
    """For a reply that was chosen, the tokens that could stand in each place."""

    @property
    def loss_positions(self) -> list[int]:
        """The places in the reply at which there was a choice. Only those are trained."""
        return [place for place in range(len(self.reply)) if not self.allowed or len(self.allowed[place]) > 1]


class Sampler(ABC):
    """It serves many episodes at once. Several agents may enter it: the first opens it, and the last closes it."""

    _users = 0

    async def __aenter__(self) -> Self:
        self._users += 1
        if self._users == 1:
            try:
                await self._open()
            except BaseException:
                await self.__aexit__()
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            await self._close()

    @abstractmethod
    async def _open(self) -> None: ...

    @abstractmethod
    async def _close(self) -> None:
        """Also after an opening that failed."""

    @abstractmethod
    async def sample(self, request: SampleRequest) -> Sample: ...

    @abstractmethod
    async def update_weights(self, network: "Network", version: int) -> None:
        """Takes the learner's weights. Whatever is asked after this returns is drawn from them."""


def allowed_tokens(options: tuple[Ids, ...], begun: Ids) -> Ids:
    """There are none once an option is complete."""
    place = len(begun)
    return tuple(sorted({option[place] for option in options if len(option) > place and option[:place] == begun}))


def constrained_sample(prompt: Prompt, options: tuple[Ids, ...], reply: Ids) -> Sample:
    """As if a sampler had picked this option."""
    return Sample(prompt, reply, allowed=tuple(allowed_tokens(options, reply[:place]) for place in range(len(reply))))
