"""What passes between the agent, a sampler and the learner: token ids, which are never decoded and encoded again."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from weblica.train.models.network import Network

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Image:
    """An image in a prompt, identified by its hash. All prompts that show it share one object."""

    key: str
    png: bytes = field(compare=False, repr=False)
    num_tokens: int = field(compare=False)
    """How many placeholder tokens stand for it."""
    grid_thw: tuple[int, ...] = field(default=(), compare=False)
    """Its grid of patches, for a model whose positions depend on that."""


@dataclass(frozen=True)
class Prompt:
    """Token ids, with the image placeholders expanded, and the images in their order."""

    ids: Ids
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class SampleRequest:
    """A prompt with its sampling parameters."""

    prompt: Prompt
    seed: int
    temperature: float
    max_tokens: int
    options: tuple[Ids, ...] = ()
    """For constrained decoding: the reply is one of these. None of them is a prefix of another."""


@dataclass(frozen=True)
class Sample:
    """A prompt and the reply that was sampled for it: one turn of an episode."""

    prompt: Prompt
    reply: Ids
    logprobs: tuple[float, ...] = ()
    """The sampler's own, one for each token of the reply: at its temperature, before any top-k or top-p."""
    version: int = 0
    """The policy version: how many updates the sampler's weights had had."""
    allowed: tuple[Ids, ...] = ()
    """For a constrained reply, the tokens that were allowed at each position."""

    @property
    def loss_positions(self) -> list[int]:
        """The loss mask: the positions in the reply at which the model had more than one token to choose from."""
        return [index for index in range(len(self.reply)) if not self.allowed or len(self.allowed[index]) > 1]


class Sampler(ABC):
    """Generates replies for many episodes at once. Several agents may enter it: the first opens it, the last closes."""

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
    async def _open(self) -> None:
        """Takes what sampling needs, such as a thread or a connection."""

    @abstractmethod
    async def _close(self) -> None:
        """Releases what `_open` took. It is called after a failed `_open` too."""

    @abstractmethod
    async def sample(self, request: SampleRequest) -> Sample:
        """Generates one reply. Raises BadSample or CallFailed if only this request is lost."""

    @abstractmethod
    async def update_weights(self, network: "Network", version: int) -> None:
        """Takes the learner's weights. Every request made after this returns is sampled from them."""


def allowed_tokens(options: tuple[Ids, ...], prefix: Ids) -> Ids:
    """The tokens that continue the prefix towards some option. There are none once it is a whole option."""
    length = len(prefix)
    return tuple(sorted({option[length] for option in options if len(option) > length and option[:length] == prefix}))


def constrained_sample(prompt: Prompt, options: tuple[Ids, ...], reply: Ids) -> Sample:
    """The sample in which `reply` was chosen among `options`, without log-probabilities."""
    return Sample(prompt, reply, allowed=tuple(allowed_tokens(options, reply[:index]) for index in range(len(reply))))
