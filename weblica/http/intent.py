"""What a request's URL and fields say that it does: whether it only asks for something, or changes something.

The roles of replay and the write guard both start from these signs.
"""

import re
from functools import lru_cache
from itertools import permutations
from typing import Literal
from urllib.parse import parse_qsl, unquote, unquote_plus, urlsplit

from weblica.core.exchange import Request, header, media_type
from weblica.http.fields import Field, names_item, request_fields
from weblica.http.vocabulary import begins_with, ends_with, is_term, mentions, says, words_of

VERBS = ("signs_out", "acts", "may_act", "changes", "edits", "sends")
"""The concepts that name a change wherever they stand."""

_PROGRAM_ENDING = re.compile(r"\.(php\d?|aspx?|ashx|jspx?|cgi|cfm|do|action)$", re.IGNORECASE)
_FILE_ENDING = re.compile(r"\.[a-z][a-z\d]{0,5}$", re.IGNORECASE)
_ASSET_ENDING = re.compile(
    r"\.(m?js|css|map|wasm|png|jpe?g|gif|svg|webp|avif|ico|woff2?|[ot]tf|mp[34]|webm|ogg|pdf)$", re.IGNORECASE
)
_TOP_LEVEL = re.compile(r"(?:query|form|json)\.([^.]*)")
_GRAPHQL_FIELD = re.compile(r"(json|form|query)(\.\d+|\.payload)?\.query|body")
_GRAPHQL_START = re.compile(r"\{|(query|mutation|subscription|fragment)\b[^{]*\{")
_STORED_QUERY_FIELD = re.compile(r"(.*?)\.(extensions\.(persistedQuery\.sha256Hash|hash|id)|doc_id|documentId|queryId)")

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


def is_asset(url: str) -> bool:
    """Whether the URL ends as that of a script, a style sheet, a picture or the like."""
    return bool(_ASSET_ENDING.search(urlsplit(url).path))


def names_operation(field: str) -> bool:
    """Whether this field says what to do, as `action` does."""
    top = _TOP_LEVEL.fullmatch(field)
    return field == "json.0" or bool(top and is_term(top[1], "operation_fields"))


def is_viewing_field(name: str) -> bool:
    """Whether a field of this name only chooses what is shown, or tells where the visitor came from."""
    return name.startswith(("_", "utm_")) or is_term(name, "asking_fields", "viewing_fields")


def operations(request: Request) -> list[str]:
    """The values of the fields that name an operation."""
    return [value[:80] for name, value in request_fields(request) if names_operation(name)]


def names(request: Request) -> list[str]:
    """The names of what the request does: the last segment of its path that is no id, and then its operations."""
    segments = [] if request.method == "SEND" else _segments(request.url)
    named = [_PROGRAM_ENDING.sub("", segment) for segment in segments if not _is_id(segment)]
    return [named[-1] if named else "", *operations(request)]


def body_fields(request: Request) -> list[Field]:
    """The fields of a form or a JSON body, each under its outermost name."""
    fields = request_fields(request)
    return [(name.split(".")[1].rstrip("="), value) for name, value in fields if name.startswith(("form.", "json."))]


def names_change(request: Request) -> bool:
    """Whether the path or an operation has a verb that writes. `getOrder` has none, though `order` alone would count."""
    named = names(request)
    words = words_of(named[-1])
    is_getter = len(words) > 1 and is_term(words[0], "gets", "searches") and not {"or", "and"} & set(words)
    if is_getter and request.method in ("POST", "SEND"):
        return False
    return any(mentions(name, *VERBS, "writes") for name in named)


def says_act(text: str, *, has_object: bool = False) -> bool:
    """Whether these words order something that is done at once, with no form between.

    Several words are a title, such as "Remove wine stains", unless it is clear what they would act on.
    """
    if mentions(text, "belongings"):
        return says(text, "acts", "signs_out", others=3) or says(text, "may_act", others=2)
    return says(text, "acts", others=3 if has_object else 1) or says(text, "signs_out", "may_act", others=1)


def signs_out(url: str) -> bool:
    parts = [*_segments(url), *operations(Request("GET", url)), *(name for name, _ in _query(url))]
    return not is_asset(url) and not is_title(url) and any(says(_stem(part), "signs_out", others=1) for part in parts)


def names_object(url: str) -> bool:
    """Whether the address picks something out, by an id or by a field."""
    return any(map(_is_id, _segments(url))) or bool(_data_fields(url))


def is_title(url: str) -> bool:
    """Whether the address ends in the title of an article, as `/wiki/Delete_key` does."""
    segments = _segments(url)
    if len(segments) < 2 or _data_fields(url) or operations(Request("GET", url)):
        return False
    last = _stem(segments[-1])
    is_name = len(words_of(last)) > 1 or last[:1].isupper() or not last.isascii()
    is_order = _is_id(last) or is_term(last, "signs_out") or words_of(last)[-1:] == ("all",)
    return is_term(segments[-2], "articles") and is_name and not is_order


def shows_form(url: str) -> bool:
    """Whether the address ends as that of a form does, such as `/posts/7/edit`."""
    return any(says(_stem(name), "forms", "edits", "changes") for name in names(Request("GET", url)))


@lru_cache(maxsize=4096)
def gives_order(url: str, *, as_page: bool) -> bool:
    """Whether fetching this address changes something, as `/cart/add/7` and `?do=delete` do.

    A page such as `/posts/add` or `/posts/update/7` only shows a form, which a script has no use for.
    """
    if is_title(url):
        return False
    if is_asset(url):
        return _acts_on_file(url) or _query_gives_order(url, as_page)
    return signs_out(url) or _path_gives_order(url, as_page) or _query_gives_order(url, as_page)


def has_unknown_operation(url: str) -> bool:
    """Whether it asks for something to be done to an item, as `?post=7&action=trash` does, in a word that shows no read."""
    asked = [value for name, value in _query(url) if is_term(name, "operation_fields") and _is_command(name, value)]
    return names_object(url) and not all(
        mentions(value, "views", "gets", "searches", "shown", "forms") for value in asked
    )


def graphql_role(request: Request) -> Literal["read", "write"] | None:
    """Whether a GraphQL request is a query or a mutation. None if it is not GraphQL, or does not tell."""
    fields = request_fields(request)
    chosen = {value for name, value in fields if name.endswith(".operationName")}
    documents = [value for name, value in fields if _GRAPHQL_FIELD.fullmatch(name)]
    documents = [re.sub(r'"(?:[^"\\]|\\.)*"|#.*', "", document).strip() for document in documents]
    if is_persisted(request):
        is_read = chosen and all(map(_names_stored_query, chosen)) and not any(map(_mutations, documents))
        return "read" if is_read else None
    if not documents or not all(map(_GRAPHQL_START.match, documents)):
        return None
    mutations = [name for document in documents for name in _mutations(document)]
    only_others = len(documents) == 1 and chosen and all(mutations) and not chosen & set(mutations)
    return "write" if mutations and not only_others else "read"


def is_persisted(request: Request) -> bool:
    """Whether it calls a GraphQL operation by its hash or id, without its text."""
    given = {name for name, _ in request_fields(request)}
    calls = [found[1] for name in given if (found := _STORED_QUERY_FIELD.fullmatch(name))]
    return any(f"{call}.query" not in given for call in calls)


def _mutations(document: str) -> list[str]:
    return re.findall(r"(?:^|\})[\s,]*mutation\b\s*(\w*)", document)


def _names_stored_query(name: str) -> bool:
    """Whether a persisted operation is named as a read. It is sent without its text, so nothing else can tell."""
    if words_of(name)[-1:] == ("query",):
        return not begins_with(name, *VERBS)  # `DeleteSavedQuery` is a mutation
    reads = begins_with(name, "gets", "searches") or ends_with(name, "shown", "searches")
    return reads and not mentions(name, *VERBS) and "mutation" not in words_of(name)


def _path_gives_order(url: str, as_page: bool) -> bool:
    segments, data = _segments(url), _data_fields(url)
    if segments and _is_document(segments[-1]) and not names_object(url):
        return _acts_on_file(url)
    stems = [_stem(segment) for segment in segments]
    if any(says_act(stem, has_object=bool(data) or "-" not in stem) for stem in stems):  # titles have hyphens
        return True
    if any(is_term(one, "on_items") and _is_id(other) for one, other in permutations(stems[-2:], 2)):
        return True
    named = [place for place, stem in enumerate(stems) if not stem.isdecimal()]
    for place in named[-2:]:
        stem, before, after = stems[place], stems[:place], stems[place + 1 :]
        if says(stem, "changes", others=2 if data else 1):
            follows_id = bool(before) and _is_id(before[-1]) and is_term(stem, "changes")
            has_object = bool(after) and (bool(before) or _is_id(after[0]))  # `/buy/flats` is a part of a site
            if not as_page or data or follows_id or has_object or _is_id(stem):
                return True
        if says(stem, "edits", "sends") and (not as_page or len(data) > 1):
            return True
    return False


def _acts_on_file(url: str) -> bool:
    """Whether it is like `/files/delete/report.pdf`. A file's own name is no order, nor is `/api/remove/index.html`."""
    *folders, file = _segments(url)
    return bool(folders) and is_term(folders[-1], "acts") and not file.endswith((".html", ".htm"))


def _is_command(field: str, value: str) -> bool:
    """Whether an operation's value is an unknown verb. `gives_order` weighs the known ones."""
    return bool(words_of(value)) and not is_term(field, "loose_operation_fields") and not mentions(value, *VERBS)


def _query_gives_order(url: str, as_page: bool) -> bool:
    data = _data_fields(url)
    if any(says_act(name) or says(name, "changes", others=1) for name in data):
        return True
    for operation in operations(Request("GET", url)):
        if says_act(operation, has_object=True):
            return True
        if says(operation, "changes") and (not as_page or names_object(url)):
            return True
        if says(operation, "edits", "sends") and (not as_page or len(data) > 1):
            return True
    return False


def _segments(url: str) -> list[str]:
    return [unquote(segment) for segment in urlsplit(url).path.split("/") if segment]


def _query(url: str) -> list[tuple[str, str]]:
    return parse_qsl(urlsplit(url).query, keep_blank_values=True)


def _data_fields(url: str) -> set[str]:
    return {name for name, _ in _query(url) if not is_viewing_field(name) and not names_operation(f"query.{name}")}


def _stem(segment: str) -> str:
    return _FILE_ENDING.sub("", segment)


def _is_document(segment: str) -> bool:
    return bool(_FILE_ENDING.search(segment)) and not _PROGRAM_ENDING.search(segment)


def _is_id(segment: str) -> bool:
    return bool(re.search(r"\d", segment)) and not re.fullmatch(r"v\d+", segment)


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
