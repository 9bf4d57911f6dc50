"""Adapters to Gymnasium, GEM, TRL and OpenEnv. Some need that library installed, so none is imported here."""
