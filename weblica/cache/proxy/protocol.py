"""The messages between the cache process and its parent, which travel as JSON Lines."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from weblica.core.episode import Move
from weblica.core.exchange import Exchange, Headers
from weblica.core.traffic import Difference, Inexact, Miss, Refusal, SentRequest
from weblica.core.trigger import Trigger

OnMiss = Literal["page", "stay", "record"]

Writes = Literal["all", "own", "new", "none"]
"""Which writes are sent: all, those to the start page's own origin, those that were not sent before, or none."""


@dataclass(frozen=True)
class Upstream:
    """How origins are reached. mitmproxy keeps these for a whole process."""

    ca: Path | None = None
    proxy: str | None = None


@dataclass(frozen=True)
class Guards:
    """What an agent may do on the live web."""

    allow_writes: bool = False
    allow_private: bool = False


@dataclass(frozen=True)
class ChannelConfig:
    """The settings of one channel.

    With a `snapshot` it replays, and without one it reaches the live web. With a `spool` it records what comes live.
    """

    start_url: str
    clock: float
    """The page's clock, in seconds since 1970, when page time is 0."""
    snapshot: Path | None = None
    digest: str = ""
    spool: Path | None = None
    visit: int = 0
    headers: Headers = field(default=(), repr=False)
    on_miss: OnMiss = "page"
    fuzzy_visit: int | None = None
    """Set while rules are being learned: `FuzzyMatcher` pairs each miss with a similar request of this visit."""
    browser: Literal["exact", "portable"] | None = None
    """None for a client that Weblica does not drive."""
    port: int = 0
    watched: tuple[str, ...] = ()
    """The methods whose requests are reported with their fields."""
    guards: Guards | None = None
    """None where a person, or their own script, is in charge."""
    passwords: tuple[str, ...] | None = field(default=None, repr=False)
    """The passwords that sign in on replay, beside the stand-in. With None, any that is not empty does."""
    misplaced_passwords: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Pairs of a stand-in and one of those passwords that the task gives for another account, or as a new one."""
    growth: Path | None = None
    """A spool whose finished visits count as the snapshot's."""
    only_visits: tuple[str, ...] | None = None
    """If given, no other grown visits are served."""
    follows: Move | None = None
    """The visit whose recordings come before all others."""
    app_port: int | None = None
    """If given, the snapshot's own origin is served by the instance of the app that listens there."""
    app_passwords: dict[str, str] = field(default_factory=dict, repr=False)
    """By user, what the app gets in place of a stand-in."""


@dataclass(frozen=True)
class Tick:
    """The page's time and state, which the browser's clock sends to the channel before it releases requests."""

    ms: int = 0
    step: int = 0
    acting: bool = True
    writes: Writes = "all"
    streams: tuple[str, ...] = ()
    """The URLs of the held requests and sockets that the page still has open."""
    connecting: int = 0
    """How many of those are sockets that wait for their handshake."""
    messages: int = 0
    """How many socket messages the page has sent in all."""
    trigger: Trigger = field(default_factory=Trigger)


@dataclass(frozen=True)
class Pairing:
    """A miss that `FuzzyMatcher` served with this recorded exchange. It is the evidence from which rules are learned."""

    exchange: Exchange
    role: str
    differences: list[Difference]
    now: float
    served: list[str]
    """The differing values, recorded or asked, that the site itself had sent in this episode."""


@dataclass
class Report:
    """What happened on a channel since its report was last taken."""

    misses: list[Miss] = field(default_factory=list)
    inexact: list[Inexact] = field(default_factory=list)
    analytics: int = 0
    site_reads: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """Why each of these URLs could not be fetched."""
    refused: list[Refusal] = field(default_factory=list)
    repeatable: dict[str, bool] = field(default_factory=dict)
    """For each page that was asked of a live site, whether opening its address again would only read."""
    sent: dict[str, int] = field(default_factory=dict)
    """How many requests a guarded channel let through to each host."""
    requests: list[SentRequest] = field(default_factory=list)
    pairings: list[Pairing] = field(default_factory=list)
    visits: list[str] = field(default_factory=list)
    """The grown visits that answered, other than the one that is followed."""
    damage: str | None = None
    app_failure: str | None = None
    has_changed_page: bool = False
    """Whether the app gave a page with other words than the snapshot has for this state."""
    write_error: int = 0
    """The errno of a failed write to the spool. Nothing is stored after that."""
