"""How `make bench` gathers figures and writes them, with parts that measure nothing."""

import importlib
import sys

import pytest

from tests.support.paths import ROOT

BENCHMARKS = ROOT / "benchmarks"


@pytest.fixture
def table(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setenv("PYTHONPATH", str(BENCHMARKS))
    return importlib.import_module("table")


@pytest.mark.parametrize(
    ("then", "rows"),
    [
        ("pass", []),
        ("1 / 0", [("The part `toy`", "Failed")]),
        ("with reporting_failure('B'): 1 / 0\n    skip('C', 'absent')", [("B", "Failed"), ("C", "Skipped")]),
    ],
)
def test_a_failure_is_one_row_and_loses_no_figure(table, then, rows):
    script = f"from support.figures import *\ndef main():\n    give('A', '1 ms', method='once')\n    {then}\nrun(main)"
    figures = table.measure("toy", [sys.executable, "-c", script], 120)
    assert [figure[:2] for figure in figures] == [("A", "1 ms"), *rows]


def test_only_the_table_is_replaced(table, tmp_path):
    (page := tmp_path / "page.md").write_text(f"Above\n{table.BEGIN}\nold\n{table.END}\nBelow\n")
    table.write_table(page, table.markdown([table.Figure("a | b", "1\nms")]))
    above, begin, _, _, row, end, below = page.read_text().splitlines()
    assert (above, begin, end, below) == ("Above", table.BEGIN, table.END, "Below")
    assert row == r"| a \| b | 1 ms |  |  |  |"


def test_the_manual_has_a_place_for_it_and_each_part_has_its_script(table):
    assert all(table.around_table(table.PAGE))
    assert all((BENCHMARKS / part.command.split()[0]).is_file() for part in table.PARTS.values())
