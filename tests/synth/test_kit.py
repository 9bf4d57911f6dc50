"""The kit's sites and drafts, without a browser."""

import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import urlsplit

import pytest

from tests.support.kits import shrunk, spec_for
from weblica.core.checks import AnswerCheck, StorageCheck
from weblica.synth.kit.category import categories
from weblica.synth.kit.conventions import WIDGETS, choose_widgets
from weblica.synth.kit.generate import describe
from weblica.synth.kit.phrases import alternatives
from weblica.synth.kit.records import SiteAttribute, make_value
from weblica.synth.kit.render import KIT_SKILLS, build, file_name
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.kit.tasks.english import noun, ordinal
from weblica.synth.pack import is_file_name
from weblica.synth.skills import known_skills
from weblica.tasks.answers import is_right

DIGEST = """
import hashlib, sys
from weblica.synth.kit.render import build
from weblica.synth.kit.generate import describe
from weblica.synth.site import SiteSpec
from weblica.synth.skills import known_skills
spec = SiteSpec(int(sys.argv[1]), 0, tuple(known_skills().values()))
print(hashlib.sha256(repr(build(describe(spec), spec)).encode()).hexdigest())
"""


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page.decode())

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


def pages_of(site):
    return {name: content for name, content in site.files.items() if content.lstrip().startswith(b"<!doctype")}


def script_data(site):
    literal = re.search(r"const SITE = JSON\.parse\((.*)\);", site.files["site.js"].decode())[1]
    return json.loads(json.loads(literal))


def test_every_built_in_skill_has_three_widgets():
    assert set(KIT_SKILLS) == set(known_skills())
    assert all(len(variants) >= 3 for variants in WIDGETS.values())


def test_a_site_depends_on_its_seed_alone():
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", DIGEST, seed], env=os.environ | {"PYTHONHASHSEED": hashing}, stdout=subprocess.PIPE
        )
        for seed, hashing in ("41", "42", "51")
    ]
    first, again, other = (run.communicate()[0] for run in runs)
    assert first == again != other


@pytest.mark.parametrize("number", range(6))
def test_every_link_resolves_and_every_page_can_be_reached(number):
    spec = spec_for(KIT_SKILLS[number::6], number)
    site = build(describe(spec), spec)
    assert all(map(is_file_name, site.files))
    linked_by_script = ("basket", "checkout", "compare")
    addresses = {url for name, url in script_data(site)["urls"].items() if name in linked_by_script}
    for page in pages_of(site).values():
        addresses |= {given.get(name) for _, given in Tags(page).found for name in ("href", "src", "action")}
    addresses |= set(re.findall(r"url\(['\"]?(/[^'\")]+)", site.files["site.css"].decode()))
    wanted = {file_name(urlsplit(url).path) for url in addresses if url and not url.startswith(("#", "data:"))}
    assert set(pages_of(site)) <= wanted <= set(site.files)


@pytest.mark.parametrize(("number", "skill"), list(enumerate(KIT_SKILLS)))
def test_one_skill_and_sixteen_records_are_enough_for_twelve_drafts(number, skill):
    spec = spec_for([skill], number)
    drafts = build(shrunk(describe(spec)), spec).drafts
    assert len({draft.instruction for draft in drafts}) == len(drafts) == 12
    assert all(draft.skills == (skill,) for draft in drafts)
    assert all(isinstance(one.checks[-1], StorageCheck) and "basket" in one.checks[-1].value for one in drafts)
    assert not any(re.search(r"[{}]|  |\.\.|\bmy my\b", draft.instruction, re.IGNORECASE) for draft in drafts)


def test_the_default_tasks_are_mostly_checked_by_place_or_state():
    specs = [spec_for(["nav", "search"], number) for number in range(5)]
    sites = [build(shrunk(describe(spec), 8), spec) for spec in specs]
    drafts = [draft for site in sites for draft in site.drafts]
    answered = [draft for draft in drafts if any(isinstance(check, AnswerCheck) for check in draft.checks)]
    assert 0.15 < len(answered) / len(drafts) < 0.5
    assert all(step.text in draft.instruction for draft in drafts for step in draft.steps if step.do == "fill")
    assert all(sum(bool(draft.near_miss) for draft in site.drafts) <= 1 for site in sites)


def test_some_tasks_both_change_something_and_ask():
    spec = spec_for(["form", "wizard", "dialog"])
    drafts = build(shrunk(describe(spec)), spec).drafts
    asking = [draft for draft in drafts if "reference" in draft.instruction]
    assert 0 < len(asking) == len({draft.answer for draft in asking}) < len(drafts)
    for draft in asking:
        answer, _ = draft.checks
        assert is_right(answer, f"It is sent, and the reference is {draft.answer}.", draft.instruction)


@pytest.mark.parametrize(("archetype", "has_option"), [("shop", True), ("booking", True), ("media", False)])
def test_only_what_is_bought_or_booked_has_an_option(archetype, has_option):
    spec = spec_for(["cart"])
    description = shrunk(describe(spec))
    description.brand.archetype = archetype
    assert bool(SiteModel(description, spec, choose_widgets(spec)).basket.option) == has_option


def test_no_summary_puts_a_plural_after_a_singular_article():
    after_article = re.compile(r"\b(an?|this) (\[[^]]*] )?{kind}[ ,]", re.IGNORECASE)
    singular = [one for one in categories() if after_article.search(one.summary)]
    kinds = {kind for one in singular for some in one.sections.values() for kind in alternatives(some)}
    # The last two describe a library, as in "a canvas library".
    assert {kind for kind in kinds if re.search(r"[^siu]s$", kind)} == {"Blanc de Blancs", "args", "canvas"}


def test_a_number_may_come_with_its_record_s_name_but_with_no_other():
    spec = spec_for(["sort"])
    description = describe(spec)
    for number, record in enumerate(description.records):
        record.name = f"{record.name} {9100 + number}"
    drafts = [draft for draft in build(description, spec).drafts if draft.answer and draft.checks[0].type == "number"]
    assert drafts
    for draft in drafts:
        answers = [f"{record.name} has {draft.answer}" for record in description.records]
        assert sum(is_right(draft.checks[0], answer, draft.instruction) for answer in answers) == 1


@pytest.mark.parametrize(
    ("label", "kind", "unit", "expected"),
    [
        ("Battery life", "number", "hours", "battery life"),
        ("Bedrooms", "number", "", "number of bedrooms"),
        ("ISBN", "code", "", "ISBN"),
        ("Status", "choice", "", "status"),
        ("Top speed", "number", "km/h", "top speed"),
        ("Published", "date", "", '"Published" date'),
        ("Subtitles", "choice", "", '"Subtitles" value'),
    ],
)
def test_a_label_becomes_a_singular_noun(label, kind, unit, expected):
    assert noun(SiteAttribute(0, label, kind, unit, "key", {})) == expected


def test_numbers_are_written_as_people_write_them():
    assert [ordinal(number) for number in (2, 11, 21, 23, 112)] == ["second", "11th", "21st", "23rd", "112th"]
    values = [("money", "1250.5", "€"), ("money", "40", "CHF"), ("number", "1998", ""), ("number", "12500", "km")]
    assert [make_value("", *value).shown for value in values] == ["€1,250.50", "CHF 40", "1998", "12,500 km"]
