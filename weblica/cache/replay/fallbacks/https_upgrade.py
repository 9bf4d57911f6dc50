"""Serves a recording of an `http://` site to a browser that asks for it by HTTPS.

Chromium does so, unasked, for each host on its HSTS preload list, which many sites joined after they were archived.
"""

from dataclasses import replace
from urllib.parse import urljoin

from weblica.cache.replay.matcher import Match, Matcher, NoMatch
from weblica.core.exchange import Request, header

_WHY = "it was recorded over plain HTTP, and asked for by HTTPS"


def find_by_either_scheme(request: Request, matcher: Matcher, ms: int) -> list[Match]:
    """As `Matcher.find`. In the snapshot of an `http://` site, what was never recorded by HTTPS is tried by HTTP."""
    try:
        return matcher.find(request, ms)
    except NoMatch as why:
        is_plain_site = matcher.cache.snapshot.manifest.start_url.startswith("http:")
        if why.nearest or not is_plain_site or not request.url.startswith("https:"):
            raise
    headers = tuple((name, _plain(value) if name.lower() == "referer" else value) for name, value in request.headers)
    matches = matcher.find(replace(request, url=_plain(request.url), headers=headers), ms)
    recorded = matches[0].entry.exchange
    if recorded.status // 100 == 3 and urljoin(request.url, header(recorded.headers, "location")) == request.url:
        raise NoMatch("it was recorded only as a redirect from HTTP to this address", matches[0].entry)
    return [replace(match, wording=replace(match.wording, why=match.wording.why or _WHY)) for match in matches]


def _plain(url: str) -> str:
    return url.replace("https://", "http://", 1) if url.startswith("https://") else url
