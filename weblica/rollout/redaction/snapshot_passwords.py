"""Passwords that a snapshot itself holds. A run notes where, and takes them from there to play an episode again."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from weblica.core.actions import Action, Fill, Type
from weblica.core.episode import Episode
from weblica.core.errors import InputError
from weblica.core.exchange import media_type
from weblica.core.observation import Observation
from weblica.core.task import SnapshotRef, Task
from weblica.core.urls import password_in
from weblica.env.web.password_fields import aimed_entries, typed_text
from weblica.env.web.setup import may_be_password
from weblica.http.fields import request_fields
from weblica.http.spellings import to_text
from weblica.rollout.redaction.text import TextRedactor, is_plain, map_model_texts, map_observation_texts, retyped
from weblica.rollout.runs.store import Run
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred
from weblica.snapshots.redaction import Mask
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.secrecy import is_word
from weblica.snapshots.redaction.standins import is_password_stand_in
from weblica.tasks.passwords import stated_passwords

_LARGEST_SCRIPT = 8 << 20
_SHORTEST_RESTORED = 4
"""A shorter stand-in is put back only where it was typed."""


def known_passwords(task: Task) -> list[str]:
    """The passwords that can be read from a task before it is played. Its snapshot's stand-ins are left out."""
    found = [password_in(task.url or ""), *stated_passwords(task.instruction)]
    found += filter(may_be_password, (typed_text(action).strip() for action in task.setup))
    for action in task.scripted:
        found += [entry.text for entry in aimed_entries(action)]
        if isinstance(action, Fill | Type) and task.snapshot and action.selector in _password_selectors(task.snapshot):
            found.append(action.text.rstrip("\r\n\t"))
    return [password for password in dict.fromkeys(found) if password and not is_own_stand_in(task.snapshot, password)]


def hold_passwords(tasks: Iterable[Task]) -> bool:
    """Whether any of the tasks holds a password. A word such as `guest` is part of its task, and no secret."""
    return any(not is_word(password) for task in tasks for password in known_passwords(task))


@lru_cache(maxsize=1024)
def _password_selectors(reference: SnapshotRef) -> set[str]:
    """The selectors of the fields into which the snapshot's flows typed a password."""
    actions: list[Action] = []
    with suppress(InputError), Snapshot(find_referred(reference)) as snapshot:  # a task set may lack its snapshots
        actions = [step.action for visit in snapshot.manifest.visits if visit.flow for step in visit.flow.steps]
    typing = [action for action in actions if isinstance(action, Fill | Type)]
    return {action.selector for action in typing if action.selector and is_password_stand_in(action.text.strip())}


def is_own_stand_in(reference: SnapshotRef | None, password: str) -> bool:
    """Whether the password is a stand-in from this snapshot's redaction. A PIN's has no shape to tell it by."""
    if is_password_stand_in(password):
        return True
    if not reference or not password.isdigit():
        return False
    with Snapshot(find_referred(reference)) as snapshot:
        return snapshot.manifest.redacted and any(password in text for _, text in _typed(snapshot))


@lru_cache(maxsize=1024)
def find_source(reference: SnapshotRef, password: str) -> str | None:
    """Where the snapshot has the password: in what was sent, if it is not redacted, or in a script that checks it."""
    compared = re.compile(rf"""[=!]=\s*["'`]({re.escape(password)})["'`]""")
    with Snapshot(find_referred(reference)) as snapshot:
        for name, text in _sent(snapshot) if not snapshot.manifest.redacted else ():
            if password in text:
                return f"{name} at {text.index(password)}"
        for name, text in _scripts(snapshot):
            if password in text and not is_plain(password):
                return f"{name} at {text.index(password)}"
            if password in text and (found := compared.search(text)):
                return f"{name} at {found.start(1)}"
    return None


class RestoredEpisode:
    """A stored episode's task and actions, with the real passwords put back wherever its snapshot has them.

    Whatever comes of playing it must be redacted again, with `hide`, `hide_in` or `hide_actions`.
    """

    def __init__(self, run: Run, episode: Episode) -> None:
        task = run.task_of(episode)
        self.passwords: dict[str, str] = {}
        """The real passwords, by stand-in."""
        for stand_in in episode.stand_ins:
            if task.snapshot and stand_in.source:
                password = _fetched(task.snapshot, stand_in.source, len(stand_in.text))
                if len(password) == len(stand_in.text):
                    self.passwords[stand_in.text] = password
        signing_in = [self.passwords.get(one.text, one.text) for one in episode.stand_ins if one.signs_in]
        self.accepted = None if run.settings.any_password and not episode.stand_ins else signing_in
        """The passwords that sign in beside the task's own. With None, any does."""
        self._rewriter = Rewriter({old: new for old, new in self.passwords.items() if len(old) >= _SHORTEST_RESTORED})
        self._text_redactor = (
            TextRedactor({new: old for old, new in self.passwords.items()}, Mask()) if self.passwords else None
        )
        self.task = map_model_texts(task, self.reveal) if self.passwords else task
        self.turns = self._turns(episode)
        """The actions of each turn."""

    def hide(self, text: str) -> str:
        return self._text_redactor.prose(text) if self._text_redactor else text

    def reveal(self, text: str) -> str:
        return self._rewriter.text(text)

    def hide_actions(self, actions: list[Action]) -> list[Action]:
        for stand_in, password in self.passwords.items():
            actions = retyped(actions, password, stand_in)
        return (
            [map_model_texts(action, self._text_redactor.exact) for action in actions]
            if self._text_redactor
            else actions
        )

    def hide_in(self, seen: Observation) -> Observation:
        return map_observation_texts(seen, self.hide) if self._text_redactor else seen

    def _turns(self, episode: Episode) -> list[tuple[Action, ...]]:
        actions = [action for turn in episode.turns for action in turn.actions]
        for stand_in, password in self.passwords.items():
            actions = retyped(actions, stand_in, password, every=True)
        if self.passwords:
            actions = [map_model_texts(action, self.reveal) for action in actions]
        remaining = iter(actions)
        return [tuple(next(remaining) for _ in turn.actions) for turn in episode.turns]


@lru_cache(maxsize=1024)
def _fetched(reference: SnapshotRef, source: str, length: int) -> str:
    """Reads a password from the place that `find_source` named."""
    wanted, _, offset = source.rpartition(" at ")
    with Snapshot(find_referred(reference)) as snapshot:
        texts = _scripts(snapshot) if wanted.startswith("body ") else _sent(snapshot)
        text = next((text for name, text in texts if name == wanted), "")
    return text[int(offset) :][:length] if offset.isdecimal() else ""


def _sent(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The texts that the recording browser sent, each with a name. The names are part of a run's format."""
    yield "start", snapshot.manifest.start_url
    yield from _typed(snapshot)
    for exchange in snapshot.exchanges():
        for name, value in request_fields(exchange.request):
            if not name.startswith(("path.", "header.")):
                yield f"request {exchange.visit}.{exchange.asked.order} {name}", value


def _typed(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    for number, visit in enumerate(snapshot.manifest.visits):
        if visit.flow:
            yield f"flow {number}", "".join(typed_text(step.action) for step in visit.flow.steps)


def _scripts(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The bodies of scripts, and of pages and data too, since a script may be in one or read one."""
    bodies = {
        exchange.body
        for exchange in snapshot.exchanges()
        if media_type(exchange.headers).endswith(("html", "script", "json")) and exchange.body.size <= _LARGEST_SCRIPT
    }
    for body in sorted(bodies, key=lambda body: body.digest):
        yield f"body {body.digest}", to_text(read_body(snapshot, body))
