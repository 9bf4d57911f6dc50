"""What each recorded screen showed, which traffic alone cannot tell. It stays in the spool and is never packed."""

from contextlib import suppress

from pydantic import BaseModel, ValidationError

from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.spool import Spool

_FILE = "sightings.jsonl"


class Sighting(BaseModel):
    visit: int
    step: int
    text: str
    """The page's text, with that of its fields."""
    passwords: list[tuple[str, str]]
    """The name and value of each password field that is filled in."""


def add_sighting(spool: Spool, sighting: Sighting) -> None:
    with (spool.folder / _FILE).open("ab") as log:
        log.write(sighting.model_dump_json().encode() + b"\n")


def read_sightings(contents: Contents) -> dict[tuple[int, int], Sighting]:
    """By visit and step."""
    sightings = {}
    if isinstance(contents, Spool) and (path := contents.folder / _FILE).exists():
        with path.open("rb") as log:
            for line in log:
                with suppress(ValidationError):  # the recorder was killed in this line
                    sighting = Sighting.model_validate_json(line)
                    sightings[sighting.visit, sighting.step] = sighting
    return sightings


def typed_passwords(contents: Contents) -> tuple[str, ...]:
    return tuple({value: None for seen in read_sightings(contents).values() for _, value in seen.passwords})
