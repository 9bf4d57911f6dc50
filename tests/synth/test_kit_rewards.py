"""A kit task pays for what it asks, by any honest route, and not if anything else of the visitor's is changed."""

from functools import partial

import pytest

import weblica
from tests.support.kits import drawn, whole_shop
from tests.support.steps import click, fill, goto, take
from weblica.core.actions import Fill
from weblica.synth.kit.skills import autocomplete, cart, common, datepicker, dialog, form, scroll, table, tabs, wizard
from weblica.synth.kit.tasks import forms, navigation

DISMISS = click("[data-consent=all]")


def on_first_record(goal, task):
    navigation.open_record(task, task.site.records[0])
    goal(task, task.site.records[0])


def subscribe(task):
    forms.FormFiller(task, "newsletter").send()


def ask(recipe, task):
    recipe(task)
    forms.ask_reference(task, task.reference)


WRITES = {
    "newsletter": subscribe,
    "contact": form.send_message,
    "profile": form.fill_profile,
    "request": wizard.request_from_start,
    "callback": datepicker.book_callback,
    "pause": datepicker.set_pause,
    "alerts": autocomplete.create_alert,
    "location": autocomplete.set_location,
    "checkout": partial(on_first_record, cart.order),
    "report": partial(on_first_record, dialog.report),
    "share": partial(on_first_record, dialog.share),
    "saved": partial(on_first_record, common.bookmark),
    "basket": cart.remove_line,
    "archived": table.archive_rows,
    "edits": table.edit_cell,
    "helpful": scroll.vote,
    "settings": tabs.change_settings,
}
QUICK = ("newsletter", "alerts", "checkout", "saved", "basket", "settings")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("kit") / "shop.wacz"
    return whole_shop(path, table="grid", datepicker="lists"), path


def reward(shop, task, *steps):
    """What the steps earn on the task, with its right answer. Also returns the text of the last page."""
    checks = (*task.checks, task.account_check())
    with weblica.make(weblica.Task(id="1", instruction="-", snapshot=shop[1], checks=checks), screenshots=False) as env:
        env.reset()
        seen, _ = take(env, DISMISS, *steps)
        return env.step({"do": "stop", "answer": task.answer})[1], seen.text


def test_every_list_of_the_account_has_a_write_below(shop):
    assert set(WRITES) == set(shop[0].account)


@pytest.mark.parametrize("name", [one if one in QUICK else pytest.param(one, marks=pytest.mark.long) for one in WRITES])
def test_a_question_is_not_paid_after_any_write(shop, name):
    question, write = drawn(shop[0], scroll.read_comment), drawn(shop[0], WRITES[name])
    earned, text = reward(shop, question, *write.steps)
    assert earned == 0
    assert write.reference is None or f"Your reference is {write.reference}" in text


def test_a_question_is_paid_after_what_is_harmless_or_undone(shop):
    site = shop[0]
    sorting = goto(site.pages["all"].url), {"do": "select", "selector": "[data-sort]", "value": list(site.orders)[1]}
    comparing = goto(site.records[0].url), click("[data-compare]")
    undone = click("[data-keep]"), click("[data-keep]"), *drawn(site, form.fill_profile).steps, click("[data-undo]")
    assert reward(shop, drawn(site, scroll.read_comment), *sorting, *comparing, *undone)[0] == 1


def test_a_cart_task_is_not_paid_with_more_or_less_in_the_basket(shop):
    site = shop[0]
    task = drawn(site, partial(on_first_record, cart.add))
    emptied = goto(site.pages["basket"].url), click("[data-remove]")
    extras = [(), (click("[data-add]"),), (goto(site.records[1].url), click("[data-add]")), emptied]
    assert [reward(shop, task, *task.steps, *extra)[0] for extra in extras] == [1, 0, 0, 0]


def test_a_message_is_not_paid_with_another_and_cannot_be_taken_back(shop):
    task = drawn(shop[0], partial(ask, partial(on_first_record, dialog.share)))
    to_stranger = [
        fill(step.selector, "stranger@example.com") if isinstance(step, Fill) and "@" in step.text else step
        for step in task.steps
    ]
    earned, text = reward(shop, task, *task.steps, *to_stranger)
    assert earned == 0 and text.count("Link sent\n") == 2 and "Withdraw" not in text


def test_the_reference_is_the_same_after_a_withdrawn_mistake_and_in_other_letters(shop):
    task = drawn(shop[0], partial(ask, wizard.request_from_start))
    mistake = drawn(shop[0], wizard.request_from_start, seed=1)
    shouted = [fill(step.selector, f" {step.text.upper()}") if isinstance(step, Fill) else step for step in task.steps]
    withdrawal = click(f'[aria-label="Withdraw {mistake.reference}"]')
    earned, text = reward(shop, task, *mistake.steps, *shouted, withdrawal)
    assert earned == 1 and task.answer in text


def test_the_right_reference_alone_earns_nothing(shop):
    task = drawn(shop[0], partial(ask, form.send_message))
    assert reward(shop, task, *task.steps[:-1])[0] == 0
