"""Stores a static site as an ordinary snapshot. Its files' names become URLs, and never paths on this machine."""

import hashlib
import io
import mimetypes
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from weblica.core.exchange import Body, Exchange, Moment, Request
from weblica.http.rules import WHOLE_QUERY, Rule, Rules
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.writer import write_snapshot
from weblica.synth.site import TODAY, Site, slug

_FILE_NAME = re.compile(r"([A-Za-z0-9_][A-Za-z0-9_.~-]{0,99}/){0,7}[A-Za-z0-9_][A-Za-z0-9_.~-]{0,99}")
_TYPES = mimetypes.MimeTypes().types_map[True] | {  # Python's own table, which no machine's settings change
    "": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".webp": "image/webp",
    ".woff2": "font/woff2",
}


def is_file_name(name: str) -> bool:
    """Whether this is a path that stays inside a site, such as `css/site.css`."""
    return bool(_FILE_NAME.fullmatch(name))


def pack_site(site: Site, path: Path) -> None:
    write_snapshot(path, _Contents(site))


class _Contents:
    """A site in the form that `write_snapshot` takes."""

    def __init__(self, site: Site) -> None:
        if wrong := [name for name in site.files if not is_file_name(name)]:
            raise ValueError(f"{wrong[0]!r} is not a path inside a site")
        self._files = dict(sorted(site.files.items()))
        self._root = f"https://{slug(site.name) or 'site'}.example/"  # a reserved domain, so that no real site is meant
        self._bodies = {hashlib.sha256(content).hexdigest(): content for content in site.files.values()}
        seed = int(hashlib.sha256("".join(sorted(self._bodies)).encode()).hexdigest()[:12], 16)
        self.manifest = Manifest(
            start_url=self._root, started=TODAY, seed=seed, visits=(Visit(title=site.name),), redacted=True
        )
        endpoints = {f"GET {self._root}{'*/' * name.count('/')}*" for name in self._files} | {f"GET {self._root}*"}
        self.rules = Rules(
            rule
            for endpoint in endpoints
            for rule in (
                Rule(endpoint=endpoint, field=WHOLE_QUERY, treat="ignore", why="a static file"),
                Rule(endpoint=endpoint, role="read", why="a static file"),
            )
        )

    def exchanges(self) -> Iterator[Exchange]:
        for order, (name, content) in enumerate(self._files.items()):
            kind = _TYPES.get(PurePosixPath(name).suffix.lower(), "application/octet-stream")
            charset = "; charset=utf-8" if kind.startswith("text/") else ""
            headers = ("Content-Type", kind + charset), ("Cache-Control", "max-age=31536000")
            request_headers = (("Sec-Fetch-Mode", "navigate"),) if kind == "text/html" else ()
            body = Body(hashlib.sha256(content).hexdigest(), len(content))
            for path in dict.fromkeys((re.sub(r"(^|(?<=/))index\.html$", "", name), name)):
                request = Request("GET", self._root + path, request_headers)
                yield Exchange(request, 200, headers, body, 0, Moment(order), Moment(order))

    def open_body(self, body: Body) -> IO[bytes]:
        return io.BytesIO(self._bodies[body.digest])

    def screens(self) -> Iterator[tuple[str, bytes]]:
        return iter(())
