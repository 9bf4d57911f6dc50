"""The arguments of `bwrap` and the seccomp filter, which decide what a sandbox can see and ask of the kernel."""

import errno
import os
import platform
import shutil
import struct
import sys
from pathlib import Path

from weblica.core.errors import EnvError

SCRATCH = "/scratch"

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


def arguments(disk_mb: int) -> list[str]:
    """The `bwrap` command for a sandbox with programs and libraries to read, and folders in memory to write to."""
    if not (bwrap := shutil.which("bwrap")):
        raise EnvError("bubblewrap is not installed")
    words = [bwrap, "--unshare-all", "--unshare-user", "--as-pid-1", "--new-session", "--hostname", "sandbox"]
    words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    for folder in (SCRATCH, "/tmp", "/dev/shm", "/run"):
        words += ["--perms", "1777", "--size", str(disk_mb << 20), "--tmpfs", folder]
    for path in _software():
        words += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]  # --dir lets every user through
    package = Path(__file__).parents[2]  # hidden, since it has the answers of the built-in sets
    if any(map(package.is_relative_to, _software())):
        words += ["--tmpfs", str(package), "--remount-ro", str(package)]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", SCRATCH]


def system_call_filter() -> bytes:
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


def admit_all_users(pid: int) -> None:
    """Maps every user and group into the sandbox. bubblewrap maps only one, so root could not become `nobody`."""
    for name in ("uid_map", "gid_map"):
        ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
        Path(f"/proc/{pid}", name).write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))


def _software() -> list[Path]:
    """The paths that a sandbox may read. Never a whole prefix: a project may live in /usr/src, or in its venv."""
    pythons = [sys.prefix, sys.base_prefix, str(Path(sys.executable).resolve().parents[1])]
    paths = [Path(prefix, part) for prefix in (*_SYSTEM, *pythons) for part in _SOFTWARE]
    return sorted(filter(os.path.exists, {*paths, *map(Path, _SETTINGS)}))
