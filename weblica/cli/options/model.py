"""The flags of every command that calls a model."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options import Command, given_flags

if TYPE_CHECKING:
    from weblica.llm import Model

_NUMBER = r"(\d{1,15}(?:\.\d+)?|\.\d+)"


@dataclass(frozen=True)
class ModelFlags:
    """The values of one model's flags. `given` is whether flags, and not variables, chose the model or its server."""

    name: str | None
    base_url: str | None = field(repr=False)
    given: bool
    options: dict[str, Any] = field(repr=False)

    def configured(self) -> "Model | None":
        """The model, to be entered with `async with`. None if neither flags nor variables name one."""
        from weblica.llm import configured_model

        return configured_model(self.name, self.base_url, **self.options)

    def required(self) -> "Model":
        from weblica.core.errors import InputError

        if model := self.configured():
            return model
        prefix = "judge-" if self.options["judge"] else ""
        raise InputError(f"This needs a model. Give --{prefix}model and --{prefix}base-url, or set OPENAI_API_KEY.")


def model_options(prefix: str = "") -> Callable[[Command], Command]:
    """Adds a model's flags, and passes a `ModelFlags` as `model`, or with the prefix "judge-" as `judge_model`."""
    whose = "The judge's" if prefix else "The"
    default_server = (
        "--base-url if there is one, OPENAI_BASE_URL, or OpenAI" if prefix else "OPENAI_BASE_URL, or OpenAI"
    )
    flags: dict[str, dict[str, Any]] = {
        "model": {"metavar": "NAME", "help": f"{whose} model. Default: OPENAI_MODEL, or the server's only one."},
        "base-url": {"metavar": "URL", "help": f"{whose} OpenAI-compatible server. Default: {default_server}."},
        "cap": {"metavar": "AMOUNT", "callback": _cap, "help": f"{whose} spending cap: tokens (2M) or money (5usd)."},
        "prices": {"metavar": "IN,OUT", "callback": _prices, "help": f"{whose} price of a million tokens, in and out."},
        "concurrency": {"type": click.IntRange(min=1), "metavar": "N", "help": f"{whose} calls at once. Default: 8."},
        "model-timeout": {
            "type": click.IntRange(min=1),
            "metavar": "SECONDS",
            "help": f"{whose} time limit for one call. Default: 600.",
        },
        "no-cache": {"is_flag": True, "help": f"{whose} replies are neither taken from the cache nor kept."},
    }
    name_prefix = prefix.replace("-", "_")

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            values = {flag: arguments.pop(name_prefix + flag.replace("-", "_")) for flag in flags}
            command(**arguments, **{f"{name_prefix}model": _model_flags(values, judge=bool(prefix))})

        decorated: Command = with_flags
        for flag, settings in reversed(flags.items()):
            decorated = click.option(f"--{prefix}{flag}", **settings)(decorated)
        return decorated

    return decorate


def _model_flags(values: dict[str, Any], judge: bool) -> ModelFlags:
    """Reads the flags of the agent's model or the judge's. Each depends on the other's.

    A judge without a server of its own is on the agent's. `beside` is the other model's server, or "" for the default
    one, and decides which of the two is sent OPENAI_API_KEY.
    """
    params = click.get_current_context().params
    other = "" if judge else "judge_"
    other_url = params.get(f"{other}base_url")
    # `train` has --model but no --base-url: the model that it trains is on no server, so it cannot judge.
    other_name = params.get(f"{other}model") if f"{other}base_url" in params else None
    name = values["model"]
    url = values["base-url"]
    given = bool(name or url)
    if judge and not url:
        name = name or other_name
        url = other_url
    beside = other_url or ("" if judge and other_name else None)
    options = given_flags(
        {"concurrency": values["concurrency"], "timeout": values["model-timeout"], "prices": values["prices"]}
    )
    options |= values["cap"] or {}
    options |= {"cache": not values["no-cache"], "judge": judge, "beside": beside}
    return ModelFlags(name, url, given, options)


def _cap(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    plain = re.sub(r"[\s_]|,(?=\d{3}\b)", "", text.lower())
    if money := re.fullmatch(rf"\${_NUMBER}|{_NUMBER}(?:usd|\$)", plain):
        return {"max_cost": float(money[1] or money[2])}
    if tokens := re.fullmatch(rf"(\d{{1,15}})|{_NUMBER}([km])", plain):
        scale = {"k": 1e3, "m": 1e6}.get(tokens[3], 1)
        return {"max_tokens_total": round(float(tokens[1] or tokens[2]) * scale)}
    raise click.BadParameter("write tokens, as in 500k or 2M, or money, as in 5usd.")


def _prices(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    if prices := re.fullmatch(rf"\s*{_NUMBER}\s*,\s*{_NUMBER}\s*", text):
        return float(prices[1]), float(prices[2])
    raise click.BadParameter("write the prices of a million tokens in and out, as in 0.25,2.")
