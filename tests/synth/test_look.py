import asyncio
import re
from dataclasses import replace
from importlib.resources import files
from itertools import chain
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies as st
from playwright.async_api import async_playwright

from weblica.browser.process.find import find_browser
from weblica.synth.kit.conventions import choose_widgets
from weblica.synth.kit.data import read_table
from weblica.synth.kit.generate import describe
from weblica.synth.kit.look.choose import STYLE_TRAITS, STYLES, choose_look
from weblica.synth.kit.look.colours import contrast, make_tones, measure, oklch
from weblica.synth.kit.look.pictures import MOTIFS
from weblica.synth.kit.render import file_name, render_files
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.site import SiteSpec

SPEC = SiteSpec(0, 0, ())
KIT = files("weblica.synth.kit")
COLOURS = st.binary(min_size=3, max_size=3).map(lambda parts: f"#{parts.hex()}")
FLAWS = """() => {
  const covered = [...document.querySelectorAll("a, button, input")].filter((control) => {
    if (!control.checkVisibility()) return false;
    control.scrollIntoView({ block: "center" });
    const box = control.getClientRects()[0];
    return !control.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
  });
  const wide = document.documentElement.scrollWidth > innerWidth ? ["wider than the screen"] : [];
  return [...wide, ...covered.map((control) => control.outerHTML)];
}"""


def values_of(trait):
    return sorted({value for style in STYLE_TRAITS.values() for value in style.get(trait, "").split()})


def small(spec=SPEC, **changes):
    """As few records as the kit accepts."""
    description = describe(spec)
    sections = description.sections[:4]
    records = [[one for one in description.records if one.section == section.name][:3] for section in sections]
    return description.model_copy(update={"sections": sections, "records": [*chain(*records)], **changes})


def site_of(description, spec=SPEC):
    return SiteModel(description, spec, choose_widgets(spec))


def showing(picture, singular="thing"):
    description = small(category="misc")
    description.entity = description.entity.model_copy(update={"picture": picture, "singular": singular})
    return description


def test_contrast_is_that_of_wcag():
    assert contrast("#000000", "#ffffff") == pytest.approx(21)
    assert contrast("#767676", "#ffffff") == pytest.approx(4.54, abs=0.01)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(COLOURS, st.sampled_from(values_of("scheme")))
def test_text_is_readable_whatever_the_brand_colour(colour, scheme):
    assert oklch(*measure(colour)) == colour
    for tone in make_tones(SPEC.rng(colour), scheme, colour).values():
        pairs = [("on-primary", "primary"), ("on-accent", "accent")]
        for ink in ("text", "muted", "primary", "danger", "success"):
            pairs += [(ink, ground) for ground in ("bg", "surface", "surface-2")]
        assert [pair for pair in pairs if contrast(*map(tone.get, pair)) < 4.5] == []


def test_a_description_decides_style_and_colour():
    look = choose_look(small(style=" Newspaper", colour="#0A7B3E"), SPEC)
    assert (look.style, look.tones["brand"]["bg"]) == ("newspaper", "#0a7b3e")
    assert choose_look(small(style="gothic", colour="red;}"), SPEC).css == choose_look(small(), SPEC).css


def test_neighbours_differ():
    looks = [choose_look(describe(spec), spec) for spec in (SiteSpec(0, number, ()) for number in range(24))]
    assert len({look.style for look in looks}) >= 21
    assert len({look.traits["lead"] for look in looks}) >= 14
    assert len({look.tones["brand"]["bg"] for look in looks}) == 24


def test_styles_name_only_what_exists():
    assert {trait for style in STYLE_TRAITS.values() for trait in style} == {
        *STYLE_TRAITS["any"],
        *("suits", "made_for", "never"),
    }
    assert set(values_of("made_for")) <= set(MOTIFS)
    assert values_of("lead") == sorted(file.name.removesuffix(".html") for file in (KIT / "templates/leads").iterdir())
    families = {file.name.rpartition("-")[0] for file in (KIT / "fonts").iterdir() if file.name.endswith(".woff2")}
    assert {*values_of("font"), *values_of("heads")} - {"same"} == families
    assert all(f"\n{family}: Copyright" in (KIT / "fonts/OFL.txt").read_text(encoding="utf-8") for family in families)


def test_every_motif_draws_sound_pictures_that_differ():
    paint = choose_look(small(), SPEC).paint
    for motif in MOTIFS:
        pictures = {paint.draw(motif, str(key)) for key in range(8)}
        assert len(pictures) >= 7, motif
        assert all(len(ElementTree.fromstring(picture)) > 1 for picture in pictures), motif
        assert paint.draw(motif, "0") in pictures


@pytest.mark.parametrize(
    ("picture", "singular", "motif"),
    [("Shoe", "thing", "shoe"), ("photos of food", "thing", "plate"), ("../mark", "bicycle", "bike")],
)
def test_the_motif_follows_the_words(picture, singular, motif):
    assert choose_look(showing(picture, singular), SPEC).paint.motif == motif


def test_a_thing_has_the_colour_that_its_record_states():
    site = site_of(showing("tent"))
    record = site.records[0]
    navy = replace(record, values=[replace(record.values[0], kind="choice", bare="Navy")])
    assert read_table("look/subjects.toml")["paints"]["navy"] in site.look.paint.record(navy)


def test_text_stays_text():
    description, markup = showing("book"), '"><blink>'
    description.brand.name += markup
    description.brand.tagline = description.text.headline = description.text.highlights[0] = markup
    for record in description.records:
        record.name += markup
    pages = [page for name, page in render_files(site_of(description)).items() if name != "site.js"]
    assert any(b"&lt;blink&gt;" in page for page in pages)
    assert not any(b"<blink>" in page for page in pages)


@pytest.mark.long
def test_every_lead_fits_the_screen_and_its_links_can_be_followed():
    async def check():
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=find_browser())
            page = await browser.new_page(viewport={"width": 1280, "height": 720})
            for number, lead in enumerate(values_of("lead")):
                spec = SiteSpec(0, number, ())
                style = next(name for name in STYLES if lead in STYLE_TRAITS[name].get("lead", "").split())
                site = site_of(small(spec, style=style), spec)
                site.look, site.consent_banner = replace(site.look, traits={**site.look.traits, "lead": lead}), False
                made = render_files(site)
                home = made["index.html"].decode()
                assert {file_name(url) for url in re.findall(r'href="(/[^"?]*)', home)} <= set(made), lead
                await page.set_content(f"{home}<style>{made['site.css'].decode()}</style>")
                assert await page.evaluate(FLAWS) == [], lead

    asyncio.run(check())
