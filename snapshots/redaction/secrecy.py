"""Judges by a name and by the look of a value whether it is a secret."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

from weblica.core.vocabulary import terms

SHORTEST_TOKEN = 8
LONGEST_COMMON_WORD = 12

_SHORTEST_COMPOUND_END = 7
_STROKED = str.maketrans("łđıø", "ldio")
_TOKEN = re.compile(
    r"(.* )?(\w*token|\w*secret|jwt|bearer|auth|authorization|credential|sid|\w*sess(ion)? ?id|[cx]srf|signature"
    r"|(api|access|private|secret|auth|session|license|app|subscription|signing|encryption|master|client) ?key"
    r"|(auth|authorization|recovery|backup) code|code verifier|saml response)s?"
)
_PAGING = re.compile(r"page|paging|pagination|next|prev|cursor|continu|\bsync|delta|scroll|after|before|resum")
_SESSION = re.compile(r"sess|sid\b|auth(?!or\b)|token|jwt|login|remember|[cx]srf|secret|identity|credential")
_ABOUT_SESSION = re.compile(r"\b(user|username|name|email|at|time|expires|expiry|type|method|provider|status|url)$")
_AMBIGUOUS = ("token", "tokens", "sid", "auth", "signature", "credential", "credentials")
_FLAGS = frozenset(
    "0 1 true false on off yes no null none undefined deleted expired anonymous guest include omit".split()  # noqa: SIM905
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_NO_TOKEN = re.compile(
    r"\.{0,2}/[a-z0-9/._-]*(\?.*)?|(https?|wss?|data):.*|[\w.+-]++@[\w-]++\.[a-z.]+|.*(\s|\$\{|\{\{).*|.*\.\.\.|\W*",
    re.DOTALL,
)
_FILE_NAME = re.compile(r"\.[a-z][a-z0-9]{1,4}$")
_TIME = re.compile(r"\d{4}-\d\d-\d\d.{0,25}|[12]\d{9}(\d{3})?(\.\d+)?")


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    """A name as plain lower-case words: `mot de passe` for `motDePasse`, and `contrasena` for `Contraseña`."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", name[-80:]) if unicodedata.category(c)[0] != "M")
    spaced = re.sub(r"(?<=[a-zа-я])(?=[A-ZА-Я])", " ", letters)
    return " ".join(re.findall(r"[^\W\d_]+", spaced.casefold().translate(_STROKED)))


def _any_of(words: Iterable[str]) -> str:
    return "(" + "|".join(word.replace(" ", " ?") for word in sorted(words)) + ")"


def _vocabulary(concept: str) -> set[str]:
    return {_words(term) for term in terms("secrets", concept)}


def _ending_in(words: set[str]) -> str:
    """A pattern for names that end in one of the words.

    A long word also ends compounds, as in `Benutzerpasswort`. A short one does so only by chance, as in `resenha`.
    """
    compounding = {word for word in words if len(word) >= _SHORTEST_COMPOUND_END or not word.isascii()}
    return f"((.* )?{_any_of(words)}|.*{_any_of(compounding)})"


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    password, doubtful = _vocabulary("password"), _vocabulary("doubtful_password")
    qualifier = _any_of(_vocabulary("qualifier"))
    qualified = f"({qualifier} ?)+{_any_of(password | doubtful)}|{_any_of(password | doubtful)} ?{qualifier}"
    links = _vocabulary("personal_link") | {word for word in password - doubtful if len(word) > 4}
    sources = {
        "password": f"({_ending_in(password - doubtful)}|{qualified}|pass)( ?{qualifier})*",
        "doubtful": f"(.* )?{_any_of(doubtful & password)}|{_any_of(doubtful)}",
        "token": _ending_in(_vocabulary("token")),
        "user": f".*{_any_of(_vocabulary('user'))}.*|u",
        "link": f"(.* )?{_any_of(links)}( .*)?|.*{_any_of(word for word in links if not word.isascii())}.*",
    }
    return {concept: re.compile(source) for concept, source in sources.items()}


@lru_cache(maxsize=16384)
def _names(concept: str, name: str) -> bool:
    return bool(_patterns()[concept].fullmatch(_words(name)))


def names_password(name: str) -> bool:
    return _names("password", name)


def may_name_password(name: str) -> bool:
    """Whether the name is ambiguous: `parola` is a password in Turkish, and a word to look up in Italian."""
    return _names("doubtful", name)


@lru_cache(maxsize=4096)
def names_token(name: str) -> bool:
    """Whether the name is that of a secret token. A paging token is not: it only says where a list goes on."""
    return bool(_TOKEN.fullmatch(_words(name)) or _names("token", name)) and not _PAGING.search(_words(name))


def names_personal_link(segment: str) -> bool:
    """Whether a path with this segment, such as `reset-password`, is for one person. An article's title is longer."""
    return _words(segment).count(" ") < 4 and _names("link", segment)


def names_session(name: str) -> bool:
    """Whether a cookie or a stored value of this name is a secret. They are named more freely than fields."""
    words = _words(name)
    return (
        bool(_SESSION.search(words) and not _ABOUT_SESSION.search(words)) or names_token(name) or names_password(name)
    )


def names_credential(name: str) -> bool:
    """The loosest test of a name, for what the user gave, which is more often a secret than not."""
    return names_session(name) or bool(re.search(r"key|pass|access|code\b|\bpin\b", _words(name)))


def names_user(name: str) -> bool:
    return _names("user", name)


def is_sent_token(name: str, value: str) -> bool:
    """Whether a request's field carries a token. `sid=1234` and `token=USDC` only name content."""
    ambiguous = _words(name) in _AMBIGUOUS and (is_word(value) or len(value) < SHORTEST_TOKEN)
    return names_token(name) and could_be_token(value) and not ambiguous


def is_flag(value: str) -> bool:
    return not value or value.lower() in _FLAGS


def could_be_token(value: str) -> bool:
    """Whether the value is not a flag, an address, a date, a template or a sentence."""
    return len(value) >= 4 and not is_flag(value) and not _NO_TOKEN.fullmatch(value) and not _TIME.fullmatch(value)


def is_word(value: str) -> bool:
    """Whether a site's own text or code could hold it by chance."""
    return len(value) < 6 or bool(re.fullmatch(r"[A-Z]?[a-z]{1,13}|[A-Z]{1,13}|\d{1,11}|[^\W\d_A-Za-z]{1,8}", value))


def is_label(value: str) -> bool:
    """Whether the value is a word or a few short ones, such as a site may also have in its text or addresses."""
    return is_word(value) or bool(re.fullmatch(r"[A-Za-z_.:/@ -]{1,15}", value))


def is_unusual(value: str) -> bool:
    """Whether the value is not a label or an identifier, such as translations and settings have under any name."""
    plain = re.fullmatch(r"[A-Za-z_.:/@-]{1,15}|[A-Z]?[a-z]+([A-Z][a-z]+)*|[A-Za-z_-]+([.:/@]+[A-Za-z_-]+)+", value)
    return len(value) >= SHORTEST_TOKEN and value.isascii() and could_be_token(value) and not (plain or is_word(value))


def is_drawn(value: str) -> bool:
    """Whether the value was surely drawn at random, whatever its name."""
    if len(value) < 16 or not could_be_token(value):
        return False
    return _changes(value) >= 4 or bool(_UUID.fullmatch(value) or re.fullmatch(r"[0-9a-f]{24,}", value))


def is_link_token(value: str) -> bool:
    """A looser `is_drawn`, for the token of a personal link. An order's number is short, and in one case."""
    is_mixed = value not in (value.lower(), value.upper())
    is_code = len(value) >= (SHORTEST_TOKEN if is_mixed else 12) and value.isalnum() and _changes(value) >= 3
    return (is_drawn(value) or is_code) and not value.startswith("0x") and not _FILE_NAME.search(value)


def is_plain_path(value: str) -> bool:
    """Whether the value is a path with words and no token in it. Base64 may begin with a slash too."""
    parts = re.split(r"[/?&=]", value)
    words = [part for part in parts if re.fullmatch(r"[a-z]{3,}", part)]
    return value.startswith("/") and len(words) > 1 and not any(map(is_link_token, parts))


def _changes(value: str) -> int:
    """How often the value switches between digits and letters, or between cases, which words seldom do."""
    return len(re.findall(r"(?=\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z])", re.sub("%..", "", value)))
