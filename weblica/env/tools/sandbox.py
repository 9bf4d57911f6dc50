"""The sandbox in which a model's code runs: its limits, the paths that it sees, and its system calls."""

import errno
import json
import os
import platform
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any, Literal

from weblica.core.errors import EnvError, InputError
from weblica.core.io.scratch import scratch_folder

CONSENT = "WEBLICA_ALLOW_UNSANDBOXED"

_GRACE_S = 30
_REMEDY = (
    "It needs Linux, user namespaces and bubblewrap 0.8 or later (`apt-get install bubblewrap`). "
    f"To let a model's code run with all your rights instead, set {CONSENT}=1."
)

_SCRATCH = "/scratch"
_SYSTEM = ("/", "/usr", "/usr/local")
_SOFTWARE = ("bin", "sbin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_SETTINGS = ("/usr/share", "/etc/alternatives", "/etc/ld.so.cache")

_MACHINES = ("x86_64", "aarch64")  # each pair below is in this order
_ARCHITECTURE = (0xC000003E, 0xC00000B7)
_CLONE = (56, 220)
_REFUSED = {
    # In a namespace of its own, code could mount a disk of any size.
    "unshare": (272, 97),
    "clone3": (435, 435),
    # These hold memory that counts for no process.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    "io_uring_setup": (425, 425),
    # The user's keyring is inherited.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
}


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
        command = _bwrap_command(self.limits.disk_mb)
        is_root = os.getuid() == 0
        with ExitStack() as ours:
            with ExitStack() as theirs:
                calls = theirs.enter_context(tempfile.TemporaryFile(buffering=0))
                calls.write(_seccomp_filter())
                calls.seek(0)
                info_reader, info_writer = _pipe(ours, theirs)
                block_reader, block_writer = _pipe(theirs, ours)
                passed = {"--seccomp": calls.fileno(), "--info-fd": info_writer.fileno()}
                if is_root:
                    passed["--userns-block-fd"] = block_reader.fileno()
                    command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]  # lost on becoming nobody
                command += [str(word) for option in passed.items() for word in option]
                self._launch(command, _SCRATCH, *passed.values())
            if info := info_reader.read():
                self._first_pid = json.loads(info)["child-pid"]
                if is_root:
                    _map_all_users(self._first_pid)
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
    return Path(__file__).with_name("scripts").joinpath(name).read_text(encoding="utf-8")


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    out, into = os.pipe()
    return reader.enter_context(open(out, "rb", 0)), writer.enter_context(open(into, "wb", 0))


def _is_readable(pipe: IO[bytes], seconds: float) -> bool:
    poll = select.poll()
    poll.register(pipe)
    return bool(poll.poll(seconds * 1000))


def _bwrap_command(disk_mb: int) -> list[str]:
    """The `bwrap` command for a sandbox with programs and libraries to read, and folders in memory to write to."""
    if not (bwrap := shutil.which("bwrap")):
        raise EnvError("bubblewrap is not installed")
    words = [bwrap, "--unshare-all", "--unshare-user", "--as-pid-1", "--new-session", "--hostname", "sandbox"]
    words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for folder in (_SCRATCH, "/tmp", "/dev/shm", "/run"):
        words += ["--perms", "1777", "--size", str(disk_mb << 20), "--tmpfs", folder]
    for path in _software():
        words += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]  # --dir lets every user through
    package = Path(__file__).parents[2]  # hidden, since it has the answers of the built-in sets
    if any(map(package.is_relative_to, _software())):
        words += ["--tmpfs", str(package), "--remount-ro", str(package)]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", _SCRATCH]


def _seccomp_filter() -> bytes:
    """A seccomp program. A refused call seems not to exist, so that the C library falls back on an older one."""
    if platform.machine() not in _MACHINES:
        raise EnvError(f"it is made for {' and '.join(_MACHINES)}, not {platform.machine()}")
    machine = _MACHINES.index(platform.machine())
    load, if_equal, if_at_least, if_any_bit, give_verdict = 0x20, 0x15, 0x35, 0x45, 0x06
    number, architecture, first_argument, x32_calls, new_user_namespace = 0, 4, 16, 0x40000000, 0x10000000
    refuse, allow = (give_verdict, 0, 0, 0x50000 | errno.ENOSYS), (give_verdict, 0, 0, 0x7FFF0000)
    # An instruction is its kind, how many to skip if it holds, how many if not, and a value.
    rules = [
        [(load, 0, 0, architecture), (if_equal, 1, 0, _ARCHITECTURE[machine]), refuse],
        [(load, 0, 0, number), (if_at_least, 0, 1, x32_calls), refuse],
        *([(if_equal, 0, 1, numbers[machine]), refuse] for numbers in _REFUSED.values()),
        [(if_equal, 0, 3, _CLONE[machine]), (load, 0, 0, first_argument)],
        [(if_any_bit, 0, 1, new_user_namespace), refuse, allow],
    ]
    return b"".join(struct.pack("HBBI", *instruction) for rule in rules for instruction in rule)


def _map_all_users(pid: int) -> None:
    """Maps every user and group into the sandbox. bubblewrap maps only one, so root could not become `nobody`."""
    for name in ("uid_map", "gid_map"):
        ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
        Path(f"/proc/{pid}", name).write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))


def _software() -> list[Path]:
    """The paths that a sandbox may read. Never a whole prefix: a project may live in /usr/src, or in its venv."""
    pythons = [sys.prefix, sys.base_prefix, str(Path(sys.executable).resolve().parents[1])]
    paths = [Path(prefix, part) for prefix in (*_SYSTEM, *pythons) for part in _SOFTWARE]
    return sorted(filter(os.path.exists, {*paths, *map(Path, _SETTINGS)}))
