"""The folder beside a snapshot in which new visits wait until they are merged into it."""

import os
import secrets
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import IO, Self

from pydantic import BaseModel, ValidationError

from weblica.core.errors import InputError
from weblica.core.io.files import write_whole, writing
from weblica.core.io.scratch import try_lock
from weblica.snapshots.format.manifest import Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.growth.visits import FINISHED, VISIT, VisitRecord, visit_log

TARGET = "grows.json"


class _Target(BaseModel):
    """The snapshot beside a spool, as it was when the spool began."""

    name: str
    digest: str


class GrowthSpool(AbstractContextManager["GrowthSpool"]):
    """A spool of new visits. It is locked until it is closed, so that no other process merges or removes it."""

    def __init__(self, spool: Spool, lock: IO[bytes], target: _Target) -> None:
        self.spool = spool
        self._lock = lock
        self.digest = target.digest
        self.snapshot = spool.folder.absolute().parent / Path(target.name).name

    @classmethod
    def begin(cls, snapshot: Snapshot) -> Self:
        folder = _new_folder(snapshot.path)
        target = _Target(name=snapshot.path.name, digest=snapshot.digest)
        try:
            spool = Spool.create(folder, snapshot.manifest)
            lock = (folder / f"{TARGET}.new").open("wb", buffering=0)
            try_lock(lock)  # before it has the name by which others find it
            lock.write(target.model_dump_json().encode())
            os.replace(lock.name, folder / TARGET)
        except OSError as error:
            Spool(folder).remove()
            raise InputError(
                f"Cannot write in {folder.parent}: {error.strerror}. "
                f"The snapshot is to grow, so copy {snapshot.path.name} to another folder."
            ) from None
        return cls(spool, lock, target)

    @classmethod
    def left_in(cls, folder: Path) -> Self | None:
        """Opens the spool that a process left in this folder, or returns None. One still in use raises InputError."""
        if not (folder / TARGET).is_file():
            return None
        with ExitStack() as stack:
            lock = stack.enter_context((folder / TARGET).open("r+b"))
            if not try_lock(lock) or not (folder / TARGET).is_file():
                raise InputError(f"An environment is still using {folder}, and will add it to the snapshot itself.")
            try:
                target = _Target.model_validate_json(lock.read())
            except ValidationError:
                raise InputError(f"{folder / TARGET} is damaged. Delete {folder}.") from None
            stack.pop_all()
        return cls(Spool(folder), lock, target)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.close()

    @property
    def folder(self) -> Path:
        return self.spool.folder

    @property
    def has_visits(self) -> bool:
        return any(self.folder.glob(f"*/{VISIT}"))

    def new_log(self) -> Spool:
        """A spool for the exchanges of one visit. Its folder's name is the visit's."""
        return self.spool.side_spool(visit_log(self.spool, secrets.token_hex(8)).folder.name)

    def keep(self, log: Spool, visit: Visit, last_step: int | None = None) -> None:
        """From now on, a merge takes the log up to this step, also after a kill."""
        write_whole(log.folder / VISIT, VisitRecord(visit=visit, last_step=last_step).model_dump_json())

    def finish(self, name: str) -> None:
        """Offers a kept visit to later episodes."""
        with writing(self.folder), (self.folder / FINISHED).open("a") as finished:
            finished.write(f"{name}\n")


def adopt(folder: Path, snapshot: Path) -> None:
    """Moves a spool that was made for a copy of the snapshot beside the snapshot itself."""
    target = _Target.model_validate_json((folder / TARGET).read_bytes())
    write_whole(folder / TARGET, target.model_copy(update={"name": snapshot.name}).model_dump_json())
    folder.rename(_new_folder(snapshot))


def _new_folder(snapshot: Path) -> Path:
    return snapshot.with_name(f"{snapshot.name}.{secrets.token_hex(4)}.partial")
