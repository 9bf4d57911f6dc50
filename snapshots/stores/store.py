"""A store: plain files named by digest, which any number of people push to and pull from. Nothing in it is trusted.

Each file is written once and whole, the content before its card and the card before the name, so pushes need no lock.
"""

import hashlib
import json
import shutil
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, field_validator

from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.versions import read_version
from weblica.core.progress import Progress, quiet
from weblica.snapshots.format.bodies import CHUNK_BYTES, chunks_of
from weblica.snapshots.format.limits import MAX_FILE_BYTES
from weblica.snapshots.library.find import PREFIX, near_names
from weblica.snapshots.library.library import DIGEST, SHORT, as_name, stamp
from weblica.snapshots.stores.remote import Remote
from weblica.snapshots.verify import verify

STORE_VERSION = 1
MARKER = "weblica-store.json"
_FOLDERS = ("names", "cards", "snapshots", "tasks")
MAX_CARD_BYTES = 1 << 20
_READERS = 16
_TOLD_EVERY_S = 1


def task_file_name(stem: str) -> str:
    """A task file's name in a store. It keeps its suffix, or x.jsonl would take the name of x.wacz."""
    return as_name(stem.encode()[:100].decode(errors="ignore")) + ".jsonl"


class Card(BaseModel, frozen=True):
    """What a store records of a snapshot or a task file. A task file's digest is the SHA-256 of its bytes."""

    kind: Literal["snapshot", "tasks"]
    digest: str = Field(pattern=f"^{DIGEST.pattern}$")
    name: str
    bytes: int = Field(ge=0, le=MAX_FILE_BYTES)
    start_url: str = ""
    recorded: str = ""

    @field_validator("name")
    @classmethod
    def _safe_name(cls, name: str) -> str:
        return as_name(name)

    @property
    def file(self) -> str:
        return f"snapshots/{self.digest}.wacz" if self.kind == "snapshot" else f"tasks/{self.digest}.jsonl"

    def fault_of(self, path: Path) -> str | None:
        """Why this file is not the one that the card is for, if it is not. Every byte is read."""
        if self.kind == "tasks":
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        else:
            try:
                verified = verify(path)
            except InputError as error:
                return str(error).replace(str(path), "It")
            if not verified.ok:
                return verified.damage[0]
            digest = verified.digest
        return None if digest == self.digest else f"Its content has the digest {digest[:SHORT]}."


class Store:
    """An open store: `put` and `set_name` push to it, `find` and `get` pull from it."""

    def __init__(self, remote: Remote, progress: Progress) -> None:
        self._remote, self._progress = remote, progress
        self.shown = remote.shown

    @classmethod
    def open(cls, address: str, progress: Progress, to_write: bool = False) -> Self:
        """Opens the store at an address. With `to_write`, it is created if there is none."""
        remote = Remote(address)
        if to_write and remote.is_http:
            raise InputError(f"{remote.shown} can only be read. Push to the folder or bucket that it serves.")
        if (marker := remote.read(MARKER, MAX_CARD_BYTES)) is not None:
            _check_version(marker, remote.shown)
        elif to_write:
            _make_store(remote)
        else:
            raise InputError(
                f"There is no store at {remote.shown}. Give its folder or its whole URL; `weblica push` makes one."
            )
        if to_write:
            remote.tidy()
        return cls(remote, progress)

    def put(self, path: Path, card: Card, always_verify: bool = False) -> bool:
        """Verifies and uploads a file, unless the store has it already. Returns whether it was sent."""
        present = self._card("cards", card.digest)
        held = present and self._holds(present, present.file, present.bytes)
        if held and not always_verify:
            return False
        before = stamp(path)
        self._progress(f"Verifying {card.name}")
        if fault := card.fault_of(path):
            raise InputError(f"{path} is not sound, so it is not pushed. {fault}")
        if held:
            return False

        def unchanged() -> Iterator[bytes]:
            with path.open("rb") as file:
                yield from chunks_of(file)
            if stamp(path) != before:
                raise WeblicaError(f"{path} changed while it was being sent. Push it again.")

        self._remote.write(card.file, self._with_progress("Sending", card, unchanged()), partial(self._holds, card))
        self._write_card("cards", card.digest, card)
        return True

    def set_name(self, card: Card) -> str | None:
        """Points the card's name at its digest. Returns the digest that the name stood for before, if another."""
        before = self._card("names", card.name)
        if before and before.digest == card.digest:
            return None
        self._write_card("names", card.name, card)
        return before.digest if before else None

    def get(self, card: Card, path: Path) -> None:
        """Downloads a file to `path` and verifies it. If this raises, `path` may hold anything."""
        if card.bytes > shutil.disk_usage(path.parent).free:
            raise WeblicaError(f"{card.name} takes {card.bytes / 1e6:,.0f} MB, and the disk lacks the room. Make some.")
        # Equal digests need not mean equal files, and two people may have pushed at once.
        most = 2 * card.bytes + CHUNK_BYTES if card.kind == "snapshot" else card.bytes
        with path.open("wb") as file:
            try:
                file.writelines(self._with_progress("Fetching", card, self._remote.chunks(card.file, most)))
            except FileNotFoundError:
                raise WeblicaError(f"{self.shown} lists {card.name}, but lacks {card.file}. Push it again.") from None
        self._progress(f"Verifying {card.name}")
        if fault := card.fault_of(path):
            remedy = "Nothing was kept. Its owner should delete it and push again"
            raise WeblicaError(f"{card.file} in {self.shown} is refused. {fault}\n{remedy}.")

    def find(self, text: str) -> Card:
        """The card for a digest or a name, which need no listing, or for the start of a digest.

        A task file's name ends in .jsonl, which may be left out unless a snapshot has the rest for its name.
        """
        word = text.strip().lower()
        as_snapshot, as_tasks = as_name(word.removesuffix(".wacz")), task_file_name(word.removesuffix(".jsonl"))
        meant = {".wacz": [as_snapshot], ".jsonl": [as_tasks]}.get(Path(word).suffix, [as_snapshot, as_tasks])
        digests = [word] if DIGEST.fullmatch(word) else []
        if not digests and PREFIX.fullmatch(word):
            digests = [digest for digest in self._keys("cards") or () if digest.startswith(word)]
        if not digests or len(word) < SHORT:  # a name must not pass for a digest
            for name in meant:
                if card := self._card("names", name, strict=True):
                    return (self._card("cards", card.digest) or card).model_copy(update={"name": name})
        if len(digests) > 1:
            raise InputError(f"{len(digests)} digests in {self.shown} start with {word}. Give more of it.")
        if digests and (card := self._card("cards", digests[0], strict=True)):
            return card
        names = self._keys("names")
        nameless = [] if names is None else [card for card, _ in self.cards() if card.name == meant[0]]
        if len(nameless) == 1:
            return nameless[0]  # it came with a task file
        advice = "Give a name or a whole digest." if names is None else "`weblica ls --store` lists what it has."
        if near := near_names(meant[0], names or ()):
            advice = f"Its nearest names: {', '.join(near)}."
        raise InputError(f"The store {self.shown} has no {text}. {advice}")

    def cards(self) -> list[tuple[Card, bool]]:
        """Every card, with whether its name stands for it now."""
        names, digests = self._keys("names"), self._keys("cards")
        if names is None or digests is None:
            raise InputError(f"The server of {self.shown} does not list its folders. Pull by name or whole digest.")
        with ThreadPoolExecutor(_READERS) as pool:
            named = list(filter(None, pool.map(partial(self._card, "names"), names)))
            others = sorted(set(digests) - {card.digest for card in named})
            nameless = list(filter(None, pool.map(partial(self._card, "cards"), others)))
        return [(card, False) for card in nameless] + [(card, True) for card in named]

    def _keys(self, folder: str) -> list[str] | None:
        if (files := self._remote.names_in(folder)) is None:
            return None
        stems = (file.removesuffix(".json") for file in files if file.endswith(".json"))
        return [stem for stem in stems if stem == as_name(stem)]

    def _card(self, folder: str, key: str, strict: bool = False) -> Card | None:
        """Reads a card. Unless `strict`, a damaged one counts as missing, so that the next push mends it."""
        if (content := self._remote.read(f"{folder}/{key}.json", MAX_CARD_BYTES)) is None:
            return None
        with suppress(ValidationError):
            card = Card.model_validate_json(content)
            if key == (card.digest if folder == "cards" else card.name):
                return card
        if strict:
            raise WeblicaError(f"{folder}/{key}.json in {self.shown} is damaged. Its owner should push again.")
        return None

    def _write_card(self, folder: str, key: str, card: Card) -> None:
        self._remote.write(f"{folder}/{key}.json", [card.model_dump_json().encode() + b"\n"])

    def _holds(self, card: Card, name: str, size: int) -> bool:
        """Whether the store has the file whole. In a folder it is read back; an object store checks its own sums."""
        local = self._remote.local_path(name)
        return self._remote.size(name) == size and not (local and card.fault_of(local))

    def _with_progress(self, doing: str, card: Card, chunks: Iterable[bytes]) -> Iterator[bytes]:
        done = 0
        due = 0.0
        for chunk in chunks:
            done += len(chunk)
            if time.monotonic() >= due:
                self._progress(f"{doing} {card.name}: {done / 1e6:,.1f} of {card.bytes / 1e6:,.1f} MB")
                due = time.monotonic() + _TOLD_EVERY_S
            yield chunk


def list_store(address: str, word: str = "") -> list[dict[str, Any]]:
    """What `list_library` gives, for a store."""
    word = word.strip().lower()
    cards = Store.open(address, quiet).cards()
    return [
        card.model_dump() | {"latest": latest}
        for card, latest in sorted(cards, key=lambda pair: (pair[0].name, pair[1], pair[0].recorded))
        if word in card.name or word in card.start_url.lower() or card.digest.startswith(word)
    ]


def _make_store(remote: Remote) -> None:
    """Writes the marker, unless the folders that a store uses already hold files, which a push would replace."""
    taken = next((folder for folder in _FOLDERS if remote.names_in(folder)), None)
    if taken and remote.read(MARKER, MAX_CARD_BYTES) is None:  # another push may just have made it
        raise InputError(
            f"{remote.shown} is not a store, and has a `{taken}` of its own, which a store would write in. "
            "Push to a new or empty folder."
        )
    remote.write(MARKER, [json.dumps({"version": STORE_VERSION}).encode() + b"\n"])


def _check_version(marker: bytes, shown: str) -> None:
    try:
        version = int(json.loads(marker)["version"])
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        raise InputError(f"{shown} is not a store: its {MARKER} is something else. Check the address.") from None
    read_version(version, STORE_VERSION, f"The store {shown}")
