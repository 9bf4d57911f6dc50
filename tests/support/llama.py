"""A real `llama-server`, as the fixtures `llama` (SmolLM2-135M-Instruct) and `llama_vision` (SmolVLM-256M-Instruct).

Each has `url`, `name` and `model()`. Both models prove the plumbing, never the quality. `.ci/get-llama` installs them.
"""

import http.client
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest

from tests.support.command import until
from tests.support.paths import ROOT

FOLDER = ROOT / ".tools/llama"
CONTEXT = 8192


@dataclass(frozen=True)
class Llama:
    name: str
    url: str

    def model(self, **options):
        from weblica.llm import Model

        return Model(self.name, self.url, **{"cache": False} | options)


@contextmanager
def serving(name, log):
    program = shutil.which("llama-server", path=FOLDER / "server/bin") or shutil.which("llama-server")
    weights, projector = FOLDER / f"{name}.gguf", FOLDER / f"{name}.mmproj"
    if not program or not weights.exists():
        pytest.skip(f"llama-server or {name} is absent: run .ci/get-llama")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # One thread: llama.cpp's threads spin while they wait for each other, which is ruinous on busy cores.
    command = [program, "--model", weights, "--alias", name, "--host", "127.0.0.1", "--port", port, "--threads", 1]
    command += ["--ctx-size", CONTEXT, "--parallel", 1, "--cache-ram", 0, "--no-warmup"]
    command += ["--mmproj", projector] if projector.exists() else []
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def is_ready():
        assert process.poll() is None, log.read_text(errors="replace")[-2000:]
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
        except OSError:
            return False

    try:
        until(is_ready, "llama-server")
        yield Llama(name, f"http://127.0.0.1:{port}/v1")
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    with serving("SmolLM2-135M-Instruct", tmp_path_factory.mktemp("llama") / "server.log") as server:
        yield server


@pytest.fixture(scope="session")
def llama_vision(tmp_path_factory):
    with serving("SmolVLM-256M-Instruct", tmp_path_factory.mktemp("llama") / "server.log") as server:
        yield server
