"""Follows a spool while the proxy writes to it."""

from weblica.core.exchange import Exchange
from weblica.snapshots.index import EXCHANGE_JSON
from weblica.snapshots.spool import Spool


class Tail:
    """Starts at the spool's present end."""

    def __init__(self, spool: Spool) -> None:
        self._path = spool.folder / "exchanges.jsonl"
        self._offset = self._path.stat().st_size

    def news(self) -> list[Exchange]:
        """The exchanges that have ended since the last call."""
        with self._path.open("rb") as log:
            log.seek(self._offset)
            lines = [line for line in log if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return [EXCHANGE_JSON.validate_json(line) for line in lines]
