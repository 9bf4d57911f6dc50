"""Two families of failure: those that end the job, and those that lose one call."""

from typing import Literal

from weblica.core.errors import WeblicaError

Reason = Literal["busy", "server", "timeout", "rejected", "too_long", "cut", "empty", "refusal", "invalid"]


class ModelUnusable(WeblicaError):
    """Further calls would fail too, so the job should stop: a dead server, a wrong key, an unknown model, no quota."""


class CapReached(ModelUnusable):
    """The next call could cost more than the cap leaves."""


class CannotSee(ModelUnusable):
    """The model takes no images. A job that can do without them may go on."""


class CallFailed(WeblicaError):
    """This call gave nothing usable, and the next one may. `text` is what the model wrote, if anything."""

    def __init__(self, message: str, reason: Reason = "server", text: str = "", tokens: tuple[int, int] = (0, 0)):
        super().__init__(message)
        self.reason = reason
        self.text = text
        self.tokens_in, self.tokens_out = tokens
