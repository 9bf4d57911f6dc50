"""Addresses: what counts as one, and which belong to a site."""

import ipaddress
import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from weblica.core.errors import InputError

_HOST = re.compile(r"[\w.:-]+")


def web_url(text: str) -> str:
    """A full http(s) URL from what a person would type. A bare host gets https, or http if it is local."""
    url = text.strip()
    try:
        if not re.match(r"[a-z][a-z0-9+.-]*:(?!\d+(/|$|\?))", url, re.IGNORECASE):
            host = urlsplit(f"//{url}").hostname or ""
            local = host == "localhost" or _is_address(host)
            url = f"{'http' if local else 'https'}://{url}" if local or "." in host.strip(".") else url
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and _HOST.fullmatch(parts.hostname or "") and parts.port != 0:
            return parts._replace(path=parts.path or "/").geturl()
    except ValueError:
        pass
    raise InputError(f"{text!r} is not a web address. Give one like https://example.com/page.")


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def without_origin(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def password_in(url: str) -> str:
    return unquote(urlsplit(url).password or "")


def without_login(url: str) -> str:
    return re.sub(r"^(\w+://)[^/?#]*@", r"\1", url)


def is_at_origin(url: str, origin: str) -> bool:
    """Whether the scheme, host and port are those of `origin`. A site on plain port 80 is also at its https address."""
    here, there = _scheme_host_port(url), _scheme_host_port(origin)
    return here == there or (there == ("http", here[1], 80) and here == ("https", here[1], 443))


def is_at_app(url: str, app_url: str) -> bool:
    """Whether a request or a socket goes to the origin of `app_url`."""
    return is_at_origin(re.sub("^ws", "http", url), app_url)


def port_of(url: str) -> int:
    return _scheme_host_port(url)[2]


def host_of(url: str) -> str:
    """The host with its port, and without `www.`."""
    return urlsplit(url).netloc.rpartition("@")[2].lower().removeprefix("www.")


def same_site(url: str, other: str) -> bool:
    """True for one registrable domain, whatever the scheme, subdomain and port: the browser's idea of a site."""
    return _site(urlsplit(url).hostname or "") == _site(urlsplit(other).hostname or "")


def _scheme_host_port(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    host = parts.hostname or ""
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    return parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80)


@lru_cache(maxsize=4096)
def _site(host: str) -> str:
    if _is_address(host):
        return host
    from publicsuffix2 import get_sld  # reads its list, which loopback sites never need

    return get_sld(host, strict=True) or ".".join(host.split(".")[-2:])


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
