"""Learns how a site behaves while it is up, so that replay is true off the recorded path and reaches further."""
