"""The kit's widgets in the real environment."""

import pytest

import weblica
from tests.support.kits import shrunk, spec_for
from tests.support.steps import click, fill, take
from weblica.env.blocking import run_blocking
from weblica.synth.kit.conventions import WIDGETS, choose_widgets
from weblica.synth.kit.description import Description
from weblica.synth.kit.generate import describe
from weblica.synth.kit.render import build
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.pack import pack_site
from weblica.synth.proof import prove

HOSTILE = """'"></script><img src=x onerror=alert(1)>{{ 7*7 }}{x}`${y}\\"""
KEYWORDS = ("kind", "archetype", "values", "value", "unit", "style", "colour", "picture")


def proven(site, drafts, spec, folder):
    pack_site(site, folder / "site.wacz")
    proof = run_blocking(prove(folder / "site.wacz", drafts, spec.skills))
    assert [(one.reason, one.detail, one.instruction) for one in proof.rejections] + proof.faults == []
    return proof.tasks


def covering(drafts, skills):
    """Few and short drafts that have each of the skills between them."""
    chosen, left = [], set(skills)
    while left:
        chosen.append(max(drafts, key=lambda draft: len(left & set(draft.skills)) / (len(draft.steps) + 3)))
        assert left & set(chosen[-1].skills), f"no draft needs {left}"
        left -= set(chosen[-1].skills)
    return [draft.model_copy(update={"near_miss": ()}) for draft in chosen]


def spoiled(value, key=""):
    if isinstance(value, dict):
        return {name: spoiled(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [spoiled(item, key) for item in value]
    return f"{value} {HOSTILE}" if isinstance(value, str) and key not in KEYWORDS else value


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("variant", [0, *(pytest.param(number, marks=pytest.mark.long) for number in (1, 2, 3))])
def test_every_widget_of_every_skill_has_a_task_that_passes_proof(variant, half, tmp_path):
    widgets = {skill: some[variant] for skill, some in list(WIDGETS.items())[half::2] if variant < len(some)}
    spec = spec_for(widgets, 2 * variant + half)
    site = build(shrunk(describe(spec), 8), spec, widgets)
    assert proven(site, covering(site.drafts, widgets), spec, tmp_path)


def test_hostile_text_stays_text(tmp_path):
    spec = spec_for(["search", "autocomplete", "cart"])
    site = build(Description.model_validate(spoiled(shrunk(describe(spec)).model_dump())), spec)
    assert not any(b"<img src=x" in content for name, content in site.files.items() if name != "site.js")
    assert b"{{ 7*7 }}" in site.files["index.html"]
    assert proven(site, covering(site.drafts, ["search", "autocomplete", "cart"]), spec, tmp_path)


def test_back_undoes_a_filter_and_a_form_refuses_what_is_wrong(tmp_path):
    spec = spec_for(["nav", "filter", "form"])
    description, widgets = describe(spec), choose_widgets(spec) | {"filter": "chips", "nav": "hub"}
    site = SiteModel(description, spec, widgets)
    pack_site(build(description, spec, widgets), tmp_path / "site.wacz")
    whole = f"{len(site.records)} {site.labels['results']}s"
    with weblica.make(tmp_path / "site.wacz") as env:
        env.reset()
        assert whole in take(env, click(f'.w-nav a[href="{site.pages["all"].url}"]'))[0].text
        assert whole not in take(env, click("[data-facet]"))[0].text
        assert whole in take(env, {"do": "back"})[0].text
        take(env, click(f'.w-nav a[href="{site.pages["contact"].url}"]'), fill("[data-field=email] input", "nobody"))
        seen, _ = take(env, click("[data-form=contact] [data-send]"))
        assert "Enter an address such as" in seen.text and "Reference" not in seen.text
