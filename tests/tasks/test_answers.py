"""Answers are compared by type: form is forgiven, and guessing widely is not (fault J1)."""

from datetime import date

import pytest
from hypothesis import given, settings, strategies as st

from weblica.core.checks import AnswerCheck, UrlCheck
from weblica.tasks.answers import expectation_problem, is_right, is_shown
from weblica.tasks.grading import fits, is_at

ASKED = "What does the Aero 300 cost, or weigh, on 1 May 2026?"
CASES = [
    (
        {"type": "money", "expected": "$5.00"},
        ["5", "$5", "5.0", "USD 5", "5 dollars", "5,00", "It costs $5.00.", "The Aero 300 is US$5 for 2 years", "five"],
        ["$50", "15", "5.01", "$0.05", "-5", "€5", "$5 or $6", "not $5", "4 5 6", "Done", "", "$5,000"],
    ),
    ({"type": "money", "expected": "1299.50"}, ["$1,299.50", "1.299,50 €", "1\u202f299.5"], ["1299", "129950"]),
    (
        {"type": "number", "expected": "7"},
        [
            "007",
            "7.0",
            "seven",
            "There are 7 results.",
            "7kg",
            "The Aero 300 weighs 7 kg",
            "7 of them, at $20",
            "**7**",
        ],
        ["17", "70", "0.7", "7 or 8", "6, 7, 8", "seventeen", "twenty-seven", "X7", "It isn't 7", "7k"],
    ),
    (
        {"type": "number", "expected": "8", "mentions": ["Racer 8", "Tourer 5", "12 kg"]},
        ["The Tourer 5 has 8 gears", "8 (racer 8, 12 kg)", "Eight, for the Aero 300", "As of 9 March 2026 it has 8"],
        ["Racer 8", "Racer 8 has 5", "8, or 112 kg", "8 or 300", "8-9", "8 kg, maybe 300 kg"],
    ),
    ({"type": "number", "expected": "2019"}, ["2019", "in May 2019"], ["2018"]),
    (
        {
            "expected": "Forest",
            "rivals": ["Coral", "Dark Forest"],
            "mentions": ["Coral Racer", "Forest Tourer", "Dark"],
        },
        ["The Coral Racer is Forest", "I found what you were looking for. According to its page, the color is Forest."],
        ["Forest Tourer", "The Forest Tourer is Coral", "Dark Forest"],
    ),
    (
        {"type": "list", "expected": ["Oak", "Elm 5"], "mentions": ["$1,200", "Mar 3, 2026", "5"]},
        ["Here they are, cheapest first:\n1. Oak, at $1,200\n2. Elm 5 (Mar 3, 2026)", "Oak; Elm 5. No others match."],
        ["Here they are: Ash, Oak, Elm 5", "Oak, Elm", "Oak, Elm 5 or more, or Ash"],
    ),
    (
        {"type": "number", "expected": "4 days"},
        ["4", "a 4-day wait", "4 working days", "4 days, which is less than 9"],
        ["4 weeks", "4h", "more than 4 days", "I could not find it. 4?", "maybe 4"],
    ),
    ({"expected": "In person", "rivals": ["Online"]}, ["You apply in person, not online."], ["Online, not in person"]),
    ({"type": "number", "expected": "4.5"}, ["4.5 out of 5", "4.5/5", "4,5"], ["5", "4", "45"]),
    ({"type": "number", "expected": "1200000"}, ["1,200,000", "1.2 million"], ["1.2", "1200"]),
    (
        {"type": "date", "expected": "2027-03-05"},
        ["March 5, 2027", "5th of March 2027", "Fri, 5 Mar 2027", "03/05/2027", "5.3.2027", "2027-03-05T10:00"]
        + ["On 1 May 2026 it says mar. 5 2027"],
        ["March 15, 2027", "March 5", "May 3, 2027", "2027-05-03", "5 March 2027 or 6 March 2027", "15/03/2027"],
    ),
    (
        {"expected": "Gray aluminum battery", "rivals": ["Oak"]},
        ["grey aluminium batteries", "It is the GRAY  aluminum battery.", "“Gray-aluminum battery”"],
        [
            "gray battery",
            "Gray aluminum battery and oak",
            "not a gray aluminum battery",
            "gray aluminum battery or tin",
        ],
    ),
    (
        {"expected": "Blue", "rivals": ["Navy Blue", "Red"]},
        ["blue", "The colour is blue.", "Sure, the Aero 300 is blue"],
        ["Navy blue", "Bluebell", "red blue", "green, blue, pink, teal", "blue " + "tan " * 20, "It isn't blue"],
    ),
    ({"expected": "Navy Blue", "rivals": ["Blue"]}, ["navy blue"], ["blue", "navy blue, blue"]),
    ({"expected": "Café & Bar"}, ["cafe and bar"], ["cafe"]),
    ({"expected": "KT-0042"}, ["kt 0042", "The code is KT0042"], ["KT-0043", "KT-00420"]),
    ({"expected": "Plan A"}, ["plan a", "Plan A is the one"], ["Plan B", "plan"]),
    ({"expected": "C++"}, ["c++"], ["C", "C#"]),
    ({"expected": "No"}, ["no", "No."], ["Yes", "yes or no", "nothing"]),
    ({"expected": "東京", "rivals": ["大阪"]}, ["東京です"], ["大阪", "東京、大阪"]),
    (
        {"type": "list", "expected": ["Oak", "Red Pine"]},
        ["red pine, oak", "Oak and Red Pine", "The two woods are as follows:\n1. Oak\n2. Red Pine"],
        ["Oak", "Oak, Red Pine, Elm", "Elm; Oak; Red Pine", "Oak or Red Pine"],
    ),
    ({"type": "list", "expected": ["Oak", "Elm"], "ordered": True}, ["oak, elm"], ["elm, oak"]),
    ({"type": "exact", "expected": "Oak"}, [" Oak\n"], ["oak", "Oak."]),
    ({"type": "contains", "expected": ["0", "Oak"]}, ["Oak has 0, and much else"], ["Oak has 10"]),
    ({"type": "json", "expected": '{"a": [1]}'}, ['{ "a":[1] }', '```json\n{"a": [1]}\n```'], ['{"a": [2]}', "{"]),
]


@pytest.mark.parametrize(("check", "right", "wrong"), CASES, ids=[str(case[0]["expected"]) for case in CASES])
def test_right_and_wrong_answers(check, right, wrong):
    check = AnswerCheck(**check)
    assert [answer for answer in right if not is_right(check, answer, ASKED)] == []
    assert [answer for answer in [*wrong, None, ASKED] if is_right(check, answer, ASKED)] == []


quick = settings(derandomize=True, max_examples=150, deadline=None)


@quick
@given(st.integers(0, 10**9), st.sampled_from(["{:.2f}", "${:,.2f}", "It is {:,.2f} USD.", "0{:.2f}"]))
def test_any_price_is_read_back(cents, form):
    check = AnswerCheck(type="money", expected=f"{cents / 100:.2f}")
    assert is_right(check, form.format(cents / 100)) and not is_right(check, form.format((cents + 1) / 100))


@quick
@given(st.dates(date(1900, 1, 1)), st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%A, %b %d, %Y", "%d/%m/%Y", "%m/%d/%Y"]))
def test_any_date_is_read_back(day, form):
    assert is_right(AnswerCheck(type="date", expected=day.isoformat()), day.strftime(form))


@quick
@given(st.text(min_size=1).filter(str.strip), st.text(), st.sampled_from(["text", "number", "money", "date", "json"]))
def test_no_text_breaks_a_comparison(expected, answer, kind):
    check = AnswerCheck(type=kind, expected=expected)
    if not expectation_problem((check,)):
        assert is_shown(check, expected) and is_right(check, answer) in (True, False)


@pytest.mark.parametrize(
    ("url", "check", "met"),
    [
        ("https://a.example/item/7/", {"url": "/item/7"}, True),
        ("https://a.example/item/70", {"url": "/item/7"}, False),
        ("https://a.example/item/7/reviews", {"url": "/item/7"}, False),
        ("https://a.example/item/7/reviews", {"url": "/item/7", "match": "within"}, True),
        ("https://a.example/item/70", {"url": "/item/7", "match": "within"}, False),
        ("https://a.example.evil.test/item/7", {"url": "/item/7"}, False),
        ("https://a.example/s?page=2&q=Green+Tea", {"url": "/s?q=green%20tea"}, True),
        ("https://a.example/s?q=green+teapot", {"url": "/s?q=green+tea"}, False),
        ("https://a.example/s?tag=a&tag=b", {"url": "/s?tag=a"}, False),
        ("https://a.example/#/two", {"url": "/#/one"}, False),
        ("https://a.example/s?x=1", {"url": "/s", "match": "exact"}, False),
    ],
)
def test_an_address_that_only_starts_like_the_goal_is_not_it(url, check, met):
    assert is_at(url, UrlCheck(**check), "https://a.example/") == met
    assert is_at(url, UrlCheck(**check), "https://ada:secret@a.example/") == met, "a login is no part of a place"


def test_an_address_that_cannot_be_read_is_refused_before_any_episode():
    with pytest.raises(ValueError, match="IPv6"):
        UrlCheck(url="http://[")


@pytest.mark.parametrize(
    ("value", "pattern", "met"),
    [
        ([{"id": "b", "n": "2"}, {"id": "a", "n": 1}], [{"id": "a"}, {"id": "b", "n": 2}], True),
        ([{"id": "a"}, {"id": "b"}], [{"id": "a"}], False),
        ([{"id": "a", "n": 1}, {"id": "a", "n": 2}], [{"id": "a"}, {"id": "a", "n": 1}], True),
        ([{"id": "a"}, {"id": "b"}], [{"id": "a"}, {"id": "a"}], False),
        ({"name": " ada  Byron"}, {"name": "Ada Byron", "phone": None}, True),
        ({"agreed": False}, {"agreed": True}, False),
        ({"n": 0}, {"n": None}, False),
        (None, [], True),
    ],
)
def test_stored_values(value, pattern, met):
    assert fits(value, pattern) == met
