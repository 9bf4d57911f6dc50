"""Hosts that blocked an agent, and are left alone for a while. Evaluation never asks."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel

from weblica.core.io.files import StrPath, changing, replacing, user_folder
from weblica.core.io.versions import read_versioned
from weblica.core.urls import web_url

BLOCKLIST_VERSION = 1
REST_SECONDS = 12 * 3600


class _BlocklistFile(BaseModel):
    version: int
    hosts: dict[str, float]
    """When each last blocked an agent."""


class Blocklist:
    """Processes can share the file. Times are seconds since 1970, and the present unless given."""

    def __init__(self, path: StrPath | None = None) -> None:
        self.path = Path(path) if path else user_folder() / "blocklist.json"

    def add(self, url: str, now: float | None = None) -> None:
        host, now = _host(url), time.time() if now is None else now
        with self._changed(now) as hosts:
            hosts[host] = max(now, hosts.get(host, now))

    def lift(self, urls: Iterable[str], but: Iterable[str] = ()) -> list[str]:
        """Ends the rest of their hosts, except for the hosts of `but`. Returns those whose rest it ended."""
        if not (named := set(map(_host, urls)) - set(map(_host, but))):
            return []
        with self._changed(time.time()) as hosts:
            return [host for host in sorted(named) if hosts.pop(host, None) is not None]

    def rests(self, url: str, now: float | None = None) -> bool:
        return _host(url) in self._listed(time.time() if now is None else now)

    def explain(self, url: str) -> str:
        return (
            f"{_host(url)} blocked an agent, so `record --tasks` leaves it alone for {REST_SECONDS // 3600} hours "
            f"from then. To end that, take it out of {self.path}."
        )

    @contextmanager
    def _changed(self, now: float) -> Iterator[dict[str, float]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with changing(self.path), replacing(self.path) as temporary:
            yield (hosts := self._listed(now))
            stored = _BlocklistFile(version=BLOCKLIST_VERSION, hosts=hosts)
            temporary.write_text(stored.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def _listed(self, now: float) -> dict[str, float]:
        if not self.path.exists():
            return {}
        hosts = read_versioned(self.path, _BlocklistFile, BLOCKLIST_VERSION, "blocklist", "Delete it.").hosts
        return {host: since for host, since in hosts.items() if now < since + REST_SECONDS}


def _host(url: str) -> str:
    """An unusual port is part of it, since that is another server."""
    parts = urlsplit(web_url(url))
    host = (parts.hostname or "").rstrip(".").removeprefix("www.")
    return host if parts.port in (None, 80, 443) else f"{host}:{parts.port}"
