"""Makes a snapshot from other tools' archives: WARC, WACZ, HAR and mitmproxy dumps."""
