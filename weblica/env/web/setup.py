"""Takes the actions that bring a task's start page to where the agent begins."""

import re
from collections.abc import Awaitable, Callable, Sequence

from weblica.core.actions import Action
from weblica.core.errors import EnvError, InputError
from weblica.core.password_entry import PasswordEntry
from weblica.core.task import Task
from weblica.env.session import StepResult
from weblica.env.web.password_fields import PasswordTracker, aimed_entries
from weblica.snapshots.redaction.secrecy import is_word
from weblica.snapshots.redaction.standins import is_password_stand_in

MOST_TRIES = 10
"""How often an action is tried while its target has yet to appear."""
_MIXED = re.compile(r"(?=.*[^\W\d])(?=.*\d)\S{8,}")
_MAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+\.[a-z.]+")


async def play_setup(
    task: Task, do: Callable[[Action], Awaitable[StepResult]], tracker: Callable[[], PasswordTracker]
) -> StepResult:
    """Returns what the last action came to.

    Raises EnvError if an action fails or leaves the snapshot, since the agent would start somewhere else.
    """
    for number, action in enumerate(task.setup, 1):
        for _ in range(MOST_TRIES):
            result = await do(action)
            _require_named_password(action, tracker().take().entries)
            if not result.retry:
                break
        lost = (sent for sent in result.report.requests if sent.kind == "page" or sent.writes)
        lost = (sent for sent in lost if sent.fate not in ("answered", "other cookies"))
        if problem := result.error or next((sent.describe() for sent in lost), None):
            raise EnvError(f"Action {number} of the setup of the task {task.id} failed: {problem.rstrip('.')}.")
    return result


def may_be_password(text: str) -> bool:
    """Whether a text in a setup is hidden for its looks. A run stores its tasks before any field has been seen."""
    return bool(_MIXED.fullmatch(text)) and not _MAIL_ADDRESS.fullmatch(text)


def _require_named_password(action: Action, typed: Sequence[PasswordEntry]) -> None:
    """Runs and shared task files are redacted by reading the setup, so it must show where it has a real password."""
    unmarked = (entry.whole for entry in typed if not is_password_stand_in(entry.whole) and not is_word(entry.whole))
    if not aimed_entries(action) and not all(map(may_be_password, unmarked)):
        raise InputError(
            "A task's setup types a password by an action that does not say so, and it could not be kept out of runs. "
            "Give that action a selector such as input[type=password]."
        )
