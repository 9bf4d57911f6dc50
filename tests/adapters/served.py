"""The server of `weblica serve`, in the test's process and on its warm browser."""

from contextlib import contextmanager

from weblica.adapters.server import EnvServer
from weblica.env.blocking import run_blocking


@contextmanager
def served(sources, capacity=4, token=""):
    log = []
    server = EnvServer(sources, capacity, 300, token, log.append)
    listening = server.listening("127.0.0.1", 0)
    server.url, server.log = run_blocking(listening.__aenter__()), log
    try:
        yield server
    finally:
        run_blocking(listening.__aexit__(None, None, None))
