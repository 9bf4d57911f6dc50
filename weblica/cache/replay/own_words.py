"""Maps the agent's own words, in a search or a field for free text, to the markers that were recorded in their place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from weblica.core.exchange import Request
from weblica.http.fields import Field, request_fields
from weblica.http.findings import Findings
from weblica.http.kinds import operation_of
from weblica.http.rules import endpoint
from weblica.http.texts import DERIVED, plain_query, query_markers

MOST_QUERIES = 64
"""How many spellings of recent searches are kept, since the links of a results page repeat them."""


@dataclass(frozen=True)
class Wording:
    """One way to read a request: the recorded value for some of its fields, and the texts to show for markers."""

    values: Mapping[Field, str] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)
    """The free text that this request sends."""
    queries: Mapping[str, str] = field(default_factory=dict)
    why: str = ""


AS_SENT = Wording()


class OwnWords:
    """The wordings of one episode's requests."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._queries: dict[str, str] = {}

    def wordings(self, request: Request, sent_before: Mapping[str, str]) -> Iterator[Wording]:
        """The request as it is, and then with markers. `sent_before` are the texts of the state's writes."""
        if not self._findings.texts and not self._findings.searches:
            yield AS_SENT
            return
        fields = request_fields(request)
        search = self._search(request, fields)
        yield AS_SENT
        if search.values:
            yield search
        typed = self._free_text(request, fields, sent_before)
        texts = {**sent_before, **typed.texts}
        tried: list[Mapping[Field, str]] = [{}, search.values]
        # A field may repeat a text, or hold a slug that the page made of it. One word can be both.
        for spellings in (), DERIVED, (str, quote):
            markers = {spell(text): spell(marker) for spell in spellings[::-1] for marker, text in texts.items()}
            values = {each: markers[each[1]] for each in fields if each[1] in markers} | dict(typed.values)
            if values not in tried:
                tried.append(values)
                yield Wording(values, typed.texts, why=typed.why or "it names text that an earlier write sent")
        markers = {text: marker for marker, text in self._queries.items()}
        if (values := {each: markers[each[1]] for each in fields if each[1] in markers}) not in tried:
            yield Wording(values, queries=dict(self._queries), why="it repeats a search in the agent's spelling")

    def _search(self, request: Request, fields: list[Field]) -> Wording:
        name = endpoint(request)
        for search in (search for search in self._findings.searches if search.endpoint == name):
            for query in (value for place, value in fields if place == search.field):
                recorded = plain_query(query, search.ignores)
                markers = query_markers(query, recorded)
                others = [pair for pair in self._queries.items() if pair[0] not in markers]
                self._queries = dict(others[-MOST_QUERIES:]) | markers
                if recorded in markers:
                    return Wording({(search.field, query): recorded}, queries=markers, why=search.evidence)
        return AS_SENT

    def _free_text(self, request: Request, fields: list[Field], sent_before: Mapping[str, str]) -> Wording:
        if not self._findings.texts or not request.body:
            return AS_SENT
        operation, given = operation_of(request), dict(fields)
        values, texts, why = {}, dict(sent_before), ""
        for free in self._findings.texts:
            text = free.text_in(given.get(free.field, "")) if free.operation == operation else None
            sent = free.field, given.get(free.field, "")
            if text and sent not in values and texts.setdefault(free.marker, text) == text:  # one text a marker
                values[sent] = free.before + free.marker + free.after
                why = free.evidence
        return Wording(values, texts, why=why)
