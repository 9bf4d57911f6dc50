"""Learns which parts of a site's requests vary, by replaying flows and probing the origin."""
