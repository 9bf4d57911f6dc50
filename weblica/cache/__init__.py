"""The HTTP cache: a mitmproxy process that records and replays, with one channel (a port) for each episode."""
