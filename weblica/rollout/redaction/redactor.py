"""Takes the secrets out of episodes and tasks. It remembers each password, which has one stand-in wherever it stands."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher

from weblica.core.episode import Episode, StandIn
from weblica.core.task import PASSWORD_VARIABLE, Task
from weblica.core.urls import password_in
from weblica.env.make import Options
from weblica.env.web.password_fields import typed_text
from weblica.rollout.episode import Played
from weblica.rollout.redaction.episode import RedactedEpisode
from weblica.rollout.redaction.same_task import task_texts
from weblica.rollout.redaction.snapshot_passwords import find_source, known_passwords
from weblica.rollout.redaction.standins import StandIns
from weblica.rollout.redaction.text import TextRedactor, is_plain, retyped, speaks_of_password
from weblica.rollout.redaction.typed import Typed
from weblica.rollout.redaction.values import model_with
from weblica.rollout.runs.privacy import keeps_secrets
from weblica.snapshots.redaction import Given, Mask
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.standins import is_password_stand_in

TaskKey = tuple[str, str]
"""A benchmark, and a task's id."""

_MOST_RECENT = 64
"""An episode is searched for so many passwords as it ends. An agent that guesses may type thousands in a run."""


class RunRedactor:
    """For these tasks, played with these options. It is not for several threads at once."""

    def __init__(self, tasks: Mapping[TaskKey, Task], options: Options) -> None:
        addresses = {task.url for task in tasks.values() if task.is_live and set(task.url or "") & set("@?#")}
        self._given = Mask(Given.of(options, addresses))
        self._own = set(filter(None, [os.environ.get(PASSWORD_VARIABLE)]))
        self._named = {key: named for key, task in tasks.items() if (named := known_passwords(task))}
        self.stand_ins = StandIns()
        self.passwords: dict[str, None] = {}
        """Those that are sought everywhere. The latest to be used is last."""
        self._words: dict[TaskKey, set[str]] = defaultdict(set)
        """The plain passwords that each task can be taken to name."""
        self._wording = TextRedactor({}, self._given)
        self.learn([*(password for named in self._named.values() for password in named), *self._own])

    def learn(self, passwords: Iterable[str]) -> None:
        secret = [password for password in passwords if not is_password_stand_in(password)]
        self.stand_ins.add(secret)
        for password in secret:
            self.passwords.pop(password, None)
            self.passwords[password] = None

    def recall(self, stand_ins: Mapping[str, str]) -> None:
        """Takes over those of a run that goes on."""
        self.stand_ins.update(stand_ins)
        self.learn(stand_ins)

    def wording(self, every: bool = False) -> TextRedactor:
        sought = list(self.passwords)
        if not every:
            sought = [*sought[-_MOST_RECENT:], *(self._own & self.passwords.keys())]
        stand_ins = {password: self.stand_ins[password] for password in sought}
        if stand_ins != self._wording.stand_ins:
            self._wording = TextRedactor(stand_ins, self._given)
        return self._wording

    def hidden(self, played: Played, every: bool = False) -> Played:
        """The episode, its observations and its task. The decisions are left out."""
        episode, typed = played.episode, self._typed(played)
        self.stand_ins.add(typed.wholes | typed.passwords)
        self.learn([*self._named.get(episode.key[:2], ()), *typed.passwords])
        words = self._words[episode.key[:2]]
        alone = {word for word in typed.passwords | words if is_plain(word) and typed.means_nothing_else(word)}
        if episode.verdict.outcome == "success" or speaks_of_password(played.task.instruction):
            words |= alone
        self.learn(words)

        wording = self.wording(every)
        fields = {
            (entry.name, entry.password): self.stand_ins[entry.password] for entry in typed.finished if entry.name
        }
        by_field = Rewriter({}, fields)
        copy = RedactedEpisode(
            played, typed, self.stand_ins, wording, lambda text: wording.prose(by_field.text(text), alone)
        )
        task = _following(played.task, episode, copy.episode) if typed.wholes else played.task
        task = self._task(episode.key[:2], task, wording, typed.passwords)
        return Played(task, copy.episode, copy.seen)

    def tasks(self, tasks: Mapping[TaskKey, Task], wording: TextRedactor) -> dict[TaskKey, Task]:
        return {
            key: self._task(key, task, wording) if wording.may_change("\n".join(task_texts(task))) else task
            for key, task in tasks.items()
        }

    def stand_ins_in(self, tasks: Iterable[Task]) -> list[str]:
        text = "\n".join(text for task in tasks for text in task_texts(task))
        return [stand_in for password in self.passwords if (stand_in := self.stand_ins[password]) in text]

    def stand_ins_of(self, played: Played) -> tuple[StandIn, ...]:
        """What it takes to play the episode again. `hidden` must have seen it."""
        if not (snapshot := played.task.snapshot):
            return ()
        login = password_in(played.task.url or "")
        in_address = [login] if login and not is_password_stand_in(login) else []
        accepted = dict.fromkeys(in_address, False)
        accepted |= {entry.password: entry.signs_in for entry in self._typed(played).finished}
        found = []
        for password, signs_in in accepted.items():
            by_chance = password in self._own and is_plain(password) and not keeps_secrets(snapshot)
            source = None if by_chance else find_source(snapshot, password)
            found.append(StandIn(text=self.stand_ins[password], signs_in=signs_in, source=source))
        return tuple(found)

    def _typed(self, played: Played) -> Typed:
        return Typed(played, {*self._own, *self._named.get(played.episode.key[:2], ())})

    def _task(self, key: TaskKey, task: Task, wording: TextRedactor, typed: Collection[str] = ()) -> Task:
        """`typed` are passwords that an episode of this very task typed."""
        words = self._words.get(key, set())
        its_own = {*typed, *words, *self._named.get(key, ()), *self._own}
        solution = list(task.solution or ())
        for password, stand_in in wording.stand_ins.items() if solution else ():
            is_done = stand_in in "".join(map(typed_text, solution))  # the same word may be left as a user's name
            if not is_plain(password) or (password in its_own and not is_done):
                solution = retyped(solution, password, stand_in)
        changes = {
            "instruction": wording.prose(task.instruction, words),
            "solution": task.solution and tuple(model_with(action, wording.exact) for action in solution),
        }
        return model_with(task, wording.prose).model_copy(update=changes)


def _following(task: Task, episode: Episode, hidden: Episode) -> Task:
    """Where the episode did as the task's solution does, the solution becomes what the hidden episode did."""
    if not task.solution:
        return task
    real, kept = ([action for turn in one.turns for action in turn.actions] for one in (episode, hidden))
    solution = list(task.solution)
    for start, place, size in SequenceMatcher(None, task.solution, real, autojunk=False).get_matching_blocks():
        solution[start : start + size] = kept[place : place + size]
    return task.model_copy(update={"solution": tuple(solution)})
