"""The accounts with which a snapshot's flows sign in."""

from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from weblica.core.actions import Fill, Type
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.library import Stamp, stamp
from weblica.snapshots.redaction.standins import is_password_stand_in


def recorded_users(path: Path) -> dict[str, str]:
    """By the stand-in of its password, each user's name. That is empty where a flow typed none."""
    return _users_in(path, stamp(path))


@lru_cache(maxsize=4096)
def _users_in(path: Path, _: Stamp) -> dict[str, str]:
    with Snapshot(path) as snapshot:
        flows = [visit.flow for visit in snapshot.manifest.visits if visit.flow]
    users: dict[str, str] = {}
    for flow in flows:
        typed = [step.action.text.strip() for step in flow.steps if isinstance(step.action, Fill | Type)]
        for before, text in pairwise(["", *typed]):
            if is_password_stand_in(text) and not is_password_stand_in(before):  # or it is a new password
                users.setdefault(text, before)
    return users
