"""What shows, in a request's own fields, that it only asks for something, or that it hands something over."""

import re
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from weblica.core.exchange import Request, header, media_type
from weblica.http.fields import names_item, request_fields
from weblica.http.intent import (
    VERBS,
    body_fields,
    graphql_role,
    is_viewing_field,
    names,
    names_operation,
    operations,
)
from weblica.http.vocabulary import begins_with, ends_with, is_term, mentions, says, words_of

# These are names that frameworks and protocols have fixed, and no language's words.
_METHOD_HEADERS = ("x-http-method-override", "x-http-method", "x-method-override")
_METHOD_FIELD = re.compile(r"(query|form|json)\._(method|httpmethod)", re.IGNORECASE)
_FORGERY_TOKEN = re.compile(
    r".*([cx]srf|nonce|sectok|sesskey|sesc|form_?(key|hash|token)|(authenticity|security|verification)_?token).*|_token",
    re.IGNORECASE,
)
_LINK_TOKEN = re.compile(r"token|hash|tok", re.IGNORECASE)
_FORM_PLUMBING = re.compile(r"utf8|submit|commit|form_(build_)?id|x|y", re.IGNORECASE)
_GRAPHQL_PART = re.compile(r"query|variables|operationName|extensions|id|type|payload|doc_id|documentId|queryId|\d+")
_ORDER_OF_ITEMS = re.compile(r"json\.(sort|order)\.\d+=?")
"""A list of numbers, which is what a page sends when items were dragged into a new order."""
_SQL_WRITE = re.compile(
    r"(^|;)\s*(insert\s+into|delete\s+from|update\s+\S+\s+set|(drop|alter|create|truncate)\s+table)\s", re.IGNORECASE
)


def overrides_method(request: Request) -> bool:
    """Whether it asks to be taken for a method that writes."""
    asked = [header(request.headers, name) for name in _METHOD_HEADERS]
    asked += [value for name, value in request_fields(request) if _METHOD_FIELD.fullmatch(name)]
    return any(method.upper() not in ("", "GET", request.method) for method in asked)


def is_graphql_query(request: Request) -> bool:
    """Whether it is a GraphQL query and nothing more, unlike a request that stores a query."""
    if graphql_role(request) != "read" or mentions(names(request)[0], *VERBS, "keeps"):
        return False
    if fields := [name for name, _ in body_fields(request) if not _is_plumbing(name)]:
        return all(map(_GRAPHQL_PART.fullmatch, fields))
    return not request.body or media_type(request.headers) == "application/graphql"


def is_token(field: str) -> bool:
    """Whether this field is a CSRF token."""
    return bool(_FORGERY_TOKEN.fullmatch(field.partition(".")[2]))


def has_token(url: str, *, as_page: bool) -> bool:
    """Whether the URL has a CSRF token, which a site adds only to links that change something."""
    given = [name for name, _ in parse_qsl(urlsplit(url).query)]
    return any(_FORGERY_TOKEN.fullmatch(name) or (as_page and _LINK_TOKEN.fullmatch(name)) for name in given)


def has_secret(request: Request) -> bool:
    """Whether it sends a password, a card's details or a file."""
    filled = [name for name, value in request_fields(request) if value and not name.startswith(("path.", "header."))]
    is_upload = media_type(request.headers).startswith("multipart/") and any(n.endswith(".filename") for n in filled)
    return is_upload or any(ends_with(name.partition(".")[2], "secret_fields") for name in filled if name[-1] != "=")


def has_field(request: Request, *concepts: str) -> bool:
    """Whether its body gives a value to a field whose name mentions one of these concepts."""
    return any(value and mentions(name, *concepts) for name, value in body_fields(request))


def has_order_among_fields(request: Request) -> bool:
    """Whether a field's name is an order, as that of `save=1` is, or that of a form's submit button."""
    filled = [name for name, value in request_fields(request) if value not in ("", "0", "false")]
    outermost = {name.split(".")[1] for name in filled if name.startswith(("query.", "form.", "json."))}
    return any(says(name, "acts", "edits", "keeps", others=1) for name in outermost)


def has_act_as_value(url: str) -> bool:
    """Whether a value is an order, as in `?a=delete&id=7`, where no name marks the field as an operation."""
    pairs = parse_qsl(urlsplit(url).query)
    values = [value for name, value in pairs if not is_viewing_field(name) and value.islower()]
    return len(pairs) > 1 and any(is_term(value, "acts", "signs_out") for value in values)


def has_sql_write(request: Request) -> bool:
    return any(_SQL_WRITE.search(value) for _, value in request_fields(request))


def carries(request: Request, texts: list[str]) -> bool:
    """Whether it holds one of these texts, or its beginning, as it does while that is being typed."""
    sent = [value for name, value in request_fields(request) if not name.startswith(("header.", "path."))]
    values = [unquote_plus(value).casefold().strip() for value in sent if value.strip()]
    typed = [text.casefold().strip() for text in texts]
    last = unquote_plus(urlsplit(request.url).path.rstrip("/").rpartition("/")[2]).casefold()
    return last in typed or any(text in value or text.startswith(value) for text in typed for value in values)


def only_asks(request: Request) -> bool:
    """Whether a POST or a socket's message is a read by its own names and fields, whatever set it off."""
    signs = names_search, names_getter, names_channel, has_only_query_fields, is_paging_postback
    return any(sign(request) for sign in signs)


def is_paging_postback(request: Request) -> bool:
    """Whether it turns the page of an ASP.NET grid or sorts it, which is done by posting the whole form."""
    return dict(request_fields(request)).get("form.__EVENTARGUMENT", "").startswith(("Page$", "Sort$"))


def names_search(request: Request) -> bool:
    """Whether it is named as a search, as `/search` and `product-search` are. `/find-a-tutor` is as often a contact
    form.
    """
    searches = any(ends_with(name, "searches") and not is_term(name, "also_written") for name in names(request))
    return searches and not names_more_than_search(request)


def names_more_than_search(request: Request) -> bool:
    """Whether it also names a change, as `/search/save` does. `type=buy` only says what to look for."""
    kinds = {value for name, value in request_fields(request) if name.endswith(".type") and is_term(value, "changes")}
    return any(mentions(name, *VERBS, "keeps") for name in names(request) if name not in kinds)


def names_getter(request: Request) -> bool:
    """Whether it is named as a read, as `listProducts` is. `/list-your-property` counts only if it sends no data to
    keep.
    """
    name = names(request)[-1]
    if not (begins_with(name, "gets", "searches") or ends_with(name, "gets")) or mentions(name, "keeps"):
        return False
    if is_term(name, "also_written") or ends_with(name, "also_written"):
        return bool(_data(request)) and _only_chooses(request) and "read" not in words_of(name)
    if begins_with(name, "also_written") and not name.endswith("s"):  # `listItem` puts one up for sale
        return _only_chooses(request, or_items=True)
    is_function = "-" not in name and (len(words_of(name)) > 1 or bool(operations(request)))
    return is_function or _only_chooses(request, or_items=True)


def names_channel(request: Request) -> bool:
    """Whether a socket's message only asks to be told the news."""
    return request.method == "SEND" and any(is_term(operation, "listens") for operation in operations(request))


def has_only_query_fields(request: Request) -> bool:
    reorders = any(_ORDER_OF_ITEMS.fullmatch(name) and value.isdigit() for name, value in request_fields(request))
    if reorders or mentions(names(request)[0], "keeps"):
        return False
    return any(is_term(name, "asking_fields") for name in _data(request)) and _only_chooses(request)


def _only_chooses(request: Request, or_items: bool = False) -> bool:
    return all(is_viewing_field(name) or (or_items and names_item(f"json.{name}")) for name in _data(request))


def _data(request: Request) -> list[str]:
    """The names in its body, but for those that any form may have."""
    # A form's `columns[0][data]` counts as `columns`.
    fields = [(name.partition("[")[0], value) for name, value in body_fields(request) if not _is_plumbing(name)]
    unparsed = [name for name, _ in request_fields(request) if name == "body"]
    searching = {name for name, value in fields if names_operation(f"form.{name}") and says(value, "searches", "gets")}
    return [name for name, _ in fields if name not in searching] + unparsed


def _is_plumbing(name: str) -> bool:
    return name.startswith("__") or bool(_FORGERY_TOKEN.fullmatch(name) or _FORM_PLUMBING.fullmatch(name))
