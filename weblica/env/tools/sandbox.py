"""The sandbox in which a model's code runs."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import IO, Any, Literal

from weblica.core.errors import EnvError, InputError
from weblica.core.io.scratch import scratch_folder
from weblica.env.tools import bubblewrap

CONSENT = "WEBLICA_ALLOW_UNSANDBOXED"

_GRACE_S = 30
_REMEDY = (
    "It needs Linux, user namespaces and bubblewrap 0.8 or later (`apt-get install bubblewrap`). "
    f"To let a model's code run with all your rights instead, set {CONSENT}=1."
)


@dataclass(frozen=True)
class Limits:
    """What one command may use, together with every process that it starts."""

    seconds: float = 10
    memory_mb: int = 1024
    processes: int = 64
    """Threads count too."""
    output_bytes: int = 1 << 20
    disk_mb: int = 64
    """The size of each writable folder."""


@dataclass(frozen=True)
class CommandResult:
    """A command's exit status and output."""

    status: int
    stdout: str = ""
    stderr: str = ""
    limit: Literal["time", "memory", "output"] | None = None
    """The limit at which the command was stopped."""

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.limit


class Sandbox(AbstractContextManager["Sandbox"]):
    """Runs commands under bubblewrap, with no network and within `limits`.

    It starts at the first command. Files last until `close`, and processes until their command ends.
    """

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.why_unconfined: str | None = None
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._cleanup = ExitStack()

    def __exit__(self, *_: object) -> None:
        self.close()

    def python(self, *arguments: str, stdin: str = "") -> CommandResult:
        return self.run(sys.executable, *arguments, stdin=stdin)

    def shell(self, command: str, stdin: str = "") -> CommandResult:
        return self.run("bash", "-c", command.replace("\r\n", "\n"), stdin=stdin)

    def run(self, *command: str, stdin: str = "") -> CommandResult:
        self.start()
        try:
            result = self._ask(json.dumps({"command": command, "stdin": stdin}) + "\n")
        except BaseException:
            self.close()
            raise
        if result is None:
            self.close()
            return CommandResult(-signal.SIGKILL, stderr="The sandbox broke down, and its files are lost.")
        return CommandResult(**result)

    def start(self) -> None:
        if self._supervisor:
            return
        try:
            self._start_confined()
        except (EnvError, OSError) as error:
            self.close()
            self.why_unconfined = str(error)
            if os.environ.get(CONSENT) != "1":
                raise InputError(f"There is no sandbox for a model's code: {error}. {_REMEDY}") from None
            home = self._cleanup.enter_context(scratch_folder()) / "home"
            home.mkdir()
            self._launch([], str(home))
            self._wait_until_ready()

    def close(self) -> None:
        """Ends every process and drops the files. A later command starts afresh."""
        supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            try:
                supervisor.communicate(b"\n", timeout=5)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.kill(self._first_pid, signal.SIGKILL)
                supervisor.communicate()
        self._cleanup.close()

    def _start_confined(self) -> None:
        command = bubblewrap.arguments(self.limits.disk_mb)
        is_root = os.getuid() == 0
        with ExitStack() as ours:
            with ExitStack() as theirs:
                calls = theirs.enter_context(tempfile.TemporaryFile(buffering=0))
                calls.write(bubblewrap.system_call_filter())
                calls.seek(0)
                info_reader, info_writer = _pipe(ours, theirs)
                block_reader, block_writer = _pipe(theirs, ours)
                passed = {"--seccomp": calls.fileno(), "--info-fd": info_writer.fileno()}
                if is_root:
                    passed["--userns-block-fd"] = block_reader.fileno()
                    command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]  # lost on becoming nobody
                command += [str(word) for option in passed.items() for word in option]
                self._launch(command, bubblewrap.SCRATCH, *passed.values())
            if info := info_reader.read():
                self._first_pid = json.loads(info)["child-pid"]
                if is_root:
                    bubblewrap.admit_all_users(self._first_pid)
                    block_writer.write(b"\n")
        self._wait_until_ready()

    def _launch(self, prefix: list[str], folder: str, *passed: int) -> None:
        variables = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": folder,
            "LANG": "C.UTF-8",
            "PYTHONHASHSEED": "0",
            "PYTHONNOUSERSITE": "1",
            "PYTHONUNBUFFERED": "1",
            "OMP_NUM_THREADS": "1",
        }
        self._supervisor = subprocess.Popen(
            [*prefix, sys.executable, "-I", "-S", "-c", script("supervisor.py"), json.dumps(asdict(self.limits))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/" if prefix else folder,
            env=variables,
            pass_fds=passed,
            start_new_session=True,
        )
        self._first_pid = self._supervisor.pid

    def _wait_until_ready(self) -> None:
        assert self._supervisor and self._supervisor.stderr
        if self._ask("") is None:
            errors = (
                os.read(self._supervisor.stderr.fileno(), 1 << 16) if _is_readable(self._supervisor.stderr, 1) else b""
            )
            raise EnvError(
                errors.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".") or "it did not start"
            )

    def _ask(self, request: str) -> Any:
        """Sends the supervisor a line and reads its response. None if it is gone, or silent for too long."""
        supervisor = self._supervisor
        assert supervisor and supervisor.stdin and supervisor.stdout
        with suppress(BrokenPipeError, json.JSONDecodeError):
            supervisor.stdin.write(request.encode())
            supervisor.stdin.flush()
            if _is_readable(supervisor.stdout, self.limits.seconds + _GRACE_S):
                return json.loads(supervisor.stdout.readline())
        return None


def require_sandbox() -> None:
    """Raises if no sandbox can start, so that a job fails before a model is asked for code."""
    with Sandbox() as sandbox:
        sandbox.start()


def script(name: str) -> str:
    return files(__package__).joinpath("scripts", name).read_text(encoding="utf-8")


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    out, into = os.pipe()
    return reader.enter_context(open(out, "rb", 0)), writer.enter_context(open(into, "wb", 0))


def _is_readable(pipe: IO[bytes], seconds: float) -> bool:
    poll = select.poll()
    poll.register(pipe)
    return bool(poll.poll(seconds * 1000))
