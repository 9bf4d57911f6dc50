"""Chooses the model, its server and its API key, from flags or else from the usual environment variables."""

import os
from typing import Any

from weblica.llm.endpoint import OPENAI_URL, default_url, same_server
from weblica.llm.model import Model

MODEL_KEY = "WEBLICA_API_KEY"
JUDGE_KEY = "WEBLICA_JUDGE_API_KEY"


def configured_model(
    name: str | None = None,
    base_url: str | None = None,
    *,
    judge: bool = False,
    beside: str | None = None,
    **options: Any,
) -> Model | None:
    """The model that the arguments or the variables name, or None if there is none. `options` go to `Model`.

    A job with two models gives each the other's server as `beside` ("" for the default server), so that
    `OPENAI_API_KEY` goes to one of them only.
    """
    if not (name or base_url or any(map(_variable, ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL")))):
        return None
    url = base_url or default_url()
    servers = [url] if beside is None else [url, beside or default_url()]
    if judge:
        servers.reverse()
    if not name and (not _variable("OPENAI_BASE_URL") or same_server(url, default_url())):
        name = _variable("OPENAI_MODEL") if same_server(url, servers[0]) else None

    key, variable = _key(url, servers, JUDGE_KEY if judge else MODEL_KEY)
    options.setdefault("api_key", key)
    return Model(name or None, url, _key_variable=variable, **options)


def _key(url: str, servers: list[str], own_variable: str) -> tuple[str, str]:
    """The key for `url`, and the variable that holds it or should. `servers` are the job's, the main model's first."""
    if key := _variable(own_variable):
        return key, own_variable
    if _variable(MODEL_KEY) and same_server(url, servers[0]):
        return _variable(MODEL_KEY), MODEL_KEY
    uses_openai = any(same_server(server, OPENAI_URL) for server in servers)
    owner = _variable("OPENAI_BASE_URL") or (OPENAI_URL if uses_openai else servers[0])
    return (_variable("OPENAI_API_KEY"), "OPENAI_API_KEY") if same_server(url, owner) else ("", own_variable)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
