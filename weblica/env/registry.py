"""Text environments by id. An id is `family:Name`, and may carry options, as in `game:Sudoku-v0-easy,clues=8`."""

import inspect
import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from weblica.core.errors import InputError
from weblica.env.text.base import TextEnv
from weblica.env.text.catalogue import BUILT_IN

PLUGINS = "weblica.envs"
"""The group of entry points by which an installed package adds ids."""

_OPTION = re.compile(r",(?=[a-z_]\w*=)")


@dataclass(frozen=True)
class EnvSpec:
    """A registered id, with the callable that makes its environment and that callable's options."""

    id: str
    entry_point: Callable[..., TextEnv] | str
    options: Mapping[str, Any]

    @property
    def family(self) -> str:
        return _family(self.id)

    def load(self) -> Callable[..., TextEnv]:
        if not isinstance(self.entry_point, str):
            return self.entry_point
        try:
            found: Callable[..., TextEnv] = pkgutil.resolve_name(self.entry_point)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot load {self.entry_point} for {self.id}: {error}. Install its module.") from None
        return found

    def make(self, /, **overrides: Any) -> TextEnv:
        maker = self.load()
        options = {**self.options, **overrides}
        signature = inspect.signature(maker)
        try:
            signature.bind(**options)
        except TypeError as error:
            raise InputError(f"{self.id}: {error}. Its options are {', '.join(signature.parameters)}.") from None
        return maker(**options)


@cache
def _entries() -> dict[str, EnvSpec]:
    plugins = {point.name: EnvSpec(point.name, point.value, {}) for point in entry_points(group=PLUGINS)}
    return plugins | {id_: EnvSpec(id_, entry_point, options) for id_, entry_point, options in BUILT_IN}


def register(id: str, entry_point: Callable[..., TextEnv] | str, /, **options: Any) -> None:
    """Adds an id. `entry_point` is a callable or "module:Class", which `make` calls with the options.

    An id that ends in `*` stands for all that begin so and are not registered. The rest of such an id becomes
    the option `source`.
    """
    if not re.fullmatch(r"[A-Za-z][\w-]*:[^\s,]+", id):
        raise InputError(f"{id!r} is no id. Write family:Name, as in game:Chess-v0.")
    if not (callable(entry_point) or (isinstance(entry_point, str) and ":" in entry_point)):
        raise InputError(f'The entry point of {id} must be a class, a function or "module:Class".')
    if id in _entries():
        raise InputError(f"{id} is registered already. Choose another id.")
    _entries()[id] = EnvSpec(id, entry_point, options)


def registered() -> list[EnvSpec]:
    return list(_entries().values())


def is_env_id(source: object) -> bool:
    """Whether this looks like an id and names no file. An unknown id counts, so that its error is about ids."""
    if not isinstance(source, str) or os.path.exists(source):
        return False
    given = source.strip().lower()
    known = [id_.lower() for id_ in _entries()]
    has_known_family = ":" in given and any(_family(id_) == _family(given) for id_ in known)
    return has_known_family or f"game:{given}" in known or bool(re.match(r"[a-z][\w-]+:[a-z]", given))


def split_options(text: str) -> tuple[str, dict[str, Any]]:
    """The bare id, and the options after it."""
    id_, *pairs = _OPTION.split(text.strip())
    return id_, {name: _value(value) for name, _, value in (pair.partition("=") for pair in pairs)}


def find_entry(id: str) -> EnvSpec:
    """The spec of an id without options, in any letter case."""
    entries = _entries()
    found = entries.get(id) or next((entries[known] for known in entries if known.lower() == id.lower()), None)
    if found and not id.endswith("*"):
        return found
    stems = [known[:-1] for known in entries if known.endswith("*") and id.lower().startswith(known[:-1].lower())]
    stem = max(stems, key=len, default="")
    source = id[len(stem) :]
    if stem and source not in ("", "*"):
        family = entries[f"{stem}*"]
        return replace(family, id=stem + source, options={**family.options, "source": source})
    raise InputError(f"There is no environment {id!r:.80}. {_advice(id)} `weblica envs` lists them.")


def make_text(id: str, /, **overrides: Any) -> TextEnv:
    bare, options = split_options(id)
    return find_entry(bare).make(**options | overrides)


def _family(id: str) -> str:
    return id.partition(":")[0].lower()


def _advice(id: str) -> str:
    whole = [known for known in _entries() if not known.endswith("*")]
    families = set(map(_family, _entries()))
    name = id.partition(":")[2] if ":" in id else id
    close = [known for known in whole if name and known.partition(":")[2].lower().startswith(name.lower())]
    if ":" in id and _family(id) not in families:
        close = [f"{family}:{name}" for family in get_close_matches(_family(id), families, 1, 0.75)]
        otherwise = f"For a command to know one of your own, name it among your package's entry points, in {PLUGINS}."
    else:
        close = get_close_matches(id, whole, 1, 0.8) or close
        otherwise = "One of gem-llm's own is written gem:ID."
    return f"Did you mean {close[0]}?" if close else otherwise


def _value(text: str) -> object:
    if re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return {"true": True, "false": False}.get(text.lower(), text)
