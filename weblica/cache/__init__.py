"""The HTTP cache: a mitmproxy process that records and replays, with one listener an episode."""
