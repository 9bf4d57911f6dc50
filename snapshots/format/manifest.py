"""What a snapshot says about itself."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, field_serializer, model_validator

from weblica.core.exchange import Exchange
from weblica.core.flow import Flow
from weblica.core.profile import Fingerprint, Profile
from weblica.core.urls import origin_of

FORMAT_VERSION = 2


def _on_the_web(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it is not an http(s) address")
    return url


def _in_range(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 9000:
        raise ValueError("it is out of range")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_Address = Annotated[str, AfterValidator(_on_the_web)]
_Clock = Annotated[datetime, AfterValidator(_in_range)]


class Setting(BaseModel, frozen=True):
    """The site, clock and seed with which a visit was recorded."""

    site: _Address
    started: _Clock
    seed: int


class Grown(BaseModel, frozen=True):
    """Marks a visit that an episode made when it missed. It serves only what the recording itself cannot."""

    name: str = Field(pattern=r"^[0-9a-f]{16}$")
    screens: tuple[tuple[str, str], ...] = ()
    """For each step on the app, a hash of the episode's actions so far, and one of its screen.

    A visit with none holds only the reads that `on_miss="record"` fetched.
    """
    is_private: bool = False
    """Whether it serves only its own episode, since the app refused its password or the user has withdrawn it."""
    shared_steps: int | None = None
    """If set, this step and the later ones serve only episodes that follow the visit."""

    def shares(self, step: int) -> bool:
        return not self.is_private and (self.shared_steps is None or step < self.shared_steps)


class Ancestor(BaseModel, frozen=True):
    """A snapshot that this one has grown from, and what it takes to make that of this one again."""

    digest: str
    parents: tuple[str, ...]
    visits: int
    operations: int
    lacks: tuple[tuple[str, str | None], ...]
    """The endpoint and field of each rule that came with its child."""


class Visit(BaseModel, frozen=True):
    """One visitor. Exchanges name their visit by its place in the manifest."""

    flow: Flow | None = None
    """What `check` replays. Traffic from exploring or from another client has none."""
    title: str = ""
    setting: Setting | None = Field(None, exclude_if=lambda setting: setting is None)
    """Set only if it differs from the manifest's: after a merge, or so that the page makes up other ids."""
    after: tuple[int, int] | None = Field(None, exclude_if=lambda after: after is None)
    """The earlier visit and the step at whose end this one begins, if it does not begin afresh."""
    grown: Grown | None = Field(None, exclude_if=lambda grown: grown is None)


class Manifest(BaseModel, frozen=True):
    """A snapshot's `manifest.json`: how episodes start, how it was recorded, and its visits."""

    format: int = 1
    """2 if a visit begins after another, or is grown."""
    start_url: _Address
    started: _Clock
    """The page's clock at the start of every episode, in whole seconds."""
    seed: int
    profile: Profile = Profile()
    fingerprint: Fingerprint | None = None
    exact: bool = True
    """Whether it was recorded on page time."""
    visits: tuple[Visit, ...] = ()
    redacted: bool = False
    warnings: tuple[str, ...] = ()
    parents: tuple[str, ...] = Field((), exclude_if=lambda parents: not parents)
    """The digests of the snapshots that it was extended or merged from."""
    given_headers: tuple[str, ...] = Field((), exclude_if=lambda names: not names)
    """The names of the headers that the site was sent with every request. Their values are never stored."""
    grown_from: tuple[Ancestor, ...] = Field((), exclude_if=lambda ancestors: not ancestors)
    """The oldest first."""

    @model_validator(mode="after")
    def _visits_begin_after_earlier_ones(self) -> Self:
        if any(visit.after and not 0 <= visit.after[0] < number for number, visit in enumerate(self.visits)):
            raise ValueError("a visit begins after a later one")
        return self

    @field_serializer("format")
    def _oldest_format(self, _stored: int) -> int:
        return 2 if any(visit.after or visit.grown for visit in self.visits) else 1

    def has_flow(self, visit: int) -> bool:
        return visit < len(self.visits) and self.visits[visit].flow is not None

    def grown_of(self, visit: int) -> Grown | None:
        return self.visits[visit].grown if visit < len(self.visits) else None

    def lineage(self, visit: int) -> list[int]:
        """This visit, the one after which it begins, and so on."""
        found = [visit]
        while found[-1] < len(self.visits) and (after := self.visits[found[-1]].after):
            found.append(after[0])
        return found

    def visitor_of(self, visit: int) -> int:
        """The visit that began afresh, and from which this one goes on."""
        return self.lineage(visit)[-1]

    def setting_of(self, visit: int | None) -> Setting:
        """The setting of a visit or, for None, of an episode."""
        own = self.visits[visit].setting if visit is not None and visit < len(self.visits) else None
        return own or Setting.model_construct(site=origin_of(self.start_url), started=self.started, seed=self.seed)

    def time_of(self, exchange: Exchange) -> datetime:
        """When the request was made, on the page's clock, in UTC."""
        return self.setting_of(exchange.visit).started.astimezone(UTC) + timedelta(milliseconds=exchange.asked.ms)


def screen_name(visit: int, step: int) -> str:
    return f"{visit}-{step}.png"
