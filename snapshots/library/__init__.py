"""The user's own snapshots: filing them, finding them, and changing them without loss."""
