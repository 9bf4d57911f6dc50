"""A kit site behaves as a person expects: it shows what was done, and refuses what makes no sense."""

from urllib.parse import urlencode

import pytest

import weblica
from tests.support.kits import drawn, whole_shop
from tests.support.steps import click, fill, goto, take
from weblica.synth.kit.skills import wizard
from weblica.synth.kit.tasks import forms


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("kit") / "shop.wacz"
    site = whole_shop(path, wizard="progress")
    with weblica.make(path, screenshots=False) as env:
        yield site, env


@pytest.fixture
def site(shop):
    return shop[0]


@pytest.fixture
def see(shop):
    """Takes steps in a new episode, and returns the page's text."""
    env = shop[1]
    env.reset()
    take(env, click("[data-consent=none]"))
    return lambda *steps: take(env, *steps)[0].text


def twice(selector):
    return click(selector) | {"count": 2}


def sending(site, name):
    return drawn(site, lambda task: forms.FormFiller(task, name).send())


def test_what_was_sent_is_shown_later_on_its_page_and_in_the_history(site, see):
    record, other = site.records[:2]
    assert "Subscribed" in see(*sending(site, "newsletter").steps, goto("/"))
    see(goto(record.url))
    for name in ("share", "report"):
        see(click(f"[data-open={name}]"), *sending(site, name).steps)
    assert "SHR-" not in see(goto(other.url))
    text = see(goto(record.url))
    assert "SHR-" in text and "REP-" in text
    request = drawn(site, wizard.request_from_start)
    text = see(*request.steps, goto(site.pages["history"].url))
    assert f"{request.reference}\tRequest received" in text and "SHR-" in text


def test_a_vote_is_counted(site, see):
    votes = int(site.comments[0].votes.bare)
    assert f"{votes + 1} votes" in see(goto(site.pages["comments"].url), click("[data-helpful]"))


def test_a_double_click_counts_once(site, see):
    first, second = site.records[-2:]
    text = see(goto(site.pages["basket"].url), twice("[data-remove]"))
    assert first.name not in text and second.name in text
    start = f"{site.pages['request'].url}?{site.conventions.parameters['item']}={first.id}"
    assert "Step 3 of" in see(goto(start), twice("[data-option]"))


def test_the_wizard_is_headed_by_the_item_that_is_chosen_now(site, see):
    old, new = [record for record in site.records if record not in site.featured][:2]
    see(goto(f"{site.pages['request'].url}?{site.conventions.parameters['item']}={old.id}"), click("[data-back]"))
    text = see({"do": "select", "selector": "[data-field=item] select", "value": new.name}, click("[data-send]"))
    assert new.name in text and old.name not in text


def test_the_same_thing_is_not_sent_twice(site, see):
    message = sending(site, "contact")
    text = see(goto(site.pages["contact"].url), *message.steps, *message.steps)
    assert f"sent this already. Its reference is {message.reference}" in text and text.count("Message sent") == 1


def test_an_address_must_be_well_formed(see):
    def is_refused(address):
        return "Enter an address" in see(fill("[data-form=newsletter] input", address), click("[data-send]"))

    assert all(map(is_refused, ["a@@b..c", "a@b..com", "a.@b.com", "a@-b.com"]))
    assert not is_refused("o'neil+news@mail.example.co.uk")


def test_a_name_and_a_phone_number_are_shown_as_typed(site, see):
    see(goto(site.pages["profile"].url), fill("[data-field=name] input", "Ada Gallo Jr."))
    assert "Enter a number" in see(fill("[data-field=phone] input", "call 1234567"), click("[data-send]"))
    text = see(fill("[data-field=phone] input", "+44 (20) 7946-0000"), click("[data-send]"))
    assert "Ada Gallo Jr." in text and "+44 (20) 7946-0000" in text


def test_a_suggestion_may_be_typed_in_full(site, see):
    see(goto(site.pages["location"].url), fill("[data-field=city] input", "cork,  ireland"), click("h1"))
    assert "Cork, Ireland" in see(click("[data-send]"), goto(site.pages["location"].url))


def test_a_blank_quantity_removes_nothing(site, see):
    assert site.records[-2].name in see(goto(site.pages["basket"].url), fill("[data-quantity]", ""), click("h1"))


def test_search_finds_help_pages_and_no_signs(site, see):
    def results(query):
        return see(goto(f"{site.pages['search'].url}?{urlencode({site.conventions.parameters['query']: query})}"))

    article = site.articles[-1]
    assert "Nothing matches" in results("???")
    results(article.facts[0].label)
    assert article.paragraphs[0] in see(click(f'.w-pages a[href="{article.url}"]'))


def test_a_row_shows_the_values_that_it_is_filtered_and_sorted_by(site, see):
    facet, measure = site.facets[-1], site.measures[-1]
    assert facet not in site.card_attributes and measure not in site.card_attributes
    record, url = max(site.records, key=measure.rank_of), site.pages["all"].url
    value = record.values[facet.index].bare
    query = {facet.key: facet.options[value], site.conventions.parameters["sort"]: measure.sort_key(True)}
    text = see(goto(f"{url}?{urlencode(query)}"))
    assert f"{facet.name} {value}" in text and f"{measure.name} {record.shown[measure.index]}" in text


def test_a_limit_that_is_no_number_is_refused(site, see):
    assert "is not a number" in see(goto(site.pages["all"].url), fill("[data-limit]", "abc"), click("[data-apply]"))
