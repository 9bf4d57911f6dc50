"""Replaces secrets: with stand-ins in a snapshot, so that it still replays, and with a mask in all else."""

from weblica.snapshots.redaction.given import Given
from weblica.snapshots.redaction.mask import MASK, Mask
from weblica.snapshots.redaction.redact import redacted

__all__ = ["MASK", "Given", "Mask", "redacted"]
