"""Packs a snapshot: a WACZ with the project's own files under `weblica/`."""

import hashlib
import json
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from io import BytesIO
from pathlib import Path
from typing import IO, Any, Self

from weblica.core.exchange import Exchange
from weblica.core.io.scratch import scratch_folder
from weblica.http.rules import Rules
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.index import EXCHANGE_JSON, write_index
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import INDEX, MANIFEST, RULES, SCREENS, WARC
from weblica.snapshots.format.warc import WarcWriter


def write_snapshot(path: Path, contents: Contents, rules: Rules | None = None) -> None:
    """The file appears whole or not at all, and with its secrets only for its owner. `rules` replaces the contents'."""
    manifest, rules = contents.manifest, rules or contents.rules
    visits: dict[int, list[Exchange]] = defaultdict(list)
    for exchange in sorted(contents.exchanges(), key=lambda exchange: (exchange.visit, exchange.asked.order)):
        visits[exchange.visit].append(exchange)
    own_files = {MANIFEST: _json(manifest.model_dump(mode="json")), RULES: _json(rules.to_json())}
    digest = hashlib.sha256(b"".join(own_files.values()))

    with _drafting(path, private=not manifest.redacted) as draft, zipfile.ZipFile(draft, "w") as archive:
        package = _Package(archive)
        with package.open(WARC) as file:
            warc = WarcWriter(file)  # type: ignore[arg-type]
            for exchange in (exchange for visit in visits.values() for exchange in visit):
                digest.update(EXCHANGE_JSON.dump_json(exchange, exclude_defaults=True))
                with contents.open_body(exchange.body) as body:
                    warc.add(exchange, body, _when(manifest, exchange))
        own_files["indexes/index.cdxj"], offsets = "".join(sorted(warc.cdxj)).encode(), warc.offsets
        del warc  # the index needs its memory
        write_index(index := draft.with_name("index.sqlite"), contents, rules, visits.values(), offsets)
        with index.open("rb") as source:
            package.add(INDEX, source, compress=index.stat().st_size < 16 << 20)  # a large one must open fast
        own_files["pages/pages.jsonl"] = _pages(manifest, visits)
        for name, content in own_files.items():
            package.add(name, BytesIO(content), compress=True)
        for name, screen in contents.screens():
            package.add(SCREENS + name, BytesIO(screen), compress=True)
        package.finish(manifest, digest.hexdigest())


@contextmanager
def _drafting(path: Path, private: bool) -> Iterator[Path]:
    """A file in a private folder, which takes the place of `path` if the block succeeds."""
    with scratch_folder(path.parent) as folder:
        yield (draft := folder / "draft.wacz")
        if private:
            draft.chmod(0o600)
        draft.replace(path)


def _when(manifest: Manifest, exchange: Exchange) -> datetime:
    return manifest.setting_of(exchange.visit).started.astimezone(UTC) + timedelta(milliseconds=exchange.asked.ms)


def _pages(manifest: Manifest, visits: dict[int, list[Exchange]]) -> bytes:
    pages = {manifest.start_url: manifest.started}
    for exchange in (exchange for visit in visits.values() for exchange in visit):
        if exchange.request.is_navigation and exchange.request.method == "GET" and exchange.status == 200:
            pages.setdefault(exchange.request.url, _when(manifest, exchange))
    lines: list[dict[str, str]] = [{"format": "json-pages-1.0", "id": "pages", "title": "All Pages"}]
    for number, (url, when) in enumerate(pages.items()):
        lines.append({"id": f"page-{number}", "url": url, "ts": f"{when:%Y-%m-%dT%H:%M:%SZ}", "title": url})
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


class _Member:
    """A file being written into the zip, hashed on its way."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.hash, self._size = file, hashlib.sha256(), 0

    def write(self, data: bytes) -> int:
        self.hash.update(data)
        self._size += len(data)
        return self._file.write(data)

    def tell(self) -> int:
        return self._size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


class _Package:
    """The zip, and the list of its files that WACZ asks for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members: dict[str, _Member] = {}

    def open(self, name: str, compress: bool = False) -> _Member:
        info = zipfile.ZipInfo(name)
        info.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        info.external_attr = 0o644 << 16
        self._members[name] = _Member(self._archive.open(info, "w", force_zip64=not compress))
        return self._members[name]

    def add(self, name: str, source: IO[bytes], compress: bool) -> None:
        with self.open(name, compress) as member:
            shutil.copyfileobj(source, member)

    def finish(self, manifest: Manifest, digest: str) -> None:
        resources = [
            {
                "name": name.rpartition("/")[2],
                "path": name,
                "hash": f"sha256:{file.hash.hexdigest()}",
                "bytes": file.tell(),
            }
            for name, file in self._members.items()
        ]
        date = f"{manifest.started:%Y-%m-%dT%H:%M:%SZ}"
        description = _json(
            {
                "profile": "data-package",
                "wacz_version": "1.1.1",
                "software": "Weblica",
                "created": date,
                "mainPageUrl": manifest.start_url,
                "mainPageDate": date,
                "weblica_digest": digest,
                "resources": resources,
            }
        )
        self.add("datapackage.json", BytesIO(description), compress=True)
        seal = {"path": "datapackage.json", "hash": f"sha256:{hashlib.sha256(description).hexdigest()}"}
        self.add("datapackage-digest.json", BytesIO(_json(seal)), compress=True)
