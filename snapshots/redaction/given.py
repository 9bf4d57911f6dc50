"""The secrets that the user gave, by option, address or variable. They are known before any site shows them."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel

from weblica.core.exchange import Headers
from weblica.core.io.files import read_json
from weblica.core.password_entry import PASSWORD_VARIABLE, given_passwords
from weblica.core.profile import StorageState
from weblica.http.spellings import to_bytes
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.redaction import secrecy
from weblica.snapshots.redaction.search import Secrets

_KEY_VARIABLES = (
    "WEBLICA_API_KEY",
    "WEBLICA_JUDGE_API_KEY",
    "WEBLICA_TOKEN",
    "OPENAI_API_KEY",
    "HF_TOKEN",
    "WANDB_API_KEY",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
_ADDRESS_VARIABLES = ("OPENAI_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_PUBLIC_HEADER = re.compile(
    r"accept.*|content-.*|sec-.*|forwarded|x-forwarded-(for|host|port|prefix|proto)|.*-version|x-real-ip"
    r"|x-requested-with|cache-control|pragma|user-agent|referer|origin|host|from|via|prefer"
)
_SPOOL_FILE = "given.json"


class Given(BaseModel, frozen=True):
    """What the user gave that may hold secrets. The environment's variables always count too."""

    headers: Headers = ()
    addresses: tuple[str, ...] = ()
    """The URLs of start pages, flows, tasks and proxies. Each may hold a login or a token."""
    storage: StorageState | None = None
    passwords: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: Mapping[str, Any], addresses: Iterable[str | None] = ()) -> Self:
        """Takes `headers`, `proxy` and `storage_state` from options of `make` that have been checked."""
        storage = options.get("storage_state")
        if storage is not None and not isinstance(storage, Mapping):
            storage = read_json(storage, "storage state")
        return cls(
            headers=tuple((options.get("headers") or {}).items()),
            addresses=tuple(address for address in (*addresses, options.get("proxy")) if address),
            storage=storage,
        )

    @classmethod
    def joined(cls, parts: Iterable["Given"]) -> Self:
        parts = list(parts)
        states = [part.storage for part in parts if part.storage]
        storage = StorageState(
            cookies=[cookie for state in states for cookie in state.cookies],
            origins=[origin for state in states for origin in state.origins],
        )
        return cls(
            headers=tuple(header for part in parts for header in part.headers),
            addresses=tuple(address for part in parts for address in part.addresses),
            storage=storage if states else None,
            passwords=tuple(password for part in parts for password in part.passwords),
        )

    def add_to(self, found: Secrets) -> None:
        for name, value in self.headers:
            _add_header(found, name, value.strip())
        for address in self.addresses:
            found.in_address(address)
        if self.storage:
            found.in_storage(self.storage)
        for password in filter(None, self.passwords):
            found.passwords[password].add("password")


def add_environment(found: Secrets) -> None:
    """Adds the passwords, the API keys and the proxy logins that environment variables hold."""
    for password in given_passwords().values():
        found.passwords[password].update(["password", PASSWORD_VARIABLE])
    for name in _KEY_VARIABLES:
        if key := os.environ.get(name, "").strip():  # local servers are often given one such as "not-needed"
            found.add_key(name, key, anywhere=not secrecy.is_label(key))
    for name in _ADDRESS_VARIABLES:
        found.in_address(os.environ.get(name, ""))
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, _, value = line.partition(":")
        _add_header(found, name.strip(), value.strip())


def save_given(spool: Spool, given: Given) -> None:
    """Saves it for `weblica recover`, which is not told the options. It stays in the spool and is never packed."""
    (spool.folder / _SPOOL_FILE).write_text(given.model_dump_json(), encoding="utf-8")


def read_given(contents: Contents) -> Given:
    if isinstance(contents, Spool) and (path := contents.folder / _SPOOL_FILE).exists():
        return Given.model_validate_json(path.read_bytes())
    return Given()


def _add_header(found: Secrets, name: str, value: str) -> None:
    lowered = name.lower()
    if _PUBLIC_HEADER.fullmatch(lowered):
        found.in_text(to_bytes(value))
    elif lowered == "cookie":
        for cookie in value.split(";"):
            key, _, content = cookie.strip().partition("=")
            found.in_cookie(key, content, hidden=True)
            _add_value(found, key, content.strip('"'))
    elif lowered.endswith("authorization"):
        found.in_authorization(name, value)
        scheme, _, credential = value.partition(" ")
        if scheme.lower() != "basic":
            _add_value(found, name, credential.strip() or scheme)
    else:
        found.in_text(to_bytes(value))
        _add_value(found, name, value.removeprefix("Bearer "))


def _add_value(found: Secrets, name: str, value: str) -> None:
    """Adds a header's value if it may be a secret. Under a neutral name, a word is a setting: `X-Team: blue`."""
    if secrecy.is_flag(value):
        return
    if secrecy.names_credential(name):
        found.add_key(name, value, anywhere=len(value) >= secrecy.LONGEST_COMMON_WORD or not secrecy.is_word(value))
    elif not secrecy.is_word(value) and secrecy.could_be_token(value.replace(" ", "")):
        found.add_key(name, value, anywhere=not secrecy.is_label(value))
