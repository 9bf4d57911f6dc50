"""The actions that a small model chooses among."""

import asyncio
from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from weblica.agent.baselines import Overlap
from weblica.agent.constrained import MAX_ANSWERS, MAX_MARKS, ConstrainedPrompting, as_choice, options, phrases
from weblica.agent.policy import Decision, Past, View
from weblica.core.actions import Click, Fill, Goto, Say, Scroll, Select, Stop
from weblica.core.errors import ActionError
from weblica.core.observation import Mark, Observation


def screen(*controls, text="", url="http://shop.test/"):
    """A control is its role, its name, and perhaps where it leads and what it lists."""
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
    found = options(view(screen(("searchbox", "Search"), ("combobox", "City")), instruction)).values()
    assert all(Fill(element=element, text=text) in found for text in expected for element in (1, 2))


def test_a_list_offers_those_of_its_choices_that_the_task_names_and_none_is_an_answer():
    sorts = ("Price: lowest first", "Newest")
    seen = screen(("combobox", "In", None, ("Beds", "Sofas")), ("combobox", "Sort", None, sorts), text="\n".join(sorts))
    found = options(view(seen, 'What is the price of "Aria" under Beds?'))
    assert found == {"stop": Stop(), "scroll down": Scroll(), 'choose "Beds" in "In"': Select(element=1, value="Beds")}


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
    asked = view(screen(text=f"Colour: green\n{text}"), "Give its price, weight, origin or entry fee.")
    assert [one.answer for one in options(asked).values() if isinstance(one, Stop)] == [None, answer]
    assert as_choice(asked, Stop(answer=answer)).actions == (Stop(answer=answer),)


@pytest.mark.parametrize(
    ("instruction", "text"),
    [('Pin the book "What Price?"', "Book: Emma"), ("How long is the book?", "Book club: Mondays")],
)
def test_there_is_no_answer_without_a_question_about_it(instruction, text):
    assert list(options(view(screen(text=text), instruction))) == ["stop", "scroll down"]


def test_a_control_that_the_task_names_is_of_a_kind_of_its_own():
    names = ["Villa Norte", "Villa Sur", "Villa Sur, 2019, $12", "Reds", "Cellar Door"]
    links = [("link", name, f"/{name}") for name in names] + [("link", "Here", "http://shop.test/")]
    seen = replace(screen(*links, ("button", "PIN"), ("button", "Search"), text="Reds\n12"), title="Home | Cellar Door")
    found = options(view(seen, 'Search Cellar Door for "Villa Sur" (under Reds). Add it to my pinned items.'))
    assert [label for label in found if label not in ("stop", "scroll down")] == [
        'click "Villa Norte"',
        'pick "Villa Sur"',
        'pick "Villa Sur, 2019, $12"',
        'visit "Reds"',
        'click "Cellar Door"',
        'press "Pin"',
        'search "Search"',
    ]


def test_a_field_is_not_typed_over_at_once_but_the_next_may_be_filled():
    form = view(screen(("textbox", "From"), ("textbox", "To"), ("button", "Find")), 'Go from "Oslo" to "Rome".')
    found = options(after(form, 'type "Oslo" into "From"'))
    assert list(found) == ["stop", "scroll down", "enter", 'type "Rome" into "To"', 'click "Find"']


def test_a_switch_is_not_pressed_back():
    pinned = after(
        view(screen(("button", "Pin")), "Add it to my pinned items."), 'press "Pin"', screen(("button", "Pinned"))
    )
    assert list(options(pinned)) == ["stop", "scroll down", 'click "Pinned"']


def test_what_was_reached_is_not_sought_again():
    controls = ("searchbox", "Search"), ("link", "Green Tea", "/tea")
    there = after(view(screen(*controls), 'Open "Green Tea".'), 'pick "Green Tea"', screen(*controls, url="http://t/"))
    assert list(options(there)) == ["stop", "scroll down", "back", 'click "Green Tea"']


def test_the_overlap_baseline_types_confirms_picks_answers_and_else_stops():
    def act(now):
        return asyncio.run(Overlap().act(now)).reply

    now = view(screen(("searchbox", "Search"), ("link", "Basket", "/b")), 'What is the price of "Green Tea"?')
    results, item = screen(("link", "Green Tea", "/t"), url="http://shop.test/s"), screen(text="Price: $3")
    for label, then in (('type "Green Tea"', None), ("enter", results), ('pick "Green Tea"', item)):
        assert act(now) == label
        now = after(now, label, then)
    assert act(now) == "answer price: $3"
    assert act(view(screen(("link", "Basket", "/b")))) == "stop"


def test_moves_appear_when_they_can_work_and_nothing_is_offered_twice_on_one_screen():
    start = view(screen(("searchbox", "Search"), ("link", "Tea", "/tea")), 'Find "tea"')
    assert not {"back", "scroll up", "enter"} & options(start).keys()
    assert "enter" in options(after(start, 'type "tea"')) and "scroll up" in options(after(start, "scroll down"))
    away = after(start, 'pick "Tea"', screen(url="http://shop.test/tea"))
    assert 'pick "Tea"' not in options(after(away, "back", start.observation))


def test_a_text_environment_offers_what_it_lists():
    assert options(view(Observation(b"", "", "", "Guess", choices=("1", "2")))) == {n: Say(text=n) for n in "12"}


def test_an_action_that_is_no_option_cannot_be_imitated():
    for action in (Goto(path="/tea"), Stop(answer="absent")):
        with pytest.raises(ActionError, match="not among the options"):
            as_choice(view(screen(text="Price: $9")), action)


def test_a_huge_page_has_a_bounded_number():
    huge = screen(*[("button", "Add")] * 1000, text="\n".join(f"Item {n}: {n}" for n in range(5000)))
    assert MAX_MARKS + 2 < len(options(view(huge, "Which item?"))) <= MAX_MARKS + MAX_ANSWERS + 2


texts = st.text(st.sampled_from(list("ab A1:\"'\t\n.,“é緑\0")), max_size=60)
controls = st.lists(st.tuples(st.sampled_from(["link", "button", "textbox", "combobox"]), texts), max_size=5)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(controls, texts, texts)
def test_on_any_screen_a_label_is_one_line(controls, text, instruction):
    seen = view(screen(*controls, text=text), instruction)
    for reply, decision in ConstrainedPrompting().replies(seen).items():
        assert len(reply.splitlines()) == 1 and decision.reply == reply[1:]
        assert as_choice(seen, decision.actions[0]).actions == decision.actions


def test_the_log_only_grows_and_ends_with_what_came_of_the_last_action():
    def page(url, *controls):
        return screen(("searchbox", "Search"), *controls, url=f"http://shop.test/{url}")

    now, logs = view(page("", ("button", "Menu")), 'Pin "Green Tea".'), []
    for label, then in (
        ("scroll down", None),
        ('click "Menu"', page("")),
        ('type "Green Tea"', None),
        ("enter", page("results", ("link", "Green Tea", "/tea"))),
        ('pick "Green Tea"', page("tea", ("button", "Pin"))),
        ('press "Pin"', page("tea", ("button", "Unpin"))),
    ):
        logs.append(ConstrainedPrompting().conversation(now := after(now, label, then))[-1].parts[0])
    assert [log.split()[-1] for log in logs] == ["Nothing", "Shown", "Written", "New", "There", "Changed"]
    assert all(logs[-1].startswith(log) for log in logs) and 'type "Green Tea"' not in options(now)
