"""The kit's entry point: from a description to a `Site` with its files and its drafts of tasks."""

from collections.abc import Mapping

from weblica.synth.kit.conventions import WIDGETS, choose_widgets
from weblica.synth.kit.description import Description
from weblica.synth.kit.render import render_files
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.kit.tasks.derive import derive_drafts
from weblica.synth.site import Site, SiteSpec

KIT_SKILLS = tuple(WIDGETS)


def build(description: Description, spec: SiteSpec, widgets: Mapping[str, str] | None = None) -> Site:
    """`widgets` fixes the widget of some skills. The others get the one that the spec deals."""
    site = SiteModel(description, spec, choose_widgets(spec) | dict(widgets or {}))
    files = render_files(site)
    drafts = derive_drafts(site, files["index.html"].decode(), spec.rng("tasks"))
    return Site(site.name, description.category, site.look.style, files, drafts)
