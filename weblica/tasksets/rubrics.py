"""A model writes rubrics for a task set, and the instructions of its tasks' children."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, StringConstraints

from weblica.core.io.files import StrPath
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.core.prompts import filled, inert_json
from weblica.core.task import FactGroup, Task
from weblica.llm import CallFailed, Model, ReplySchema, Usage
from weblica.rollout.redaction.snapshot_passwords import hold_passwords
from weblica.tasks.decompose import MOST_CHILDREN, child_count, children
from weblica.tasks.files import load_tasks, new_file, save_tasks
from weblica.tasks.merge import unique_ids

_REPLY_TOKENS = 4096

T = TypeVar("T", bound=BaseModel)
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Done = dict[int, Task]


class Group(ReplySchema):
    """One group of facts in the model's rubric."""

    description: str
    facts: list[_Text] = Field(min_length=1, max_length=20)


class Rubric(ReplySchema):
    """The model's rubric for one task."""

    groups: list[Group] = Field(min_length=1, max_length=20)
    domain: _Text
    subdomain: str = ""


class Child(ReplySchema):
    """The model's instruction for an easier version of a task."""

    instruction: _Text


@dataclass
class RubricJobResult:
    """What `write_rubrics` or `decompose_tasks` did."""

    path: str
    usage: Usage
    tasks: int = 0
    """How many tasks the new file has."""
    written: int = 0
    """How many rubrics or children are new."""
    failed: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """Why the model failed, by the task's id."""
    too_large: int = 0
    """How many tasks were left whole, since they would have too many children."""


async def write_rubrics(file: StrPath, output: StrPath, model: Model, progress: Progress = quiet) -> RubricJobResult:
    """Writes a rubric for each task that has none. A task on which the model fails stays as it is."""
    tasks = load_tasks(file)
    bare = [task for task in tasks if not task.rubric]

    async def write(task: Task) -> Task:
        reply = await _ask(model, Rubric, "rubric", {"instruction": task.instruction, "site": task.site})
        rubric = tuple(
            FactGroup(id=str(number), description=group.description, facts=tuple(dict.fromkeys(group.facts)))
            for number, group in enumerate(reply.groups, 1)
        )
        topic = {} if task.domain else {"domain": reply.domain, "subdomain": reply.subdomain.strip() or None}
        return task.model_copy(update={"rubric": rubric, "difficulty": sum(len(g.facts) for g in rubric), **topic})

    def assemble(done: _Done) -> list[Task]:
        by_id = {task.id: task for task in done.values()}
        return [by_id.get(task.id, task) for task in tasks]

    return await _work(bare, write, assemble, new_file(output), model, progress)


async def decompose_tasks(file: StrPath, output: StrPath, model: Model, progress: Progress = quiet) -> RubricJobResult:
    """The new file has the tasks, and after them their children. Children are not divided again, nor made twice."""
    tasks = load_tasks(file)
    parents = {task.id: task for task in tasks if not task.parent}
    present = {(task.parent, task.rubric) for task in tasks if task.parent}
    wanted = [child for task in parents.values() for child in children(task) if (task.id, child.rubric) not in present]

    async def write(child: Task) -> Task:
        every = parents[child.parent or ""].rubric
        parts = {
            name: [{"description": group.description, "facts": group.facts} for group in groups]
            for name, groups in (("keep", child.rubric), ("drop", [g for g in every if g not in child.rubric]))
        }

        def unchanged(reply: Child) -> str | None:
            is_same = reply.instruction.casefold().split() == child.instruction.casefold().split()
            return "That is the harder task again. Leave out the parts to drop." if is_same else None

        reply = await _ask(model, Child, "child", {"instruction": child.instruction, **parts}, check=unchanged)
        return child.model_copy(update={"instruction": reply.instruction})

    def assemble(done: _Done) -> list[Task]:
        every = [*tasks, *(done[place] for place in sorted(done))]
        ids = unique_ids([task.id for task in every])
        return [
            task if task.id == name else task.model_copy(update={"id": name})
            for task, name in zip(every, ids, strict=True)
        ]

    result = await _work(wanted, write, assemble, new_file(output), model, progress)
    counts = (child_count([len(group.facts) for group in task.rubric]) for task in parents.values())
    result.too_large = sum(number > MOST_CHILDREN for number in counts)
    return result


async def _work(
    tasks: Sequence[Task],
    write: Callable[[Task], Awaitable[Task]],
    assemble: Callable[[_Done], list[Task]],
    output: Path,
    model: Model,
    progress: Progress,
) -> RubricJobResult:
    """Calls `write` for each task, and saves the list that `assemble` makes of the results.

    If the job is stopped, what is done goes to a file beside `output`, so that it is kept even without the reply cache.
    """
    result = RubricJobResult(str(output), model.usage)
    done = _Done()

    async def one(place: int) -> None:
        try:
            done[place] = await write(tasks[place])
        except CallFailed as error:
            result.failed += 1
            result.failures[tasks[place].id] = str(error)
        progress(f"{len(done) + result.failed:,} of {len(tasks):,}, {result.failed:,} failed")

    try:
        if tasks:
            async with model:
                await each(range(len(tasks)), one, model.concurrency)
        every = assemble(done)
        save_tasks(new_file(output), every, private=hold_passwords(tasks))
    except BaseException:
        if done:
            names = (output.with_name(f"{output.stem}.part-{number}.jsonl") for number in count(1))
            part = next(name for name in names if not name.exists())
            save_tasks(part, assemble(done), private=hold_passwords(tasks))
            progress(f"Stopped at {len(done):,} of {len(tasks):,}. To go on, give {part} as the task file.")
        raise
    return replace(result, tasks=len(every), written=len(done))


async def _ask(model: Model, schema: type[T], name: str, task: dict[str, Any], **options: Any) -> T:
    prompt = filled(__package__, f"{name}.txt", task=inert_json(task))
    return await model.ask_for(schema, prompt, temperature=0, max_tokens=_REPLY_TOKENS, **options)
