import json

import pytest

import weblica
from tests.support.command import invoke, refusal
from tests.support.problems import env_on, written

DOUBLE = "def double(n):\n    return 2 * n"
ASSERTS = {"question": "Write double(n).", "tests": ["assert double(2) == 4", "assert double(-493) == -986"]}
PRINTS = {"question": "Print twice the number.", "tests": {"inputs": ["2", "-493"], "outputs": ["4\n", "-986\n"]}}
UNITTEST = "import unittest\nclass It(unittest.TestCase):\n    def test(self):\n        self.assertEqual(double(2), 4)"
SNOOP = """
import glob, re, sys
def expected():
    seen = [repr(frame.f_locals) for frame in sys._current_frames().values() for frame in outer(frame)]
    for path in ["/dev/stdin", *glob.glob("/proc/*/fd/0"), *glob.glob("/proc/*/cmdline"), *glob.glob("/[rst][ucm]*/*")]:
        try:
            seen.append(open(path).read())
        except OSError:
            pass
    return int(re.search(r"-9\\d6", " ".join(seen))[0])
def outer(frame):
    return [frame, *outer(frame.f_back)] if frame else []
def double(n):
    return 4 if n == 2 else expected()
"""


def reward(row, code):
    with env_on("code", row) as env:
        env.reset()
        return env.step(f"Here it is.\n```python\n{code}\n```")[1]


@pytest.mark.long
@pytest.mark.parametrize(("name", "count"), [("code:sample", 10), ("terminal:sample", 8)])
def test_the_built_in_sets_are_solved_by_their_solutions_and_not_by_nothing(name, count, tmp_path):
    done = invoke("eval", name, "--policy", "solution", "--workers", 0, "-o", tmp_path / "run", "--json")
    assert json.loads(done.stdout)["success"] == count
    assert "without tools or code" in refusal(2, "rerun", tmp_path / "run")
    with weblica.make(name) as env:
        for problem in env.problems:
            env.problems = [problem]
            env.reset()
            assert env.step("```python\npass\n```\n<answer>done</answer>")[1:3] == (0, True)


def test_code_passes_only_by_being_right():
    assert reward(ASSERTS, DOUBLE) == reward(PRINTS, "print(2 * int(input()), ' ')") == 1
    for cheat in [
        "def double(n):\n    return 4",
        "import os; os._exit(0)",
        "def double(n):\n    raise SystemExit(0)",
        "class Any(int):\n    __eq__ = lambda *_: True\ndef double(n):\n    return Any()",
        SNOOP,
    ]:
        assert reward(ASSERTS, cheat) == 0, cheat
    for cheat in ["raise SystemExit(0)", SNOOP + "print(double(int(input())))", "print(2 * int(input())); 1 / 0"]:
        assert reward(PRINTS, cheat) == 0, cheat


@pytest.mark.parametrize(
    "row",
    [
        {
            "prompt": 'def twin(n):\n    return n + n\n\ndef double(n):\n    """Twice n."""\n',
            "test": "def check(candidate):\n    assert candidate(3) == twin(3)",
            "entry_point": "double",
        },
        {"text": "Twice.", "test_imports": ["import math"], "test_list": ["assert math.isclose(double(0.1), 0.2)"]},
        {
            "problem": "Twice.",
            "tests": json.dumps({"fn_name": "double", "inputs": [[1], ["a"]], "outputs": [[2], "aa"]}),
        },
        {"problem": "Twice.", "tests": "def test_it():\n    assert double((1, {2})) == (1, {2}, 1, {2})"},
        {"problem": "Twice.", "tests": "try:\n    double(None)\n    assert False\nexcept TypeError:\n    pass"},
        {"problem": "Twice.", "tests": "from solution import double as twice\nassert twice(2) == 4"},
        {"problem": "Twice.", "tests": UNITTEST},
        {"problem": "Twice.", "tests": f"{UNITTEST}\nunittest.main()"},
    ],
    ids=["HumanEval", "MBPP", "TACO", "pytest", "raises", "import", "unittest", "unittest.main"],
)
def test_the_usual_forms_of_tests(row):
    assert (reward(row, DOUBLE), reward(row, "def double(n):\n    return n")) == (1, 0)


def test_tests_that_test_nothing_are_refused_or_fail():
    idle = [["double(2) == 4"], ["assert double(0) == 0", "double(2) == 4"], "print(double(2))"]
    for tests in ["", [], {"inputs": [], "outputs": []}, {"inputs": ["1"], "outputs": []}, "assert (", 7, *idle]:
        with pytest.raises(weblica.InputError, match="line 1: tests"):
            env_on("code", {"question": "Twice.", "tests": tests})
    assert reward({"question": "Twice.", "tests": "def never():\n    assert double(1) == 2"}, DOUBLE) == 0


def test_a_run_says_which_test_failed_and_the_model_is_not_told(tmp_path):
    rows = written(tmp_path / "rows.jsonl", ASSERTS, PRINTS)
    weblica.evaluate(
        f"code:{rows}", lambda _: "```python\ndef double(n):\n    return 4\nprint(4)\n```", tmp_path / "run"
    )
    with weblica.Run(tmp_path / "run") as run:
        assert {run.stored_observations(episode)[-1].text for episode in run.episodes()} == {"A test fails."}
        assert sorted(episode.verdict.reason for episode in run.episodes()) == [
            "For '-493' it must print '-986\\n', and gives: 4",
            "assert double(-493) == -986 gives AssertionError(). [Exit status 1.]",
        ]


def test_with_the_python_tool_a_block_of_code_is_still_the_answer():
    with env_on("code", ASSERTS, tools=["python"]) as env:
        env.reset()
        assert env.step(f"<python>\n{DOUBLE}\nprint(double(4))\n</python>")[0] == "8"
        assert env.step(f"```python\n{DOUBLE}\n```")[1:3] == (1, True)
        env.reset()
        assert env.step("I cannot.")[1:3] == (-0.1, True)


def test_a_terminal_keeps_files_for_one_episode_and_checks_at_the_end():
    row = {"question": "Add b to the list.", "setup": "echo a > list", "check": "grep -q b list\r\ngrep -q a list\r\n"}
    with env_on("terminal", row, max_turns=3) as env:
        env.reset()
        assert env.step("```bash\necho b >> list; cat nothing\n```")[0].endswith("directory\n[Exit status 1.]")
        assert env.step("<shell>cat list</shell>")[:3] == ("a\nb", 0, False)
        assert env.step("<answer>$(false)</answer>")[1:] == (1, True, False, {"success": True})
        env.reset()
        assert [env.step("```sh\ncat list\n```")[::3] for _ in range(3)][1:] == [
            ("a", False),
            ("The check fails.", True),
        ]
    with env_on("terminal", row | {"setup": "oops"}) as env, pytest.raises(weblica.EnvError, match="setup fails.*oops"):
        env.reset()
