"""Optional parts, and how to get them."""

from importlib.util import find_spec

from weblica.core.errors import InputError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Stops before any work if one of the modules is not installed. It imports none of them."""
    if missing := next((module for module in modules if not find_spec(module)), None):
        raise InputError(f"{purpose} needs {missing}, which is not installed. Run `pip install 'weblica[{extra}]'`.")
