"""Names the kind of a request, so that what an experiment shows about some requests can be said of their like.

Findings are stored under these names, which makes them a part of the format of rules.
"""

import hashlib
import re
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

from weblica.core.exchange import Request
from weblica.core.urls import origin_of
from weblica.http.fields import general_name, request_fields
from weblica.http.intent import is_token, names_operation
from weblica.http.spellings import to_bytes
from weblica.http.texts import is_marked

_LONGEST_WORD = 60
_NAMES_PROCEDURE = re.compile(r".*\.(sha256Hash|doc_id|documentId|queryId|next-action)")


def kind_of(request: Request) -> str:
    """The request with `*` for each id and search, as in `GET https://shop.example/item/* query.tab=reviews`.

    Words are kept, since `/api/cart` and `?view=cart` have nothing in common with their neighbours.
    """
    return _name(request, lambda field: True)


def operation_of(request: Request) -> str:
    """The kind of a write: its endpoint, its fields' names, and the values of those that say what to do."""
    return kind_of(request) if request.method == "GET" else _name(request, names_operation)


def names_procedure(field: str) -> bool:
    """Whether the field chooses what a shared endpoint runs, as the hash of a persisted query does."""
    return bool(_NAMES_PROCEDURE.fullmatch(field))


def template_of(url: str) -> str:
    """One name for the addresses that probably show one template: `/item/7?page=2` is `/item/*`."""
    parts = urlsplit(url)
    segments = [re.sub(r"\d+", "0", each) for each in f"{parts.path}/{parts.fragment}".split("/") if each]
    general = ["*" if place and "0" in each else each for place, each in enumerate(segments)]
    if len(segments) > 1:
        general[-1] = "*" + "".join(re.findall(r"\.[a-z]+$", segments[-1]))
    return "/" + "/".join(general)


def page_address(url: str) -> str:
    """The address without its fragment, unless that is a route of a single-page app."""
    address, _, fragment = url.partition("#")
    return url if fragment.startswith(("/", "!")) else address


def page_kind(url: str) -> str:
    """The page's template and the names in its query: `/item/7?page=2` is `/item/*?page`."""
    return f"{template_of(url)}?{'&'.join(sorted({name for name, _ in parse_qsl(urlsplit(url).query, True)}))}"


def _name(request: Request, has_value: Callable[[str], bool]) -> str:
    segments, fields = {}, set()
    for field, value in request_fields(request):
        if field.startswith("path."):
            segments[int(field[5:])] = "*" if _is_id(value) or is_marked(value) else value
        elif names_procedure(field) or (has_value(field) and field.endswith("query") and "{" in value):
            fields.add(f"{field}=#{hashlib.sha256(to_bytes(value)).hexdigest()[:8]}")
        elif not is_token(field):
            is_word = has_value(field) and len(value) <= _LONGEST_WORD and not _is_id(value) and not is_marked(value)
            fields.add(f"{general_name(field)}={value}" if is_word else general_name(field))
    path = "/".join(segments[place] for place in sorted(segments))
    name = " ".join([request.method, f"{origin_of(request.url)}/{path}", *sorted(fields)])
    return name.encode(errors="replace").decode()


def _is_id(value: str) -> bool:
    return bool(re.search(r"\d", re.sub("%..", "", value))) and not re.fullmatch(r"v\d+", value)
