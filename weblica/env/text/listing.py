"""What `weblica envs` shows."""

from weblica.core.errors import InputError
from weblica.env.registry import EnvSpec, registered
from weblica.env.text.reasoning_gym import generator_names

_FAMILIES = {
    **dict.fromkeys(
        ("math:*", "qa:*", "code:*", "terminal:*"), "a file of JSON Lines or CSV, or OWNER/NAME on Hugging Face"
    ),
    "gem:*": "any id of an installed gem-llm, as in gem:game:Hangman-v0-easy",
    "rg:*": "a generator of reasoning-gym; `weblica envs rg` lists them",
}


def list_envs(family: str | None = None) -> list[dict[str, str]]:
    """Each `id`, and `about` it. A `*` stands for a name of the user's."""
    wanted, entries = (family or "").lower().rstrip(":*"), registered()
    families = list(dict.fromkeys(entry.family for entry in entries))
    if wanted == "rg":
        return [{"id": f"rg:{name}", "about": ""} for name in generator_names()]
    if wanted and wanted not in families:
        raise InputError(f"There is no family {wanted!r:.40}. Give one of {', '.join(families)}.")
    shown = [entry for each in ([wanted] if wanted else families) for entry in entries if entry.family == each]
    return [{"id": entry.id, "about": _about(entry)} for entry in shown]


def _about(entry: EnvSpec) -> str:
    return _FAMILIES.get(entry.id) or ",".join(f"{name}={value}" for name, value in entry.options.items())
