"""Reading what people save, and writing so that a file is whole or absent."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from weblica.core.errors import InputError
from weblica.core.io.documents import RepeatedKey, json_decoder
from weblica.core.io.scratch import scratch_folder
from weblica.core.io.text import Text

MAX_TEXT_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20

StrPath = str | os.PathLike[str]


def read_bytes(path: StrPath, what: str, limit: int) -> bytes:
    return b"".join(_chunks(path, what, limit))


def open_text(
    path: StrPath, what: str, limit: int = MAX_TEXT_BYTES, encoding: str | None = None, option: str = ""
) -> Text:
    """`what` names the kind of file, for errors. `Text` explains `encoding` and `option`."""
    return Text(_chunks(path, what, limit), f"The {what} {path}", encoding, option)


def read_text(path: StrPath, what: str, limit: int = MAX_TEXT_BYTES) -> str:
    """A text file in UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return open_text(path, what, limit).read()


def read_json(path: StrPath, what: str) -> Any:
    text = read_text(path, what)
    try:
        return json_decoder().decode(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"The {what} {path} is not valid JSON ({error.msg}: {place}). Mend it there.") from None
    except RepeatedKey as error:
        raise InputError(f"The {what} {path} {error}") from None
    except (RecursionError, ValueError):
        raise InputError(f"The {what} {path} is nested too deeply, or has an endless number. Mend it.") from None


def _chunks(path: StrPath, what: str, limit: int) -> Iterator[bytes]:
    """A file past the limit is refused by its size. A pipe has none, so what it gives is counted too."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            count = 0
            while size <= limit and (chunk := file.read(_CHUNK_BYTES)):
                count += len(chunk)
                size = max(size, count)
                yield chunk
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    if size > limit:
        most = f"{limit >> 30} GB" if limit >= 1 << 30 else f"{limit >> 20} MB"
        raise InputError(f"The {what} {path} is larger than {most}. Check that it is the right file.")


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Adds the path to an `OSError`, since a failed write to an open file names none."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = os.fspath(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary name, which takes the place of `path` only if the block succeeds."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with writing(path):
            yield temporary
            os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str) -> None:
    """Text is written as UTF-8."""
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def creating(path: Path) -> Iterator[Path]:
    """As `replacing`, but for a file that must not exist, neither before the block nor after it."""

    def refuse_if_taken() -> None:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already. Choose another name, or remove it.")

    refuse_if_taken()
    if not path.parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Make it first.")
    with scratch_folder(path.parent) as folder, writing(path):
        temporary = Path(folder, "output")
        yield temporary
        with changing(path):
            refuse_if_taken()
            temporary.rename(path)


def fresh_path(stem: str, suffix: str = "") -> Path:
    """A name in the current folder that nothing has yet, unfinished recordings included."""
    path = Path(stem + suffix)
    number = 1
    while path.exists() or Path(f"{path}.partial").exists():
        number += 1
        path = Path(f"{stem}-{number}{suffix}")
    return path


def user_folder() -> Path:
    """Where this user's own files live: `WEBLICA_HOME`, or `weblica` in the user's data folder."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return Path(os.environ.get("WEBLICA_HOME") or data / "weblica")


@contextmanager
def changing(path: Path) -> Iterator[None]:
    """Excludes others who change this file. The lock is on its folder, since the file gets replaced."""
    folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
