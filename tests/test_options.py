"""The actions that a small model chooses among."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weblica.agent.choosing import Choosing, as_choice
from weblica.agent.options import MOST_ANSWERS, MOST_MARKS, options, phrases
from weblica.agent.policy import Decision, Past, View
from weblica.core.actions import Click, Fill, Goto, Say, Select, Stop
from weblica.core.errors import ActionError
from weblica.core.observation import Mark, Observation


def screen(*controls, text="", url="http://shop.test/"):
    """A control is its role, its name, and perhaps where it leads."""
    marks = tuple(Mark(number, role, name, 0, 0, 9, 9, *to) for number, (role, name, *to) in enumerate(controls, 1))
    return Observation(b"", url, "Shop", text, marks=marks)


def view(seen, instruction="Find it", *history):
    return View(instruction, seen, history, 5, 0)


def after(before, label, then=None):
    decision = Decision((options(before)[label],), label)
    return view(
        then or before.observation, before.instruction, *before.history, Past(before.observation, decision, None)
    )


def test_every_control_can_be_reached_though_names_clash():
    links = [("link", "Tea", "/a"), ("link", "Tea", "/a"), ("link", "Tea", "/b"), ("button", ""), ("button", "stop")]
    found = options(view(screen(*links)))
    assert {action.element for action in found.values() if isinstance(action, Click)} == {1, 3, 4, 5}
    assert found["stop"] == Stop()
    assert as_choice(view(screen(*links)), Click(element=2)).actions == (Click(element=1),)


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ('Search for "green tea" and open it', ["green tea"]),
        ("Find “a b” or 'c d', and don't stop", ["a b", "c d"]),
        ("Write to Ada Lovelace about order 1843.", ["Ada Lovelace", "1843"]),
        ("緑茶を探す", ["緑茶を探す"]),
    ],
)
def test_what_is_typed_comes_from_the_instruction(instruction, expected):
    assert phrases(instruction) == expected
    found = options(view(screen(("searchbox", "Search"), ("combobox", "Sort")), instruction)).values()
    assert all(Fill(element=1, text=text) in found and Select(element=2, value=text) in found for text in expected)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Price: $12.50", "$12.50"),
        ("Weight\t250 g", "250 g"),
        ("Origin\r\n\r\nAssam", "Assam"),
        ("It has been open for many years, and the entry fee is 1,200 yen. Come early.", "1,200 yen"),
    ],
)
def test_answers_come_from_the_page(text, answer):
    assert Stop(answer=answer) in options(view(screen(text=text))).values()
    assert as_choice(view(screen(text=text)), Stop(answer=answer)).actions == (Stop(answer=answer),)


def test_moves_appear_when_they_can_work_and_nothing_is_offered_twice_on_one_screen():
    start = view(screen(("searchbox", "Search"), ("link", "Tea", "/tea")), 'Find "tea"')
    assert not {"back", "scroll up", "enter"} & options(start).keys()
    assert "enter" in options(after(start, "type tea")) and "scroll up" in options(after(start, "scroll down"))
    away = after(start, "Tea", screen(url="http://shop.test/tea"))
    assert "Tea" not in options(after(away, "back", start.observation))


def test_a_text_environment_offers_what_it_lists():
    assert options(view(Observation(b"", "", "", "Guess", choices=("1", "2")))) == {n: Say(text=n) for n in "12"}


def test_an_action_that_is_no_option_cannot_be_imitated():
    for action in (Goto(path="/tea"), Stop(answer="absent")):
        with pytest.raises(ActionError, match="not among the options"):
            as_choice(view(screen(text="Price: $9")), action)


def test_a_huge_page_has_a_bounded_number():
    huge = screen(*[("button", "Add")] * 1000, text="\n".join(f"Item {n}: {n}" for n in range(5000)))
    assert MOST_MARKS < len(options(view(huge))) <= MOST_MARKS + MOST_ANSWERS + 2


texts = st.text(st.sampled_from(list("ab A1:\"'\t\n.,“é緑\0")), max_size=60)
controls = st.lists(st.tuples(st.sampled_from(["link", "button", "textbox", "combobox"]), texts), max_size=5)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(controls, texts, texts)
def test_on_any_screen_a_label_is_one_line_that_its_quote_ends(controls, text, instruction):
    seen = view(screen(*controls, text=text), instruction)
    for reply, decision in Choosing().replies(seen).items():
        assert reply.index('"') == len(reply) - 1 and len(reply.splitlines()) == 1 and decision.reply
        assert as_choice(seen, decision.actions[0]).actions == decision.actions
