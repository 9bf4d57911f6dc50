"""Reads the storage state that a user gives.

Playwright ignores a key that it does not know, so a misspelt one would start the visitor signed out without a word.
Snapshots hold the result as a `StorageState`, which checks none of this.
"""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from weblica.core.errors import InputError, first_problem
from weblica.core.io.files import StrPath, read_json
from weblica.core.profile import StorageState

_DEVTOOLS_NOTES = ("size", "session", "priority", "sameParty", "sourceScheme", "sourcePort")
"""DevTools reports these with a cookie. They do not decide where it is sent."""


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Item(_Part):
    name: str
    value: str


class _Cookie(_Item):
    url: str | None = None
    domain: str | None = None
    path: str | None = None
    expires: float | None = None
    httpOnly: bool | None = None
    secure: bool | None = None
    sameSite: Literal["Strict", "Lax", "None"] | None = None
    partitionKey: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_notes(cls, cookie: Any) -> Any:
        if not isinstance(cookie, Mapping):
            return cookie
        return {key: value for key, value in cookie.items() if key not in _DEVTOOLS_NOTES and not _is_private(key)}


class _Origin(_Part):
    origin: str
    localStorage: list[_Item] = []
    indexedDB: list[Any] | None = None
    opfs: list[Any] | None = None


class _Saved(_Part):
    cookies: list[_Cookie] = []
    origins: list[_Origin] = []
    credentials: list[Any] = []
    """Passkeys, which a visitor who is signed in has no use for."""


def load_storage_state(source: Mapping[str, Any] | StrPath) -> StorageState:
    """Takes Playwright's file, or that file's content."""
    label = "The storage state" if isinstance(source, Mapping) else f"The storage state {source}"
    content = source if isinstance(source, Mapping) else read_json(source, "storage state")
    remedy = "Save one with Playwright's storage_state()."
    if not isinstance(content, Mapping) or not content:
        raise InputError(f"{label} has neither cookies nor origins. {remedy}")
    try:
        saved = _Saved.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{label}: {first_problem(error, _Saved)}. {remedy}") from None
    cookies = []
    for cookie, given in zip(saved.cookies, content.get("cookies", ()), strict=True):
        private = {key: value for key, value in given.items() if _is_private(key)}
        cookies.append(cookie.model_dump(exclude_none=True) | private)
    return StorageState(cookies=cookies, origins=[origin.model_dump(exclude_none=True) for origin in saved.origins])


def _is_private(key: object) -> bool:
    """Playwright keeps what only one browser needs under such keys."""
    return str(key).startswith("_")
