"""Knows an episode that does just what an earlier one did on the app, and what that one saw.

A path is a hash of an episode's start and actions. Neither it nor a screen's hash may confirm a guess at a secret.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from weblica.core.actions import Action
from weblica.core.observation import Observation
from weblica.core.urls import without_login
from weblica.env.session import SessionConfig
from weblica.snapshots.format.manifest import Grown
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.library import Stamp, stamp


def first_path(config: SessionConfig) -> str:
    return _hash(f"{config.seed} {config.channel.clock} {config.profile.timezone}")


def next_path(path: str, action: Action, types_password: bool) -> str:
    """A password does not count, and neither do the digits that were typed or that stand in an address's query."""
    fields = action.model_dump(mode="json", exclude_defaults=True, exclude={"answer"})
    for name in fields.keys() & {"text", "key"}:
        fields[name] = "" if types_password else re.sub(r"\d", "0", fields[name])
    for name in fields.keys() & {"url", "path"}:
        address, _, query = without_login(fields[name]).partition("?")
        fields[name] = address, re.sub(r"\d", "0", query)
    return _hash(f"{path} {type(action).__name__} {sorted(fields.items())}")


def screen_hash(seen: Observation) -> str:
    return _hash(f"{seen.url} {seen.title} {seen.text}")[:8]


class KnownPaths:
    """By path, the visits that were made along it, and the screen that each then had."""

    def __init__(self, visits: Iterable[Grown] = ()) -> None:
        self.names: set[str] = set()
        self._screens: dict[str, dict[str, str]] = defaultdict(dict)
        for visit in visits:
            self.add(visit)

    def add(self, visit: Grown) -> None:
        self.names.add(visit.name)
        for path, screen in () if visit.is_private else visit.screens:
            self._screens[path][visit.name] = screen

    def along(self, path: str) -> dict[str, str]:
        return self._screens.get(path, {})


def stored_paths(path: Path) -> KnownPaths:
    return _paths_in(path, stamp(path))


@lru_cache(maxsize=4096)
def _paths_in(path: Path, _: Stamp) -> KnownPaths:
    with Snapshot(path) as snapshot:
        return KnownPaths(visit.grown for visit in snapshot.manifest.visits if visit.grown)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
