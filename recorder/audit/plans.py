"""Draws an audit's episodes: visitors who start from the flows' states, or the solutions of tasks."""

from collections.abc import Iterator, Sequence
from random import Random

from weblica.core.actions import Fill, Stop, Type
from weblica.core.errors import InputError
from weblica.core.flow import Flow, Step
from weblica.core.password_entry import given_passwords
from weblica.core.task import SnapshotRef, Task
from weblica.env.make import Options, replay_config, task_config
from weblica.http.fields import request_fields
from weblica.recorder.audit.episode import Plan
from weblica.recorder.audit.visitor import Visitor
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.redaction.search import own_name
from weblica.snapshots.redaction.standins import is_password_stand_in


def visitor_plans(snapshot: Snapshot, count: int, steps: int, seed: int, options: Options) -> list[Plan]:
    """The states take turns. In each, a visitor starts from any of the screens that the flow had in it."""
    config = replay_config(snapshot).with_channel(passwords=(), headers=tuple(options.get("headers", {}).items()))
    states, account = list(_starts(snapshot)) or [[Flow(steps=())]], _account(snapshot)
    plans = []
    for number in range(count):
        chance = Random(f"{seed} {number}")
        start = chance.choice(states[number % len(states)])
        title = f"Visitor {number + 1}" + f" from step {len(start.steps)} of {start.name or 'the flow'}" * bool(
            start.steps
        )
        plans.append(Plan(title, config, start, steps, Visitor(chance, account)))
    return plans


def task_plans(snapshot: Snapshot, tasks: Sequence[Task], count: int | None, seed: int, options: Options) -> list[Plan]:
    """The tasks are played on this snapshot, whichever they name."""
    if not (solved := [task for task in tasks if task.solution and not task.env]):
        raise InputError("None of the tasks has a solution to play. Leave out --tasks, to have visitors drawn.")
    own, plans = SnapshotRef(path=snapshot.path), []
    for task in Random(seed).sample(solved, min(count, len(solved))) if count else solved:
        config = task_config(task.model_copy(update={"snapshot": own}), options)
        actions = [action for action in task.solution or () if not isinstance(action, Stop)]
        answer = next((action.answer for action in task.solution or () if isinstance(action, Stop)), None)
        start = Flow(start=task.url, steps=tuple(Step(action=action) for action in task.setup))
        plans.append(Plan(task.id, config, start, actions=actions, task=task, answer=answer))
    return plans


def lacks_password(snapshot: Snapshot) -> bool:
    """Whether a flow signs in with a stand-in, for which the user has given no password."""
    flows = (visit.flow for visit in snapshot.manifest.visits if visit.flow)
    return not given_passwords() and any(_first_stand_in(flow) is not None for flow in flows)


def _starts(snapshot: Snapshot) -> Iterator[list[Flow]]:
    """For each state of each flow, the beginnings of that flow which end in it."""
    for number, visit in enumerate(snapshot.manifest.visits):
        if not (flow := visit.flow):
            continue
        writes = {entry.exchange.asked.step for entry in snapshot.index.in_visit(number) if entry.role == "write"}
        last = None if given_passwords() else _first_stand_in(flow)
        state: list[Flow] = []
        for length in range(1 + (len(flow.steps) if last is None else last)):
            if length in writes and state:
                yield state
                state = []
            is_typing = length and isinstance(flow.steps[length - 1].action, Fill | Type)
            if not is_typing or not state:
                state.append(flow.model_copy(update={"steps": flow.steps[:length]}))
        yield state


def _first_stand_in(flow: Flow) -> int | None:
    """How many steps come before the first that types one."""
    typed = ((place, step.action) for place, step in enumerate(flow.steps) if isinstance(step.action, Fill | Type))
    return next((place for place, action in typed if is_password_stand_in(action.text.strip())), None)


def _account(snapshot: Snapshot) -> dict[str, str]:
    """The fields of the flows' first sign-in, if the app can be given the real password for it."""
    flows = (number for number, visit in enumerate(snapshot.manifest.visits) if visit.flow and given_passwords())
    writes = (entry for number in flows for entry in snapshot.index.in_visit(number) if entry.role == "write")
    for write in writes:
        fields = {own_name(name): value for name, value in request_fields(write.exchange.request)}
        if any(map(is_password_stand_in, fields.values())):
            return fields
    return {}
