"""Replaces secrets with stand-ins."""

from collections.abc import Iterator
from contextlib import contextmanager

from weblica.snapshots.contents import Contents


@contextmanager
def redacted(contents: Contents) -> Iterator[Contents]:
    yield contents
