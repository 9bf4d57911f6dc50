"""Specs and descriptions for the kit's tests."""

from weblica.synth.site import SiteSpec
from weblica.synth.skills import choose_skills, known_skills


def spec_for(skills, number=0):
    return SiteSpec(7, number, choose_skills(skills, known_skills()))


def shrunk(description, per_section=4):
    """As small as a model writes one."""
    sections = description.sections[:4]
    within = [[record for record in description.records if record.section == section.name] for section in sections]
    records = [record for some in within for record in some[:per_section]]
    return description.model_copy(update={"sections": sections, "records": records})
