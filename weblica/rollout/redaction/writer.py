"""Adds episodes to a run without their secrets, and takes a password out of what was stored before it was known."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from weblica.core.episode import Episode
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.rollout.episode import Played
from weblica.rollout.redaction.redactor import RunRedactor, TaskKey
from weblica.rollout.redaction.text import TextRedactor
from weblica.rollout.runs.limits import texts_in
from weblica.rollout.runs.store import DamagedEpisode, WritableRun


class RedactingWriter:
    """Any thread may call it."""

    def __init__(self, run: WritableRun, hider: RunRedactor) -> None:
        self._run, self._hider = run, hider
        self._turn = threading.Lock()
        self._searched_for: dict[tuple[str, str, int], int] = {}
        """How many passwords each episode has been searched for."""
        self._swept_for = len(hider.passwords)

    def add(self, played: Played) -> Episode:
        """Returns the episode without its secrets."""
        with self._turn:
            key = played.episode.key[:2]
            hidden = self._hider.hidden(replace(played, task=self._run.tasks[key]))
            self._searched_for[played.episode.key] = len(self._hider.wording().stand_ins)
            self._change_tasks({key: hidden.task})
            stand_ins = self._hider.stand_ins_of(played) if played.typing else played.episode.stand_ins
            self._run.add(hidden.episode.model_copy(update={"stand_ins": stand_ins}), hidden.seen)
            if (
                len(self._hider.passwords) >= 2 * self._swept_for
            ):  # at once for the first few, and then ever more rarely
                self._sweep()
            return hidden.episode

    def finish(self) -> None:
        with self._turn:
            self._sweep()

    def _sweep(self) -> None:
        if (known := len(self._hider.passwords)) == self._swept_for:
            return
        wording, run = self._hider.wording(every=True), self._run
        self._change_tasks(self._hider.tasks(run.tasks, wording))
        before = run.episodes()
        for episode in before:
            if self._searched_for.get(episode.key, -1) < known and self._may_hold(episode, wording):
                with suppress(DamagedEpisode):
                    stored = Played(run.task_of(episode), episode, run.stored_observations(episode))
                    hidden = self._hider.hidden(stored, every=True)
                    run.add(hidden.episode, hidden.seen)
            self._searched_for[episode.key] = known
        run.remove_screens(_hashes(before) - _hashes(run.episodes()))
        self._swept_for = known

    def _may_hold(self, episode: Episode, wording: TextRedactor) -> bool:
        texts = list(texts_in(episode.model_dump(mode="json")))
        for seen in self._run.stored_pages(episode):
            texts += _texts(seen)
        return wording.may_change("\n".join(texts))

    def _change_tasks(self, tasks: Mapping[TaskKey, Task]) -> None:
        if changed := {key: task for key, task in tasks.items() if task != self._run.tasks[key]}:
            stand_ins = {*self._run.settings.stand_ins, *self._hider.stand_ins_in(changed.values())}
            self._run.change_settings(stand_ins=sorted(stand_ins))
            self._run.change_tasks(changed)


def _hashes(episodes: list[Episode]) -> set[str]:
    return {screen.hash for episode in episodes for screen in episode.screens}


def _texts(seen: Observation) -> list[str]:
    marks = [f"{mark.name}\n{mark.url or ''}" for mark in seen.marks or ()]
    return [seen.url, seen.title, seen.text, seen.tree or "", seen.tool_output or "", *marks]
