"""Redaction over a whole run: each password has one stand-in, in every episode and task that is stored."""

import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import zip_longest

from weblica.core.actions import Action
from weblica.core.episode import Episode, StandIn
from weblica.core.io.documents import map_texts, texts_in
from weblica.core.password_entry import given_passwords
from weblica.core.task import Task
from weblica.core.urls import password_in
from weblica.env.make import Options
from weblica.env.web.password_fields import typed_text
from weblica.http.spellings import spellings, to_text
from weblica.rollout.episode import Played
from weblica.rollout.redaction.episode import RedactedEpisode, TypedPasswords
from weblica.rollout.redaction.snapshot_passwords import find_source, known_passwords
from weblica.rollout.redaction.text import (
    StandIns,
    TextRedactor,
    is_plain,
    map_model_texts,
    retyped,
    speaks_of_password,
)
from weblica.rollout.runs.store import DamagedEpisode, WritableRun, keeps_secrets
from weblica.snapshots.redaction import MASK, Given, Mask
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.standins import is_password_stand_in

TaskKey = tuple[str, str]
"""A benchmark, and a task's id."""

_MOST_RECENT = 64
"""An episode is searched for this many passwords as it ends. An agent that guesses may type thousands in a run."""


class RunRedactor:
    """Redacts these tasks, and episodes played on them with these options. It is not thread-safe."""

    def __init__(self, tasks: Mapping[TaskKey, Task], options: Options) -> None:
        addresses = {task.url for task in tasks.values() if task.is_live and set(task.url or "") & set("@?#")}
        self._given = Mask(Given.of(options, addresses))
        self._own = set(given_passwords().values())
        self._named = {key: named for key, task in tasks.items() if (named := known_passwords(task))}
        self.stand_ins = StandIns()
        self.passwords: dict[str, None] = {}
        """The passwords that are searched for everywhere, as an ordered set. The most recently used is last."""
        self._words: dict[TaskKey, set[str]] = defaultdict(set)
        """The plain passwords that each task can be taken to name."""
        self._text_redactor = TextRedactor({}, self._given)
        self.learn([*(password for named in self._named.values() for password in named), *self._own])

    def learn(self, passwords: Iterable[str]) -> None:
        secret = [password for password in passwords if not is_password_stand_in(password)]
        self.stand_ins.add(secret)
        for password in secret:
            self.passwords.pop(password, None)
            self.passwords[password] = None

    def recall(self, stand_ins: Mapping[str, str]) -> None:
        """Takes over the stand-ins of a run that is resumed."""
        self.stand_ins.update(stand_ins)
        self.learn(stand_ins)

    def text_redactor(self, every: bool = False) -> TextRedactor:
        """A redactor for the user's own password and the most recent ones, or with `every` for all."""
        sought = list(self.passwords)
        if not every:
            sought = [*sought[-_MOST_RECENT:], *(self._own & self.passwords.keys())]
        stand_ins = {password: self.stand_ins[password] for password in sought}
        if stand_ins != self._text_redactor.stand_ins:
            self._text_redactor = TextRedactor(stand_ins, self._given)
        return self._text_redactor

    def redact(self, played: Played, every: bool = False) -> Played:
        """A redacted copy of the episode, its observations and its task. The decisions are left out."""
        episode = played.episode
        typed = self._typed(played)
        self.stand_ins.add(typed.wholes | typed.passwords)
        self.learn([*self._named.get(episode.key[:2], ()), *typed.passwords])
        words = self._words[episode.key[:2]]
        alone = {word for word in typed.passwords | words if is_plain(word) and typed.means_nothing_else(word)}
        if episode.verdict.outcome == "success" or speaks_of_password(played.task.instruction):
            words |= alone
        self.learn(words)

        text_redactor = self.text_redactor(every)
        fields = {
            (entry.name, entry.password): self.stand_ins[entry.password] for entry in typed.finished if entry.name
        }
        by_field = Rewriter({}, fields)
        copy = RedactedEpisode(
            played, typed, self.stand_ins, text_redactor, lambda text: text_redactor.prose(by_field.text(text), alone)
        )
        task = _with_redacted_solution(played.task, episode, copy.episode) if typed.wholes else played.task
        task = self._redact_task(episode.key[:2], task, text_redactor, typed.passwords)
        return Played(task, copy.episode, copy.seen)

    def tasks(self, tasks: Mapping[TaskKey, Task], text_redactor: TextRedactor) -> dict[TaskKey, Task]:
        return {
            key: self._redact_task(key, task, text_redactor)
            if text_redactor.may_change("\n".join(task_texts(task)))
            else task
            for key, task in tasks.items()
        }

    def stand_ins_in(self, tasks: Iterable[Task]) -> list[str]:
        text = "\n".join(text for task in tasks for text in task_texts(task))
        return [stand_in for password in self.passwords if (stand_in := self.stand_ins[password]) in text]

    def stand_ins_of(self, played: Played) -> tuple[StandIn, ...]:
        """The stand-ins that it takes to play the episode again. `redact` must have been called on it."""
        if not (snapshot := played.task.snapshot):
            return ()
        login = password_in(played.task.url or "")
        accepted = {login: False} if login and not is_password_stand_in(login) else {}
        accepted |= {entry.password: entry.signs_in for entry in self._typed(played).finished}
        found = []
        for password, signs_in in accepted.items():
            by_chance = password in self._own and is_plain(password) and not keeps_secrets(snapshot)
            source = None if by_chance else find_source(snapshot, password)
            found.append(StandIn(text=self.stand_ins[password], signs_in=signs_in, source=source))
        return tuple(found)

    def _typed(self, played: Played) -> TypedPasswords:
        return TypedPasswords(played, {*self._own, *self._named.get(played.episode.key[:2], ())})

    def _redact_task(self, key: TaskKey, task: Task, text_redactor: TextRedactor, typed: Collection[str] = ()) -> Task:
        """A redacted copy of the task. `typed` are the passwords that an episode of this very task typed."""
        words = self._words.get(key, set())
        its_own = {*typed, *words, *self._named.get(key, ()), *self._own}

        def redacted(given: Sequence[Action]) -> tuple[Action, ...]:
            actions = list(given)
            for password, stand_in in text_redactor.stand_ins.items() if actions else ():
                is_done = stand_in in "".join(map(typed_text, actions))  # the same word may be left as a user's name
                if not is_plain(password) or (password in its_own and not is_done):
                    actions = retyped(actions, password, stand_in)
            return tuple(map_model_texts(action, text_redactor.exact) for action in actions)

        changes = {
            "instruction": text_redactor.prose(task.instruction, words),
            "setup": redacted(task.setup),
            "solution": task.solution and redacted(task.solution),
        }
        copy = map_model_texts(task, text_redactor.prose).model_copy(update=changes)
        return copy.model_copy(update={"proof": copy.seal if task.is_proven else None})  # the old one hashes secrets


def _with_redacted_solution(task: Task, episode: Episode, hidden: Episode) -> Task:
    """The task, with each action of its solution that the episode also took replaced by the redacted one."""
    if not task.solution:
        return task
    real, kept = ([action for turn in one.turns for action in turn.actions] for one in (episode, hidden))
    solution = list(task.solution)
    for start, index, size in SequenceMatcher(None, task.solution, real, autojunk=False).get_matching_blocks():
        solution[start : start + size] = kept[index : index + size]
    return task.model_copy(update={"solution": tuple(solution)})


class RedactingWriter:
    """Adds redacted episodes to a run, from any thread.

    A password may become known after episodes that hold it were stored. A sweep then redacts those again.
    """

    def __init__(self, run: WritableRun, redactor: RunRedactor) -> None:
        self._run = run
        self._redactor = redactor
        self._lock = threading.Lock()
        self._passwords_searched: dict[tuple[str, str, int], int] = {}
        """How many passwords each episode has been searched for."""
        self._passwords_swept = len(redactor.passwords)

    def add(self, played: Played) -> Episode:
        """Stores the episode without its secrets, and returns that copy."""
        with self._lock:
            key = played.episode.key[:2]
            hidden = self._redactor.redact(replace(played, task=self._run.tasks[key]))
            self._passwords_searched[played.episode.key] = len(self._redactor.text_redactor().stand_ins)
            self._change_tasks({key: hidden.task})
            stand_ins = self._redactor.stand_ins_of(played) if played.typing else played.episode.stand_ins
            self._run.add(hidden.episode.model_copy(update={"stand_ins": stand_ins}), hidden.seen)
            # Sweep at once for the first few passwords, and then ever more rarely.
            if len(self._redactor.passwords) >= 2 * self._passwords_swept:
                self._sweep()
            return hidden.episode

    def finish(self) -> None:
        with self._lock:
            self._sweep()

    def _sweep(self) -> None:
        known = len(self._redactor.passwords)
        if known == self._passwords_swept:
            return
        text_redactor = self._redactor.text_redactor(every=True)
        self._change_tasks(self._redactor.tasks(self._run.tasks, text_redactor))
        before = self._run.episodes()
        for episode in before:
            if self._passwords_searched.get(episode.key, -1) < known and self._may_hold(episode, text_redactor):
                with suppress(DamagedEpisode):
                    stored = Played(self._run.task_of(episode), episode, self._run.stored_observations(episode))
                    hidden = self._redactor.redact(stored, every=True)
                    self._run.add(hidden.episode, hidden.seen)
            self._passwords_searched[episode.key] = known
        self._run.remove_screens(_hashes(before) - _hashes(self._run.episodes()))
        self._passwords_swept = known

    def _may_hold(self, episode: Episode, text_redactor: TextRedactor) -> bool:
        texts = list(texts_in(episode.model_dump(mode="json")))
        for seen in self._run.stored_pages(episode):
            texts += [seen.url, seen.title, seen.text, seen.tree or "", seen.tool_output or ""]
            texts += [f"{mark.name}\n{mark.url or ''}" for mark in seen.marks or ()]
        return text_redactor.may_change("\n".join(texts))

    def _change_tasks(self, tasks: Mapping[TaskKey, Task]) -> None:
        if changed := {key: task for key, task in tasks.items() if task != self._run.tasks[key]}:
            stand_ins = {*self._run.settings.stand_ins, *self._redactor.stand_ins_in(changed.values())}
            self._run.change_settings(stand_ins=sorted(stand_ins))
            self._run.change_tasks(changed)


def _hashes(episodes: list[Episode]) -> set[str]:
    return {screen.hash for episode in episodes for screen in episode.screens}


def match_stand_ins(stored: Task, given: Task, stand_ins: Collection[str]) -> dict[str, str] | None:
    """Compares a run's redacted copy of a task with the user's task, without knowing the secrets.

    Returns the stand-in for each password that `given` spells as it is typed, or None if they differ in anything else.
    """
    ours, theirs = _content(stored), _content(given)
    if ours == theirs:
        return {}
    if map_texts(ours, lambda _: "") != map_texts(theirs, lambda _: ""):
        return None
    found: dict[str, str] = {}
    for text, real in zip_longest(texts_in(ours), texts_in(theirs), fillvalue=""):
        if text == real:
            continue
        choices = [re.escape(form) for form in _spelled(frozenset(stand_ins)) if form in text]
        parts = re.split(f"({'|'.join(choices)})", text) if choices else [text]
        if not (match := re.fullmatch("(.+?)".join(map(re.escape, parts[::2])), real, re.DOTALL)):
            if choices and text == ours["typed"]:  # a password that was corrected as it was typed is in no one piece
                continue
            return None
        found |= {
            password: stand_in
            for stand_in, password in zip(parts[1::2], match.groups(), strict=True)
            if stand_in in stand_ins and len(password) == len(stand_in) and password != stand_in
        }
    return found


def task_texts(task: Task) -> Iterator[str]:
    return texts_in(_content(task))


@lru_cache(maxsize=1)
def _spelled(stand_ins: frozenset[str]) -> list[str]:
    """Every spelling of the stand-ins and of the mask, the longest first."""
    forms = {to_text(form) for one in (*stand_ins, MASK) for form in spellings(one, one)}
    return sorted(forms, key=len, reverse=True)


def _content(task: Task) -> dict[str, object]:
    """The task as JSON, without its snapshot's path, which may have changed.

    All that its solution types is joined into one text, since a password may be typed in pieces.
    """
    content = task.model_dump(mode="json", exclude={"snapshot": {"path"}, "proof": True})
    for action, fields in zip(task.solution or (), content["solution"] or (), strict=True):
        if typed := typed_text(action):
            fields["key" if "key" in fields else "text"] = len(typed)
    return content | {"typed": "".join(map(typed_text, task.solution or ()))}
