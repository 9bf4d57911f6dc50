"""Judges by a name and by the look of a value whether it is a secret."""

import re
from functools import lru_cache

SHORTEST_TOKEN = 8
LONGEST_COMMON_WORD = 12

_PASSWORD = re.compile(
    r"(.* )?(\w*password|passwd|pass ?phrase|pass ?code|pass word|pwd|pw|t?otp)"
    r"( (confirm|confirmation|again|repeat|retype|new|old|current|hash))?|((user|login|new|old) ?)?pass"
)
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
_TIME = re.compile(r"\d{4}-\d\d-\d\d.{0,25}|[12]\d{9}(\d{3})?(\.\d+)?")


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[-80:]).lower()))


@lru_cache(maxsize=4096)
def names_password(name: str) -> bool:
    return bool(_PASSWORD.fullmatch(_words(name)))


@lru_cache(maxsize=4096)
def names_token(name: str) -> bool:
    """A paging token only says where a list goes on."""
    return bool(_TOKEN.fullmatch(_words(name))) and not _PAGING.search(_words(name))


def names_session(name: str) -> bool:
    """For cookies and stored values, which are named more freely than fields."""
    words = _words(name)
    return (
        bool(_SESSION.search(words) and not _ABOUT_SESSION.search(words)) or names_token(name) or names_password(name)
    )


def names_credential(name: str) -> bool:
    """For what the user gave, which is more often a secret than not."""
    return names_session(name) or bool(re.search(r"key|pass|access|code\b|\bpin\b", _words(name)))


def names_user(name: str) -> bool:
    return bool(re.search("user|name|login|mail|account|^u$", _words(name)))


def is_sent_token(name: str, value: str) -> bool:
    """`sid=1234` and `token=USDC` name content."""
    ambiguous = _words(name) in _AMBIGUOUS and (is_word(value) or len(value) < SHORTEST_TOKEN)
    return names_token(name) and could_be_token(value) and not ambiguous


def is_flag(value: str) -> bool:
    return not value or value.lower() in _FLAGS


def could_be_token(value: str) -> bool:
    """Not a flag, an address, a date, a template or a sentence."""
    return len(value) >= 4 and not is_flag(value) and not _NO_TOKEN.fullmatch(value) and not _TIME.fullmatch(value)


def is_word(value: str) -> bool:
    """Whether a site's own text or code could hold it by chance."""
    return len(value) < 6 or bool(re.fullmatch(r"[A-Z]?[a-z]{1,13}|[A-Z]{1,13}|\d{1,11}|[^\W\d_A-Za-z]{1,8}", value))


def is_label(value: str) -> bool:
    """A word or a few short ones, such as a site may also have in its text or its addresses."""
    return is_word(value) or bool(re.fullmatch(r"[A-Za-z_.:/@ -]{1,15}", value))


def is_unusual(value: str) -> bool:
    """Not a label or an identifier, such as a site's translations and settings give under any name."""
    plain = re.fullmatch(r"[A-Za-z_.:/@-]{1,15}|[A-Z]?[a-z]+([A-Z][a-z]+)*|[A-Za-z_-]+([.:/@]+[A-Za-z_-]+)+", value)
    return len(value) >= SHORTEST_TOKEN and value.isascii() and could_be_token(value) and not (plain or is_word(value))


def is_drawn(value: str) -> bool:
    """Surely drawn at random, whatever its name."""
    if len(value) < 16 or not could_be_token(value):
        return False
    changes = len(re.findall(r"(?=\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z])", re.sub("%..", "", value)))
    return changes >= 4 or bool(_UUID.fullmatch(value) or re.fullmatch(r"[0-9a-f]{24,}", value))
