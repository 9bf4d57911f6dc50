"""The three ways to write a site. Each leaves its attempts on the bench."""

import asyncio

from weblica.core.errors import InputError
from weblica.llm import Model
from weblica.synth.folder import WriterName
from weblica.synth.kit.build import KIT_SKILLS, build
from weblica.synth.kit.generate import describe
from weblica.synth.site import SiteSpec
from weblica.synth.site_profile import SiteProfile
from weblica.synth.skills import Skill
from weblica.synth.validator import SiteValidator
from weblica.synth.writers.code.write import write_code
from weblica.synth.writers.description.write import write_description


def choose_writer(asked: WriterName | None, model: Model | None, skills: tuple[Skill, ...]) -> WriterName:
    writer = asked or ("code" if model else "generator")
    if writer != "generator" and not model:
        raise InputError(f"A model must write the {writer}. Give --model and --base-url, or set OPENAI_API_KEY.")
    if writer != "code" and (foreign := [skill.name for skill in skills if skill.name not in KIT_SKILLS]):
        raise InputError(f"The kit has no widget for the skill {foreign[0]}. Give a model, and let it write the code.")
    return writer


async def write(
    writer: WriterName, spec: SiteSpec, validator: SiteValidator, model: Model | None, like: SiteProfile | None
) -> None:
    if model and writer == "code":
        await write_code(model, spec, validator, like)
        return
    if model:
        description = await write_description(model, spec, like, validator.restarts)
    else:
        description = await asyncio.to_thread(describe, spec, like)
    await validator.validate(await asyncio.to_thread(build, description, spec))
