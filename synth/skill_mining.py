"""`tasks skills`: a model names the skills that a run's episodes used, to grow the synthesizer's list.

It first gives each episode fine-grained names. It then merges the names into groups, starting from the known skills.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from weblica.core.episode import Episode
from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.files import StrPath, creating, fresh_path
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.core.prompts import filled
from weblica.judge.evidence import (
    distinct_screens,
    evenly_spaced,
    quoted,
    screen_parts,
    site_screen_indices,
    step_lines,
)
from weblica.llm import CallFailed, Model, ReplySchema, Usage, user
from weblica.rollout.runs.store import Run
from weblica.synth.skills import SKILLS_VERSION, Skill, known_skills
from weblica.tasks.files import new_file

_SCREENS = 4
_NAMES_AT_ONCE = 40
_WIDGETS = 5
_REPLY_TOKENS = 4096

_Words = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=80)]


class Names(ReplySchema):
    """The model's names for the skills of one episode."""

    skills: list[_Words] = Field(max_length=5)


class NewGroup(ReplySchema):
    """A skill that the model adds to the known ones."""

    name: _Words
    description: str = Field(max_length=300)


class Placed(ReplySchema):
    """The group that the model gives to the name of this number."""

    number: int
    group: _Words


class Merged(ReplySchema):
    """The model's reply to one batch of names."""

    new_groups: list[NewGroup] = Field([], max_length=_NAMES_AT_ONCE)
    placed: list[Placed] = Field(max_length=_NAMES_AT_ONCE)


@dataclass
class NamedSkills:
    """What `tasks skills` found."""

    episodes: int
    unnamed: int
    """Episodes for which the model gave no usable reply."""
    names: int
    unmerged: int
    """Fine-grained names for which the model gave no group."""
    known: dict[str, int]
    new: dict[str, int]
    """Like `known`, the number of episodes that used each skill."""
    output: str
    usage: Usage


async def name_skills_async(
    path: StrPath,
    model: Model,
    output: StrPath | None = None,
    *,
    skill_files: Iterable[StrPath] = (),
    text: bool = False,
    progress: Progress = quiet,
) -> NamedSkills:
    """Writes the new skills as a skills file. With `text`, the model sees the steps and no screenshots."""
    known = known_skills(skill_files)
    target = new_file(output or fresh_path("skills", ".json"))
    with Run(path) as run:
        episodes = [episode for episode in run.episodes() if episode.turns]
        if not episodes:
            raise InputError(f"{path} has no episode with a step in it. Give a run in which an agent acted.")
        async with model:
            named = await _name(run, episodes, model, text, progress)
            uses = Counter(name for names in named for name in names)
            fine = sorted(uses, key=lambda name: (-uses[name], name))
            groups, group_of = await _merge(fine, known, model, progress)
    counts = Counter(group for names in named for group in {group_of[name] for name in names if name in group_of})
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    new = {name: number for name, number in ranked if name not in known}
    _save(target, [groups[name] for name in new], group_of)
    return NamedSkills(
        episodes=len(episodes),
        unnamed=len(episodes) - len(named),
        names=len(fine),
        unmerged=len(fine) - len(group_of),
        known={name: number for name, number in ranked if name in known},
        new=new,
        output=str(target),
        usage=model.usage,
    )


async def _name(run: Run, episodes: list[Episode], model: Model, text: bool, progress: Progress) -> list[set[str]]:
    """The fine-grained names of each episode for which the model gave a usable reply."""
    named: list[set[str]] = []
    failures: list[CallFailed] = []

    async def one(episode: Episode) -> None:
        places = site_screen_indices(episode)
        screens = []
        if not text:
            seen = await asyncio.to_thread(run.stored_observations, episode)
            screens = screen_parts(evenly_spaced(distinct_screens(episode, seen, places, text), _SCREENS))
        task = quoted(task=run.task_of(episode).instruction)
        message = user(task, *screens, step_lines(episode, places), filled(__package__, "prompts/name_skills.txt"))
        try:
            named.append(set((await model.ask_for(Names, [message], temperature=0, max_tokens=_REPLY_TOKENS)).skills))
        except CallFailed as error:
            failures.append(error)
        progress(f"Naming skills: {len(named) + len(failures)} of {len(episodes)} episodes")

    await each(episodes, one, model.concurrency)
    if not named:
        raise WeblicaError(f"The skills of no episode were named. {failures[-1]}")
    return named


async def _merge(
    fine: list[str], known: dict[str, Skill], model: Model, progress: Progress
) -> tuple[dict[str, Skill], dict[str, str]]:
    """All groups, and each name's group. The batches go in turn, so that each sees the groups of those before."""
    groups = dict(known)
    group_of: dict[str, str] = {}
    failure = None
    for start in range(0, len(fine), _NAMES_AT_ONCE):
        progress(f"Merging: {start} of {len(fine)} names, {len(groups) - len(known)} new groups")
        batch = dict(enumerate(fine[start : start + _NAMES_AT_ONCE], 1))
        asked = filled(
            __package__,
            "prompts/merge_skills.txt",
            groups="\n".join(quoted(name=group.name, description=group.description) for group in groups.values()),
            skills="\n".join(quoted(number=number, skill=name) for number, name in batch.items()),
        )
        check = partial(_problem, batch, groups)
        try:
            merged = await model.ask_for(Merged, asked, check=check, temperature=0, max_tokens=_REPLY_TOKENS)
        except CallFailed as error:
            failure = error
            continue
        groups |= {name: skill for name, skill in _skills(merged).items() if name not in groups}
        group_of |= {batch[one.number]: one.group for one in sorted(merged.placed, key=lambda one: one.number)}
    if failure and not group_of:
        raise WeblicaError(f"The skills' names could not be merged. {failure}")
    return groups, group_of


def _skills(merged: Merged) -> dict[str, Skill]:
    return {group.name: Skill(name=group.name, description=group.description) for group in merged.new_groups}


def _problem(batch: dict[int, str], groups: dict[str, Skill], merged: Merged) -> str | None:
    if sorted(one.number for one in merged.placed) != list(batch):
        return f"Place each number from 1 to {len(batch)} exactly once."
    if unknown := {one.group for one in merged.placed} - groups.keys() - _skills(merged).keys():
        return f"There is no group {min(unknown)!r}. Use one that is there, or add it to new_groups."
    return None


def _save(path: Path, skills: list[Skill], group_of: dict[str, str]) -> None:
    """Writes a skills file. A group's commonest fine-grained names become its `widgets`."""
    widgets = {skill.name: [name for name, group in group_of.items() if group == skill.name] for skill in skills}
    listed = [skill.model_dump(exclude_defaults=True) | {"widgets": widgets[skill.name][:_WIDGETS]} for skill in skills]
    with creating(path) as temporary:
        temporary.write_text(json.dumps({"version": SKILLS_VERSION, "skills": listed}, indent=2) + "\n")
