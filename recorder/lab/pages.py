"""What a page offers, read from its HTML with no browser: links, forms, assets and words."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode, urljoin, urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode
from yarl import URL

_TEXT_TYPES = ("text", "search")
_BUTTON_TYPES = ("submit", "button", "image", "reset")
_ASSETS = "img[src], script[src], link[rel~=stylesheet][href], source[src], video[poster]"
SUBMIT = "[type=submit], button:not([type])"
_DESCRIBING = ("role", "action", "id", "class", "name", "placeholder", "aria-label")
_SEARCH = re.compile(r"search|filter|query|keyword|suche|recherche|busca|(^| )[qs]( |$)", re.IGNORECASE)
_MOST_WORDS = 300


@dataclass(frozen=True)
class Link:
    """An `<a>` that leads to a web address."""

    url: str
    name: str
    look: str
    """Its tag, id and classes, as the explorer's survey gives them."""


@dataclass(frozen=True)
class Form:
    """A form, and what it would send as it stands."""

    method: str
    action: str
    selector: str
    values: tuple[tuple[str, str], ...]
    names: frozenset[str]
    """The names of all its fields, whether they would be sent or not."""
    texts: tuple[str, ...]
    """The fields for one line of text."""
    choices: tuple[tuple[str, str], ...]
    """The options, radio buttons and checkboxes that are not chosen."""
    checkboxes: tuple[str, ...]
    hidden: Mapping[str, str]
    buttons: int
    """How many send it."""
    default_button: tuple[tuple[str, str], ...]
    """What the Enter key adds."""
    label: str
    """That of its first button."""
    is_search: bool
    """Whether its markup says so."""
    is_personal: bool
    """Whether it has a field for a password, an email address, a file or long text."""

    def address(self, name: str, value: str, *, by_enter: bool = False) -> str:
        """Where the form leads, if it is sent by GET with this value in one field."""
        values = [(each, value if each == name else old) for each, old in self.values]
        if name not in dict(values):
            values.append((name, value))
        query = urlencode([*values, *(self.default_button if by_enter else ())], safe="*")
        return f"{self.action.partition('?')[0]}?{query}"


@dataclass(frozen=True)
class Page:
    """A page's links, forms, assets and words."""

    url: str
    heading: str
    """Its title and first heading."""
    links: tuple[Link, ...]
    forms: tuple[Form, ...]
    assets: tuple[str, ...]
    words: tuple[str, ...]
    """The first words of its prose."""
    looks: frozenset[str]
    """Its kinds of element and its scripts. A page with none that is new will behave like those before it."""


def read_page(url: str, html: str) -> Page:
    tree = LexborHTMLParser(html)
    tree.strip_tags(["noscript"])
    base = next(_addresses(url, *(node.attributes["href"] for node in tree.css("base[href]"))), url)
    links = [
        Link(address, _name(node), f"a {_get(node, 'id')} {_get(node, 'class')}")
        for node in tree.css("a[href]")
        if not _get(node, "href").startswith("#")
        for address in _addresses(base, _get(node, "href"))
    ]
    sources = (_get(node, "src") or _get(node, "poster") or _get(node, "href") for node in tree.css(_ASSETS))
    prose = " ".join(node.text(separator=" ") for node in tree.css("p, h2, h3, td, li:not(nav *)"))
    return Page(
        url=url,
        heading=" ".join(_name(node) for node in (tree.css_first("title"), *tree.css("h1")[:3]) if node),
        links=tuple(dict.fromkeys(links)),
        forms=tuple(form for node in tree.css("form") for form in _form(node, url, base)),
        assets=tuple(dict.fromkeys(_addresses(base, *filter(None, sources)))),
        words=tuple(dict.fromkeys(re.findall(r"[^\W\d_]{4,}", prose.lower())))[:_MOST_WORDS],
        looks=frozenset(map(_look, tree.css("[class], [onclick], script, iframe, form, button, img[srcset]"))),
    )


def _get(node: LexborNode, name: str) -> str:
    return node.attrs.get(name) or ""


def _name(node: LexborNode) -> str:
    return " ".join((_get(node, "aria-label") or node.text().strip() or _get(node, "title")).split())[:120]


def _look(node: LexborNode) -> str:
    script = _get(node, "src") if node.tag == "script" else ""
    return re.sub(r"\d+", "0", f"{node.tag} {_get(node, 'class')} {script} {' '.join(node.attributes)}")


def _addresses(base: str, *references: str | None) -> Iterator[str]:
    """The web addresses among these, spelled as a browser asks for them."""
    for reference in references:
        with suppress(ValueError):
            parts = urlsplit(urljoin(base, (reference or "").strip()))
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                address = parts._replace(path=parts.path or "/", fragment="").geturl()
                yield address if re.fullmatch(r"[!#-;=?-~]+", address) else str(URL(address))


def _form(node: LexborNode, url: str, base: str) -> Iterator[Form]:
    """The form, unless it is sent to no web address."""
    values, choices, buttons, names = [], [], [], set()
    by_type: dict[str, dict[str, str]] = {}
    for field in node.css("input, select, textarea, button"):
        name, value = _get(field, "name"), _get(field, "value")
        kind = _get(field, "type").lower() or {"input": "text", "button": "submit"}.get(
            field.tag or "", field.tag or ""
        )
        if kind == "submit":
            buttons.append(((name, value),) if name else ())
        if not name or kind in _BUTTON_TYPES or "disabled" in field.attrs:
            continue
        names.add(name)
        by_type.setdefault(kind, {})[name] = value
        if kind == "select":
            options = field.css("option:not([disabled])")
            chosen = (field.css("option[selected]") or options)[:1]
            values += [(name, _option(option)) for option in chosen]
            choices += [(name, _option(option)) for option in options if _option(option) != _option(chosen[0])]
        elif kind in ("checkbox", "radio"):
            (values if "checked" in field.attrs else choices).append((name, value or "on"))
        else:
            values.append((name, field.text() if kind == "textarea" else value))
    written = _get(node, "action")
    about = [_get(each, name) for each in (node, *node.css("input:not([type=hidden])")) for name in _DESCRIBING]
    for action in _addresses(base if written else url, written):
        yield Form(
            method=_get(node, "method").upper() or "GET",
            action=action,
            selector=f'form[action="{written}"]' if written and not re.search(r'["\\\n]', written) else "form",
            values=tuple(values),
            names=frozenset(names),
            texts=tuple(name for kind in _TEXT_TYPES for name in by_type.get(kind, ())),
            choices=tuple(choices),
            checkboxes=tuple(by_type.get("checkbox", ())),
            hidden=by_type.get("hidden", {}),
            buttons=len(buttons),
            default_button=buttons[0] if buttons else (),
            label=_name(button) or _get(button, "value") if (button := node.css_first(SUBMIT)) else "",
            is_search="search" in by_type or bool(_SEARCH.search(" ".join(about))),
            is_personal=bool(by_type.keys() & {"password", "email", "file", "textarea", "tel"}),
        )


def _option(option: LexborNode) -> str:
    return _get(option, "value") if "value" in option.attrs else " ".join(option.text().split())
