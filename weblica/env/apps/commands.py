"""An application that the user hosts, and that Weblica may put back into its seed state."""

import asyncio
import os
import shlex
import signal
import socket
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import psutil

from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.scratch import scratch_folder
from weblica.core.parallel import to_its_end
from weblica.core.urls import origin_of, port_of

SILENCE_S = 60
"""An app that neither answers nor prints anything for this long will not start."""
LONGEST_START_S = 600
GRACE_S = 15
"""How long a command has to end by itself once it is asked to."""

_POLL_S = 0.02
_POLLS_FOR_WATCHER = 25
_KEPT_BYTES = 2000
_NOT_READY = (502, 503, 504)
# Our end of the standard input closes when we die, however we die. A watcher then ends the command's process group.
# It must outlast our own SIGTERM, since we may be killed while the command is still tidying up.
_UNTIL_WE_END = f"""exec 3<&0 </dev/null
trap '' TERM
(read -r _ <&3; kill 0; sleep {GRACE_S}; kill -KILL 0) >/dev/null 2>&1 &
trap - TERM
echo $! >"$2"
exec /bin/sh -c "$1" 3<&-"""


class AppFailed(WeblicaError):
    """The application could not be put into its seed state."""


class App(AbstractAsyncContextManager["App"]):
    """The application at `url`. Leaving the context ends whatever was started for it."""

    def __init__(self, command: str, url: str) -> None:
        self.command = command
        self.url = url
        self._running = AsyncExitStack()

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    @abstractmethod
    async def clean(self) -> None:
        """Returns once the application answers in its seed state. Raises AppFailed."""

    def why_ended(self) -> str | None:
        """What became of the app, if its command has ended since `clean`."""
        return None

    async def _stop(self) -> None:
        await to_its_end(self._running.aclose())


class StartedApp(App):
    """An application that its command starts in the seed state, and that serves until it is ended."""

    _command: "_Command"

    def why_ended(self) -> str | None:
        status = self._command.status
        return None if status is None else str(self._command.failure(f"The app ended with status {status}."))

    async def clean(self) -> None:
        await self._stop()
        if await _is_listening(self.url):
            raise AppFailed(
                f"Something already answers at {origin_of(self.url)}, and may be an instance that matters. "
                "Stop it or choose another port, or use --reset for an app that runs by itself."
            )
        folder = self._running.enter_context(scratch_folder()) / "app"
        folder.mkdir()
        line = self.command.replace("{port}", str(port_of(self.url))).replace("{dir}", shlex.quote(str(folder)))
        self._command = command = await self._running.enter_async_context(_Command.running(line))
        while not await _answers(self.url):
            if (status := command.status) is not None:
                remedy = "Its command must go on running while it serves."
                raise command.failure(f"The app ended with status {status} before it answered. {remedy}")
            if command.is_overdue:
                remedy = "Check that its command serves at that address."
                raise command.failure(f"The app did not answer at {self.url} in {command.age}. {remedy}")
            await asyncio.sleep(_POLL_S)


class ResetApp(App):
    """An application that runs elsewhere. Its command puts it back, and exits."""

    has_been_used = False

    async def __aexit__(self, *_: object) -> None:
        """Leaves the application in its seed state, also after an error."""
        if self.has_been_used:
            await self.clean()

    async def clean(self) -> None:
        self.has_been_used = True  # also if Ctrl-C leaves the reset half done
        try:
            await self._reset()
        except AppFailed:
            self.has_been_used = False  # another try would only hide this error
            raise

    async def _reset(self) -> None:
        async with _Command.running(self.command, ends_children=False) as command:
            while command.status is None:
                if time.monotonic() - command.began > LONGEST_START_S:
                    raise command.failure(f"The reset did not end in {command.age}. For a server, use --app.")
                await asyncio.sleep(_POLL_S)
            if command.status:
                raise command.failure(f"The reset ended with status {command.status}. Try it by hand.")
            command.expect_more()
            while not await _answers(self.url):
                if command.is_overdue:
                    raise command.failure(f"Nothing answers at {self.url} after the reset. Start the app first.")
                await asyncio.sleep(_POLL_S)


def hosted_app(url: str, app: str | None, reset: str | None) -> App | None:
    """The application that `--app` or `--reset` names, if either was given."""
    check_commands(app, reset)
    return StartedApp(app, url) if app else ResetApp(reset, url) if reset else None


def check_commands(app: str | None, reset: str | None) -> None:
    if app is not None and reset is not None:
        raise InputError("--app starts the application and --reset puts back one that is running. Give only one.")
    for flag, command in ("--app", app), ("--reset", reset):
        if command is not None and not (isinstance(command, str) and command.strip()):
            raise InputError(f"{flag} takes a command for the shell, as one text.")


def with_free_port(url: str) -> str:
    """The address with a free port in place of `{port}`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return url.replace("{port}", str(probe.getsockname()[1]))


class _Command:
    """A shell command in a process group of its own, and the end of what it has printed."""

    def __init__(self, process: asyncio.subprocess.Process, output: Path) -> None:
        self._process = process
        self._output = output
        self.began = time.monotonic()

    @classmethod
    @asynccontextmanager
    async def running(cls, line: str, ends_children: bool = True) -> AsyncIterator["_Command"]:
        """Without `ends_children`, what a command that has succeeded leaves running is its own affair."""
        script = _UNTIL_WE_END if ends_children else 'exec /bin/sh -c "$1" </dev/null'
        theirs, ours = os.pipe()  # asyncio would close a pipe of its own as soon as the shell has ended
        with (
            scratch_folder() as folder,
            (folder / "output").open("wb") as output,
            os.fdopen(theirs) as stdin,
            os.fdopen(ours, "w"),
        ):
            process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", script, "sh", line, str(folder / "watcher")),
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                yield cls(process, folder / "output")
            finally:
                if ends_children or process.returncode != 0:
                    await _end_group(process, folder / "watcher")

    @property
    def status(self) -> int | None:
        return self._process.returncode

    @property
    def age(self) -> str:
        return f"{time.monotonic() - self.began:.0f} seconds"

    @property
    def is_overdue(self) -> bool:
        is_silent = time.time() - self._output.stat().st_mtime > SILENCE_S
        return is_silent or time.monotonic() - self.began > LONGEST_START_S

    def expect_more(self) -> None:
        """Counts the silence from now."""
        self._output.touch()

    def failure(self, problem: str) -> AppFailed:
        with self._output.open("rb") as output:
            output.seek(max(0, self._output.stat().st_size - _KEPT_BYTES))
            last = output.read().decode(errors="replace").strip().splitlines()[-3:]
        return AppFailed(f"{problem}\nIt last printed: {' / '.join(last)}" if last else problem)


async def _end_group(leader: asyncio.subprocess.Process, watcher: Path) -> None:
    """Asks the group to end, so that it can tidy up, and kills what is left."""
    with suppress(ProcessLookupError, PermissionError):
        spared = await _id_in(watcher, leader)
        os.killpg(leader.pid, signal.SIGTERM)
        deadline = time.monotonic() + GRACE_S
        while _has_members(leader.pid, but=spared) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        os.killpg(leader.pid, signal.SIGKILL)
    deadline = time.monotonic() + GRACE_S
    while _has_members(leader.pid) or leader.returncode is None:
        if time.monotonic() > deadline:
            raise AppFailed(f"The app could not be ended. End the process group {leader.pid} yourself.")
        await asyncio.sleep(_POLL_S)


async def _id_in(file: Path, leader: asyncio.subprocess.Process) -> int | None:
    """The watcher's id, which the shell writes as it starts. A reset has no watcher."""
    for _ in range(_POLLS_FOR_WATCHER):
        with suppress(OSError, ValueError):
            return int(file.read_text())
        if leader.returncode is not None:
            break
        await asyncio.sleep(_POLL_S)
    return None


def _has_members(group: int, but: int | None = None) -> bool:
    """Whether a process of the group still runs, `but` this one. Zombies do not count: a container may never reap them."""
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE and process.pid != but:
                return True
    return False


async def _is_listening(url: str) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(urlsplit(url).hostname, port_of(url)), 5)
    except OSError:
        return False
    writer.close()
    return True


async def _answers(url: str) -> bool:
    """Asks for robots.txt, which changes nothing. The recording checks the certificate, so this need not."""
    with suppress(aiohttp.ClientError, TimeoutError):
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as client,
            client.get(f"{origin_of(url)}/robots.txt", allow_redirects=False, ssl=False) as response,
        ):
            return response.status not in _NOT_READY
    return False
