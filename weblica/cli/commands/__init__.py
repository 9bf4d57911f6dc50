"""The commands. Each module's are registered by their presence."""
