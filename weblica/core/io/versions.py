"""The version gate, through which every stored format is read. A file from a newer Weblica is refused, never misread."""

import re
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from weblica.core.errors import InputError
from weblica.core.io.files import read_json

Stored = TypeVar("Stored", bound=BaseModel)


def read_version(
    given: object, newest: int, label: str, field: str = "version", remedy: str = "Upgrade Weblica."
) -> int:
    """Returns the version that 1, 1.0, "1" or "v1" means, and 1 for None. A version above `newest` is refused."""
    if given is None:
        return 1
    found = re.fullmatch(r"v?([1-9]\d{0,8})(\.0)*", str(given).strip().lower())
    if not found:
        raise InputError(f"{label} has the {field} {given!r:.20}, which is no whole number from 1. Write {newest}.")
    version = int(found[1])
    if version > newest:
        raise InputError(f"{label} has {field} {version}, and this Weblica reads up to {newest}. {remedy}")
    return version


def read_versioned(path: Path, model: type[Stored], newest: int, what: str, remedy: str) -> Stored:
    """Reads a JSON file that Weblica wrote. `what` names the kind of file, and `remedy` is for a damaged one."""
    content = read_json(path, what)
    if isinstance(content, dict):  # before validation, since a newer version may have other fields
        read_version(content.get("version"), newest, str(path))
    try:
        return model.model_validate(content)
    except ValidationError:
        raise InputError(f"The {what} {path} is damaged. {remedy}") from None
