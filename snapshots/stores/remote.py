"""The files under one address, through fsspec. Reads are bounded, writes are atomic, and no message has credentials."""

import errno
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import fsspec

from weblica.core.errors import InputError, WeblicaError
from weblica.snapshots.format.bodies import CHUNK_BYTES

SILENCE_S = 60
ABANDONED_S = 24 * 3600
MAX_LISTING_BYTES = 64 << 20
_INCOMING = "incoming"
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_USER = r"[^/:?\[]*:(?!\d+[/?])"
"""A user's name and a colon, as opposed to a host and port. The password may hold `/` or `?`, and a path `@`."""
_ADDRESS = re.compile(
    rf"(?P<scheme>[a-z][a-z0-9+.-]*)://(?:(?P<login>[^/?]*|{_USER}(?:[^?]*|[^/]*))@)?(?P<place>[^?]*)(?P<query>.*)",
    re.IGNORECASE | re.DOTALL,
)


class Remote:
    """A folder, web server or bucket. Each `name` is a relative path that the caller has made safe."""

    def __init__(self, address: str) -> None:
        if not address.strip():
            raise InputError("The store's address is empty. Give a folder, or a URL such as s3://bucket/snapshots.")
        parts = _ADDRESS.search(address)
        self._scheme = scheme = parts["scheme"].lower() if parts else "file"
        login = query = ""
        self.shown = address
        """The address without its credentials."""
        if parts and scheme != "file":
            login, query = parts["login"] or "", parts["query"]
            self.shown = f"{scheme}://{parts['place']}"
        hidden = [login, login.partition(":")[2], *re.findall(r"=([^&]{6,})", query)]
        spellings = {form for secret in hidden for form in (secret, unquote(secret), quote(unquote(secret), safe=""))}
        self._secrets = sorted(filter(None, spellings), key=len, reverse=True)
        self.is_http, self.is_local = scheme in ("http", "https"), scheme == "file"
        self._query = query if self.is_http else ""
        if ":" in login and scheme in _EXTRAS:
            raise InputError(f"{self.shown} takes its credentials from the environment. Leave them out of the address.")
        if scheme not in fsspec.available_protocols():
            raise InputError(f"{scheme}:// is no kind of store. Give a folder, or an http(s), s3, gs or az URL.")
        with self._explaining_errors("open"):
            if parts and self.is_http:
                login = f"{quote(unquote(login), safe=':')}@" if login else ""
                host, slash, path = parts["place"].partition("/")
                self._files = _web()
                self._root = f"{scheme}://{login}{host}{slash}{quote(path, safe='/%@')}"
            elif parts:
                self._files, self._root = fsspec.core.url_to_fs(address, use_listings_cache=False)
            else:
                self._files = fsspec.filesystem("file")
                self._root = os.path.abspath(os.path.expanduser(address))

    def chunks(self, name: str, most: int) -> Iterator[bytes]:
        # Given no size, fsspec would first ask for one, and take any failure for a missing file.
        """A file's bytes. Raises FileNotFoundError if it is missing, and WeblicaError beyond `most` bytes."""
        options = {"block_size": 0, "size": -1} if self.is_http else {}
        with self._explaining_errors("read", missing_ok=True):
            if self.is_local and not os.path.isfile(self._path(name)):  # a pipe would never open
                raise FileNotFoundError(name)
            with self._files.open(self._path(name), "rb", **options) as file:
                while chunk := file.read(CHUNK_BYTES):
                    most -= len(chunk)
                    if most < 0:
                        raise WeblicaError(f"{self.shown} sends more for {name} than it can hold. Do not trust it.")
                    yield chunk

    def read(self, name: str, most: int) -> bytes | None:
        try:
            return b"".join(self.chunks(name, most))
        except FileNotFoundError:
            return None

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError), self._explaining_errors("read", missing_ok=True):
            return int(self._files.size(self._path(name)))
        return None

    def local_path(self, name: str) -> Path | None:
        return Path(self._path(name)) if self.is_local else None

    def names_in(self, folder: str) -> list[str] | None:
        """The names in a folder, or None if a web server does not list its folders."""
        if self.is_http:
            try:
                page = self.read(f"{folder}/", MAX_LISTING_BYTES)
            except WeblicaError:
                return None
            links = re.findall(r'href="([^"]{1,1000})"', page.decode(errors="replace")) if page else None
            return None if links is None else sorted({unquote(link.rpartition("/")[2]) for link in links})
        with suppress(FileNotFoundError), self._explaining_errors("list", missing_ok=True):
            return sorted(path.rpartition("/")[2] for path in self._files.ls(self._path(folder), detail=False))
        return []

    def write(self, name: str, chunks: Iterable[bytes], is_whole: Callable[[str, int], bool] | None = None) -> None:
        """Writes under a temporary name first, since an object store keeps even an upload that was cut short.

        `is_whole` is called with the temporary name and the size that was sent.
        """
        temporary = f"{_INCOMING}/{secrets.token_hex(12)}"
        size = 0
        with self._explaining_errors("write to"):
            if self._scheme not in _EXTRAS:  # those need no folders, and s3fs would make a bucket that was misspelt
                for folder in {_INCOMING, name.rpartition("/")[0]}:
                    self._files.makedirs(self._path(folder), exist_ok=True)
            try:
                with self._files.open(self._path(temporary), "wb") as file:
                    for chunk in chunks:
                        file.write(chunk)
                        size += len(chunk)
                    if self.is_local:
                        file.flush()
                        os.fsync(file.fileno())
                if is_whole and not is_whole(temporary, size):
                    raise WeblicaError(f"{name} did not reach {self.shown} whole, and is left out. Push again.")
                self._files.mv(self._path(temporary), self._path(name))
            except BaseException:
                with suppress(Exception):
                    self._files.rm_file(self._path(temporary))
                raise

    def tidy(self) -> None:
        """Deletes the temporary files of writers that were killed long ago."""
        with suppress(Exception):
            for path in self._files.ls(self._path(_INCOMING), detail=False):
                is_ours = re.fullmatch(r"[0-9a-f]{24}", path.rpartition("/")[2])
                if is_ours and self._files.modified(path).timestamp() < time.time() - ABANDONED_S:
                    self._files.rm_file(path)

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{quote(name) if self.is_http else name}{self._query}"

    @contextmanager
    def _explaining_errors(self, doing: str, missing_ok: bool = False) -> Iterator[None]:
        try:
            yield
        except WeblicaError:
            raise
        except ImportError as error:
            extra = _EXTRAS.get(self._scheme)
            remedy = f"Run `pip install 'weblica[{extra}]'`" if extra else str(error).rstrip(".")
            raise InputError(f"{self._scheme}:// stores need a package that is not installed. {remedy}.") from None
        except Exception as error:  # noqa: BLE001 - each of fsspec's backends has errors of its own
            if missing_ok and isinstance(error, FileNotFoundError):
                raise FileNotFoundError from None
            is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            remedy = "Make room there" if is_full else "Check the address and your access to it"
            raise WeblicaError(f"Cannot {doing} the store {self.shown}: {self._why(error)}. {remedy}.") from None

    def _why(self, error: Exception) -> str:
        """The cause of an error, on one line and without credentials."""
        if status := getattr(error, "status", None):
            return f"it answers with status {status}"
        why = getattr(error, "strerror", None) or str(error) or type(error).__name__
        why = re.sub(r"\?\S+", "", re.sub(r"://\S*@", "://", why))
        for secret in self._secrets:
            why = why.replace(secret, "***")
        return " ".join(why.split())[:300].rstrip(".")


def _web() -> Any:
    import aiohttp

    timeout = aiohttp.ClientTimeout(total=None, sock_connect=SILENCE_S, sock_read=SILENCE_S)
    return fsspec.filesystem("http", encoded=True, client_kwargs={"timeout": timeout, "trust_env": True})
