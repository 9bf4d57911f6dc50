"""The sandbox's first process. For each line of JSON it runs a command within the limits, and answers with a line.

As process 1 it takes no signal from a command. It ends when its input does, and every process here ends with it.
"""

# ruff: noqa: PLW1509

import ctypes
import json
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any

INBOX = "/run"  # apart from /tmp, so that a command that fills that does not keep the next from its input
NOBODY = 65534
PR_SET_DUMPABLE = 4
POLL_S = 0.02

CONFINED = os.getpid() == 1
LIMITS = json.loads(sys.argv[1])


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # with Python's handler, a command could interrupt it
    if CONFINED:
        if os.getuid() == 0:  # the kernel holds root to no limit on processes
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes its memory and pipes to the commands
    print("{}", flush=True)
    while (line := sys.stdin.readline()).strip():
        print(json.dumps(run(**json.loads(line))), flush=True)


def run(command: list[str], stdin: str) -> dict[str, Any]:
    try:
        with tempfile.TemporaryFile(dir=INBOX if CONFINED else None) as given:
            given.write(stdin.encode(errors="replace"))
            given.seek(0)
            pipe = subprocess.PIPE
            child = subprocess.Popen(command, stdin=given, stdout=pipe, stderr=pipe, preexec_fn=apply_limits)
    except (OSError, ValueError) as error:
        return {"status": 126, "stderr": f"It could not be started: {error}"}
    with child:
        assert child.stdout and child.stderr
        printed = {child.stdout.fileno(): bytearray(), child.stderr.fileno(): bytearray()}
        try:
            limit = watch(child, printed)
        finally:
            kill_all(child)
    stdout, stderr = (data[: LIMITS["output_bytes"]].decode(errors="replace") for data in printed.values())
    return {"status": child.returncode, "stdout": stdout, "stderr": stderr, "limit": limit}


def apply_limits() -> None:
    os.setsid()
    limits = {
        resource.RLIMIT_DATA: LIMITS["memory_mb"] << 20,
        resource.RLIMIT_FSIZE: LIMITS["disk_mb"] << 20,
        resource.RLIMIT_NOFILE: 256,
        resource.RLIMIT_CORE: 0,
    }
    if CONFINED:  # elsewhere it would count all of the user's
        limits[resource.RLIMIT_NPROC] = LIMITS["processes"]
    for kind, most in limits.items():
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))


def watch(child: subprocess.Popen[bytes], printed: dict[int, bytearray]) -> str | None:
    """Gathers the child's output until it ends or reaches a limit. Returns the name of that limit."""
    deadline = time.monotonic() + LIMITS["seconds"]
    pipes = list(printed)
    while True:
        ended = child.poll() is not None
        wait = POLL_S if pipes else 0.001
        ready = select.select([0, *pipes], [], [], 0 if ended else wait)[0]
        if 0 in ready:
            sys.exit()
        for pipe in ready:
            if chunk := os.read(pipe, 1 << 16):
                printed[pipe] += chunk
            else:
                pipes.remove(pipe)
        if sum(map(len, printed.values())) > LIMITS["output_bytes"]:
            return "output"
        if ended and not ready:
            return None
        if time.monotonic() > deadline:
            return "time"
        if CONFINED and memory_in_use() > LIMITS["memory_mb"] << 20:
            return "memory"


def memory_in_use() -> int:
    """The resident bytes of all processes together. The kernel's limit is for each alone."""
    pages = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/statm") as sizes:
            pages += int(sizes.read().split()[1])
    return pages * resource.getpagesize()


def kill_all(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(-1 if CONFINED else -child.pid, signal.SIGKILL)  # from process 1, that is all others in the sandbox
    child.wait()
    with suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    serve()
