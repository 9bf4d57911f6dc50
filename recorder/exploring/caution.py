"""Which links and buttons an explorer leaves alone. Leaving one costs a miss; taking one may cost the user's data."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from weblica.core.exchange import Request
from weblica.snapshots.roles import is_surely_read

_SIGN_OUT = re.compile(
    r"(?<![a-z])((log|sign)[\W_]?(me[\W_])?(out|off)(?![a-z])|end_?session|abmelden|d[ée]connexion|cerrar.sesi[oó]n)",
    re.IGNORECASE,
)
_DEED = (
    "add|approve|buy|cancel|checkout|clear|confirm|deactivate|del|delete|destroy|disable|discard|empty|follow|like|pay"
    "|publish|purchase|purge|remove|reset|restart|restore|revert|revoke|save|send|shutdown|submit|subscribe|trash"
    "|unfollow|unsubscribe|upvote|vote"
)
_DEED_LABEL = re.compile(rf"\W*({_DEED}|place order|mark (all|as))\b", re.IGNORECASE)
_DEED_NAME = re.compile(rf"({_DEED})([_-](to[_-])?(cart|basket|item|id|all))?", re.IGNORECASE)
_FORGERY_GUARD = re.compile(r"[cx]srf|nonce|sectok|sesskey", re.IGNORECASE)
_TITLE = re.compile(r"/[a-z\d]+(-[a-z\d]+){3,}(/|\.html?)?$", re.IGNORECASE)
_LARGE_FILE = re.compile(r"\.(zip|gz|tgz|bz2|xz|zst|7z|rar|tar|iso|dmg|exe|msi|deb|rpm|apk|whl|mp4|mkv|mov|avi)$")


def signs_out(url: str, label: str = "") -> bool:
    return bool(_SIGN_OUT.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{unquote(url)} {label}")))


def may_write(url: str, label: str = "") -> bool:
    """By its address, if it has one, or by what it says."""
    if _DEED_LABEL.match(label) and len(label.split()) <= 4:
        return True
    if not url:
        return False
    parts = urlsplit(url)
    names = [name for name, _ in parse_qsl(parts.query)]
    if any(map(_DEED_NAME.fullmatch, [*parts.path.split("/"), *names])) or any(map(_FORGERY_GUARD.search, names)):
        return True
    path = _TITLE.sub("/", parts.path)  # "how-to-add-a-plugin" is an article
    return not is_surely_read(Request("GET", parts._replace(path=path, fragment="").geturl()))


def is_large_file(url: str) -> bool:
    return bool(_LARGE_FILE.search(urlsplit(url).path.lower()))
