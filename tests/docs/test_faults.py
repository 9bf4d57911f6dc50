"""faults.toml lists what goes wrong in this field. Each kind names its tests, and the limits that the manual admits."""

import ast
import re
import tomllib
from functools import cache
from pathlib import Path

from tests.support.paths import ROOT

TESTS = ROOT / "tests"
FAULTS = tomllib.loads(Path(__file__).with_name("faults.toml").read_text(encoding="utf-8"))


@cache
def marks_by_test(file):
    functions = [node for node in ast.parse((TESTS / file).read_bytes()).body if isinstance(node, ast.FunctionDef)]
    return {f"{file}::{node.name}": list(map(ast.unparse, node.decorator_list)) for node in functions}


def marks(test):
    """None if there is no such test."""
    return marks_by_test(test.partition("::")[0]).get(test)


def test_every_named_test_exists():
    assert [test for fault in FAULTS.values() for test in fault["tests"] if marks(test) is None] == []


def test_every_kind_has_a_test_that_is_not_long():
    def is_quick(test):
        return "pytest.mark.long" not in (marks(test) or ())

    assert [kind for kind, fault in FAULTS.items() if not any(map(is_quick, fault["tests"]))] == []


def test_every_named_limit_is_in_the_manual():
    stated = re.findall(r"^- \*\*(.+?)[.,:]?\*\*", (ROOT / "docs/limits.md").read_text("utf-8"), re.MULTILINE)
    assert [limit for fault in FAULTS.values() for limit in fault.get("limits", ()) if limit not in stated] == []


def test_no_kind_of_the_checklist_is_left_out(shared):
    assert list(FAULTS) == re.findall(r"^\| ([A-Z]\d+) \|", (shared / "faults.md").read_text("utf-8"), re.MULTILINE)
