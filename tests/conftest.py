import itertools
import os
from pathlib import Path

import pytest

import weblica
from tests.support.llama import llama, llama_vision  # noqa: F401 - one server for all tests
from tests.support.origin import Origin
from weblica.env.blocking import run_blocking
from weblica.env.runtime import Runtime

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def user_folder(tmp_path_factory):
    os.environ["WEBLICA_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session", autouse=True)
def warm_processes(user_folder):
    """One browser and one proxy serve all tests, as they would all episodes."""

    async def acquire():
        return Runtime.acquire()

    runtime = run_blocking(acquire())
    yield
    run_blocking(runtime.release())


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the outside test files in ../shared are absent")
    return SHARED


@pytest.fixture
def serve():
    """Starts origins, and stops them after the test."""
    origins = []

    def start(routes, **options):
        origins.append(Origin(routes, **options))
        return origins[-1]

    yield start
    for origin in origins:
        origin.stop()


@pytest.fixture
def record(tmp_path):
    """Records an origin, with each list of steps as a flow, and then stops it. Returns what `weblica.record` does."""
    numbers = itertools.count()

    def run(origin, *flows, stop=True, **options):
        flows = [flow if isinstance(flow, dict) else {"steps": flow} for flow in flows]
        recorded = weblica.record(origin.url, tmp_path / f"site-{next(numbers)}.wacz", flows=flows, **options)
        if stop:
            origin.stop()
        return recorded

    return run


@pytest.fixture
def make():
    """Makes an environment and resets it. `env.first` is what the reset returned."""
    envs = []

    def start(source, seed=0, **options):
        envs.append(env := weblica.make(getattr(source, "path", None) or getattr(source, "url", source), **options))
        env.first = env.reset(seed=seed)
        return env

    yield start
    for env in envs:
        env.close()
