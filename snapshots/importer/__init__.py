"""Makes a snapshot from other tools' archives: WARC, WACZ, HAR and mitmproxy dumps."""

from weblica.snapshots.importer.job import Imported, import_archives

__all__ = ["Imported", "import_archives"]
