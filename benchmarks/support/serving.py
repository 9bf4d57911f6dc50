"""The page that the step and repeat benchmarks share, and an origin for it that counts its connections."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("restless.html")
CLICKS = [{"do": "click", "x": x, "y": 40} for x in (80, 280) * 5]
"""The page's button and its field, in turn."""


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


class Origin(ThreadingHTTPServer):
    connections = 0
    url = ""

    def process_request(self, *arguments: Any) -> None:
        self.connections += 1
        super().process_request(*arguments)


@contextmanager
def serving(file: Path) -> Iterator[Origin]:
    """Serves the file's folder. The origin's `url` is the file's."""
    with Origin(("127.0.0.1", 0), partial(_Handler, directory=file.parent)) as origin:
        origin.url = f"http://127.0.0.1:{origin.server_port}/{file.name}"
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        try:
            yield origin
        finally:
            origin.shutdown()
