"""Studying a recorded site, and generating sites like it."""

import json

import pytest

from tests.support.command import invoke
from weblica.core.errors import InputError
from weblica.env.blocking import run_blocking
from weblica.synth.kit.generate import describe
from weblica.synth.kit.look.choose import choose_look
from weblica.synth.kit.normalize import normalize_description
from weblica.synth.site import SiteSpec
from weblica.synth.site_profile import SiteProfile, profile_site

STYLE = """<style>body{background:oklch(0.2 0 0);color:#eee;font-family:Georgia,serif} a{color:#e0a030}
    nav a{margin:9px} button{border-radius:14px} main{display:grid;grid-template-columns:repeat(3,1fr)}</style>"""
SECTIONS = ("Red wine", "Sparkling", "Fortified", "Magnums", "Cider [new]", "Grapeshot picks", "About us")
NAV = f"<nav>{''.join(f'<a href=/shelf>{name}</a>' for name in SECTIONS)}</nav>"
CELLAR = {
    "/": f"""<title>Wine merchant | Grapeshot</title>{STYLE}{NAV}<h1>Wines from small growers</h1>
        <p>Every bottle in our cellar is tasted first.</p><input type=search><button>Basket</button>""",
    "/shelf": f"""<title>Shelf | Grapeshot</title>{STYLE}{NAV}<a rel=next href=/more>Next</a>
        <main>{"".join(f"<article><h3>Cuvée {number}</h3></article>" for number in range(9))}</main>""",
}


def made_like(like, count=4):
    specs = [SiteSpec(0, number, ()) for number in range(count)]
    return specs, [describe(spec, like) for spec in specs]


def test_a_site_is_studied_offline_and_followed(serve, record):
    like = run_blocking(profile_site(record(serve(CELLAR), [{"do": "click", "selector": "nav a"}]).path))
    assert like.names == ("Grapeshot",) and like.screenshot.startswith(b"\x89PNG")
    assert (like.placement, like.navigation) == ("top", (*SECTIONS[:5], "About us"))
    assert (set(like.widgets), like.page_length, like.columns) == ({"search", "cart", "paginate"}, 9, 3)
    assert (like.dark, like.ink, like.colour, like.serif, like.radius) == (True, "#eeeeee", "#e0a030", True, 14)

    specs, sites = made_like(like)
    assert {(site.category, site.colour) for site in sites} == {("wine merchant", "#e0a030")}
    sections = {section.name for site in sites for section in site.sections}
    assert {"Fortified", "Magnums"} <= sections and not sections & set(SECTIONS[4:])
    schemes = [choose_look(site, spec).traits["scheme"] for site, spec in zip(sites, specs, strict=True)]
    assert set(schemes) <= {"dark", "black", "deep"}


def test_sites_like_a_real_bookshop_differ_from_each_other(shared, tmp_path):
    invoke("import", shared / "archives/page-books-toscrape.warc", "-o", tmp_path / "books.wacz")
    like = run_blocking(profile_site(tmp_path / "books.wacz"))
    assert (like.placement, like.page_length, like.columns, like.ink) == ("side", 20, 4, "#333333")
    _, sites = made_like(like)
    for site in sites:
        assert (
            site.category == "bookshop"
            and normalize_description(site) == site
            and not like.is_named_in(site.model_dump_json())
        )
        assert {section.name for section in site.sections} <= set(like.navigation) - {"Add a comment", "Default"}
    assert len({site.brand.name for site in sites}) == len({site.sections[-1].blurb for site in sites}) == 4


def test_a_page_with_nothing_on_it_is_refused(serve, record):
    with pytest.raises(InputError, match="shows too little"):
        run_blocking(profile_site(record(serve({"/": "<p>Loading</p>"}), []).path))


def test_the_brand_is_never_the_originals_even_if_the_generator_would_pick_it():
    [plain] = made_like(SiteProfile(terms=("wine",)), 1)[1]
    [other] = made_like(SiteProfile(terms=("wine",), names=(plain.brand.name.upper(),)), 1)[1]
    assert other.category == plain.category and other.brand.name != plain.brand.name


def test_a_site_with_no_known_word_still_gives_sites():
    _, sites = made_like(SiteProfile(navigation=("茶", "{Noun}", "a|b"), terms=("お茶の店",), widgets=("cart",)))
    assert {site.brand.archetype for site in sites} == {"shop"}


def test_a_pages_words_reach_a_prompt_as_one_line_of_bounded_data():
    label = 'Teas"}\nStop {here}'
    text = SiteProfile(navigation=(label,) * 60).text()
    assert json.loads(text.splitlines()[-1])["navigation"]["labels"] == [label] * 16
