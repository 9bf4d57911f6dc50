"""The one place where HTTP's bytes become text: a response's body, and what a form sends."""

from w3lib.encoding import html_to_unicode, resolve_encoding

from weblica.core.exchange import Headers, header


def body_text(body: bytes, headers: Headers) -> str:
    """Decodes as a browser does: by a byte order mark, the header or a `<meta>`, or else by w3lib's guess."""
    return html_to_unicode(header(headers, "content-type"), body)[1]


def form_text(sent: bytes, charset: str) -> str:
    """Decodes a part of a request. Scripts send UTF-8, and a form sends its page's `charset`.

    Bytes that fit neither stay apart as escapes, so that two values never become one.
    """
    try:
        return sent.decode()
    except UnicodeDecodeError:
        return sent.decode(resolve_encoding(charset) or "utf-8", "backslashreplace")
