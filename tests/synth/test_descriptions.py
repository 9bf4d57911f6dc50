"""Descriptions of sites: generated, tidied, and written by models."""

import json
import re
from typing import get_args

import pytest
from hypothesis import given, settings, strategies as st

from tests.support.scripted_model import ScriptedModel, Status, prompt_of
from weblica.env.blocking import run_blocking
from weblica.llm import CallFailed, ModelUnusable
from weblica.synth.kit.category import categories
from weblica.synth.kit.description import Archetype
from weblica.synth.kit.generate import describe
from weblica.synth.kit.look.pictures import MOTIFS
from weblica.synth.kit.normalize import UnusableDescription, normalize_description
from weblica.synth.kit.phrases import ValueSpec
from weblica.synth.kit.render import build
from weblica.synth.pack import pack_site
from weblica.synth.proof import prove
from weblica.synth.site import SiteSpec, draw_topic
from weblica.synth.site_profile import SiteProfile
from weblica.synth.skills import choose_skills, known_skills
from weblica.synth.writers.description.write import is_small_model, write_description

SPEC = SiteSpec(0, 0, choose_skills("nav,search", known_skills()))


@pytest.fixture(scope="module")
def two_rounds():
    return [describe(SiteSpec(3, number, ())) for number in range(2 * len(categories()))]


def test_a_run_has_every_category_before_it_repeats_one(two_rounds):
    first = two_rounds[: len(categories())]
    assert len({each.category for each in first}) == len(first) >= 36
    assert {each.brand.archetype for each in first} == set(get_args(Archetype))
    assert {each.entity.picture for each in first} <= set(MOTIFS)


def test_generated_descriptions_are_tidy_and_finished(two_rounds):
    for each in two_rounds:
        assert normalize_description(each) == each, each.category
        assert 60 <= len(each.records) <= 90, each.category
        texts = re.findall(r'"((?:[^"\\]|\\.)*)"', each.model_dump_json())
        assert not [text for text in texts if re.search(r"[][{}|<>~]|\.\.", text)]


def test_two_sites_of_a_category_differ(two_rounds):
    earlier = {each.category: each for each in two_rounds[: len(categories())]}
    for later in two_rounds[len(categories()) :]:
        other = earlier[later.category]
        assert later.brand.name != other.brand.name and later.text.articles != other.text.articles
        assert len({each.name for each in later.records} - {each.name for each in other.records}) > 20


def test_the_generator_follows_its_seed():
    assert describe(SiteSpec(1, 5, ())) == describe(SiteSpec(1, 5, ())) != describe(SiteSpec(2, 5, ()))


@pytest.mark.parametrize(
    ("text", "kind", "unit", "pattern"),
    [
        ("~$19.99..89.99 by 5", "money", "", r"\d[49]\.99"),
        ("0.5..9.5 kg", "number", "kg", r"\d\.\d"),
        ("140..960 by 20 requests per minute", "number", "requests per minute", r"\d[02468]0"),
        ("date -8..-1", "date", "", r"2026-03-0[1-8]"),
        ("code AB-#@", "code", "", r"AB-\d[A-Z]"),
        ("Oak|Ash", "choice", "", "Oak|Ash"),
    ],
)
def test_values(text, kind, unit, pattern):
    values, rng = ValueSpec.parse(text), SPEC.rng("test")
    assert (values.kind, values.unit) == (kind, unit)
    assert all(re.fullmatch(pattern, values.draw(rng, size / 20)) for size in range(21))


def test_a_models_topics_do_not_soon_repeat():
    topics = [draw_topic(SiteSpec(0, number, ())) for number in range(150)]
    assert len({category for category, _ in topics}) == 150 and len({style for _, style in topics[:60]}) == 60


def place_of(description, kind):
    return next(place for place, each in enumerate(description.entity.attributes) if each.kind == kind)


def test_tidy_mends_what_code_can():
    messy = written(Boatyard())
    first, second, third, fourth = messy.records[:4]
    price, length = place_of(messy, "money"), place_of(messy, "number")
    first.values[price], first.section = "$1,250 per week", f" the {first.section.upper()}"
    first.summary = "Sleeps a family.\x1b Yours for 1,250 a week."
    second.name, third.section, fourth.values = f"{first.name} II", "Submarines", fourth.values[:1]
    for record in messy.records[4:]:
        record.values[length] = "9 m"
    first.values[length] = "unknown"
    fact = messy.text.articles[0].facts[0]
    messy.text.highlights.append(f"Only {fact.value}!")
    messy.text.articles[1].facts[0].value = "2"

    mended = normalize_description(messy)
    assert mended.records[0].values[price] == "1250" and mended.records[0].summary == "Sleeps a family."
    assert [each.name for each in mended.records[:2]] == [first.name, fourth.name]
    assert mended.records[0].section == fourth.section and all(mended.records[1].values)
    assert len({each.values[length] for each in mended.records}) > 5
    assert mended.text.highlights == messy.text.highlights[:-1] and len(mended.text.articles) == 3
    assert normalize_description(mended) == mended


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda it: it.records.__delitem__(slice(12, None)), "sections that have 3 items"),
        (lambda it: [setattr(each, "name", "All") for each in it.sections], "4 sections with different names"),
        (lambda it: [each.values.clear() for each in it.records], "2 differently named properties"),
        (lambda it: it.text.choices.__delitem__(slice(2, None)), "3 form choices"),
        (lambda it: [each.facts.pop() and each.facts.pop() for each in it.text.articles], "3 articles"),
    ],
)
def test_tidy_names_what_it_cannot_mend(spoil, problem):
    spoil(description := written(Boatyard()))
    with pytest.raises(UnusableDescription, match=problem):
        normalize_description(description)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.text() | st.from_regex(r"-?[$\d.,e-]{1,12}( kg)?", fullmatch=True), min_size=1, max_size=9))
def test_any_values_come_out_valid(junk):
    description = describe(SPEC)
    for record, text in zip(description.records, junk, strict=False):
        record.values = [text] * len(record.values)
    try:
        mended = normalize_description(description)
    except UnusableDescription:
        return
    place = place_of(mended, "number")
    assert all(re.fullmatch(r"\d+(\.\d\d?)?", record.values[place]) for record in mended.records)


FLEET = {
    "Sailing yachts": "Sloop",
    "Catamarans": "Cat",
    "Motor cruisers": "Cruiser",
    "Canal boats": "Narrowboat",
    "Day boats": "Launch",
}


class Boatyard:
    """Answers the real prompts as a strong model would. `slips` are given first, by the name of the schema."""

    NAMES = "Petrel Sandpiper Halcyon Marlinspike Tern Whimbrel Selkie Fulmar Dunlin Gannet Curlew Skua"
    PAGES = (
        (
            "Deposits and payment",
            ("security deposit", "money", "USD", 1350),
            ("balance deadline", "number", "days", 42),
        ),
        ("Changing your charter", ("amendment fee", "money", "$", 65), ("cooling-off period", "number", "hours", 72)),
        ("Our boatyard", ("number of berths", "number", "", 148), ("crane capacity", "number", "tonnes", 35)),
        ("Skippers and licences", ("skipper's day rate", "money", "$", 215), ("minimum age", "number", "years", 23)),
    )

    def __init__(self, **slips):
        self.slips, self.pages = slips, iter(self.PAGES)

    def __call__(self, body):
        name = body["response_format"]["json_schema"]["name"].lower()
        reply = getattr(self, name)(prompt_of(body))
        slip = self.slips[name].pop(0) if self.slips.get(name) else {}
        return reply | slip if isinstance(slip, dict) else slip

    def outline(self, prompt):
        sections = [{"name": name, "blurb": f"{name}, provisioned and ready at the quay."} for name in FLEET]
        names = {"brand": "Windlass & Wake", "tagline": "Cast off on Saturday", "singular": "boat", "plural": "boats"}
        look = {"archetype": "booking", "picture": "boat", "style": "resort", "colour": "#0B4F6C"}
        return {**names, **look, "sections": sections}

    def properties(self, prompt):
        measures = [("Weekly rate", "money", "$"), ("Length", "number", "m"), ("Water tank", "number", "litres")]
        return {
            "measures": [{"label": label, "kind": kind, "unit": unit} for label, kind, unit in measures],
            "properties": [
                {"label": "Home port", "options": ["Saltmarsh Quay", "Port Ellery", "Gull Haven"]},
                {"label": "Crew", "options": ["Bareboat", "Skippered", "Fully crewed"]},
            ],
            "date_label": "Next free week",
            "code_label": "Hull number",
        }

    def items(self, prompt):
        count, section = re.search(r'Invent (\d+) different boats for its section "(.+?)"', prompt).groups()
        start = 12 * list(FLEET).index(section)
        return {"items": [self.item(start + place, FLEET[section]) for place in range(int(count))]}

    def item(self, number, kind):
        values = {
            "Weekly rate": 890 + number * 37 % 61 * 45,
            "Home port": ["Saltmarsh Quay", "Port Ellery", "Gull Haven"][number % 3],
            "Length": round(7.2 + number * 23 % 61 / 10, 1),
            "Crew": ["Bareboat", "Skippered"][number % 2],
            "Water tank": 120 + number * 11 % 61 * 5,
            "Next free week": f"2026-{4 + number % 5:02}-{1 + number % 28:02}",
        }
        summary = "Forgiving under way and snug at anchor, with a galley that invites real cooking."
        return {"name": f"{self.NAMES.split()[number % 12]} {kind}", "summary": summary, "values": values}

    def wording(self, prompt):
        choices = {
            "Handover time": ["Morning", "Noon", "Late afternoon"],
            "Provisions": ["Empty galley", "Breakfast basics", "Full larder"],
            "Bedding": ["Own sleeping bags", "Linen set", "Linen and towels"],
        }
        return {
            "headline": "A week on the water, without owning the boat",
            "pitch": "We keep a small fleet in fine order, and hand it over with charts, advice and a full tank.",
            "highlights": ["Briefing included", "Breakdown cover at sea", "Dogs welcome aboard"],
            "basket": "Charter plan",
            "request": "a sea trial",
            "choices": [{"label": label, "options": options} for label, options in choices.items()],
        }

    def page(self, prompt):
        title, *facts = next(self.pages)
        text = (
            "The harbour office goes through all of this with you at the handover. Ask early if your plans are unusual."
        )
        facts = [dict(zip(("label", "kind", "unit", "value"), fact, strict=True)) for fact in facts]
        return {"title": title, "paragraphs": [text], "facts": facts}


async def ask(model, like=None):
    async with model:
        return await write_description(model, SPEC, like)


def written(script, like=None):
    with ScriptedModel(script) as server:
        script.requests = server.requests
        return run_blocking(ask(server.model(), like))


def proven(description, tmp_path, most):
    site = build(description, SPEC)
    pack_site(site, tmp_path / "site.wacz")
    return run_blocking(prove(tmp_path / "site.wacz", site.drafts[:most], SPEC.skills))


def test_a_strong_model_writes_the_whole_site(tmp_path):
    description = written(script := Boatyard())
    assert draw_topic(SPEC)[0] in prompt_of(script.requests[0]) and len(script.requests) == 12
    assert all(body["response_format"]["json_schema"]["strict"] for body in script.requests)
    assert (description.brand.name, description.colour, len(description.records)) == ("Windlass & Wake", "#0b4f6c", 60)
    *values, code = description.records[0].values
    assert values == ["890", "Saltmarsh Quay", "7.2", "Bareboat", "120", "2026-04-01"] and re.match(r"\w\w-\d", code)
    assert description.text.articles[0].facts[0].unit == "$"
    proof = proven(description, tmp_path, 3)
    assert (len(proof.tasks), proof.rejections, proof.faults) == (3, [], [])


def test_a_model_is_told_what_to_mend_and_the_rest_is_cut_or_asked_again():
    twins = {"items": [Boatyard().item(0, "Sloop")] * 12}
    rambling = {"tagline": "Cast off on Saturday with all that you need for a week and more"}
    script = Boatyard(outline=[{"sections": [{"name": "Boats", "blurb": "All"}] * 5}, rambling], items=[twins])
    description = written(script)
    assert "4 sections with different names, and has 1" in prompt_of(script.requests[1])
    assert description.brand.tagline == "Cast off on Saturday with all that you need for"
    assert 'taken: ["Petrel Sloop"]' in prompt_of(script.requests[4]) and len(description.records) == 59


def test_a_site_that_was_given_up_is_asked_for_afresh():
    async def again(model):
        async with model:
            await write_description(model, SPEC, restarts=1)

    written(first := Boatyard())
    with ScriptedModel(Boatyard()) as server:
        run_blocking(again(server.model()))
    assert not {body["seed"] for body in first.requests} & {body["seed"] for body in server.requests}


def test_a_model_follows_a_likeness_but_not_to_its_name():
    like = SiteProfile(names=("Harbour Hire",), navigation=("Dinghies",), colour="#aa3300")
    description = written(script := Boatyard(outline=[{"brand": "Harbour Hire Co"}]), like)
    assert json.dumps(["Dinghies"]) in prompt_of(script.requests[0])
    assert (description.brand.name, description.colour) == ("Windlass & Wake", "#aa3300")


@pytest.mark.parametrize(
    ("slips", "error"),
    [
        ({"properties": ["I would rather not."] * 9}, CallFailed),
        ({"items": [{"items": []}] * 9}, CallFailed),
        ({"wording": [Status(401)]}, ModelUnusable),
    ],
)
def test_a_bad_reply_loses_the_site_and_a_bad_key_the_job(slips, error):
    with pytest.raises(error):
        written(Boatyard(**slips))


def test_small_models_are_known_by_their_names():
    small = ["SmolLM2-135M-Instruct", "qwen3:1.7b", "/models/Llama-3.2-3B-Q4_K_M.gguf"]
    others = ["gpt-5.4-mini", "Qwen3-30B-A3B", "Qwen2.5-7B-Instruct-1M", "long-1m", "big-4bit"]
    assert [name for name in small + others if is_small_model(name)] == small


@pytest.mark.long
def test_a_real_small_model_ends_in_proven_tasks(llama, tmp_path):
    description, draft = run_blocking(ask(llama.model())), describe(SPEC)
    assert description.text.headline != draft.text.headline
    assert {each.name for each in description.records} - {each.name for each in draft.records}
    assert proven(description, tmp_path, 4).tasks
