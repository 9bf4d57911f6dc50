"""What a finished snapshot and a recording in progress have in common."""

from collections.abc import Iterator
from typing import IO, Protocol

from weblica.core.exchange import Body, Exchange
from weblica.http.rules import Rules
from weblica.snapshots.format.manifest import Manifest


class Contents(Protocol):
    """A manifest, rules, exchanges, bodies and screens: all that `write_snapshot` needs."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def rules(self) -> Rules: ...

    def exchanges(self) -> Iterator[Exchange]: ...

    def open_body(self, body: Body) -> IO[bytes]: ...

    def screens(self) -> Iterator[tuple[str, bytes]]:
        """The name and PNG of each screen seen while recording."""


def read_body(contents: Contents, body: Body) -> bytes:
    with contents.open_body(body) as file:
        return file.read()
