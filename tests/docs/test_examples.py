"""Runs the manual's Python, in a folder that has the files which it names."""

import inspect
import re
import shutil
from pathlib import Path

import pytest

import weblica
from tests.docs.examples import PAGES, blocks, run
from tests.support.command import invoke
from tests.support.paths import ROOT
from tests.support.scripted_judge import judging
from tests.support.scripted_model import ScriptedModel, prompt_of
from tests.support.tiny_site import tiny_tasks

PRINTS = {
    ("README.md", "Using it"): r"http://\S+/jasmine\S* \d+ \[\]",
    ("agent.md", "From Python"): r"0\.5",
    ("archives.md", "Importing and exporting archives"): r"[1-9]\d* responses from http://[^/]+/",
    ("development.md", "Tests"): r"",
    ("environment.md", "The environment"): r"http://\S+/jasmine\S* http://[^/]+/",
    ("evaluation.md", "Your own policy"): r"0\.\d+ \(.+\)",
    ("evaluation.md", "Runs"): r"(.+ success 2\n?){2}",
    ("judge.md", "The judge"): r"1\.0",
    ("models.md", "From Python"): r"5 calls",
    ("recording.md", "Extending a snapshot"): r"\['it was never recorded'\]",
    ("synthesis.md", "Synthesis"): r"12 proven tasks in my-sites",
    ("tasks.md", "Tasks"): r"Open the page of Assam 1\.0\nWhat does Sencha cost\? 1\.0",
    ("text.md", "Text environments"): r".*\b25\b.*",
    ("text.md", "Your own"): r"1\.0",
    ("tools.md", "Tools, code and the sandbox"): r"(?s).*1024.* 0\.05",
    ("tools.md", "Tools"): r"(?s).*2000000000.*",
    ("training.md", "A run"): r"",
}
"""By page and heading. The scripted model stops with the price of Sencha, and the scripted judge passes everything."""

RUN_ELSEWHERE = {
    ("adapters.md", "Gymnasium"): "adapters/test_adapters.py",
    ("app.md", "From a start command to an audited snapshot"): "apps/test_moving.py",
    ("environment.md", "Many at once"): "env/test_vector.py",
    ("scaling.md", "From Python"): "rollout/test_collector.py",
    # These need packages whose pins clash with ours, which only `make test-adapters` has.
    ("adapters.md", "GEM"): "adapters/test_counterparts.py",
    ("adapters.md", "OpenEnv"): "adapters/test_counterparts.py",
    ("adapters.md", "TRL"): "adapters/test_counterparts.py",
}

EXAMPLES = [block for page in PAGES for block in blocks(page, "python")]
SERVER = re.compile(r"http://localhost:\d+/v1")
COSTLY = re.compile(r"weblica-demo|synthesize|train_policy|record\(")
TINY = {"steps": 1, "envs": 2, "sampler.batch": 2, "algorithm.groups": 1, "warm_start.episodes": 0}


def case(block):
    marks = [pytest.mark.long] if COSTLY.search(block.code) else []
    return pytest.param(block, id=f"{block.page}: {block.heading}", marks=marks)


def reply(body):
    if "\nQuestion 1: " in prompt_of(body):
        return judging()(body)
    arguments = '{"action": "answer", "text": "$12.50"}'
    return f'<tool_call>{{"name": "computer_use", "arguments": {arguments}}}</tool_call>'


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert invoke("demo", "-o", folder).exit_code == 0
    return folder


@pytest.fixture
def tiny_training(monkeypatch, tmp_path):
    """One step of a random model, in place of a download and twenty minutes."""
    from tests.support import tiny_models

    (folder := tmp_path / "model").mkdir()
    small, train = TINY | {"preset": "cpu", "model": str(tiny_models.llama(folder))}, weblica.train_policy
    monkeypatch.setattr(weblica, "train_policy", lambda *given, settings: train(*given, settings=settings | small))


def lay_out(code, request):
    tasks = tiny_tasks(Path("sites").absolute())
    if "weblica-demo" in code:
        shutil.copytree(request.getfixturevalue("demo"), "weblica-demo")
    if "unchecked.jsonl" in code:
        unchecked = [task.model_copy(update={"checks": ()}) for task in weblica.load_tasks(tasks)]
        weblica.save_tasks("unchecked.jsonl", unchecked)
    if 'Run("run")' in code:
        weblica.evaluate(tasks, "solution", "run")
    if "train_policy" in code:
        tiny_tasks(Path("other").absolute())
        request.getfixturevalue("tiny_training")


@pytest.mark.parametrize("block", [case(one) for one in EXAMPLES if (one.page, one.heading) not in RUN_ELSEWHERE])
def test_an_example_runs(block, request, tmp_path, monkeypatch, capsys):
    assert (block.page, block.heading) in PRINTS, "Add what this example prints to PRINTS."
    assert "://" not in SERVER.sub("", block.code), "An example may reach only the scripted model."
    monkeypatch.chdir(tmp_path)
    lay_out(block.code, request)
    capsys.readouterr()
    with ScriptedModel(reply, models=("NAME",)) as server:
        defined = run(SERVER.sub(server.url, block.code))
    for test in (value for name, value in defined.items() if name.startswith("test_")):
        test(*map(request.getfixturevalue, inspect.signature(test).parameters))
    printed = capsys.readouterr().out.strip()
    assert re.fullmatch(PRINTS[block.page, block.heading], printed), printed


def test_the_other_examples_have_their_tests():
    assert PRINTS.keys() | RUN_ELSEWHERE.keys() == {(block.page, block.heading) for block in EXAMPLES}
    for (page, heading), test in RUN_ELSEWHERE.items():
        assert f'example("{page}", "{heading}")' in (ROOT / "tests" / test).read_text()
