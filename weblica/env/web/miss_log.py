"""The miss log: one JSON line for each miss, with the actions that led to it, so that `record --into` can repeat it."""

import json
import os
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError

from weblica.browser.window import PageResponse
from weblica.cache.guards.writes import get_may_write
from weblica.core.actions import Action, Back, Forward, Goto, Upload, action_json
from weblica.core.errors import InputError, first_problem
from weblica.core.io.documents import json_decoder, require_keys
from weblica.core.io.files import StrPath, open_text, writing
from weblica.core.io.versions import read_version
from weblica.core.password_entry import PasswordEntry
from weblica.core.traffic import Difference, Miss
from weblica.env.web.episode import WebEpisode
from weblica.env.web.password_fields import typed_text
from weblica.snapshots.redaction import MASK, Given, Mask
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.secrecy import names_password, names_token

MISS_LOG_VERSION = 1
MOST_ACTIONS = 20
MAX_LINE_BYTES = 1 << 20
MAX_LOG_BYTES = 256 << 20

_SHORTEST_SOUGHT = 4
"""A shorter password is sought only as a whole value of a query."""


class LoggedMiss(BaseModel, frozen=True):
    """What `record --into` reads from a line of the log. The line also has the other fields of a miss in `info`."""

    version: int = MISS_LOG_VERSION
    method: str
    url: str
    kind: Literal["page", "read", "write"]
    page: str | None = None
    actions: tuple[Action, ...] = ()
    """What was done on `page` to cause the request, but for what was typed into a password field."""
    may_write: bool = False
    """Whether the control that led to this GET showed that it changes the site."""


def read_misses(path: StrPath) -> list[LoggedMiss]:
    """The log's misses, without repeats. A last line that was cut short is left out."""
    misses: dict[LoggedMiss, None] = {}
    for number, line in enumerate(open_text(path, "miss log", sys.maxsize).lines(), 1):
        if not (text := line.strip(" \t\r\n\ufeff\x1a")):
            continue
        try:
            misses[_parsed(text, f"{path}, line {number}")] = None
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            if line.endswith("\n") or not misses:
                problem = first_problem(error) if isinstance(error, ValidationError) else error
                remedy = "Give the file that miss_log= wrote"
                raise InputError(f"{path}, line {number}, is not a miss ({problem}). {remedy}.") from None
    return list(misses)


def _parsed(text: str, place: str) -> LoggedMiss:
    content = json_decoder().decode(text)
    if isinstance(content, dict):
        content["version"] = read_version(content.get("version"), MISS_LOG_VERSION, place)
    miss = LoggedMiss.model_validate(content)
    require_keys(content, LoggedMiss.model_fields | Miss.__annotations__, place)
    return miss


class _Route(NamedTuple):
    """A page, and the actions taken on it."""

    page: str = ""
    actions: tuple[Action, ...] = ()


class MissTracker:
    """Follows one episode's actions, and logs each miss with the page and the actions that caused it."""

    def __init__(self, episode: WebEpisode, path: Path) -> None:
        self._episode = episode
        self._path = path
        self._response: PageResponse | None = None
        self._url = ""
        self._route = self._route_before = _Route()
        """How to get here, and the same before the latest navigation, which is how a form's POST is made again."""
        self._passwords: set[str] = set()
        self._logins: list[str] = []
        """The addresses that were opened with a password in them."""

    def note(self, action: Action, url: str, entries: tuple[PasswordEntry, ...]) -> None:
        """Call this after each action, with the address now shown and what the action typed into password fields."""
        if self._url != self._route.page:  # a script changed the address, and that is a shorter way here
            self._route = _Route(self._url)
        if isinstance(action, Goto) and action.url and "@" in action.url:
            self._logins.append(action.url)
        if entries:
            self._passwords -= {entry.before for entry in entries if len(entry.before) < _SHORTEST_SOUGHT}
            self._passwords |= {text for entry in entries for text in (entry.whole, entry.password)}
        elif not isinstance(action, Upload):
            self._route = _Route(self._route.page, (*self._route.actions, action)[-MOST_ACTIONS:])
        if self._episode.session.page.response is not self._response or isinstance(action, Goto | Back | Forward):
            self._route_before = self._route
            self._route = _Route(url)
        self._response = self._episode.session.page.response
        self._url = url

    def log(self, misses: list[Miss]) -> None:
        """Appends the misses that show no secret. It is one write, so that several processes can share the file."""
        if not misses:
            return
        given = Given(
            headers=self._episode.session.config.channel.headers,
            addresses=tuple(self._logins),
            passwords=tuple(self._passwords),
        )
        mask = Mask(given)
        typed = Rewriter({password: MASK for password in self._passwords if len(password) >= _SHORTEST_SOUGHT})

        def shows_secret(text: str) -> bool:
            values = {value for _, value in parse_qsl(text.partition("?")[2])}
            return mask.holds(text) or typed.text(text) != text or bool(values & self._passwords)

        lines = []
        for miss in misses:
            by_form = miss["kind"] == "page" and miss["method"] != "GET"
            page, actions = self._route_before if by_form else self._route
            if any(map(shows_secret, (miss["url"], page, "".join(map(typed_text, actions))))):
                continue
            line: dict[str, Any] = {
                "version": MISS_LOG_VERSION,
                **miss,
                "page": page,
                "actions": list(map(action_json, actions)),
            }
            if miss["method"] == "GET" and get_may_write(
                miss["url"], miss["kind"] == "page", self._episode.session.trigger
            ):
                line["may_write"] = True
            if self._passwords:  # a form may send the password under any name, and in any coding
                line["differences"] = []
            if shows_secret(miss["nearest"] or ""):
                line["nearest"] = None
            line["differences"] = [one for one in line["differences"] if not _names_secret(one)]
            lines.append(_bounded(mask.json(line)))
        _append(self._path, "".join(lines))


def _names_secret(difference: Difference) -> bool:
    name = difference["field"].rpartition(".")[2]
    return names_password(name) or names_token(name)


def _bounded(line: dict[str, Any]) -> str:
    """The line as JSON, without its page and actions if they make it too long. Empty if its address alone does."""
    bare: dict[str, Any] = {"page": None, "actions": [], "differences": [], "nearest": None}
    for kept in (line, line | bare):
        if len(text := json.dumps(kept) + "\n") <= MAX_LINE_BYTES:
            return text
    return ""


def _append(path: Path, text: str) -> None:
    """Appends to the log. A new one is readable by its owner alone, since it holds what agents typed."""
    if not text:
        return
    with writing(path), open(path, "ab", buffering=0, opener=partial(os.open, mode=0o600)) as log:
        if os.fstat(log.fileno()).st_size + len(text) <= MAX_LOG_BYTES:
            log.write(text.encode())
        else:
            full = f"The miss log {path} has reached {MAX_LOG_BYTES >> 20} MB, and takes no more."
            warnings.warn(f"{full} Record its misses with `weblica record --into`, and remove it.", stacklevel=1)
