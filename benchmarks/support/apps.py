"""Starts the real applications that the benchmarks record. Each has a recipe, NAME.sh, and a flow, NAME.json."""

import fcntl
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RECIPES = Path(__file__).resolve().parents[3] / "shared" / "apps"
INSTALLED = Path.home() / "apps"
PORTS = range(8300, 8400)
START_S = 180
PASSWORD = "corpus-pass-7431"


@contextmanager
def installed(name: str, folder: Path | str, ports: Iterable[int] = ()) -> Iterator[str]:
    """Gives an address at which the app may be served, on the first free port and without a final slash.

    It is installed in `folder`, the app's own (such as ~/apps/gitea), if it is not there yet. That folder holds one
    server's state, so this waits while another process runs the same app.
    """
    recipe, folder = RECIPES / f"{name}.sh", Path(folder).expanduser()
    if not recipe.is_file():
        raise FileNotFoundError(f"There is no recipe {recipe}.")
    with open(f"/tmp/app-{name}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["bash", recipe, "install", folder], check=True, stdout=2)
        # Each app prefers ports of its own, since one that is being restarted leaves its port free.
        own = PORTS[5 * sorted(RECIPES.glob("*.sh")).index(recipe) :]
        yield f"http://127.0.0.1:{next(port for port in ports or own if _is_free(port))}"


def serve_command(name: str, folder: Path | str) -> str:
    """The command for `--app`."""
    return shlex.join(["bash", str(RECIPES / f"{name}.sh"), "serve", str(Path(folder).expanduser())]) + " {port}"


@contextmanager
def running(name: str, folder: Path | str, ports: Iterable[int] = ()) -> Iterator[str]:
    """Serves the installed app with its seed content, and gives its address."""
    with installed(name, folder, ports) as url, tempfile.TemporaryFile() as log:
        command = shlex.split(serve_command(name, folder).replace("{port}", url.rpartition(":")[2]))
        server = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + START_S
            while not _answers(url):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{name} did not start:\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.2)
            yield url
        finally:
            for ending in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(server.pid, ending)
                    server.wait(10)


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False


def _answers(url: str) -> bool:
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10).close()
    except urllib.error.HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True
