"""What an episode has done to a site, told without the task's checks."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from weblica.core.actions import Action, Fill, Type, Wait
from weblica.core.checks import RequestPattern
from weblica.core.exchange import Request
from weblica.core.traffic import SentRequest
from weblica.core.urls import is_at_origin
from weblica.http.fields import general_name
from weblica.http.intent import is_token
from weblica.http.kinds import names_procedure
from weblica.http.rules import Rules
from weblica.http.values import as_time
from weblica.rollout.proof.walkthrough import Walkthrough
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.redaction.search import own_name
from weblica.snapshots.redaction.secrecy import names_password
from weblica.tasks.grading import sent_fields

MOST_FIELDS = 40
_LONGEST_VALUE = 4000
_SHORTEST_INSIDE = 4
"""A shorter text could stand in any value by chance."""
_ADDRESS = re.compile(r"/|https?://|%2F", re.IGNORECASE)


@dataclass(frozen=True)
class Write:
    """A write, without the tokens, times and return addresses in which two honest episodes may differ."""

    method: str
    url: str
    """A path, if it is on the site."""
    choices: tuple[tuple[str, str], ...]
    """The values that say what to do, and with which item."""
    texts: tuple[tuple[str, str], ...]
    """The fields that hold what was typed."""
    redirects: bool = field(default=False, compare=False)
    """Whether it is a form that the site answered with a redirect."""

    def pattern(self) -> RequestPattern:
        return RequestPattern(method=self.method, url=self.url, fields=dict([*self.texts, *self.choices][:MOST_FIELDS]))

    def without_texts(self) -> "Write":
        return replace(self, texts=())


@dataclass(frozen=True)
class Outcome:
    """Where an episode stands."""

    writes: Counter[Write]
    data: dict[str, str | None]
    """The items of the web storage that are known to hold the user's data."""
    storage: dict[str, str]
    url: str
    text: str

    @classmethod
    def of(cls, walk: Walkthrough, data_keys: Collection[str]) -> "Outcome":
        made = Counter(write for place in range(len(walk.taken)) for write in needed_writes(walk, place))
        storage = walk.moments[-1].storage
        return cls(made, {key: storage.get(key) for key in data_keys}, storage, walk.seen.url, walk.seen.text)

    def did_other_than(self, right: "Outcome") -> bool:
        """Storage also holds what is harmless. So where the user's data is not known, it counts only if it shows."""
        shows_otherwise = not right.data and self.storage != right.storage and self.text != right.text
        return self.writes != right.writes or self.data != right.data or shows_otherwise


def gives(instruction: str, text: str) -> bool:
    return " ".join(text.casefold().split()) in " ".join(instruction.casefold().split())


def typed_texts(walk: Walkthrough) -> set[str]:
    """With plain spacing, and without the passwords."""
    typed = (action.text for action in walk.taken if isinstance(action, Fill | Type))
    return {plain(text) for text in typed if text.strip() and text.strip() not in walk.passwords}


def needed_writes(walk: Walkthrough, step: int) -> list[Write]:
    """What a step was taken to write. Signing in is only a means, and so is an autosave that a later write replaces."""
    moment = walk.moments[step + 1]
    if _only_types(walk.taken[step]) and any(later.writes for later in walk.moments[step + 2 :]):
        return []
    writes = [write_of(sent, walk) for sent in moment.writes]
    return [write for write in writes if not (moment.signs_in and len(write.texts) <= 1)]  # or it makes an account


def write_of(sent: SentRequest, walk: Walkthrough) -> Write:
    channel, typed = walk.session.config.channel, typed_texts(walk)
    assert channel.snapshot
    loosened = {
        rule.field for rule in _rules_in(channel.snapshot, channel.digest).covering(Request(sent.method, sent.url))
    }
    texts, choices = [], []
    for name, value in sent_fields(sent, "utf-8"):
        if value in walk.passwords or names_password(own_name(name)) or name.startswith("path."):
            continue
        if name.startswith("header.") and not names_procedure(name):
            continue
        if any(text == plain(value) or (len(text) >= _SHORTEST_INSIDE and text in plain(value)) for text in typed):
            texts += [] if _ADDRESS.match(value) and plain(value) not in typed else [(name, value)]
        elif not loosened & {name, general_name(name)} and _is_choice(name, value):
            choices.append((name, value))
    query = urlencode([(name.removeprefix("query."), value) for name, value in choices if name.startswith("query.")])
    parts = urlsplit(sent.url)._replace(query=query)
    return Write(
        method=sent.method,
        url=(parts._replace(scheme="", netloc="") if is_at_origin(sent.url, channel.start_url) else parts).geturl(),
        choices=tuple(pair for pair in choices if not pair[0].startswith("query.")),
        texts=tuple(texts),
        redirects=sent.kind == "page" and 300 <= sent.status < 400,
    )


def plain(text: str) -> str:
    return " ".join(text.split())


def _only_types(action: Action) -> bool:
    return isinstance(action, Wait) or (isinstance(action, Fill | Type) and not action.text.endswith("\n"))


def _is_choice(name: str, value: str) -> bool:
    """Replay compares every field that no rule loosens, so even one that looks drawn is the same in each episode."""
    is_passing = as_time(value) is not None and "id" not in name.lower()
    return 0 < len(value.strip()) <= _LONGEST_VALUE and not (is_passing or is_token(name) or _ADDRESS.match(value))


@lru_cache(maxsize=64)
def _rules_in(path: Path, _digest: str) -> Rules:
    with Snapshot(path) as snapshot:
        return snapshot.rules
