"""A run's successful episodes as data for supervised fine-tuning, one row a step."""

import asyncio
import json
import re
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from weblica.agent.policy import Past, View
from weblica.agent.prompt import CHAT_DIALECTS, ChatMessage, Prompting
from weblica.core.episode import Episode, screen_hash
from weblica.core.errors import ActionError, EnvError, InputError, WeblicaError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.io.scratch import scratch_folder
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.env.runtime import Runtime, cores
from weblica.llm.messages import encodable
from weblica.rollout.runs.store import DamagedEpisode, Run, is_private, keep_private, key_fields
from weblica.rollout.sft.steps import has_usable_replies, steps_of
from weblica.tasks.files import new_file

_SETTINGS: tuple[str, ...] = ("dialect", "text", "window", "memory", "step_budget")
_ALL_WITHHELD = "each of their screens showed a secret"
Row = dict[str, Any]
Form = Callable[[Sequence[ChatMessage], bool], Row]


@dataclass
class SftExport:
    """What an export wrote, and which steps and episodes it left out."""

    output: str
    images_folder: str | None
    prompting: dict[str, Any]
    """What a model that is trained on it should be run with."""
    rewritten: bool
    """The replies were written from the actions, and are not a model's."""
    rows: int = 0
    episodes: int = 0
    images: int = 0
    repeated_steps: int = 0
    failed_steps: int = 0
    withheld_steps: int = 0
    """Steps that were decided on a screen which showed a secret."""
    skipped: list[dict[str, Any]] = field(default_factory=list)
    """Successful episodes that the dialect could not show, and why."""


def kept_steps(pictures: Sequence[object]) -> list[int]:
    """WebGym's filter. Given the screen before each step, it keeps the steps that changed the screen, and the last."""
    return [step for step, (before, after) in enumerate(pairwise([*pictures, None])) if before != after]


async def export_sft_async(
    path: StrPath,
    output: StrPath | None = None,
    *,
    form: str = "llama-factory",
    dialect: str | None = None,
    text: bool | None = None,
    window: int | None = None,
    progress: Progress = quiet,
) -> SftExport:
    """Writes the rows to `output`. `dialect`, `text` and `window` default to the run's own.

    In another dialect or mode than the run's, the replies are written anew from the actions.
    """
    if form not in FORMS:
        raise InputError(f"There is no format {form!r}. Give {' or '.join(FORMS)}.")
    file = new_file(output or fresh_path("sft", ".jsonl"))
    folder = new_file(file.with_name(f"{file.stem}-images"))
    with Run(path) as run:
        if run.settings.options.get("tools") and not all(task.env for task in run.tasks.values()):
            raise InputError(f"{path} gave tools to a web agent, and such prompts are not stored. Give another run.")
        episodes = [episode for episode in run.episodes() if episode.verdict.outcome == "success"]
        if not episodes:
            raise InputError(f"{path} has no successful episode, and only those are exported. Give another run.")
        prompting, rewritten = _prompting(run.settings.policy, dialect, text, window)
        settings = {name: getattr(prompting, name) for name in _SETTINGS}
        result = SftExport(str(file), None if prompting.text else str(folder), settings, rewritten)
        with scratch_folder(file.parent) as scratch:
            rows, images = Path(scratch, "rows.jsonl"), Path(scratch, folder.name)
            images.mkdir()
            await _Export(run, prompting, FORMS[form], rows, images, result).write(episodes, progress)
            if not result.rows:
                reasons = Counter(skipped["reason"] for skipped in result.skipped) or Counter([_ALL_WITHHELD])
                [(reason, _)] = reasons.most_common(1)
                raise WeblicaError(f"No episode could be exported: {reason}. Try another dialect, or without --text.")
            if is_private(run):
                keep_private(scratch)
            if result.images:
                shutil.move(images, new_file(folder))
            shutil.move(rows, new_file(file))
    return result


def _prompting(
    policy: dict[str, Any], dialect: str | None, text: bool | None, window: int | None
) -> tuple[Prompting, bool]:
    """The export's prompting, and whether replies must be written anew. Those heed no notes and no budget."""
    spoke = str(policy.get("dialect")) in CHAT_DIALECTS
    own = {name: policy[name] for name in _SETTINGS if spoke and name in policy}
    given: dict[str, Any] = {"dialect": dialect, "text": text, "window": window}
    try:
        Prompting(**own)
    except TypeError:
        raise InputError("The run's settings are damaged. Copy it again.") from None
    now = Prompting(**own | {name: value for name, value in given.items() if value is not None})
    rewritten = not has_usable_replies(policy, now)
    step_budget = own.get("step_budget", True) and not rewritten
    return replace(now, memory=now.memory and not rewritten, step_budget=step_budget), rewritten


@dataclass
class _Export:
    run: Run
    prompting: Prompting
    form: Form
    rows: Path
    images: Path
    result: SftExport

    async def write(self, episodes: list[Episode], progress: Progress) -> None:
        """Prepares several episodes at once, and writes their rows in the order of the episodes."""
        turns = [asyncio.Event() for _ in episodes]

        async def one(index: int) -> None:
            episode = episodes[index]
            try:
                steps: Sequence[Past] | str = await steps_of(self.run, episode, self.prompting)
            except (ActionError, EnvError, DamagedEpisode) as error:
                steps = str(error).rstrip(".")
            if index:
                await turns[index - 1].wait()
            if isinstance(steps, str):
                self.result.skipped.append(key_fields(episode) | {"reason": steps})
            else:
                self._add(episode, steps)
            turns[index].set()
            progress(f"{index + 1} of {len(episodes)} episodes, {self.result.rows} rows")

        async with Runtime.shared():
            await each(range(len(episodes)), one, cores() + 1)

    def _add(self, episode: Episode, steps: Sequence[Past]) -> None:
        seen = [past.observation for past in steps]
        blanks = {screen.hash for screen in episode.screens if screen.withheld and not self.prompting.text}
        withheld = {step for step, one in enumerate(seen) if blanks and screen_hash(one.screenshot) in blanks}
        kept = set(kept_steps([(one.screenshot, (self.prompting.text or one.is_text) and one.text) for one in seen]))
        self.result.episodes += 1
        for step, past in enumerate(steps):
            if past.error:
                self.result.failed_steps += 1
            elif step in withheld:
                self.result.withheld_steps += 1
            elif step not in kept:
                self.result.repeated_steps += 1
            else:
                with self.rows.open("a") as lines:
                    lines.write(json.dumps(self._row(episode, steps, step)) + "\n")
                self.result.rows += 1

    def _row(self, episode: Episode, steps: Sequence[Past], step: int) -> Row:
        task = self.run.task_of(episode)
        view = View(task.instruction, steps[step].observation, steps[:step], self.run.settings.step_cap(task) - step, 0)
        said = [*self.prompting.conversation(view), ChatMessage("assistant", (steps[step].decision.reply,))]
        images = [self._stored(part) for _, parts in said for part in parts if isinstance(part, bytes)]
        row = self.form(said, bool(images)) | ({"images": images} if images else {})
        return row | key_fields(episode) | {"step": step}

    def _stored(self, png: bytes) -> str:
        path = self.images / f"{screen_hash(png)}.png"
        if not path.exists():
            path.write_bytes(png)
            self.result.images += 1
        return f"{self.images.name}/{path.name}"


def llama_factory(said: Sequence[ChatMessage], pictures: bool) -> Row:
    """A row for LLaMA-Factory. Each image is an <image> tag; the loader counts those, so the text's own are escaped."""

    def text(part: str | bytes) -> str:
        return "<image>" if isinstance(part, bytes) else re.sub("<(?=(image|video|audio)>)", "&lt;", encodable(part))

    return {"messages": [{"role": role, "content": "".join(map(text, parts))} for role, parts in said]}


def trl(said: Sequence[ChatMessage], pictures: bool) -> Row:
    """A row for TRL, which trains on the completion. A column has one type, so with images every content is a list."""

    def content(parts: Sequence[str | bytes]) -> object:
        blocks = [{"type": "image"} if isinstance(p, bytes) else {"type": "text", "text": encodable(p)} for p in parts]
        return blocks if pictures else blocks[0]["text"]

    messages = [{"role": role, "content": content(parts)} for role, parts in said]
    return {"prompt": messages[:-1], "completion": messages[-1:]}


FORMS: dict[str, Form] = {"llama-factory": llama_factory, "trl": trl}
