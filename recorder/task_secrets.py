"""Keeps secrets out of the task files that are recorded or shared."""

import json
import re
from collections.abc import Iterable
from functools import cache
from random import Random
from urllib.parse import urlsplit

from weblica.core.actions import Goto
from weblica.core.errors import InputError
from weblica.core.task import SnapshotRef, Task
from weblica.core.urls import password_in
from weblica.http.rules import PASSWORD_WHY
from weblica.rollout.redaction.snapshot_passwords import known_passwords
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred
from weblica.snapshots.redaction import Given, Mask
from weblica.snapshots.redaction.secrecy import is_word
from weblica.snapshots.redaction.standins import is_password_stand_in, password_stand_in
from weblica.tasks.passwords import possible_passwords


def given_in(task: Task) -> Given:
    """The parts of a task that may be secret: its addresses, and the texts that are known to be passwords."""
    addresses = [task.url, *(action.url for action in task.scripted if isinstance(action, Goto))]
    return Given(addresses=tuple(filter(None, addresses)), passwords=tuple(known_passwords(task)))


def masked_task(task: Task, mask: Mask) -> Task:
    """The task with each secret that `mask` knows replaced by its stand-in."""
    fields = task.model_dump(mode="json", exclude={"snapshot"})
    masked = mask.json(fields)
    masked["instruction"] = _without_word_passwords(masked["instruction"], mask)
    if masked == fields:
        return task
    changed = Task.model_validate(masked | {"snapshot": task.snapshot})
    return changed.model_copy(update={"proof": changed.seal if task.is_proven else None})


def shareable(tasks: Iterable[Task]) -> list[Task]:
    """The tasks as they may be pushed to a store.

    A password is replaced by a stand-in if its snapshot accepts one. A task with any other secret is refused.
    """
    has_stand_in = cache(_has_stand_in)
    mask = Mask()
    shared = []
    for task in tasks:
        passwords = _passwords_in(task)
        can_replace = bool(passwords and task.snapshot and has_stand_in(task.snapshot))
        if passwords and not can_replace and (task.is_live or _login_passwords(task)):
            raise _refusal(task, "holds a password")
        text = task.model_dump_json(exclude={"snapshot"})
        for password in passwords if can_replace else ():
            text = text.replace(json.dumps(password, ensure_ascii=False)[1:-1], "")
        if mask.holds(text):
            raise _refusal(task, "holds a key, a token or the value of WEBLICA_PASSWORD")
        shared.append(masked_task(task, _password_mask(task, passwords)) if can_replace else task)
    return shared


def _without_word_passwords(instruction: str, mask: Mask) -> str:
    """Replaces a password that is a plain word only where it is given as one: a user may have that name."""
    for password in set(possible_passwords(instruction)):
        stand_in = mask.text(password, "password")
        for place in re.finditer(rf"(?<![A-Za-z0-9]){re.escape(password)}(?![A-Za-z0-9])", instruction):
            changed = instruction[: place.start()] + stand_in + instruction[place.end() :]
            if password not in possible_passwords(changed):
                instruction = changed
                break
    return instruction


def _login_passwords(task: Task) -> list[str]:
    passwords = (password_in(address) for address in given_in(task).addresses if "@" in address)
    return [password for password in passwords if password and not is_password_stand_in(password)]


def _passwords_in(task: Task) -> list[str]:
    """The task's secret passwords. A plain word such as `guest` is no secret, but a part of the task."""
    typed = [text for text in given_in(task).passwords if not is_word(text)]
    return _login_passwords(task) + typed


def _password_mask(task: Task, passwords: list[str]) -> Mask:
    """A mask whose stand-ins are the same each time, so that a second push finds its file in the store."""
    rng = Random(0)
    stand_ins = {password: password_stand_in(password, rng) for password in dict.fromkeys(passwords)}
    logins = [urlsplit(address).netloc for address in given_in(task).addresses if "@" in address]
    return Mask(Given(addresses=tuple(logins), passwords=tuple(passwords)), stand_ins=stand_ins)


def _has_stand_in(reference: SnapshotRef) -> bool:
    with Snapshot(find_referred(reference)) as snapshot:
        return any(rule.why == PASSWORD_WHY for rule in snapshot.rules.all)


def _refusal(task: Task, problem: str) -> InputError:
    return InputError(
        f"The task {task.id} {problem}, so nothing is pushed. "
        "Take it out, or add --keep-secrets if all who can read the store may have it."
    )
