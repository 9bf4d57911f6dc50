"""The small shop that `weblica demo` records."""
