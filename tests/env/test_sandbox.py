"""Each program here is bounded by itself, or harmless without end, so a limit that fails hurts only its test."""

import os
import subprocess
import sys
import uuid
from functools import partial

import psutil
import pytest

import weblica
from tests.support.command import refusal, until
from tests.support.problems import env_on
from weblica.env.tools.running import PythonTool
from weblica.env.tools.sandbox import CONSENT, Limits, Sandbox

FORKS = """
import os, time
try:
    for made in range(300):
        if not os.fork():
            time.sleep(20)
            os._exit(0)
except OSError:
    print("refused at", made)
"""
SPREAD = """
import os, time
for _ in range(3):
    os.fork()
held = b"x" * (60 << 20)
time.sleep(8)
"""
SHARED = "import mmap, time\nheld = mmap.mmap(-1, 400 << 20)\nheld[::4096] = b'x' * (100 << 10)\ntime.sleep(8)"
# Through libc, since conda's Python has no os.memfd_create.
MEMORY_FILE = """
import ctypes, os
if ctypes.CDLL(None, use_errno=True).memfd_create(b"held", 0) < 0:
    raise OSError(os.strerror(ctypes.get_errno()))
"""
FILLS = "for n in range(20):\n    with open(f'%s/{n}', 'wb') as file:\n        file.write(bytes(1 << 20))"


def sums(**limits):
    tool = partial(PythonTool, Sandbox(Limits(**limits)))
    return env_on("math", {"question": "6 times 7?", "answer": "42"}, tools=[tool], max_tool_uses=99)


def running_with(word):
    return [process for process in psutil.process_iter(["cmdline"]) if word in (process.info["cmdline"] or ())]


def test_wayward_code_is_stopped_or_refused_and_the_episode_goes_on(tmp_path, serve, monkeypatch):
    (planted := tmp_path / "secret.txt").write_text("planted")
    monkeypatch.setenv("TEST_TOKEN", "planted")
    origin = serve({"/": "hello"})
    programs = {
        "while True: print('x' * 999)": "printing too much",
        "held = b'x' * (2 << 30)": "MemoryError",
        SPREAD: "more than 200 MB",
        SHARED: "more than 200 MB",
        MEMORY_FILE: "not implemented",
        **{FILLS % folder: "No space left" for folder in (".", "/tmp", "/dev/shm")},
        **{f"open('{folder}/new', 'w')": "Read-only" for folder in ("", "/dev", sys.prefix + "/lib")},
        f"print(open({str(planted)!r}).read())": "FileNotFoundError",
        f"print(open({weblica.__file__!r}).read())": "FileNotFoundError",
        "import os; print(os.environ['TEST_TOKEN'])": "KeyError",
        "open('/proc/1/fd/1', 'w')": "PermissionError",
        f"import socket; socket.create_connection(('127.0.0.1', {origin.port}))": "ConnectionRefusedError",
        "import os; os.execvp('unshare', ['unshare', '--user', 'true'])": "not implemented",
    }
    with sums(memory_mb=200, disk_mb=8) as env:
        env.reset()
        for program, said in programs.items():
            output, reward, terminated, truncated, info = env.step(f"<python>{program}</python>")
            assert said in output and len(output) < 4100, program
            assert (reward, terminated, truncated, info["tool_ok"]) == (0, False, False, False)
        assert env.step("<python>print(6 * 7)</python>")[0] == "42"
        assert env.step("\\boxed{42}")[1:3] == (1, True)
    assert origin.connections == 0


def test_an_endless_loop_is_stopped():
    with sums(seconds=0.5) as env:
        env.reset()
        assert env.step("<python>while True: pass</python>")[0] == "[Stopped after 0.5 seconds.]"
        assert env.step("\\boxed{42}")[1:3] == (1, True)


def test_each_sandbox_has_its_own_limit_on_processes():
    with Sandbox(Limits(processes=20)) as sandbox, Sandbox(Limits(processes=20)) as other:
        other.start()
        assert sandbox.python("-", stdin=FORKS).stdout == "refused at 18\n"


@pytest.mark.skipif(os.getuid() != 0 or not os.path.exists("/usr/bin/python3"), reason="the test above is this one")
def test_the_limits_hold_for_a_user_who_is_not_root():
    program = f"""
import functools, os, sys
from weblica.env.tools import sandbox
sandbox.script = functools.cache(sandbox.script)
sandbox.script("supervisor.py")  # that user may be able to read neither this checkout nor its Python
sys.executable, sys.prefix, sys.base_prefix = "/usr/bin/python3", "/usr", "/usr"
os.setgroups([]), os.setgid(54321), os.setuid(54321)
with sandbox.Sandbox(sandbox.Limits(processes=20)) as box:
    print(box.python("-", stdin={FORKS!r}).stdout, box.shell("id -u; ls /proc/1/fd || echo closed").stdout)
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert said.stdout.split() == ["refused", "at", "18", "54321", "closed"], said.stderr


def test_files_last_until_the_end_and_processes_until_their_command_ends():
    name = uuid.uuid4().hex
    with Sandbox() as sandbox:
        detach = f"setsid bash -c 'touch up; exec -a {name} sleep 20' & until [ -e up ]; do :; done"
        assert sandbox.shell(f"echo kept > file; {detach}").ok
        assert not running_with(name)
        assert sandbox.shell("cat file").stdout == "kept\n"
        sandbox.close()
        assert sandbox.shell("ls").stdout == ""


def test_nothing_outlives_a_killed_program():
    name = uuid.uuid4().hex
    program = f"from weblica.env.tools.sandbox import *; Sandbox(Limits(200)).shell('exec -a {name} sleep 200')"
    with subprocess.Popen([sys.executable, "-c", program]) as host:
        until(lambda: running_with(name), "the command")
        left = psutil.Process(host.pid).children(recursive=True)
        host.kill()
    until(lambda: all(map(_is_dead, left)), "the sandbox's end")


def _is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_without_a_sandbox_code_runs_only_with_consent(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for arguments in (["math:sample", "--tool", "python"], ["code:sample"], ["terminal:sample"]):
        said = refusal(2, "eval", *arguments, "--policy", "idle", "-o", tmp_path / "run")
        assert "apt-get install bubblewrap" in said and CONSENT in said and not (tmp_path / "run").exists()
    monkeypatch.setenv(CONSENT, "1")
    with Sandbox() as sandbox:
        folder = sandbox.shell("pwd").stdout.strip()
        assert os.path.isdir(folder)
        assert sandbox.shell("yes").limit == "output"
    assert not os.path.exists(folder)


def test_a_sandbox_that_cannot_start_says_why(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace.' >&2\nexit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(weblica.InputError, match="No permissions to create a namespace. It needs"):
        Sandbox().start()
