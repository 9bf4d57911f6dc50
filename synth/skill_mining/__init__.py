"""A model names the skills that a run's episodes used, to grow the synthesizer's list."""

from weblica.synth.skill_mining.mine import NamedSkills, name_skills_async

__all__ = ["NamedSkills", "name_skills_async"]
