"""Fills in the addresses of self-hosted sites, which WebArena's files write as placeholders such as `__SHOPPING__`."""

import os
import re
from collections.abc import Mapping

from weblica.core.errors import InputError
from weblica.core.task import Task
from weblica.core.urls import web_url

_WEBARENA_SITES = ("SHOPPING", "SHOPPING_ADMIN", "REDDIT", "GITLAB", "MAP", "WIKIPEDIA", "HOMEPAGE")
_PLACEHOLDER = re.compile(r"__([A-Z]+(?:_[A-Z]+)*)__")
_STAND_IN = re.compile(r"http://([a-z-]+)\.webarena\.invalid")


class HostedSites:
    """The address of each placeholder: from `given`, or else from the site's environment variable.

    A site with neither gets a host under `.invalid`, by which `unresolved_sites` finds it later.
    """

    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = {name.strip("_ ").upper().replace("-", "_"): web_url(url) for name, url in given.items()}
        self._seen: set[str] = set()

    @property
    def unused(self) -> list[str]:
        return sorted(self._given.keys() - self._seen)

    def fill(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self.address(found[1]), text)

    def address(self, name: str) -> str:
        self._seen.add(name)
        # The name comes from a file, which must not be able to read arbitrary variables.
        variables = (f"WA_{name}", name) if name in _WEBARENA_SITES else ()
        url = self._given.get(name) or next(filter(None, map(_from_variable, variables)), None)
        return url.rstrip("/") if url else f"http://{name.lower().replace('_', '-')}.webarena.invalid"


def unresolved_sites(task: Task) -> list[str]:
    """The placeholders in this task that had no address when it was imported."""
    named = _STAND_IN.findall(task.model_dump_json()) if task.source == "webarena" else []
    return sorted({name.upper().replace("-", "_") for name in named})


def require_sites(task: Task) -> None:
    if names := unresolved_sites(task):
        flags = " ".join(f"--site {name}=URL" for name in names)
        raise InputError(
            f"The task {task.id} needs the address of your copy of WebArena's {' and '.join(names)}. "
            f"Run `weblica tasks import` again with {flags}."
        )


def _from_variable(name: str) -> str | None:
    """The URL in this variable, if it holds one. MAP may mean anything, and unused sites are set to some word."""
    try:
        return web_url(os.environ.get(name, ""))
    except InputError:
        return None
