"""The skills that sites can be made for: those of `skills.json`, and those of a user's own files."""

import difflib
import json
import re
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from weblica.core.actions import ACTIONS
from weblica.core.errors import InputError, first_problem
from weblica.core.io.documents import require_keys
from weblica.core.io.files import StrPath, read_json
from weblica.core.io.versions import read_version

SKILLS_VERSION = 1


class Skill(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True):
    """Something that an agent must be able to do on a site, and what the proof demands of its tasks."""

    name: str = Field(pattern=r"^[A-Za-z][\w-]{0,39}$")
    description: str = Field(min_length=1)
    widgets: tuple[str, ...] = ()
    """The kinds of widget by which sites ask for it."""
    actions: tuple[str, ...] = ()
    """A task of this skill has one of these actions in its solution."""
    out_of_reach: bool = False
    """What its tasks are after must be more than one click from the start."""
    reads_start: bool = False
    """Reading a page is the skill, so the answer may be on the first."""


def known_skills(extra_files: Iterable[StrPath] = ()) -> dict[str, Skill]:
    """The built-in skills and those of the files, by name. A later one replaces an earlier one of its name."""
    skills = _parse(json.loads((files("weblica.synth") / "skills.json").read_text(encoding="utf-8")), "Weblica")
    for path in extra_files:
        skills |= _parse(read_json(path, "skills file"), f"The skills file {path}")
    return skills


def choose_skills(names: str | Iterable[str], known: dict[str, Skill]) -> tuple[Skill, ...]:
    """The skills of these names, given as a list or as a text such as "nav, search". "all" stands for every one."""
    text = names if isinstance(names, str) else ",".join(names)
    wanted = [name for word in re.findall(r"[^,;\s]+", text.lower()) for name in (known if word == "all" else [word])]
    if unknown := [name for name in wanted or [""] if name not in known]:
        guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(unknown[0], known, 1))
        raise InputError(f"There is no skill {unknown[0]!r}.{guess} The skills are {', '.join(known)}.")
    return tuple(skill for name, skill in known.items() if name in wanted)


def _parse(content: Any, label: str) -> dict[str, Skill]:
    if isinstance(content, dict):
        read_version(content.get("version"), SKILLS_VERSION, label)
        require_keys(content, ("version", "skills"), label)
    if not isinstance(content, dict) or not isinstance(content.get("skills"), list):
        example = '{"version": 1, "skills": [{"name": "map", "description": "Pan a map to a place."}]}'
        raise InputError(f"{label} has no list of skills. It should look like {example}.")
    skills: dict[str, Skill] = {}
    for number, item in enumerate(content["skills"], 1):
        skill = _skill(item, f"{label}, skill {number}")
        if skill.name in skills:
            raise InputError(f"{label} has the skill {skill.name} twice. Keep one of them.")
        skills[skill.name] = skill
    return skills


def _skill(item: Any, place: str) -> Skill:
    try:
        skill = Skill.model_validate(item)
    except ValidationError as error:
        raise InputError(f"{place}: {first_problem(error, Skill)}.") from None
    actions = tuple(action.lower() for action in skill.actions)
    for action in actions:
        if action not in ACTIONS:  # no solution could have it, so no task of this skill would ever be kept
            raise InputError(f"{place}: there is no action {action!r:.40}. The actions are {', '.join(ACTIONS)}.")
    return skill.model_copy(update={"name": skill.name.lower(), "actions": actions})
