"""Fields that some servers refuse, and what to send instead."""

import json
import re
from typing import Any

_TOO_MANY = re.compile(r"too large|at most|less than|cannot be greater|exceed|valid range|maximum|<=")


def blamed(body: dict[str, Any], objection: str) -> str | None:
    """What in `body` to give up next, named for `fitted`."""
    for field in ("max_tokens", "max_completion_tokens"):
        if field in body and field in objection:
            if _TOO_MANY.search(objection):
                return f"limit {body[field]}"  # the model's own limit is lower, and holds without being asked for
            if field == "max_tokens":
                return field
    for field in ("temperature", "seed", "top_p"):
        if field in body and re.search(rf"\b{field}\b", objection):
            return field
    # Gateways seldom pass on why a schema was refused, so any other objection is worth one try without it.
    return json.dumps(body["response_format"]) if "response_format" in body else None


def fitted(request: dict[str, Any], refused: set[str]) -> dict[str, Any]:
    body = {field: value for field, value in request.items() if field not in refused}
    if "max_tokens" in request and "max_tokens" in refused:
        body["max_completion_tokens"] = request["max_tokens"]
    for field in ("max_tokens", "max_completion_tokens"):
        if f"limit {body.get(field)}" in refused:
            del body[field]
    if json.dumps(body.get("response_format")) in refused:
        del body["response_format"]
    return body
