"""`push` and `pull`, for a snapshot or for a task file with its snapshots."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, creating, fresh_path
from weblica.core.io.scratch import scratch_folder
from weblica.core.progress import Progress, quiet
from weblica.core.task import SnapshotRef, Task
from weblica.recorder.task_secrets import shareable
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred, find_snapshot
from weblica.snapshots.library.library import (
    SHORT,
    add_to_library,
    as_name,
    copy_file,
    in_library,
    library_path,
    name_of,
    scratch,
    take,
)
from weblica.snapshots.stores.store import Card, Store, task_file_name
from weblica.tasks.files import FILE_NAME, load_tasks, new_file, save_tasks


@dataclass
class Transfer:
    """The result of a push or a pull."""

    store: str
    """The store's address, without credentials."""
    kind: str
    name: str
    digest: str
    copied: int
    skipped: int
    """How many files were there already."""
    path: str | None = None
    """Where a pull has put the snapshot or the task file."""
    replaced: str | None = None
    """The digest that the name stood for before a push. The store still has that."""


def push(source: StrPath, store: StrPath, *, keep_secrets: bool = False, progress: Progress = quiet) -> Transfer:
    """Sends a snapshot, or a task file (or the folder that has one) and its snapshots, which go first."""
    if not _is_task_file(Path(source)):
        path = find_snapshot(source)
        card = _snapshot_card(path, keep_secrets, os.fspath(source))
        return _send(os.fspath(store), {card: path}, card, progress)
    tasks = load_tasks(source) if keep_secrets else shareable(load_tasks(source))
    paths = {ref: find_referred(ref) for ref in _refs(tasks)}
    cards = {ref: _snapshot_card(path, keep_secrets, ref.path.stem) for ref, path in paths.items()}
    with scratch_folder() as folder:
        portable = {ref: SnapshotRef(path=Path(folder, f"{c.name}.wacz"), digest=c.digest) for ref, c in cards.items()}
        file = Path(folder, FILE_NAME)
        save_tasks(file, _with_refs(tasks, portable))
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        named = Path(source).resolve()
        name = task_file_name(named.name if named.is_dir() else named.stem)
        card = Card(kind="tasks", digest=digest, name=name, bytes=file.stat().st_size)
        return _send(os.fspath(store), {cards[ref]: path for ref, path in paths.items()} | {card: file}, card, progress)


def pull(store: StrPath, wanted: str, output: StrPath | None = None, *, progress: Progress = quiet) -> Transfer:
    """Fetches a snapshot into the library, and to `output` too if that is given.

    A task file goes to `output`, or else to a fresh folder, with its snapshots beside it.
    An `output` that ends in neither .wacz nor .jsonl is a folder, which is made if need be.
    """
    if output is not None and in_library(Path(output)):
        raise InputError(f"{output} is in the library, where a pull goes by itself. Leave out -o.")
    opened = Store.open(os.fspath(store), progress)
    card = opened.find(wanted)
    if card.kind == "tasks":
        path = _file_for(card, fresh_path(card.name.removesuffix(".jsonl")) if output is None else Path(output))
        fetched = _pull_tasks(opened, card, path)
    else:
        path = library_path(card.digest) if output is None else _file_for(card, Path(output))
        present = output is not None and path.exists()
        if present and card.fault_of(path):
            raise InputError(f"{path} exists, and is not this snapshot. Choose another name with -o.")
        fetched = [_fetch(opened, card, local_copy=path if present else None)]
        if output is not None and not present:
            _copy_from_library(card.digest, path)
    return Transfer(opened.shown, card.kind, card.name, card.digest, sum(fetched), fetched.count(False), str(path))


def _is_task_file(path: Path) -> bool:
    if os.path.isdir(path):
        return (path / FILE_NAME).is_file()
    if path.suffix.lower() in (".jsonl", ".wacz") or not os.path.isfile(path):
        return path.suffix.lower() == ".jsonl"
    with path.open("rb") as file:
        return b'"instruction"' in file.readline(1 << 20)


def _refs(tasks: list[Task]) -> list[SnapshotRef]:
    return list(dict.fromkeys(task.snapshot for task in tasks if task.snapshot))


def _with_refs(tasks: list[Task], refs: Mapping[SnapshotRef, SnapshotRef]) -> Iterator[Task]:
    return (task.model_copy(update={"snapshot": refs[task.snapshot]}) if task.snapshot else task for task in tasks)


def _snapshot_card(path: Path, keep_secrets: bool, called: str) -> Card:
    with Snapshot(path) as snapshot:
        manifest, digest = snapshot.manifest, snapshot.digest
    if not manifest.redacted and not keep_secrets:
        raise InputError(
            f"{called} keeps its passwords, cookies and tokens in clear, so nothing is pushed. "
            "If all who can read the store may have them, add --keep-secrets."
        )
    return Card(
        kind="snapshot",
        digest=digest,
        name=name_of(path, preferred=called),
        bytes=path.stat().st_size,
        start_url=manifest.start_url[:2000],
        recorded=f"{manifest.started:%Y-%m-%dT%H:%M:%SZ}",
    )


def _send(address: str, files: dict[Card, Path], named: Card, progress: Progress) -> Transfer:
    store = Store.open(address, progress, to_write=True)
    sent = [store.put(path, card, always_verify=card == named) for card, path in files.items()]
    replaced = store.set_name(named)
    return Transfer(store.shown, named.kind, named.name, named.digest, sum(sent), sent.count(False), None, replaced)


def _file_for(card: Card, output: Path) -> Path:
    inside = output / (FILE_NAME if card.kind == "tasks" else f"{card.name}.wacz")
    if output.is_dir():
        return inside
    if output.suffix.lower() == inside.suffix:
        return output
    if output.suffix.lower() in (".wacz", ".jsonl") or output.exists():
        what = "a task file" if card.kind == "tasks" else "a snapshot"
        other = f" For a task file of that name, pull {card.name}.jsonl." if card.kind == "snapshot" else ""
        raise InputError(f"{card.name} is {what}. Give -o a folder, or a name that ends in {inside.suffix}.{other}")
    return inside


def _fetch(store: Store, card: Card, local_copy: Path | None = None) -> bool:
    """Gives the library an undamaged copy of a snapshot. Returns whether that had to come from the store."""
    if (kept := library_path(card.digest)).is_file() and not card.fault_of(kept):
        add_to_library(kept, card.name)
        return False
    with scratch() as folder:
        if local_copy:
            copy_file(local_copy, folder / "new.wacz")
        else:
            store.get(card, folder / "new.wacz")
        take(folder / "new.wacz", card.name)
    return not local_copy


def _copy_from_library(digest: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with creating(path) as temporary:
        copy_file(library_path(digest), temporary)
        if _keeps_secrets(digest):
            temporary.chmod(0o600)


def _keeps_secrets(digest: str) -> bool:
    with Snapshot(library_path(digest)) as snapshot:
        return not snapshot.manifest.redacted


def _pull_tasks(store: Store, card: Card, path: Path) -> list[bool]:
    """Pulls a task file and its snapshots, and returns for each whether it was copied.

    The paths in the file are a stranger's, so only their stems are used.
    """
    with scratch() as folder:
        fetched = folder / FILE_NAME
        store.get(card, fetched)
        try:
            tasks = load_tasks(fetched)
        except InputError as error:
            raise InputError(str(error).replace(str(fetched), f"{card.file} in {store.shown}")) from None
    cards, places, refs = dict[str, Card](), dict[Path, str](), {}
    for ref in _refs(tasks):
        if not ref.digest or (wanted := store.find(ref.digest)).kind != "snapshot":
            raise InputError(f"{card.file} in {store.shown} names a snapshot by no digest of one. Push it again.")
        cards[ref.digest] = wanted
        place = path.resolve().with_name(f"{as_name(ref.path.stem)}.wacz")
        if places.get(place, ref.digest) != ref.digest or (place.exists() and wanted.fault_of(place)):
            place = place.with_stem(f"{place.stem}-{ref.digest[:SHORT]}")
            if place.exists() and wanted.fault_of(place):
                raise InputError(f"{place} exists, and is not the tasks' snapshot. Choose another place with -o.")
        places[place], refs[ref] = ref.digest, SnapshotRef(path=place, digest=ref.digest)
    tasks = list(_with_refs(tasks, refs))
    present = path.exists()
    if present and not _holds(path, tasks):
        raise InputError(f"{path} exists, and has other tasks. Choose another place with -o.")
    absent = {place: digest for place, digest in places.items() if not place.exists()}
    copied = [_fetch(store, wanted) for wanted in cards.values()]
    path.parent.mkdir(parents=True, exist_ok=True)
    for place, digest in absent.items():
        _copy_from_library(digest, place)
    if not present:
        save_tasks(new_file(path), tasks)
        if any(map(_keeps_secrets, cards)):
            path.chmod(0o600)
    return [*copied, not present]


def _holds(path: Path, tasks: list[Task]) -> bool:
    with suppress(InputError):  # it is no task file
        return load_tasks(path) == tasks
    return False
