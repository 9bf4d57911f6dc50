"""What a server's error response means, when to try again, and which field of the request to give up."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from weblica.http.retry_after import retry_after
from weblica.llm.endpoint import HIDDEN, Endpoint
from weblica.llm.errors import CallFailed, CannotSee, ModelUnusable

_SHOWN_CHARACTERS = 300
_NO_QUOTA = re.compile(r"insufficient.(quota|credit|balance|funds)|credit balance|billing.hard.limit")
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api.key.(not.valid|invalid)|valid api key")
_NO_MODEL = re.compile(r"model_not_found|(invalid|unknown|not a valid).model|model\b.{0,100}(not found|not exist)")
_NO_IMAGES = re.compile(r"image.{0,40}(not|only) supported|not support.{0,20}(image|vision)|not a multimodal model")
_TOO_LONG = re.compile(r"context.(length|size|window)|exceed_context|(prompt|input) is too long|maximum model length")
_OVER_THE_RATE = re.compile(r"request too large for")
_FILTERED = re.compile(r"content.(filter|policy)|moderation|flagged")
_BAD_GRAMMAR = re.compile(r"response_format|json.schema|grammar")
_TOO_MANY = re.compile(r"too large|at most|less than|cannot be greater|exceed|valid range|maximum|<=")


class TransientError(CallFailed):
    """A failure that may pass. `wait` is how long the server asked to be left alone."""

    wait: float | None = None


class RequestRejected(CallFailed):
    """The server objects to something in the request. `text` is its objection."""


def error_for_status(status: int, body: Any, headers: Mapping[str, str], endpoint: Endpoint) -> Exception:
    """The exception for an error response. Its class says whether to stop the job, lose the call or try again."""
    # Only the start is read, since a server may go on to quote the request, and with it the text of a page.
    codes = [body.get(name) for name in ("code", "type", "param")] if isinstance(body, dict) else []
    whole = f"{endpoint.hide(str(body))[: 2 * _SHOWN_CHARACTERS]} {endpoint.hide(str(codes))}".lower()
    answered = f"The model server at {endpoint.shown} answered {status}{_quotation(body, endpoint)}."
    if status == 402 or _NO_QUOTA.search(whole):
        return ModelUnusable(f"{answered} The account's quota is used up: add credit, or use another key.")
    if status < 500 and status != 429 and _FILTERED.search(whole):
        return CallFailed(f"{answered} It refused this content. Reword the request or try another model.", "refusal")
    if status < 500 and status not in (401, 429) and _NO_MODEL.search(whole):
        return ModelUnusable(f"{answered} Check the model's name.")
    if status in (401, 403) or _BAD_KEY.search(whole):
        if endpoint.authorization:
            return ModelUnusable(f"{answered} It does not accept the API key: check {endpoint.key_variable}.")
        return ModelUnusable(f"{answered} No API key was sent: set {endpoint.key_variable}.")
    if status < 400 or status in (404, 405):
        return ModelUnusable(f"{answered} Check the model's name and the base URL, which usually ends in /v1.")
    if _NO_IMAGES.search(whole):
        return CannotSee(f"{answered} Use a model that can see images.")
    if _OVER_THE_RATE.search(whole):  # it comes as a 429, but no wait would help
        return CallFailed(f"{answered} It alone is over the account's rate limit: have that raised.", "too_long")
    if status == 413 or (status != 429 and _TOO_LONG.search(whole)):
        return CallFailed(f"{answered} The request is too long: use a model with a longer context.", "too_long")
    if (status < 500 and status not in (408, 409, 429)) or (status in (500, 501) and _BAD_GRAMMAR.search(whole)):
        return RequestRejected(f"{answered} Check that the model can take such a request.", "rejected", whole)
    if status == 429:
        transient = TransientError(f"{answered} It is rate limited: lower the concurrency, or try later.", "busy")
    else:
        transient = TransientError(f"{answered} Check the server, or try later.", "server")
    transient.wait = retry_after(headers, datetime.now(UTC))
    return transient


def _quotation(body: Any, endpoint: Endpoint) -> str:
    if isinstance(body, dict):
        body = body.get("message") or body.get("detail") or body
    text = endpoint.hide(str(body or ""))
    if text.lstrip().startswith("<"):
        return ""
    # Providers quote the ends of a wrong key around a row of stars.
    words = [HIDDEN if "***" in word else word for word in text.split()]
    return f" ({' '.join(words)[:_SHOWN_CHARACTERS].rstrip('.')})" if words else ""


def rejected_field(body: dict[str, Any], objection: str) -> str | None:
    """What in `body` to give up after the server's objection, as an entry of `without_fields`'s `refused`."""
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


def without_fields(request: dict[str, Any], refused: set[str]) -> dict[str, Any]:
    """The request without what the server has refused. A refused `max_tokens` is sent as `max_completion_tokens`."""
    body = {field: value for field, value in request.items() if field not in refused}
    if "max_tokens" in request and "max_tokens" in refused:
        body["max_completion_tokens"] = request["max_tokens"]
    for field in ("max_tokens", "max_completion_tokens"):
        if f"limit {body.get(field)}" in refused:
            del body[field]
    if json.dumps(body.get("response_format")) in refused:
        del body["response_format"]
    return body
