"""The miss log: one JSON line for each miss, with the way to it, so that `record --into` can make it again."""

import json
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, unquote_plus

from playwright.async_api import Error as PlaywrightError
from pydantic import BaseModel, ConfigDict, ValidationError

from weblica.browser.window import PageAnswer
from weblica.core.actions import Action, Back, Fill, Forward, Goto, Press, Type, Upload, action_json
from weblica.core.errors import InputError, first_problem
from weblica.core.files import StrPath
from weblica.env.session import Result, Session

MISS_LOG_VERSION = 1
MOST_ACTIONS = 20

_SECRET_FIELD = ":is(input[type=password], input[autocomplete*=password i], input[name*=passw i], input[id*=passw i])"
_SHORTEST_SOUGHT = 4


class LoggedMiss(BaseModel):
    """A line also has the other fields of a miss in `info`."""

    model_config = ConfigDict(frozen=True)

    version: int = MISS_LOG_VERSION
    method: str
    url: str
    kind: Literal["page", "read", "write"]
    page: str | None = None
    actions: tuple[Action, ...] = ()
    """What was done on `page` to cause the request, but for what was typed into a password field."""


def read_misses(path: StrPath) -> list[LoggedMiss]:
    """Each one once. A last line that was cut short is left out."""
    misses: dict[LoggedMiss, None] = {}
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as log:
            for number, line in enumerate(log, 1):
                try:
                    if line.strip():
                        misses[LoggedMiss.model_validate_json(line)] = None
                except ValidationError as error:
                    if line.endswith("\n") or not misses:
                        remedy = "Give the file that miss_log= wrote"
                        raise InputError(
                            f"{path}, line {number}, is not a miss ({first_problem(error)}). {remedy}."
                        ) from None
    except OSError as error:
        raise InputError(f"Cannot read the miss log {path}: {error.strerror}. Check the path.") from None
    if any(miss.version > MISS_LOG_VERSION for miss in misses):
        raise InputError(f"{path} was written by a newer Weblica. Upgrade Weblica.")
    return list(misses)


class Way:
    """How one episode came to where it is. Its `do` takes the place of the session's."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._answer: PageAnswer | None = None
        self._url = self._page = ""
        self._actions: list[Action] = []
        self._way_in: tuple[str, list[Action]] = "", []
        """The page and the actions before the latest navigation, which is how a form's POST is made again."""
        self._secrets: list[str] = []
        self._keys = ""

    async def do(self, action: Action) -> Result:
        typed = _typed_text(action)
        passwords = await self._passwords() if typed else []
        result = await self._session.do(action)
        answer, url = self._session.window.answer, result.observation.url
        if self._url != self._page:  # a script changed the address, and that is a shorter way here
            self._page, self._actions = self._url, []
        moved = answer is not self._answer or url != self._url
        if typed and passwords != [] and (moved or passwords is None or not await self._went_elsewhere(passwords)):
            self._keys += typed
            self._secrets.append(typed.strip())
        elif not isinstance(action, Upload):
            self._actions = [*self._actions, action][-MOST_ACTIONS:]
        if answer is not self._answer or isinstance(action, Goto | Back | Forward):
            self._way_in, self._page, self._actions = (self._page, self._actions), url, []
        self._answer, self._url = answer, url
        return result

    def log(self, path: Path, result: Result) -> None:
        """One write for all lines, so that several processes can share the file."""
        lines = []
        for miss in result.report.misses:
            by_form = miss["kind"] == "page" and miss["method"] != "GET"
            page, actions = self._way_in if by_form else (self._page, self._actions)
            line = {"version": MISS_LOG_VERSION, **miss, "page": page, "actions": list(map(action_json, actions))}
            if self._secrets:  # a form may send the password under any name, and in any coding
                line["differences"] = []
            typed = [_typed_text(action) or "" for action in actions]
            if not any(map(self._shows_secret, (miss["url"], miss["nearest"] or "", page, *typed))):
                lines.append(json.dumps(line) + "\n")
        if lines:
            with path.open("ab", buffering=0) as log:
                log.write("".join(lines).encode())

    def _shows_secret(self, text: str) -> bool:
        sought = [secret for secret in (*self._secrets, self._keys) if len(secret) >= _SHORTEST_SOUGHT]
        return any(secret in form for secret in sought for form in (text, unquote(text), unquote_plus(text)))

    async def _went_elsewhere(self, passwords: list[str]) -> bool:
        """Whether what was just typed surely went into another field than one for a password."""
        others = await self._values(f":focus:is(input, textarea):not({_SECRET_FIELD})")
        return bool(others) and await self._passwords() == passwords

    async def _passwords(self) -> list[str] | None:
        return await self._values(_SECRET_FIELD)

    async def _values(self, selector: str) -> list[str] | None:
        """Of the matching fields in all frames. None if the page does not tell."""
        window, values = self._session.window, []
        try:
            for frame in (await window.page()).frames:
                values += await window.guard(frame.locator(selector).evaluate_all("all => all.map(it => it.value)"))
        except PlaywrightError:
            return None
        return values


def _typed_text(action: Action) -> str | None:
    if isinstance(action, Press):
        key = action.key.removeprefix("Shift+").removeprefix("Key").removeprefix("Digit")
        return key if len(key) == 1 else None
    return action.text if isinstance(action, Fill | Type) else None
