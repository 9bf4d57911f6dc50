"""Starts the real applications that the benchmarks record. Each has a recipe, NAME.sh, and a flow, NAME.json."""

import fcntl
import shlex
import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from weblica.env.apps.commands import StartedApp
from weblica.env.blocking import run_blocking

RECIPES = Path(__file__).resolve().parents[3] / "shared" / "apps"
INSTALLED = Path.home() / "apps"
PORTS = range(8300, 8400)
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
    with installed(name, folder, ports) as url:
        app = StartedApp(serve_command(name, folder), url)  # which ends even if this process is killed
        try:
            run_blocking(app.clean())
            yield url
        finally:
            run_blocking(app.__aexit__())


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False
