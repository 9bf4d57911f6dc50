"""Packs a snapshot: a WACZ with the project's own files under `weblica/`."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from weblica.core.exchange import Exchange
from weblica.core.io.scratch import scratch_folder
from weblica.http.rules import Rules
from weblica.snapshots.format.container import DESCRIPTION, SEAL
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.index import EXCHANGE_JSON, INDEX, write_index
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import MANIFEST, RULES, SCREENS, WARC, by_visit
from weblica.snapshots.format.warc import WarcWriter


def write_snapshot(path: Path, contents: Contents, rules: Rules | None = None) -> None:
    """Writes `contents` to `path`, whole or not at all. `rules`, if given, replaces the contents' rules.

    A snapshot that is not redacted can be read only by its owner.
    """
    with scratch_folder(path.parent) as folder:
        draft = folder / "draft.wacz"
        _pack(draft, contents, rules or contents.rules)
        if not contents.manifest.redacted:
            draft.chmod(0o600)
        draft.replace(path)


def digest_of(manifest: Manifest, rules: Rules, exchanges: Iterable[Exchange]) -> str:
    """The digest of the snapshot that has these. The exchanges are in its order."""
    digest = hashlib.sha256(b"".join(_own_files(manifest, rules).values()))
    for exchange in exchanges:
        digest.update(EXCHANGE_JSON.dump_json(exchange, exclude_defaults=True))
    return digest.hexdigest()


def _own_files(manifest: Manifest, rules: Rules) -> dict[str, bytes]:
    return {MANIFEST: _json(manifest.model_dump(mode="json")), RULES: _json(rules.to_json())}


def _pack(draft: Path, contents: Contents, rules: Rules) -> None:
    manifest = contents.manifest
    exchanges = sorted(contents.exchanges(), key=lambda exchange: (exchange.visit, exchange.asked.order))
    own_files = _own_files(manifest, rules)

    with zipfile.ZipFile(draft, "w") as archive:
        package = _Package(archive)
        with closing(package.open(WARC)) as file:
            warc = WarcWriter(file)  # type: ignore[arg-type]
            for exchange in exchanges:
                with contents.open_body(exchange.body) as body:
                    warc.add(exchange, body, manifest.time_of(exchange))
        own_files["indexes/index.cdxj"] = "".join(sorted(warc.cdxj)).encode()
        offsets = warc.offsets
        del warc  # the index needs its memory
        index = draft.with_name("index.sqlite")
        write_index(index, contents, rules, by_visit(exchanges), offsets)
        with index.open("rb") as source:
            package.add(INDEX, source, compress=index.stat().st_size < 16 << 20)  # a large one must open fast
        own_files["pages/pages.jsonl"] = _pages(manifest, exchanges)
        for name, content in own_files.items():
            package.add(name, BytesIO(content), compress=True)
        for name, screen in contents.screens():
            package.add(SCREENS + name, BytesIO(screen), compress=True)
        package.finish(manifest, digest_of(manifest, rules, exchanges))


def _pages(manifest: Manifest, exchanges: list[Exchange]) -> bytes:
    pages = {manifest.start_url: manifest.started}
    for exchange in exchanges:
        if exchange.request.is_navigation and exchange.request.method == "GET" and exchange.status == 200:
            pages.setdefault(exchange.request.url, manifest.time_of(exchange))
    lines: list[dict[str, str]] = [{"format": "json-pages-1.0", "id": "pages", "title": "All Pages"}]
    for number, (url, when) in enumerate(pages.items()):
        lines.append({"id": f"page-{number}", "url": url, "ts": f"{when:%Y-%m-%dT%H:%M:%SZ}", "title": url})
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


@dataclass
class _Member:
    """A file being written into the zip, hashed on its way."""

    file: IO[bytes]
    hash: Any = field(default_factory=hashlib.sha256)
    size: int = 0

    def write(self, data: bytes) -> int:
        self.hash.update(data)
        self.size += len(data)
        return self.file.write(data)

    def tell(self) -> int:
        return self.size

    def close(self) -> None:
        self.file.close()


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
        with closing(self.open(name, compress)) as member:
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
        self.add(DESCRIPTION, BytesIO(description), compress=True)
        seal = {"path": DESCRIPTION, "hash": f"sha256:{hashlib.sha256(description).hexdigest()}"}
        self.add(SEAL, BytesIO(_json(seal)), compress=True)
