"""Answers GraphQL queries that come in other groups than the recorded ones, each from a recording of its own."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from weblica.cache.replay.matcher import Match, Matcher, NoMatch
from weblica.cache.replay.response import ReplayResponse
from weblica.core.exchange import Request
from weblica.http.batches import batch_of_one, is_batch, parsed, queries_in

_WHY = "its GraphQL queries were recorded in other batches"


class Regrouped(NamedTuple):
    """The answer to a whole request. `response` is its least exact part, which gives the headers and the caveat."""

    response: ReplayResponse
    body: bytes


def regrouped(request: Request, matcher: Matcher, ms: int) -> Regrouped | None:
    """None unless the request holds only queries, and each was recorded in the episode's state."""
    responses, results = [], []
    for query in queries_in(request):
        if not (found := _answer(query, matcher, ms)):
            return None
        responses.append(found[0])
        results.append(found[1])
    if not responses:
        return None
    for response in responses:
        response.remember_ids()
    worst = max(responses, key=_inexactness)
    match = replace(worst.match, wording=replace(worst.match.wording, why=worst.match.wording.why or _WHY))
    body = json.dumps(results if is_batch(request) else results[0]).encode()
    return Regrouped(replace(worst, request=request, match=match), body)


def _answer(query: Request, matcher: Matcher, ms: int) -> tuple[ReplayResponse, Any] | None:
    """One query's result: from a recording of it alone, or else from its place in a recorded batch."""
    with suppress(NoMatch):
        response, content = _read(query, matcher.find(query, ms)[0], matcher, ms)
        if isinstance(content, dict):
            return response, content
    with suppress(NoMatch):
        batched = matcher.cache.batched_queries(query.url.partition("?")[0])
        match = matcher.find(batch_of_one(query), ms, lambda key: [*batched.get(key, ())])[0]
        response, content = _read(query, match, matcher, ms)
        place, count = batched[match.entry.key][match.entry]
        if isinstance(content, list) and len(content) == count:
            return response, content[place]
    return None


def _read(query: Request, match: Match, matcher: Matcher, ms: int) -> tuple[ReplayResponse, Any]:
    exchange = match.entry.exchange
    if match.entry.changes_state or exchange.status != 200 or exchange.outcome != "complete":
        raise NoMatch("it is no sound answer to a query")
    response = ReplayResponse(query, ms, match, matcher)
    return response, parsed(response.fit_body(matcher.cache.body(exchange.body)))


def _inexactness(response: ReplayResponse) -> tuple[bool, ...]:
    caveat = response.caveat()
    return bool(response.match.cookies), bool(caveat and caveat["why"] == "approximate"), bool(caveat)
