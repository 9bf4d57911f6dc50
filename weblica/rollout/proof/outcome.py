"""What an episode has done to a site, told without the task's checks."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from urllib.parse import urlencode, urlsplit

from weblica.core.actions import Action, Fill, Type, Wait
from weblica.core.checks import RequestPattern
from weblica.core.traffic import SentRequest
from weblica.core.urls import is_at_origin
from weblica.http.intent import is_token
from weblica.http.values import as_time, looks_random
from weblica.rollout.proof.walkthrough import Walkthrough
from weblica.snapshots.redaction.search import own_name
from weblica.snapshots.redaction.secrecy import names_password
from weblica.tasks.grading import sent_fields

MOST_FIELDS = 12
_LONGEST_CHOICE = 40
_ADDRESS = re.compile(r"/|https?://|%2F", re.IGNORECASE)


@dataclass(frozen=True)
class Write:
    """A write, without the tokens, times and return addresses in which two honest episodes may differ."""

    method: str
    url: str
    """A path, if it is on the site."""
    choices: tuple[tuple[str, str], ...]
    """The short values that say what to do, and with which item."""
    texts: tuple[tuple[str, str], ...]
    """The fields that hold what was typed."""
    has_password: bool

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
        """Storage also holds what is harmless, such as recent searches. So that counts only where it shows."""
        shows_otherwise = self.storage != right.storage and self.text != right.text
        return self.writes != right.writes or self.data != right.data or shows_otherwise


def gives(instruction: str, text: str) -> bool:
    return " ".join(text.casefold().split()) in " ".join(instruction.casefold().split())


def needed_writes(walk: Walkthrough, place: int) -> list[Write]:
    """What a step was taken to write. Signing in is only a means, and typing or waiting sets off only autosaves."""
    action = walk.taken[place]
    writes = [] if _only_types(action) else [write_of(sent, walk) for sent in walk.moments[place + 1].writes]
    return [write for write in writes if not _signs_in(write)]


def _only_types(action: Action) -> bool:
    return isinstance(action, Wait) or (isinstance(action, Fill | Type) and "\n" not in action.text[-1:])


def _signs_in(write: Write) -> bool:
    """One password and a name. A form that changes a password or makes an account has more."""
    return write.has_password and len(write.texts) <= 1


def write_of(sent: SentRequest, walk: Walkthrough) -> Write:
    typed = {_plain(action.text) for action in walk.taken if isinstance(action, Fill | Type)} - {""}
    fields = [pair for pair in sent_fields(sent, "utf-8") if not pair[0].startswith(("path.", "header."))]
    passwords = [name for name, value in fields if value and names_password(own_name(name))]
    if len(passwords) == 1:
        fields = [pair for pair in fields if pair[0] not in passwords]
    texts = [(name, value) for name, value in fields if _plain(value) in typed]
    choices = [pair for pair in fields if pair not in texts and _is_choice(*pair)]
    query = urlencode([(name[6:], value) for name, value in choices if name.startswith("query.")])
    parts = urlsplit(sent.url)._replace(query=query)
    is_on_site = is_at_origin(sent.url, walk.session.config.channel.start_url)
    return Write(
        method=sent.method,
        url=(parts._replace(scheme="", netloc="") if is_on_site else parts).geturl(),
        choices=tuple(pair for pair in choices if not pair[0].startswith("query.")),
        texts=tuple(pair for pair in texts if pair[0] not in passwords),
        has_password=len(passwords) == 1,
    )


def _is_choice(name: str, value: str) -> bool:
    is_drawn = looks_random(value) or as_time(value) is not None or is_token(name)
    return 0 < len(value.strip()) <= _LONGEST_CHOICE and not is_drawn and not _ADDRESS.match(value)


def _plain(text: str) -> str:
    return " ".join(text.split())
