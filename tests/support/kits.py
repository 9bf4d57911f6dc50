"""Specs, descriptions and sites for the kit's tests."""

from dataclasses import replace
from random import Random

from weblica.synth.kit.conventions import WIDGETS
from weblica.synth.kit.forms import FormField
from weblica.synth.kit.generate import describe
from weblica.synth.kit.render import render_files
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.kit.tasks import BadDraw, FirstPage, TaskBuilder
from weblica.synth.pack import pack_site
from weblica.synth.site import Site, SiteSpec
from weblica.synth.skills import choose_skills, known_skills


def spec_for(skills, number=0):
    return SiteSpec(7, number, choose_skills(skills, known_skills()))


def shrunk(description, per_section=4):
    """As small as a model writes one."""
    sections = description.sections[:4]
    within = [[record for record in description.records if record.section == section.name] for section in sections]
    records = [record for some in within for record in some[:per_section]]
    return description.model_copy(update={"sections": sections, "records": records})


def whole_shop(path, **widgets):
    """Packs a shop with every page, a newsletter, a cookie banner and two lines in its basket. Returns its model."""
    spec = spec_for(list(WIDGETS))
    description = shrunk(describe(spec), 6)
    description.brand.archetype = "shop"
    site = SiteModel(description, spec, {skill: some[0] for skill, some in WIDGETS.items()} | widgets)
    site.look = replace(site.look, blocks=("letter",))
    site.consent_banner = True
    lines = [{"id": one.id, "quantity": 1, "option": site.basket.option.options[0]} for one in site.records[-2:]]
    site.basket = replace(site.basket, lines=lines)
    name = site.forms["profile"].field("name")
    site.forms["profile"] = replace(site.forms["profile"], fields=(name, FormField("phone", "Phone", "tel")))
    pack_site(Site(site.name, "shop", site.look.style, render_files(site), []), path)
    return site


def drawn(site, recipe, seed=0):
    """The first sound draw of a task, whose steps do not close the cookie banner."""
    rng = Random(seed)
    for _ in range(100):
        task = TaskBuilder(site, FirstPage("", ""), rng)
        task.overlay_closer = None
        try:
            recipe(task)
        except BadDraw:
            continue
        return task
    raise AssertionError(f"{recipe} makes no task on this site")
