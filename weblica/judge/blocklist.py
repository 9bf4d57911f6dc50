"""The blocklist: hosts that blocked an agent, and are left alone for a while. Evaluation does not consult it."""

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
LISTED_SECONDS = 12 * 3600


class _BlocklistFile(BaseModel):
    version: int
    hosts: dict[str, float]
    """When each last blocked an agent."""


class Blocklist:
    """A file of blocked hosts, which processes can share. `now` is in seconds since 1970, by default the present."""

    def __init__(self, path: StrPath | None = None) -> None:
        self.path = Path(path) if path else user_folder() / "blocklist.json"

    def add(self, url: str, now: float | None = None) -> None:
        host = _host(url)
        now = time.time() if now is None else now
        with self._changed(now) as hosts:
            hosts[host] = max(now, hosts.get(host, now))

    def remove(self, urls: Iterable[str], but: Iterable[str] = ()) -> list[str]:
        """Takes the hosts of `urls` off the list, except for the hosts of `but`. Returns those that were on it."""
        if not (named := set(map(_host, urls)) - set(map(_host, but))):
            return []
        with self._changed(time.time()) as hosts:
            return [host for host in sorted(named) if hosts.pop(host, None) is not None]

    def is_listed(self, url: str, now: float | None = None) -> bool:
        """Whether the URL's host is on the list."""
        return _host(url) in self._listed(time.time() if now is None else now)

    def explain(self, url: str) -> str:
        return (
            f"{_host(url)} blocked an agent, so `record --tasks` leaves it alone for {LISTED_SECONDS // 3600} hours "
            f"from then. To end that, take it out of {self.path}."
        )

    @contextmanager
    def _changed(self, now: float) -> Iterator[dict[str, float]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with changing(self.path), replacing(self.path) as temporary:
            hosts = self._listed(now)
            yield hosts
            stored = _BlocklistFile(version=BLOCKLIST_VERSION, hosts=hosts)
            temporary.write_text(stored.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def _listed(self, now: float) -> dict[str, float]:
        if not self.path.exists():
            return {}
        hosts = read_versioned(self.path, _BlocklistFile, BLOCKLIST_VERSION, "blocklist", "Delete it.").hosts
        return {host: since for host, since in hosts.items() if now < since + LISTED_SECONDS}


def _host(url: str) -> str:
    """The host without `www.`, and with its port if that is unusual, since it is then another server."""
    parts = urlsplit(web_url(url))
    host = (parts.hostname or "").rstrip(".").removeprefix("www.")
    return host if parts.port in (None, 80, 443) else f"{host}:{parts.port}"
