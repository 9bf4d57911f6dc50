"""Tells a web address from the names, words and paths that stand beside it in a user's file."""

import re

_ADDRESS = re.compile(
    r"https?://\S.*|(?P<host>localhost|[\w-]+(\.[\w-]+)*\.[^\W\d_]{2,}|\d+(\.\d+){3})(:\d+)?(?P<path>[/?#]\S*)?",
    re.IGNORECASE,
)
_LOCAL_SUFFIXES = {"localhost", "local", "internal", "lan", "home", "corp", "test", "example"}
_FILE_NAME = re.compile(r"(?!www\.)[\w.-]+\.(md|py|sh|zip|mov|java)", re.IGNORECASE)
"""File names whose endings are also public suffixes."""


def has_address_shape(text: str) -> bool:
    """Whether the text looks like an address. A file name such as `tasks.jsonl` does too."""
    return bool(_ADDRESS.fullmatch(text))


def is_address(text: str) -> bool:
    """A host without a scheme or a path must be local, or have a public suffix."""
    found = _ADDRESS.fullmatch(text)
    if not found:
        return False
    if not found["host"] or found["path"]:
        return True
    suffix = found["host"].lower().rpartition(".")[2]
    if suffix.isdigit() or suffix in _LOCAL_SUFFIXES:
        return True
    return _is_public_suffix(suffix) and not _FILE_NAME.fullmatch(text)


def _is_public_suffix(suffix: str) -> bool:
    from publicsuffix2 import get_tld  # slow to load, and seldom needed

    if not suffix.isascii():
        suffix = f"xn--{suffix[:64].encode('punycode').decode()}"
    return bool(get_tld(f"a.{suffix}", strict=True))
