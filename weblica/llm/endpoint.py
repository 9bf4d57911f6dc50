"""A server's address and its secrets, which are sent to that server and shown nowhere."""

import base64
import json
import logging
import os
import re
from contextlib import suppress
from urllib.parse import quote

from yarl import URL

from weblica.core.errors import InputError

OPENAI_URL = "https://api.openai.com/v1"
HIDDEN = "[hidden]"

_SECRET_PARAMETER = re.compile(r"key|token|secret|sig|pass|auth|code", re.IGNORECASE)
_OPAQUE_SEGMENT = re.compile(r"(?=.*\d)[\w.~-]{24,}")
_LOGGERS = (  # openai 3 uses the libraries whose names end in 2
    *("openai._base_client", "httpx", "httpcore.http11", "httpcore.connection"),
    *("openai._retry", "httpx2", "httpcore2.http11", "httpcore2.connection"),
)


def default_url() -> str:
    return os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL


def same_server(one: str, other: str) -> bool:
    first, second = _parse(one), _parse(other)
    return (first.scheme, first.host, first.port) == (second.scheme, second.host, second.port)


class Endpoint(logging.Filter):
    """A model server's URL and credentials. It is also a log filter, which hides them in what HTTP libraries log."""

    def __init__(self, url: str, key: str, key_variable: str) -> None:
        super().__init__()
        parsed = _parse(url)
        key = key.strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise InputError(f"The API key has a space or a character that no key has. Check {key_variable}.")
        path = re.sub(r"(/chat/completions|/responses)?/*$", "", parsed.raw_path)
        self.url = f"{parsed.origin()}{path}"
        self.query = dict(parsed.query)
        self.key_variable = key_variable
        self.is_local = parsed.host in ("localhost", "127.0.0.1", "::1")

        login = ""
        self.authorization = f"Bearer {key}" if key else None
        if parsed.user or parsed.password:
            login = base64.b64encode(f"{parsed.user or ''}:{parsed.password or ''}".encode()).decode()
            self.authorization = f"Basic {login}"

        secrets = {key, login, parsed.password or parsed.user or ""}
        secrets |= {value for name, value in self.query.items() if _SECRET_PARAMETER.search(name)}
        secrets |= {segment for segment in path.split("/") if _OPAQUE_SEGMENT.fullmatch(segment)}
        spellings = {form for text in secrets for form in (text, quote(text, safe=""), json.dumps(text)[1:-1])}
        self._secrets = sorted((form for form in spellings if len(form) >= 4), key=len, reverse=True)
        self.shown = self.hide(self.url)

    def hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def hide_in_reply(self, text: str) -> str:
        """Like `hide`, but spares dummy keys such as "placeholder", which a reply may hold as ordinary words."""
        for secret in self._secrets:
            if len(secret) >= 16 or (len(secret) >= 8 and re.search(r"\d", secret) and not secret.isdigit()):
                text = text.replace(secret, HIDDEN)
        return text

    def guard_logs(self, on: bool) -> None:
        for logger in map(logging.getLogger, _LOGGERS):
            if on:
                logger.addFilter(self)
            else:
                logger.removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self.hide(record.getMessage()), None
        if record.exc_info:
            record.exc_text = logging.Formatter().formatException(record.exc_info)
            record.exc_info = None
        if record.exc_text:
            record.exc_text = self.hide(record.exc_text)
        return True


def _parse(url: str) -> URL:
    url = url.strip()
    with suppress(ValueError):
        parsed = URL(url if "://" in url else f"http://{url}")
        if parsed.scheme in ("http", "https") and parsed.port and re.fullmatch(r"[\w.:-]+", parsed.host or ""):
            keeps_scheme = "://" in url or parsed.explicit_port or parsed.host == "localhost"
            return parsed if keeps_scheme else parsed.with_scheme("https")  # or a key would travel in the clear
    raise InputError("The model's base URL is not an HTTP address. Write it like http://localhost:8000/v1.")
