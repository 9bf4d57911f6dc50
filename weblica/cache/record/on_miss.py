"""`on_miss="record"`: fetches a missed read from the live site, if the site's response can be right for this episode.

The site has seen none of the episode's writes, and knows none of its stand-ins. A response that may be wrong for either
reason, or that turns the visitor away, is a miss, and is not stored.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from urllib.parse import urlsplit

from mitmproxy import http

from weblica.cache.proxy.channel import make_headers, make_response, read_headers, read_request
from weblica.cache.proxy.protocol import ChannelConfig
from weblica.cache.record.bot_walls import is_bot_wall
from weblica.cache.record.channel import RecordChannel
from weblica.cache.replay.matcher import NoMatch
from weblica.cache.replay.misses import MissResponse
from weblica.core.exchange import Exchange, Headers, Request, cookies, header, media_type
from weblica.core.urls import is_at_origin
from weblica.http.fields import request_fields
from weblica.http.roles import is_static
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.redaction import mentions, secrecy
from weblica.snapshots.redaction.search import own_name
from weblica.snapshots.redaction.standins import is_stand_in

_AGAINST_FORGERY = re.compile(r"[cx]srf|forgery|authenticity", re.IGNORECASE)
"""Such a token proves where a form came from, and signs nobody in."""

_EXAMINED_BYTES = 256 << 10
_MOVED_FOR_NOW = (302, 303, 307)
_NOT_FOUND = (404, 410)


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


@dataclass(frozen=True)
class _Fetch:
    request: Request
    why_missed: NoMatch
    claim: Claim
    doubt: str | None
    """If set, the reason why only a response that is the same for every visitor will do."""


class FetchChannel(RecordChannel):
    """Fetches and records the misses of a `ReplayChannel`. `miss` reports one, and returns the response for it."""

    def __init__(
        self, config: ChannelConfig, manifest: Manifest, miss: Callable[[Request, NoMatch], MissResponse]
    ) -> None:
        super().__init__(config)
        self.identity = Identity(manifest)
        self._miss = miss
        self._lacking = sorted(set(manifest.given_headers) - {name.lower() for name, _ in config.headers})
        self._fetches: dict[str, _Fetch] = {}
        self._unsent: dict[str, bytes] = {}
        """The bodies of misses that take the place of a response which has begun."""
        self._false_pages: set[str] = set()

    def fetch(self, flow: http.HTTPFlow, why: NoMatch, after_writes: bool) -> None:
        """Lets a missed request go on to the site, or makes it a miss at once if no response could be trusted."""
        request = read_request(flow)
        claim = self._claim_of(request)
        doubt = None
        if after_writes:
            doubt = "the live site has not seen this episode's writes"
        elif claim == Claim.STAND_IN:
            doubt = "the live site does not know the stand-ins that it would be sent"
        elif self._lacking and is_at_origin(request.url, self.config.start_url):
            doubt = f"the live site needs the header {self._lacking[0]}, as when it was recorded"
        fetch = _Fetch(request, why, claim, doubt)
        if doubt and not _may_be_asset(request):
            flow.response = make_response(*self._as_miss(fetch, doubt))
        elif header(request.headers, "referer") in self._false_pages:  # nothing tries to pass a test for humans
            flow.response = make_response(*self._as_miss(fetch, "the page that asks for it is a miss"))
        else:
            self.request(flow)
            if flow.id in self._pending:
                self._fetches[flow.id] = fetch

    def response_head(self, flow: http.HTTPFlow) -> None:
        fetch = self._fetches.get(flow.id)
        if not fetch or not (response := flow.response):
            return
        if not (fault := _fault_of_head(fetch, response.status_code, read_headers(response.headers))):
            if fetch.doubt:  # the site would give the stranger that it sees a session, in place of the episode's
                response.headers.pop("set-cookie", None)
            return super().response_head(flow)
        del self._fetches[flow.id], self._pending[flow.id]
        response.status_code, headers, body = self._as_miss(fetch, fault)
        response.headers = make_headers(headers)
        if body:
            self._unsent[flow.id] = body
        # The site's own body is passed over as it comes, since it may be of any size.
        response.stream = lambda _: [self._unsent.pop(flow.id)] if flow.id in self._unsent else []

    def finished(self, flow: http.HTTPFlow) -> None:
        self._fetches.pop(flow.id, None)
        if (body := self._unsent.pop(flow.id, None)) and flow.response:  # mitmproxy does not stream an empty body
            flow.response.raw_content = body
        super().finished(flow)

    def _add_to_spool(self, spool: Spool, exchange: Exchange) -> None:
        """Stores the exchange, unless its body shows it to be wrong. The page has it by now, but it counts as a miss."""
        if fault := self._fault_of_body(spool, exchange):
            self._miss(exchange.request, NoMatch(f"it was not recorded, and {fault}"))
            self._false_pages.add(exchange.request.url)
            return
        if exchange.outcome == "failed":
            self._miss(exchange.request, NoMatch("it was not recorded, and the live site cannot be reached"))
        super()._add_to_spool(spool, exchange)

    def _claim_of(self, request: Request) -> Claim:
        given = self.config.headers if is_at_origin(request.url, self.config.start_url) else ()
        return self.identity.claim_of(request, given)

    def _fault_of_body(self, spool: Spool, exchange: Exchange) -> str | None:
        with spool.open_body(exchange.body) as file:
            body = file.read(_EXAMINED_BYTES)
        if is_bot_wall(exchange.status, exchange.headers, body):
            return "the live site asks for proof that the visitor is human"
        is_signed_in = self._claim_of(exchange.request) == Claim.ACCOUNT
        if is_signed_in and "html" in media_type(exchange.headers) and _asks_for_password(body):
            return "the live site asks a signed-in visitor for a password"
        return None

    def _as_miss(self, fetch: _Fetch, fault: str) -> MissResponse:
        why = NoMatch(f"{fetch.why_missed.reason}, and {fault}", fetch.why_missed.nearest)
        status, headers, body = self._miss(fetch.request, why)
        if fetch.request.method == "HEAD" or status == 204:
            return status, headers, b""
        return status, (*headers, ("Content-Length", str(len(body)))), body


def _fault_of_head(fetch: _Fetch, status: int, headers: Headers) -> str | None:
    """Why a response with this status and these headers may not be served, or None if it may."""
    if fetch.doubt:
        return None if _is_for_everyone(fetch.request, status, headers) else fetch.doubt
    if status >= 400 and status not in _NOT_FOUND:
        return f"the live site answers {status}"
    is_detour = status in _MOVED_FOR_NOW or header(headers, "refresh")
    if is_detour and fetch.claim > Claim.NOBODY:
        return "the live site redirects it, perhaps because it does not know this visitor's session"
    return None


def _may_be_asset(request: Request) -> bool:
    by_script = header(request.headers, "sec-fetch-dest") == "empty" or header(request.headers, "x-requested-with")
    wants_data = any(kind in header(request.headers, "accept") for kind in ("json", "event-stream"))
    return request.method == "GET" and not (request.is_navigation or by_script or wants_data)


def _is_for_everyone(request: Request, status: int, headers: Headers) -> bool:
    control, vary = header(headers, "cache-control").lower(), header(headers, "vary").lower()
    is_personal = "private" in control or "no-store" in control or "cookie" in vary or "authorization" in vary
    return is_static(request, status, headers) and not is_personal


def _asks_for_password(page: bytes) -> bool:
    return any(attributes.get("type", "").lower() == "password" for _, attributes in mentions.tags(page))
