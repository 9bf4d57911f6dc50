"""The folder of a job that can be stopped and resumed: whose it is, who works in it, and how it was begun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, NoReturn

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.io.scratch import try_lock

LOCK = ".lock"


@contextmanager
def lock_folder(folder: Path, *, private: bool = False, output: Path | None = None) -> Iterator[None]:
    """Makes the folder and keeps every other job out of it. The lock ends with its process.

    Errors name `output`, if the folder is a hidden one that serves the user's output.
    """
    output = output or folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if private:
            folder.chmod(0o700)
        lock = (folder / LOCK).open("a")
    except OSError as error:
        raise InputError(f"Cannot write in {output}: {error.strerror}. Choose another place with -o.") from None
    with lock:
        if not try_lock(lock):
            raise InputError(f"Another job is working in {output}. Wait for it, or choose another place.")
        yield


class JobFolder:
    """A job's output folder. Its settings file marks it as begun, and the job resumes only under those settings."""

    kind: ClassVar[str]
    """What errors call such a folder, as in "a training run"."""
    settings_name: ClassVar[str]

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.settings_file = self.path / self.settings_name

    @property
    def is_begun(self) -> bool:
        return self.settings_file.is_file()

    def foreign_names(self, names: set[str]) -> set[str]:
        """Which of these names, found in a folder that is not begun, show that it is somebody else's."""
        return names - {LOCK}

    def require_ours(self) -> None:
        if self.is_begun or not self.path.exists():
            return
        if not self.path.is_dir() or self.foreign_names(set(os.listdir(self.path))):
            raise InputError(
                f"{self.path} is not {self.kind}, and holds what this command did not make. "
                "Choose another folder with -o."
            )

    @contextmanager
    def claim(self) -> Iterator[None]:
        self.require_ours()
        with lock_folder(self.path):
            yield

    def refuse_change(self, how_begun: str) -> NoReturn:
        """`how_begun` is the setting that differs, as in "with --seed 3"."""
        raise InputError(f"{self.path} was begun {how_begun}. Give the same to go on, or choose another folder.")
