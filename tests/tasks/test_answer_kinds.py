"""Answers are graded by value, in any script: signs, bounds, denials, units and lists of candidates."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal
from hypothesis import given, settings, strategies as st

from weblica.core.checks import AnswerCheck
from weblica.core.vocabulary import concepts
from weblica.env.text.answers import is_equivalent, is_match
from weblica.tasks.answers import expectation_problem, is_right, is_shown, why_wrong
from weblica.tasks.answers.parse.lexicon import LANGUAGES

quick = settings(derandomize=True, max_examples=200, deadline=None)


def table(name):
    """Each check of a file in tests/tasks/answers, with its instruction, its right answers and its wrong ones."""
    cases, right, wrong = [], [], []
    for line in (Path(__file__).parent / "answers" / name).read_text(encoding="utf-8").splitlines():
        if line[:2] in ("+ ", "- "):
            (right if line[0] == "+" else wrong).append(line[2:].replace("\\n", "\n"))
        elif line and not line.startswith("#"):
            types, _, rest = line.partition(" = ")
            values, _, instruction = rest.partition(" | ")
            expected, _, rivals = values.partition(" ! ")
            right, wrong = [], []
            for kind in types.split():
                check = AnswerCheck(type=kind, expected=expected.split("; "), rivals=filter(None, rivals.split("; ")))
                cases.append(pytest.param(check, instruction, right, wrong, id=f"{kind} {expected}"))
    return cases


@pytest.mark.parametrize(
    ("check", "instruction", "right", "wrong"), [*table("kinds.txt"), *table("neighbours.txt"), *table("sentences.txt")]
)
def test_answers_of_each_kind(check, instruction, right, wrong):
    assert expectation_problem((check,)) is None
    assert {answer: why for answer in right if (why := why_wrong(check, answer, instruction))} == {}
    assert [answer for answer in wrong if not why_wrong(check, answer, instruction)] == []


@pytest.mark.parametrize(
    ("kind", "expected", "answer", "why"),
    [
        ("number", "10", None, "no answer was given"),
        ("number", "10", "It has at least 10 pages", 'it gives a bound, "at least 10", not a value'),
        ("number", "15 kg", "15 lb", 'it gives "15 lb"'),
        ("number", "15 kg", "15 kg (40 lb)", 'it also gives "40 lb"'),
        ("date", "2026-01-10", "8 9 10 January 2026", 'it gives more than one value, "9 10 january 2026"'),
        ("text", "東京", "東京ではなく大阪です", 'it denies the value, with "ではなく"'),
        ("text", "京都", "東京都", 'it has "京都" only within "東京都"'),
        ("list", ["Oak", "Elm"], "Oak", 'it lacks "Elm"'),
        ("list", ["Oak", "Elm"], "Oak, Elm, Ash", 'it also lists "ash"'),
    ],
)
def test_a_wrong_answer_is_told_why(kind, expected, answer, why):
    assert why_wrong(AnswerCheck(type=kind, expected=expected), answer) == why


def test_a_number_in_words_is_shown_on_a_page_that_has_digits_too():
    page = "© 2026. The team has seven members, and one office at 2 150 Elm Road."
    shown = [
        n for n in ("seven", "7", "150", "2150", "1", "8") if is_shown(AnswerCheck(type="number", expected=n), page)
    ]
    assert shown == ["seven", "7", "150", "2150"]


@pytest.mark.parametrize("kind", ["number", "text", "list", "contains"])
def test_a_number_is_shown_in_words_or_in_digits(kind):
    def shows(page, expected):
        return is_shown(AnswerCheck(type=kind, expected=expected), f"© 2026. It takes {page} in all.")

    for spellings in (("seven", "7"), ("twenty-one", "21"), ("seven days", "7 days")):
        assert all(shows(page, expected) for page in spellings for expected in spellings)
    assert not shows("17", "seven") and not shows("seven weeks", "7 days")
    assert not shows("one more step", "1"), "most pages have the word"


@quick
@given(st.integers(-(10**11), 10**11), st.sampled_from([*LANGUAGES, "de_CH", "en_IN"]))
def test_any_number_is_read_as_its_language_writes_it(cents, language):
    number = Decimal(cents) / 100 + Decimal("0.0001")
    answer = format_decimal(number, locale=language, decimal_quantization=False, numbering_system="default")
    assert is_right(AnswerCheck(type="number", expected=f"{number:f}"), answer)
    assert not is_right(AnswerCheck(type="number", expected=f"{-number:f}"), answer)


@quick
@given(st.dates(date(1900, 1, 1), date(2100, 1, 1)), st.sampled_from([name for name in LANGUAGES if name != "th"]))
def test_any_date_is_read_as_its_language_writes_it(day, language):
    answer = format_date(day, "long", locale=language)
    assert is_right(AnswerCheck(type="date", expected=day.isoformat()), answer)
    assert not is_right(AnswerCheck(type="date", expected=date.fromordinal(day.toordinal() + 1).isoformat()), answer)


@pytest.mark.parametrize("concept", ["at_least", "more_than", "at_most", "less_than", "denial", "unlike"])
def test_no_bound_or_denial_of_the_vocabulary_is_paid(concept):
    paid = []
    for language, terms in concepts("answers")[concept].items():
        asked = " ".join(concepts("answers")["common"].get(language, []))
        for term in terms:
            answer = term.replace("…", "17") if "…" in term else f"{term} 17"
            if any(is_right(AnswerCheck(type=kind, expected="17"), answer, asked) for kind in ("number", "contains")):
                paid.append(answer)
    assert paid == []


PIECES = [
    "7",
    "1,200",
    "-",
    "−",
    "+",
    ".",
    ", ",
    "(",
    ")",
    " ",
    "$",
    "kg",
    " or ",
    "not ",
    "万",
    "May ",
    "a",
    "٣",
    "½",
    "\n",
]
pieces = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)


@quick
@given(pieces, pieces, pieces, st.sampled_from(["text", "list", "contains", "number", "money"]))
def test_no_jumble_breaks_a_comparison(expected, around, instruction, kind):
    check = AnswerCheck(type=kind, expected=expected)
    if not expectation_problem((check,)):
        assert is_shown(check, expected)
        assert why_wrong(check, around + expected + around, instruction) != ""


def test_a_text_environment_keeps_signs_bounds_and_currencies_apart():
    unlike = ["—3|3", "‐3|3", "-₩5|₩5", "≥10|10", "~10|10", "€5|$5", "Vitamin|Vitamin A", "C♯|C", "мой|мои"]
    assert not [pair for pair in unlike if is_match(*pair.split("|"))]
    alike = ["—3|-3", "-₩5|-5", "$5|5", "C♯|C#", "１０|10", "the Nile|Nile"]
    assert not [pair for pair in alike if not is_match(*pair.split("|"))]


def test_a_bound_is_no_answer_to_a_math_problem_and_a_dash_is_a_minus():
    assert not any(is_equivalent(bound, "10") for bound in (r"\geq 10", r"\le10", r"\neq 10", r"10 \text{ or more}"))
    assert is_equivalent("–3", "-3") and not is_equivalent("–3", "3")
