"""Temporary folders go, however their job ends."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.command import running, until
from tests.support.tiny_site import tiny_tasks
from weblica.core.io.scratch import scratch_folder


def test_only_abandoned_folders_are_swept(tmp_path):
    program = "import os, pathlib; from weblica.core.io.scratch import scratch_folder\n"
    program += "with scratch_folder(pathlib.Path()): os.kill(os.getpid(), 9)"
    (mine := tmp_path / "weblica-demo").mkdir()
    with scratch_folder(tmp_path) as in_use:
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=False)
        assert len(list(tmp_path.iterdir())) == 3
        with scratch_folder(tmp_path) as new:
            assert set(tmp_path.iterdir()) == {mine, in_use, new}
    assert list(tmp_path.iterdir()) == [mine]


def test_many_at_once_never_sweep_each_other(tmp_path):
    def use(number):
        with scratch_folder(tmp_path) as folder:
            (folder / "file").write_text(str(number))
            return int((folder / "file").read_text())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(use, range(400))) == list(range(400))


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(OSError) as raised, scratch_folder(tmp_path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert raised.value.filename == str(tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
def test_a_killed_evaluation_leaves_no_temporary_folder(ending, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    run, tasks = tmp_path / "run", tiny_tasks(tmp_path / "teas")
    flags = "--policy", "random", "--attempts", 99, "--envs", 1, "-o", run
    with running(tmp_path, "eval", tasks, *flags, env=os.environ | {"TMPDIR": str(temporary)}) as job:
        until(lambda: list(run.glob("screens/*")) or job.process.poll(), "the first episode")
        assert list(temporary.iterdir()), job.said
        job.process.send_signal(ending)
        job.process.wait(60)
    until(lambda: not list(temporary.iterdir()), "the temporary folders to go", 30)
