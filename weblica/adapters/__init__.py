"""Other people's protocols. Each module needs its own counterpart, so none is imported here."""
