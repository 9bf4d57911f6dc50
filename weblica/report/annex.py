"""The folder beside a run's page, with what the page loads on demand.

A page opened from a file may not fetch, so its parts come as scripts. Each file is named by its content: an earlier
page never meets a later one's parts, and stays whole until the new one has taken its place.
"""

import hashlib
import json
import os
import re
import shutil
import struct
from pathlib import Path
from urllib.parse import quote

from weblica.core.errors import InputError
from weblica.core.io.files import replacing, write_whole
from weblica.report.film import Picture

Part = tuple[int, int]
"""The number of a script, and a place in it."""

_SCRIPT_BYTES = 256 << 10
_MARKER = "weblica-report.txt"
_OURS = re.compile(r"[0-9a-f]{32}\.(js|png)")
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


class Annex:
    """The folder `NAME.files` beside a page, which holds its episodes' HTML and screenshots."""

    def __init__(self, page: Path) -> None:
        self.path = page.with_name(f"{page.name.removesuffix('.html')}.files")
        if self.path.exists() and not (self.path / _MARKER).is_file():
            raise InputError(f"{self.path} exists, and Weblica did not write it. Choose another name with -o.")
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MARKER).write_text("The page of the same name needs this folder beside it.\n")
        self._page_folder = page.parent.resolve()
        self._scripts: list[str] = []
        self._pending: list[str] = []
        self._pending_bytes = 0
        self._pictures: dict[str, Picture] = {}
        self._folder_urls: dict[Path, str] = {}
        self._used: set[str] = set()

    def lies_in(self, folder: Path) -> bool:
        return self._page_folder.is_relative_to(folder.resolve())

    def add(self, html: str) -> Part:
        """Stores a fragment of HTML, and returns where the page's script finds it."""
        if self._pending_bytes >= _SCRIPT_BYTES:
            self._flush()
        self._pending.append(html)
        self._pending_bytes += len(html)
        return len(self._scripts), len(self._pending) - 1

    def picture(self, file: Path, in_place: bool) -> Picture | None:
        """The picture of a screenshot, whose file is named by its hash. None if it is missing, or no PNG."""
        if file.name not in self._pictures and (size := _png_size(file)):
            url = self._url_of(file if in_place else self._link_or_copy(file))
            self._pictures[file.name] = Picture(url, *size)
        return self._pictures.get(file.name)

    def finish(self) -> list[str]:
        """Writes the last script, and returns the URLs of all, by number."""
        self._flush()
        return self._scripts

    def prune(self) -> None:
        """Removes what only an earlier page needed."""
        for name in set(os.listdir(self.path)) - self._used:
            if _OURS.fullmatch(name):
                (self.path / name).unlink()

    def _flush(self) -> None:
        script = f"document.currentScript.parts = {json.dumps(self._pending)};\n".encode()
        file = self.path / f"{hashlib.sha256(script).hexdigest()[:32]}.js"
        write_whole(file, script)
        self._used.add(file.name)
        self._scripts.append(self._url_of(file))
        self._pending, self._pending_bytes = [], 0

    def _link_or_copy(self, file: Path) -> Path:
        self._used.add(file.name)
        if not (taken := self.path / file.name).exists():
            try:
                os.link(file.resolve() if file.is_symlink() else file, taken)
            except OSError:  # another disk, or one without hard links
                with replacing(taken) as temporary:
                    shutil.copyfile(file, temporary)
        return taken

    def _url_of(self, file: Path) -> str:
        if (folder := file.parent) not in self._folder_urls:
            self._folder_urls[folder] = quote(os.fsencode(os.path.relpath(folder.resolve(), self._page_folder)))
        return f"{self._folder_urls[folder]}/{file.name}"


def _png_size(file: Path) -> tuple[int, int] | None:
    try:
        with file.open("rb", buffering=0) as opened:
            signature, width, height = struct.unpack(">16sII", opened.read(24))
    except (OSError, struct.error):
        return None
    return (width, height) if signature == _PNG else None
