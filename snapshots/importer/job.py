"""One import, from the files to the snapshot."""

import os
import re
import time
import zipfile
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryFile

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, creating, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.reader import MANIFEST, Snapshot
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.importer.captures import BodyStore, Capture, ImportState, Source
from weblica.snapshots.importer.draft import SnapshotDraft
from weblica.snapshots.importer.files import ZIP_DAMAGE, read_file
from weblica.snapshots.importer.limits import Allowance
from weblica.snapshots.importer.warc import resolve_revisits
from weblica.snapshots.library.library import add_to_library
from weblica.snapshots.redaction import redacted
from weblica.snapshots.verify import require_sound

_PROGRESS_S = 2


@dataclass(frozen=True)
class Imported:
    """The result of `import_archives`."""

    path: str
    digest: str
    start_url: str
    responses: int
    """Found in the files: WARC responses for web addresses, and HAR entries and flows that got a response."""
    revisits: int
    """Found besides: WARC records that borrow another's body."""
    resources: int
    """Found besides: WARC records of a web address with a body and no headers."""
    stored: int
    """How many of those three kinds were not skipped. `weblica inspect` calls them responses."""
    skipped: dict[str, int]
    """How many records, for each reason."""
    rules: int
    warnings: list[str]


def import_archives(
    paths: Iterable[StrPath] | StrPath,
    output: StrPath | None = None,
    *,
    start: str | None = None,
    keep_secrets: bool = False,
    progress: Progress = quiet,
) -> Imported:
    """Makes one snapshot of these files, and files it in the library.

    `output` must not exist, and appears whole or not at all. By default it is a fresh name after the first file.
    """
    files = _files(paths)
    if output and Path(output).suffix.lower() in (".har", ".warc", ".gz", ".mitm"):
        raise InputError(f"{output} would be a snapshot under another format's name. End it with .wacz.")
    stem = re.sub(r"(\.\w+)?(\.gz)?$", "", files[0].name) or "imported"
    imported = _write(files, Path(output or fresh_path(stem, ".wacz")), start, keep_secrets, progress)
    add_to_library(imported.path)
    return imported


def _write(files: list[Path], output: Path, start: str | None, keep_secrets: bool, progress: Progress) -> Imported:
    with ExitStack() as stack:
        temporary = stack.enter_context(creating(output))
        state = ImportState(BodyStore(stack.enter_context(TemporaryFile(dir=output.parent))))
        snapshots, sessions = [], []
        for path in files:
            if _is_snapshot(path):
                require_sound(path, progress)
                snapshots.append(stack.enter_context(Snapshot(path)))
            else:
                sessions.append(_read(state, path, progress))
        sessions = [list(resolve_revisits(state, session)) for session in sessions]
        state.originals.clear()
        progress("Learning what varies")
        contents: Contents = SnapshotDraft(state, snapshots, sessions, start)
        if not (keep_secrets or contents.manifest.redacted):
            progress("Replacing secrets")
            contents = stack.enter_context(redacted(contents, Random(contents.manifest.seed)))
        progress("Packing")
        write_snapshot(temporary, contents)
        written = stack.enter_context(Snapshot(temporary))
        return Imported(
            path=str(output),
            digest=written.digest,
            start_url=contents.manifest.start_url,
            responses=state.responses,
            revisits=state.revisits,
            resources=state.resources,
            stored=sum(bool(exchange.status) for exchange in contents.exchanges()),
            skipped=dict(state.skipped.most_common()),
            rules=len(contents.rules.all),
            warnings=state.warnings + _gaps(contents),
        )


def _files(paths: Iterable[StrPath] | StrPath) -> list[Path]:
    """The paths, each once, after checking that they are readable files."""
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not files:
        raise InputError("There is nothing to import. Name a WARC, WACZ, HAR or mitmproxy dump.")
    for path in files:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a WARC, WACZ, HAR or mitmproxy dump.")
        if not path.is_file() or not os.access(path, os.R_OK):
            problem = "is not a readable file" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Name a WARC, WACZ, HAR or mitmproxy dump.")
    return list({path.resolve(): path for path in files}.values())


def _is_snapshot(path: Path) -> bool:
    with suppress(*ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
        is_whole_file = any(member.header_offset == 0 for member in archive.infolist())  # not a WARC's last body
        return is_whole_file and MANIFEST in archive.NameToInfo
    return False


def _read(state: ImportState, path: Path, progress: Progress) -> list[Capture]:
    said = time.monotonic()

    def on_record() -> None:
        nonlocal said
        if time.monotonic() - said >= _PROGRESS_S:
            said = time.monotonic()
            progress(f"Reading {path} ({state.responses:,} responses so far)")

    progress(f"Reading {path}")
    source = Source(state, Allowance(str(path), path.stat().st_size), on_record)
    read_file(source, path)
    return source.captures


def _gaps(contents: Contents) -> list[str]:
    """A warning for each reason why the archive lists a URL but cannot serve it."""
    whole = {e.request.url for e in contents.exchanges() if e.outcome == "complete" and e.status != 304}
    causes, examples = Counter[str](), dict[str, str]()
    for exchange in contents.exchanges():
        cause = "the archive has only a 304 for it" if exchange.status == 304 else exchange.note
        if cause and exchange.status and exchange.request.url not in whole:
            causes[cause] += 1
            examples.setdefault(cause, exchange.request.url[:200])
    return [
        f"{examples[cause]}{f' (and {number - 1:,} more)' if number > 1 else ''} will be a miss: {cause}."
        for cause, number in causes.items()
    ]
