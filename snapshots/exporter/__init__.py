"""Writes a snapshot in a format that other tools read."""

from weblica.snapshots.exporter.job import Exported, export

__all__ = ["Exported", "export"]
