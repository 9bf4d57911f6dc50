"""A store's record of one of its files, and the check of a file against it."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from weblica.core.errors import InputError
from weblica.snapshots.format.limits import MAX_FILE_BYTES
from weblica.snapshots.library.library import DIGEST, SHORT, as_name
from weblica.snapshots.verify import verify


def task_file_name(stem: str) -> str:
    """A task file's name in a store. It keeps its suffix, or x.jsonl would take the name of x.wacz."""
    return as_name(stem.encode()[:100].decode(errors="ignore")) + ".jsonl"


class Card(BaseModel):
    """What a store records of a snapshot or a task file. A task file's digest is the SHA-256 of its bytes."""

    model_config = ConfigDict(frozen=True)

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
