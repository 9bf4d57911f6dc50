"""Where teams keep snapshots for each other: a folder, a web server or a bucket."""

from weblica.snapshots.stores.store import Card, Store, list_store

__all__ = ["Card", "Store", "list_store"]
