"""Works out who a replayed request would tell the live site that its visitor is."""

import re
from collections.abc import Iterator
from enum import IntEnum
from urllib.parse import urlsplit

from weblica.core.exchange import Headers, Request, cookies
from weblica.http.fields import request_fields
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.redaction import secrecy
from weblica.snapshots.redaction.search import own_name
from weblica.snapshots.redaction.standins import is_stand_in

_AGAINST_FORGERY = re.compile(r"[cx]srf|forgery|authenticity", re.IGNORECASE)
"""Such a token proves where a form came from, and signs nobody in."""


class Claim(IntEnum):
    """Who a request's cookies and tokens say that the visitor is. Of several claims, the highest counts."""

    NOBODY = 0
    SESSION = 1
    """A session that the site gives to any visitor, and may have forgotten since."""
    ACCOUNT = 2
    """An account, by real credentials, though they may have expired."""
    STAND_IN = 3
    """An account, by credentials that redaction made up."""


class Identity:
    """Tracks where an episode's cookies came from, since names and values cannot tell an account from a session."""

    def __init__(self, manifest: Manifest) -> None:
        self._recorded_account = Claim.STAND_IN if manifest.redacted else Claim.ACCOUNT
        self._cookies: dict[str, Claim] = {}
        self._signed_in_at: set[str] = set()
        """The domains of the accounts that every episode starts with. There, no other visitor's response will do."""
        storage = manifest.profile.storage
        for cookie in storage.cookies if storage else ():
            name = str(cookie.get("name"))
            if _AGAINST_FORGERY.search(name):
                self._cookies[name] = Claim.SESSION
            elif _is_secret_cookie(name, str(cookie.get("value")), bool(cookie.get("httpOnly"))):
                self._cookies[name] = self._recorded_account
                self._signed_in_at.add(str(cookie.get("domain")))

    def observe(self, request: Request, status: int, headers: Headers, at_start: bool) -> None:
        """Notes the cookies that a recorded response sets.

        Those of the start page are any visitor's. A later one may sign the visitor in, as a link in a mail does, unless
        a plain page only renews it.
        """
        for line in (value for name, value in headers if name.lower() == "set-cookie"):
            name, _, value = (part.strip() for part in line.partition(";")[0].partition("="))
            if not _is_secret_cookie(name, value, "httponly" in line.lower()):
                self._cookies.pop(name, None)
                continue
            renewed = self._cookies.get(name) == Claim.SESSION and status == 200
            for_anyone = (at_start or renewed) and self.claim_of(request) <= Claim.SESSION
            self._cookies[name] = (
                Claim.SESSION if for_anyone or _AGAINST_FORGERY.search(name) else self._recorded_account
            )

    def claim_of(self, request: Request, given: Headers = ()) -> Claim:
        """The request's highest claim. The headers that the user has `given` are real, and replace the page's."""
        real = {name.lower() for name, _ in given}
        claims = [Claim.ACCOUNT for name in real if name == "cookie" or secrecy.names_token(name)]
        if "cookie" not in real:
            claims += [self._of_cookie(name, value) for name, value in cookies(request.headers).items()]
            host = urlsplit(request.url).hostname or ""
            claims += [self._recorded_account for domain in self._signed_in_at if _is_within(host, domain)]
        claims += [self._of_field(name, value) for name, value in _fields(request) if name.lower() not in real]
        return max(claims, default=Claim.NOBODY)

    def _of_cookie(self, name: str, value: str) -> Claim:
        """A cookie that no response has set comes from a script, which may have copied a token into it."""
        return self._cookies.get(name, Claim.STAND_IN if _holds_stand_in(value) else Claim.NOBODY)

    def _of_field(self, name: str, value: str) -> Claim:
        if _AGAINST_FORGERY.search(name):
            return Claim.SESSION
        if _holds_stand_in(value):
            return Claim.STAND_IN
        is_credential = name.lower() == "authorization" or secrecy.is_sent_token(name, value.removeprefix("Bearer "))
        return self._recorded_account if is_credential else Claim.NOBODY


def _fields(request: Request) -> Iterator[tuple[str, str]]:
    yield from ((name, value) for name, value in request.headers if name.lower() not in ("cookie", "referer"))
    yield from ((own_name(field), value) for field, value in request_fields(request) if not field.startswith("header."))


def _is_within(host: str, domain: str) -> bool:
    """Whether a cookie of this domain is sent to the host. A leading dot takes in the subdomains."""
    return f".{host}".endswith(domain) if domain.startswith(".") else host == domain


def _is_secret_cookie(name: str, value: str, hidden: bool) -> bool:
    if secrecy.is_flag(value):
        return False
    return secrecy.names_session(name) or secrecy.is_drawn(value) or (hidden and not secrecy.is_word(value))


def _holds_stand_in(value: str) -> bool:
    """Whether the value is a stand-in or holds one, as after `Bearer` or in the signature of a token."""
    parts = {value, *value.split(), *re.findall(r"[\w-]+", value)}
    return any(is_stand_in(part) for part in parts if secrecy.is_drawn(part))
