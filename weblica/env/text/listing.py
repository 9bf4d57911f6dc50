"""The list of environments that `weblica envs` shows."""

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
    """The `id` of each environment and a line `about` it, by family. A `*` stands for a name of the user's."""
    wanted = (family or "").lower().rstrip(":*")
    families = list(dict.fromkeys(entry.family for entry in registered()))
    if wanted == "rg":
        return [{"id": f"rg:{name}", "about": ""} for name in generator_names()]
    if wanted and wanted not in families:
        raise InputError(f"There is no family {wanted!r:.40}. Give one of {', '.join(families)}.")
    entries = sorted(registered(), key=lambda entry: families.index(entry.family))
    return [{"id": entry.id, "about": _about(entry)} for entry in entries if wanted in ("", entry.family)]


def _about(entry: EnvSpec) -> str:
    return _FAMILIES.get(entry.id) or ",".join(f"{name}={value}" for name, value in entry.options.items())
