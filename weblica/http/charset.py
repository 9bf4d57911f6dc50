"""The one place where a response's body becomes text."""

from w3lib.encoding import html_to_unicode

from weblica.core.exchange import Headers, header


def body_text(body: bytes, headers: Headers) -> str:
    """Decodes as a browser does: by a byte order mark, the header, a `<meta>`, or else by the bytes themselves."""
    return html_to_unicode(header(headers, "content-type"), body)[1]
