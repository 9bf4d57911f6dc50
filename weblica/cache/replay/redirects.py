"""Tells when a recorded redirect may not be the one that the site would send, since it leads back to another page."""

import re
from urllib.parse import unquote, urldefrag, urljoin

from weblica.core.exchange import Request, cookies, header
from weblica.snapshots.format.entries import Entry

_ADDRESS = re.compile(r"/|https?://")
_BASE64_TOKEN = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{20,}={0,2}")  # one in 64 begins with a slash


def leads_back_elsewhere(request: Request, entry: Entry) -> bool:
    """Whether it is a redirect, and this request names another page to return to than the recorded one did."""
    exchange = entry.exchange
    if exchange.status // 100 != 3 or not (location := header(exchange.headers, "location")):
        return False
    if entry.role == "write" and _return_cookies(request) != _return_cookies(exchange.request):
        return True
    try:
        target = urldefrag(urljoin(exchange.request.url, location)).url
    except ValueError:  # no address, so it leads back nowhere
        return False
    return target == header(exchange.request.headers, "referer") != header(request.headers, "referer")


def _return_cookies(request: Request) -> dict[str, str]:
    """The cookies that hold an address, as `redirect_to=%2Frepo` does. Their names vary too much to go by."""
    values = {name: unquote(value.strip('"')) for name, value in cookies(request.headers).items()}
    return {
        name: value for name, value in values.items() if _ADDRESS.match(value) and not _BASE64_TOKEN.fullmatch(value)
    }
