"""Says in plain words why a page did not load, and what to do about it."""

import re
from urllib.parse import urlsplit

from weblica.cache.guards.private_addresses import PRIVATE
from weblica.core.traffic import Refusal

_CAUSES = (
    (f"({PRIVATE})", "{}. Only --allow-private lifts that"),
    (
        r"upstream proxy.*\b407\b",
        "the proxy wants a user and password (407). Give --proxy http://USER:PASSWORD@HOST:PORT",
    ),
    (r"(upstream proxy[^\n]*[^.\n])", "{}. Check --proxy"),
    (r"certificate verify failed:? ?(.*)", "its certificate is not trusted ({}). If it is your own, give it with --ca"),
    (
        r"errno 111|errno 61|refused|connect call failed",
        "nothing answers there. Check the address, and that it is running",
    ),
    (r"name or service|name resolution|nodename nor|no address associated", "its name is unknown. Check the address"),
    (r"unreachable|timed out", "it cannot be reached. Check the address and your network, or give --proxy"),
    (r"does not speak tls|wrong version number", "it does not speak HTTPS. Try http://"),
    (r"ERR_UNSAFE_PORT", "browsers refuse that port. Serve the site on another"),
    (r"ERR_TOO_MANY_REDIRECTS", "it redirects in a circle. Check the address"),
)


def explain_refusal(refused: list[Refusal]) -> str | None:
    """Describes the first write that a guard held back, if there is one."""
    if not (write := next((request for request in refused if request["why"] in ("write", "repeat")), None)):
        return None
    what = "A message to" if write["method"] == "SEND" else write["method"]
    if write["why"] == "repeat":
        return f"{what} {write['url'][:200]} was not sent again, since it may change a live site."
    return f"{what} {write['url'][:200]} was not sent, since it may change a live site. Only --allow-writes lifts that."


def explain_failure(url: str, problem: str) -> str:
    """Turns the browser's or the proxy's error into a sentence with a remedy."""
    parts = urlsplit(url)
    tried = re.search(r"call failed \('[^']*', (\d+)", problem)
    if tried and int(tried[1]) != (parts.port or (443 if parts.scheme == "https" else 80)):
        return f"Cannot open {url}: the proxy on port {tried[1]} does not answer. Check --proxy."
    for pattern, cause in _CAUSES:
        if found := re.search(pattern, problem, re.IGNORECASE):
            return f"Cannot open {url}: {cause.format(*found.groups())}."
    return f"Cannot open {url}: {problem.rstrip('.')}."
