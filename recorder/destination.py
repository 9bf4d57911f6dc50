"""Where a recording goes. It is packed under a free name first, so that a failure to take its place never costs it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.files import changing, fresh_path
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.revise import succeed


@dataclass(frozen=True)
class Destination:
    """A file at `path` is replaced only if it is one of the recording's `parents`, which is then kept, or by `force`."""

    path: Path
    force: bool = False
    parents: tuple[str, ...] = ()
    name: str | None = None
    """In the library, if not the file's stem."""
    is_draft: bool = False
    """Whether it is left to the caller to file the recording or to remove it."""

    def free_name(self) -> Path:
        """`path` if nothing is there, and else a fresh name beside its file."""
        if not self.path.exists():
            return self.path
        file = self.path.resolve() if self.path.is_symlink() else self.path
        return fresh_path(str(file.with_suffix("")), file.suffix)

    def move_into_place(self, packed: Path) -> tuple[Path, list[str]]:
        """Moves a file from its free name to `path`. Returns where it is, and a warning if it had to stay."""
        if packed == self.path:
            return packed, []
        try:
            with changing(self.path):
                if self._holds_parent():
                    with Snapshot(self.path) as parent:
                        succeed(parent, packed)
                elif self.force:
                    packed.replace(self.path.resolve())
                else:
                    return packed, [f"{self.path} changed meanwhile, so it is left as it is."]
        except WeblicaError as error:
            return packed, [str(error)]
        except OSError as error:
            return packed, [f"{self.path} cannot be replaced: {error.strerror}."]
        return self.path, []

    def _holds_parent(self) -> bool:
        with suppress(InputError), Snapshot(self.path) as present:
            return present.digest in self.parents
        return False
