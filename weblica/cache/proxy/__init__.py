"""The mitmproxy process, and the client through which its parent opens a channel for each episode."""
