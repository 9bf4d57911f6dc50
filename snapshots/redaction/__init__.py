"""Replaces secrets: with stand-ins in a snapshot, so that it still replays, and with a mask in all else."""

from weblica.snapshots.redaction.given import Given
from weblica.snapshots.redaction.masking import MASK, Mask
from weblica.snapshots.redaction.redacting import redacted

__all__ = ["MASK", "Given", "Mask", "redacted"]
