"""Where an imported site starts, and what the visitor's browser held at that moment."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from urllib.parse import urljoin, urlsplit

from weblica.core.errors import InputError
from weblica.core.exchange import cookies, header, media_type
from weblica.core.profile import Profile, StorageState
from weblica.core.urls import origin_of, same_site, web_url
from weblica.http.spellings import to_bytes
from weblica.snapshots.importer.captures import Capture, ImportState, clean_url
from weblica.snapshots.importer.limits import Unusable

_COOKIE = re.compile(r"[!-<>-~]{1,1000}=[ -~]{0,3000}")
_MAIN_SHARE = 0.8


def find_start(captures: Sequence[Capture], named: Iterable[str], wanted: str | None) -> tuple[str, Capture]:
    """The start URL, with any fragment, and its first sound capture.

    `named` are the pages that the archives suggest, and `wanted` is the user's choice.
    """
    ranked = sorted(captures, key=_unlikeliness)
    by_url = {capture.request.url: capture for capture in reversed(ranked) if capture.request.method == "GET"}
    page = _main_page(ranked)
    likeliest = page.request.url
    for url in named if wanted is None else _possible_urls(wanted, likeliest):
        with suppress(Unusable):
            capture = by_url.get(clean_url(url))
            if capture and (wanted is not None or (capture.status < 400 and capture.outcome == "complete")):
                fragment = "".join(url.partition("#")[1:])
                return capture.request.url + to_bytes(fragment).decode(errors="replace"), capture
    if wanted is not None:
        raise InputError(f"{wanted} is in none of the archives. Give --start an address that is, such as {likeliest}.")
    return likeliest, page


def _main_page(ranked: Sequence[Capture]) -> Capture:
    """The first page, unless it is a one-off before the site itself, as a search engine's or a new tab is."""
    first = ranked[0]
    pages = list(takewhile(lambda capture: _unlikeliness(capture) == _unlikeliness(first), ranked))
    if any(same_site(page.request.url, first.request.url) for page in pages[1:]):
        return first
    origins = Counter(origin_of(capture.request.url) for capture in ranked)
    [(main, _)] = origins.most_common(1)
    if sum(number for origin, number in origins.items() if same_site(origin, main)) < _MAIN_SHARE * len(ranked):
        return first
    return next((page for page in pages if same_site(page.request.url, main) and not _is_framed(page, first)), first)


def _is_framed(page: Capture, first: Capture) -> bool:
    """Whether it may be a frame of the first page, for all that a crawler's headers say."""
    headers = page.request.headers
    return not header(headers, "sec-fetch-dest") and header(headers, "referer").startswith(origin_of(first.request.url))


def _possible_urls(wanted: str, site: str) -> list[str]:
    """What a person may mean by a path, or by an address without its scheme."""
    url = urljoin(site, wanted) if re.match(r"/(?!/)", wanted) else web_url(wanted)
    return [url] if "://" in wanted else [url, url.replace("https:", "http:", 1)]


def _unlikeliness(capture: Capture) -> tuple[bool, ...]:
    """A sort key that puts the likeliest start pages first."""
    request = capture.request
    is_html = media_type(capture.headers) in ("text/html", "application/xhtml+xml")
    embedded = header(request.headers, "sec-fetch-dest") not in ("", "document")
    unsound = capture.status != 200 or capture.outcome != "complete"
    for_crawlers = request.url.endswith("/robots.txt")
    by_script = bool(header(request.headers, "x-requested-with"))
    return request.method != "GET", for_crawlers, unsound or not is_html, embedded or by_script, unsound


def start_profile(onward: Sequence[Capture], state: ImportState) -> Profile:
    """The visitor's language, by which pages load their texts, and storage. `onward` begins at the start page."""
    origins = []
    for origin, items in sorted(state.local_storage.items()):
        with suppress(Unusable):
            stored = [{"name": _text(name), "value": _text(value)} for name, value in items.items()]
            if stored:
                origins.append({"origin": origin_of(clean_url(origin)), "localStorage": stored})
    held = _held_cookies(onward)
    language = re.match(r"([a-z]{2}-[A-Z]{2})(,|$)", header(onward[0].request.headers, "accept-language"))
    storage = StorageState(cookies=held, origins=origins) if held or origins else None
    return Profile(locale=language[1] if language else Profile().locale, storage=storage)


def _text(value: object) -> str:
    return to_bytes(str(value)).decode(errors="replace")


def _held_cookies(onward: Sequence[Capture]) -> list[dict[str, object]]:
    """The cookies in the first request to each host that no response had set. Scripts may make later ones."""
    held: list[dict[str, object]] = []
    hosts, given = set(), set()
    for capture in (capture for capture in onward if same_site(capture.request.url, onward[0].request.url)):
        parts = urlsplit(capture.request.url)
        if parts.hostname not in hosts:
            hosts.add(parts.hostname)
            secure = parts.scheme == "https"
            held += [
                {"name": name, "value": value, "domain": parts.hostname, "path": "/", "secure": secure}
                for name, value in cookies(capture.request.headers).items()
                if name not in given and _COOKIE.fullmatch(f"{name}={value}") and "=" not in name
                if secure or not name.lower().startswith(("__host-", "__secure-"))
            ]
        given |= {value.partition("=")[0].strip() for name, value in capture.headers if name.lower() == "set-cookie"}
    return held
