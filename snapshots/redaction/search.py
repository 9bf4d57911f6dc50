"""Finds the secrets in a recording's traffic and start state, by their names and by their shapes."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from weblica.core.exchange import Exchange, Request, cookies, media_type
from weblica.core.profile import StorageState
from weblica.http.fields import MAX_DEPTH, MAX_PARSED_BYTES, request_fields
from weblica.http.roles import SAFE_METHODS
from weblica.http.rules import endpoint
from weblica.http.spellings import spellings, to_bytes, to_text
from weblica.snapshots.format.bodies import CHUNK_BYTES
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.redaction import mentions, secrecy
from weblica.snapshots.redaction.shapes import shaped_keys

_OVERLAP_BYTES = 32 << 10
_LARGEST_PARSED_RESPONSE = 256 << 10
_BARE = re.compile(rb'"?([\w+/=.-]{16,2048})"?\s*')
_LOGIN = re.compile(r"(?:[a-z][\w+.-]*://)?([^/?#]*)@", re.IGNORECASE)
_SIGN_IN = re.compile(r"token|login|auth(?!or\b|ors)|session")
_SIGNED = re.compile(r"(eyJ[\w-]+)\.([\w-]+)\.([\w-]{16,})", re.ASCII)


class Secrets:
    """The secrets found so far, each with the names of its fields. Each `in_` method searches one kind of place."""

    def __init__(self) -> None:
        self.passwords: dict[str, set[str]] = defaultdict(set)
        self.tokens: dict[str, set[str]] = defaultdict(set)
        self.logins: set[tuple[str, str]] = set()
        """User and password, from Basic authentication and from addresses."""
        self.schemes: set[tuple[str, str]] = set()
        """The two halves of each other Authorization header."""
        self.spelled_logins: dict[tuple[str, str], str] = {}
        """The password of each address that the user gave, by the user and password as they are spelled there."""
        self.keys: dict[str, bool] = {}
        """The tokens that the user gave, and whether each is replaced anywhere or only beside its name."""
        self._password_inputs: set[tuple[str, str]] = set()
        self._maybe_keys: dict[tuple[str, str], set[str]] = defaultdict(set)

    def search(self, contents: Contents, exchanges: list[Exchange]) -> None:
        manifest = contents.manifest
        self.in_address(manifest.start_url)
        if manifest.profile.storage:
            self.in_storage(manifest.profile.storage)
        searched = set()
        in_header = lru_cache(maxsize=4096)(self._in_header)
        for exchange in exchanges:
            for pair in exchange.headers + exchange.request.headers:
                in_header(*pair)
            if exchange.body.size and exchange.body.digest not in searched:
                searched.add(exchange.body.digest)
                with contents.open_body(exchange.body) as body:
                    self._in_response(exchange, body)
        for text in sorted(contents.rules.findings.passages()):  # the pages that they come from need not be stored
            self._in_passage(to_bytes(text))
        for request in sent_requests(contents, exchanges):  # after the pages, which say what their forms hold
            self._in_request(request)
        for first, *others in self._maybe_keys.values():  # a `key` that varies names content
            if not others and len(first) >= 20 and secrecy.is_drawn(first):
                self._add_token("key", first)

    def in_text(self, text: bytes, *, code: bool = False) -> None:
        for name, value in mentions.named_values(text):
            if not code or secrecy.is_drawn(value):
                self._in_named(name, value)
        self.by_shape(text)
        if not code:
            for user, password in mentions.user_infos(text):
                self._add_login(user, password)

    def by_shape(self, text: bytes) -> None:
        """Adds the tokens that are known by their form alone, without a name."""
        for token in chain(mentions.signed_tokens(text), mentions.link_tokens(text), shaped_keys(text)):
            self._add_token("", token)

    def in_address(self, address: str) -> None:
        """Searches a URL that the user gave. It may lack its scheme, and its password may hold an `@`."""
        self.in_text(to_bytes(address))
        if login := _LOGIN.match(address.strip()):
            user, _, password = login[1].partition(":")
            self._add_login(unquote(user), unquote(password))
            if password:
                self.spelled_logins[user, password] = unquote(password)
        for name, value in parse_qsl(address.partition("?")[2].replace("#", "&")):
            if secrecy.names_password(name) and not secrecy.is_flag(value):
                self.passwords[value].add(name)
            elif secrecy.is_sent_token(name, value):
                self._add_token(name, value)

    def in_storage(self, storage: StorageState) -> None:
        for cookie in storage.cookies:
            self.in_cookie(str(cookie.get("name")), str(cookie.get("value")), bool(cookie.get("httpOnly")))
        self._in_data("", storage.origins, stored=True)

    def add_key(self, name: str, value: str, *, anywhere: bool) -> None:
        """Adds a value that the user gave, whatever it looks like. Servers echo its name in several cases."""
        names = {name, name.lower(), name.title(), "HTTP_" + name.upper().replace("-", "_")}
        if not value.isascii() or not re.search("[A-Za-z0-9]", value):  # a token's stand-in would keep too much of it
            self.passwords[value] |= names
            return
        for spelled in names:
            self._add_token(spelled, value)
        if value in self.tokens:  # a JWT is not: only its signature is
            self.keys[value] = anywhere or self.keys.get(value, False)

    def is_password_field(self, request: Request, field: str) -> bool:
        """Whether its name says so, or a recorded form for this URL has it as a password input."""
        name = own_name(field)
        declared = (
            field.startswith(("form.", "json.")) and (request.url.partition("?")[0], name) in self._password_inputs
        )
        if declared or secrecy.names_password(name):
            return True
        return secrecy.may_name_password(name) and _signs_in(request, field)

    def password_fields(self, request: Request) -> dict[str, str]:
        """The fields that carry a known password as such. A user's name or a search may be the same word."""
        holding = {field: value for field, value in request_fields(request) if value in self.passwords}
        named = {field: value for field, value in holding.items() if self.is_password_field(request, field)}
        if named or request.method in SAFE_METHODS:
            return named
        return {
            field: value
            for field, value in holding.items()
            if not field.startswith("path.") and not secrecy.names_user(own_name(field))
        }

    def _in_request(self, request: Request) -> None:
        self.in_text(to_bytes(request.url))
        if request.body and b"\0" not in request.body[:1024]:
            self.in_text(request.body)
        for field, value in request_fields(request):
            name = own_name(field)
            if self.is_password_field(request, field) and not secrecy.is_flag(value) and value not in ("[]", "{}"):
                self.passwords[value].add(name)
            elif secrecy.is_sent_token(name, token := value.removeprefix("Bearer ")):
                self._add_token(name, token)
            elif name.lower() == "key" or (name == "code" and field.startswith(("query.", "form."))):
                self._maybe_keys[endpoint(request), field].add(value)

    def _in_header(self, name: str, value: str) -> None:
        for key, content in cookies(((name, value),)).items():
            self.in_cookie(key, content, False)
        if name.lower() == "set-cookie":
            for line in value.splitlines():
                key, _, content = line.partition(";")[0].partition("=")
                self.in_cookie(key.strip(), content.strip(), "httponly" in line.lower())
        elif name.lower().endswith("authorization"):
            self.in_authorization(name, value)
        elif secrecy.names_token(name) and not name.lower().startswith("access-control-"):
            self._in_credential(name, value.removeprefix("Bearer "))
        elif "=" in value or "@" in value or "eyJ" in value:
            self.in_text(to_bytes(value))

    def in_authorization(self, name: str, value: str) -> None:
        scheme, _, credential = value.strip().partition(" ")
        if scheme.lower() == "basic" and b":" in (login := from_base64(credential)):
            self._add_login(*to_text(login).split(":", 1))
        elif proofs := re.findall(
            r'(?:response|signature|token|credential|mac)="?([^",\s]+)', credential, re.IGNORECASE
        ):
            for proof in proofs:
                self._in_credential(name, unquote(proof))
        else:
            self.schemes.add((scheme, credential.strip()))
            self._in_credential(name, credential.strip() or (scheme if scheme.lower() != "bearer" else ""))

    def in_cookie(self, name: str, value: str, hidden: bool) -> None:
        value = value.strip('"')
        plain = unquote(value)
        named = secrecy.names_session(name)
        if named and not hidden and plain.isalpha() and secrecy.is_word(plain) and not secrecy.names_password(name):
            return  # a state, which the page may read
        if not named and secrecy.is_plain_path(plain):
            return  # a page to return to, whose address stands in every link to it
        if (data := _structure(plain)) is not None:
            self._in_data(name, data, stored=True, guarded=named or hidden)
        elif named and not secrecy.could_be_token(plain) and secrecy.is_drawn(value):
            self._add_token(name, value)
        elif named or secrecy.is_drawn(plain) or (hidden and secrecy.is_unusual(plain)):
            self._in_credential(name, plain)
            if plain in self.tokens and to_bytes(value) not in spellings(plain, plain):  # escaped in a way of its own
                self._add_token(name, value)

    def _in_response(self, exchange: Exchange, body: IO[bytes]) -> None:
        kind = media_type(exchange.headers)
        window = body.read(CHUNK_BYTES)
        if exchange.status != 101 and (
            b"\0" in window[:1024] or kind.startswith(("image/", "video/", "audio/", "font/"))
        ):
            return
        if len(window) <= _LARGEST_PARSED_RESPONSE and window.lstrip()[:1] in (b"{", b"["):
            data = _structure(to_text(window))
            self._in_data("", data)
            if isinstance(data, dict) and exchange.request.method == "POST" and secrecy.is_drawn(str(data.get("key"))):
                self._maybe_keys[endpoint(exchange.request), ""].add(str(data["key"]))
        elif (bare := _BARE.fullmatch(window)) and _SIGN_IN.search(exchange.request.url.partition("?")[0]):
            self._in_named("token", bare[1].decode())
        action = exchange.request.url
        while window:
            self.in_text(window, code=is_code(exchange))
            for tag, attributes in mentions.tags(window) if "html" in kind else ():
                if tag == "form":
                    with suppress(ValueError):  # not an address
                        action = urljoin(exchange.request.url, attributes.get("action"))
                self._in_tag(attributes, action)
            more = body.read(CHUNK_BYTES)
            window = window[-_OVERLAP_BYTES:] + more if more else b""

    def _in_passage(self, passage: bytes) -> None:
        self.in_text(passage)
        for _, attributes in mentions.tags(passage):
            self._in_tag(attributes, "")

    def _in_tag(self, attributes: dict[str, str], action: str) -> None:
        name = attributes.get("name") or attributes.get("property") or attributes.get("id", "")
        value = attributes.get("value") or attributes.get("content", "")
        if attributes.get("type", "").lower() == "password":
            self._password_inputs.add((urlsplit(action)._replace(query="", fragment="").geturl(), name))
            self._in_named("password", value)
        else:
            self._in_named(name, value)

    def _in_data(self, name: str, data: Any, *, stored: bool = False, guarded: bool = False, depth: int = 0) -> None:
        """Searches parsed JSON.

        In what the browser `stored`, more names count as secret. If `guarded`, so does any value that looks random.
        """
        guarded |= stored and secrecy.names_session(name)
        children: Iterable[tuple[str, Any]] = ()
        if isinstance(data, dict):
            label = next((data[key] for key in ("name", "key", "k") if isinstance(data.get(key), str)), name)
            children = ((label if key in ("value", "valueEncoded", "v") else key, item) for key, item in data.items())
        elif isinstance(data, list):
            children = ((name, item) for item in data)
        elif isinstance(data, str) and (inner := _structure(data)) is not None:
            children = [(name, inner)]
        elif isinstance(data, str):
            value = data.strip('"').removeprefix("Bearer ")
            if stored and (secrecy.names_token(name) or secrecy.names_password(name)):
                self._in_credential(name, value)
            elif (guarded and secrecy.is_drawn(value)) or (stored and _is_session(name, value)):
                self._add_token(name, value)
            else:
                self._in_named(name, value)
            if stored:
                self.in_text(to_bytes(data))
        for key, item in children if depth < MAX_DEPTH else ():
            self._in_data(key, item, stored=stored, guarded=guarded, depth=depth + 1)

    def _in_named(self, name: str, value: str) -> None:
        """Sites also give labels and settings such names, so the value must look like a secret too."""
        named = secrecy.names_token(name) or secrecy.names_password(name)
        if (named and secrecy.is_unusual(value)) or (name == "session" and secrecy.is_drawn(value)):
            self._add_token(name, value)

    def _in_credential(self, name: str, value: str) -> None:
        if secrecy.could_be_token(value):
            self._add_token(name, value)

    def _add_login(self, user: str, password: str) -> None:
        if secrecy.is_drawn(user):  # some services take a key as the user's name
            self._add_token("", user)
        if password:
            self.passwords[password].add("password")
            self.logins.add((user, password))

    def _add_token(self, name: str, value: str) -> None:
        if len(value) > MAX_PARSED_BYTES or not re.search("[A-Za-z0-9]", value):
            return
        if signed := _SIGNED.search(value):  # the page may read the claims, which are worthless unsigned
            header, claims, signature = signed.groups()
            if signature not in self.tokens:
                self.tokens[signature].add(name)
                self._in_data("", _structure(header))
                self._in_data("", _structure(claims))
            for rest in filter(secrecy.is_drawn, (value[: signed.start()], value[signed.end() :])):
                self._add_token(name, rest)
            return
        self.tokens[value].add(name)
        for part in filter(secrecy.is_drawn, re.split(r"[^\w+/-]", value)):  # a page may send one part alone
            self.tokens[part].add(name)


def sent_requests(contents: Contents, exchanges: Iterable[Exchange]) -> Iterator[Request]:
    """Every request, and every message that a page sent on a socket."""
    for exchange in exchanges:
        yield exchange.request
        if any(piece.from_page for piece in exchange.pieces):
            with contents.open_body(exchange.body) as body:
                for piece in exchange.pieces:
                    message = body.read(piece.size)
                    if piece.from_page:
                        yield Request("SEND", exchange.request.url, (), message)


def own_name(field: str) -> str:
    """A field's last name: `password` for `json.users.0.password`. A path's segments have none."""
    kind, _, rest = field.rstrip("=").partition(".")
    named = [part for part in rest.split(".") if not part.isdigit()]
    return "" if kind == "path" or not named else named[-1].replace("~1", ".").replace("~0", "~")


def is_code(exchange: Exchange) -> bool:
    return bool(re.search("script|css", media_type(exchange.headers)))


def _signs_in(request: Request, field: str) -> bool:
    """Whether this field goes with a user's name, or is sent in a body and is no word."""
    fields = dict(request_fields(request))
    if any(secrecy.names_user(own_name(other)) for other in fields if other.startswith(("form.", "json.", "query."))):
        return True
    return not field.startswith("query.") and not secrecy.is_label(fields.get(field, ""))


def _is_session(name: str, value: str) -> bool:
    return secrecy.names_session(name) and secrecy.is_unusual(value)


def _structure(text: str) -> Any:
    """The JSON object or list that the text holds, plain or in base64, or else None."""
    if packed := re.fullmatch(r"(?:base64-)?(eyJ[\w+/-]+)=*", text):
        text = to_text(from_base64(packed[1]))
    if text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def from_base64(text: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(text.strip() + "==")
    except ValueError:
        return b""
