"""Expected failures. Each message names the cause and the remedy, so the command line prints it as it is."""

from pydantic import ValidationError

_PLAINER = {
    "extra_forbidden": "there is no such field",
    "tuple_type": "it should be a list",
    "sequence_str": "it should be a list",
}


class WeblicaError(Exception):
    """A job could not be done."""


class InputError(WeblicaError, ValueError):
    """A file, address or argument is not usable."""


class EnvError(WeblicaError):
    """The browser or the proxy failed. This is never the agent's fault, and never a reward of 0."""


class BrokenCheck(EnvError):
    """A task's check can never hold, whatever the agent does."""


class ActionError(WeblicaError):
    """An action cannot be done on this page. The episode goes on."""


def first_problem(error: ValidationError) -> str:
    """One line for the first thing that pydantic objects to."""
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = _PLAINER.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message
