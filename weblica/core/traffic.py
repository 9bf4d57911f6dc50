"""What the cache reports about a page's requests: misses, refusals and inexact responses."""

from dataclasses import dataclass
from typing import Literal, NotRequired

from typing_extensions import TypedDict  # the one that pydantic reads on Python 3.11

GRACE_S = 8
"""How long to wait for data that was sent, and nearly always arrives. It is long, so that a busy machine gets the same result."""


class Difference(TypedDict):
    """A field in which a request differs from the nearest recorded one."""

    field: str
    recorded: str | None
    asked: str | None


class Miss(TypedDict):
    """A request that the snapshot could not answer."""

    method: str
    url: str
    kind: Literal["page", "read", "write"]
    same_site: bool
    reason: str
    nearest: str | None
    """The method and URL of the most similar recorded request."""
    differences: list[Difference]


REFRESH = "the page asked for it again, and it was not recorded in this state"
"""The reason for a miss of data that the page already has. A timer may ask for that in any state."""


def is_missed_page(url: str, misses: list[Miss]) -> bool:
    """Whether a tab at this address shows the "not recorded" page, after a step with these misses."""
    return any(miss["kind"] == "page" and miss["url"] == url.partition("#")[0] for miss in misses)


class Refusal(TypedDict):
    """A request that was kept from the live web."""

    method: str
    url: str
    why: Literal["write", "beacon", "repeat", "private"]
    """`repeat`: a write that the browser would have sent once more, as on going back."""


class Inexact(TypedDict):
    """A request that was answered, but not with a recording of these very bytes in this very state."""

    method: str
    url: str
    why: Literal["inferred", "approximate", "rule"]
    differences: list[Difference]
    evidence: NotRequired[str]
    """For an inferred response, what the experiment showed."""
    findings: NotRequired[list[str]]
    """The ids of the findings that it rests on."""


Fate = Literal["answered", "after a miss", "other cookies", "missed", "wrong password", "held back", "failed"]
"""What became of a request. It is `answered` by the site itself, or as the site would in this state."""

_FATES: dict[Fate, str] = {
    "after a miss": "came after a write that is not in the snapshot",
    "other cookies": "was recorded only with other cookies",
    "missed": "is not in the snapshot",
    "wrong password": "had a password that is empty, or is not one that the task gives for it",
    "held back": "was held back from the site",
    "failed": "got no answer",
}


@dataclass(frozen=True, slots=True)
class SentRequest:
    """A request that the page made, and what became of it."""

    method: str
    url: str
    kind: Literal["page", "data", "other"]
    """`data` is what a script asks of the site. Pictures, prefetches, beacons and the like are `other`."""
    writes: bool
    fate: Fate
    status: int
    fields: tuple[tuple[str, str], ...] = ()
    """The request's fields, percent-encoded to keep every byte. They are kept only where a check may ask about them."""
    is_familiar: bool = True
    """False for a miss if nothing like it was recorded, so that it cannot have been meant to replace what is shown."""

    @property
    def endpoint(self) -> str:
        return f"{self.method} {self.url.partition('?')[0]}"

    @property
    def is_sound(self) -> bool:
        """Whether it got the site's own response, and that was no server error."""
        return self.fate == "answered" and self.status < 500

    @property
    def is_accepted(self) -> bool:
        return self.fate == "answered" and self.status < 400

    @property
    def may_have_effect(self) -> bool:
        """False only if the site is known to have refused it."""
        return self.fate != "wrong password" and not (self.fate == "answered" and 400 <= self.status < 500)

    @property
    def had_other_cookies(self) -> bool:
        return self.fate == "other cookies"

    def describe(self) -> str:
        """What became of it, as a clause."""
        return f"{self.method} {self.url[:200]} {_FATES.get(self.fate, f'was answered with status {self.status}')}"


@dataclass(frozen=True, slots=True)
class Doubts:
    """The reasons why the screen may not be the site's own. Each is a clause, or None where there is no doubt."""

    page: str | None = None
    """Why the browser may not be on this page."""
    shown: str | None = None
    """Why what the page shows may be wrong."""
    whole: str | None = None
    """Why the page may lack something."""
    done: str | None = None
    """Why what the episode seems to have done may not have been done."""
    fallback: frozenset[str] = frozenset()
    """Lines that the page may show only because of what `whole` names."""


@dataclass(frozen=True, slots=True)
class Sent:
    """What the cache has just sent on one stream. The page's clock must wait until it has arrived."""

    url: str
    socket: bool
    amount: int = 0
    """Bytes, or a socket's messages."""
    ended: bool = False
