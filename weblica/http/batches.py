"""Takes batches of GraphQL queries apart. A client groups its queries by timing, so the groups say nothing."""

import json
from dataclasses import replace
from typing import Any

from weblica.core.exchange import Request
from weblica.http.fields import MAX_PARSED_BYTES
from weblica.http.intent import graphql_role


def queries_in(request: Request) -> list[Request]:
    """A request for each operation that this one posts, singly or in a batch. None unless all are queries."""
    if request.method != "POST" or len(request.body) > MAX_PARSED_BYTES:
        return []
    content = parsed(request.body)
    operations = content if isinstance(content, list) else [content]
    if not all(isinstance(operation, dict) for operation in operations):
        return []
    queries = [replace(request, body=json.dumps(operation).encode()) for operation in operations]
    return queries if all(graphql_role(query) == "read" for query in queries) else []


def is_batch(request: Request) -> bool:
    return request.body.lstrip().startswith(b"[")


def batch_of_one(query: Request) -> Request:
    """The query as the rules know it that were learned from batches, where a field is named `json.*.variables.id`."""
    return replace(query, body=b"[%b]" % query.body)


def parsed(body: bytes) -> Any:
    """The JSON in a body, or None."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None
