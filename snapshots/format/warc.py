"""Writes exchanges as WARC records, with the CDXJ lines that other tools find them by."""

import base64
import json
import re
import uuid
from datetime import datetime
from http.client import responses
from io import BytesIO
from typing import IO, Any
from urllib.parse import quote, urlsplit

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter
from zlib_ng import zlib_ng

from weblica.core.exchange import Exchange, Headers, header, media_type, without

WARC_NAME = "data.warc.gz"
_LARGE = 16 << 20  # such bodies are mostly media, which compression only slows down
_COMPRESSED = re.compile(r"image/(jpeg|png|gif|webp|avif)|video/.+|audio/(mpeg|mp4|ogg|webm)|font/woff2?")


class _Latin1Headers(StatusAndHeaders):  # type: ignore[misc]
    """warcio would percent-encode header values that are not ASCII."""

    def to_ascii_bytes(self, filter_func: Any = None) -> bytes:
        return str(self.to_str(filter_func)).encode("latin-1") + b"\r\n"


class WarcWriter:
    """Writes a WARC. A response whose body has been stored already becomes a revisit record."""

    def __init__(self, file: IO[bytes], gzipped: bool = True) -> None:
        self._file = file
        self._gzipped = gzipped
        self._builder = WARCWriter(BytesIO(), warc_version="1.1")
        self._first: dict[str, tuple[str, str]] = {}
        self.offsets: dict[str, int] = {}
        self.cdxj: list[str] = []
        self._write(self._builder.create_warcinfo_record(WARC_NAME, {"software": "Weblica"}))

    def add(self, exchange: Exchange, body: IO[bytes], when: datetime) -> None:
        digest, size = exchange.body.digest, exchange.body.size
        url = quote(exchange.request.url, safe="%/:?#[]@!$&'()*+,;=|{}^`\\")
        date = when.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        fields = {"WARC-Date": date, "WARC-Record-ID": f"<urn:uuid:{uuid.uuid4()}>"}
        if exchange.outcome != "complete":
            fields["WARC-Truncated"] = "disconnect"
        headers = exchange.headers
        if exchange.request.method != "HEAD":
            headers = (*without(headers, "content-length"), ("Content-Length", str(size)))
        head = _Latin1Headers(f"{exchange.status} {responses.get(exchange.status, 'Unknown')}", headers, "HTTP/1.1")
        label = "sha256:" + base64.b32encode(bytes.fromhex(digest)).decode()
        offset = self._file.tell()
        repeated = size > 0 and digest in self._first
        if repeated:
            record = self._builder.create_revisit_record(url, label, *self._first[digest], head, fields)
        else:
            fields["WARC-Payload-Digest"] = label
            record = self._builder.create_warc_record(url, "response", body, size, "", fields, None, head)
            self._first[digest], self.offsets[digest] = (url, date), offset
        self._write(record, size > _LARGE or bool(_COMPRESSED.fullmatch(media_type(headers))))
        if exchange.outcome in ("complete", "cut"):
            mime = "warc/revisit" if repeated else media_type(exchange.headers)
            self._add_cdxj(exchange, url, when, {"mime": mime, "digest": label, "offset": offset})
        self._add_request(exchange, url, {"WARC-Date": date, "WARC-Concurrent-To": fields["WARC-Record-ID"]})

    def _add_request(self, exchange: Exchange, url: str, fields: dict[str, str]) -> None:
        request, parts = exchange.request, urlsplit(url)
        host: Headers = () if header(request.headers, "host") else (("Host", parts.netloc),)
        target = parts._replace(scheme="", netloc="").geturl()
        head = _Latin1Headers(f"{request.method} {target} HTTP/1.1", host + request.headers)
        size = len(request.body)
        record = self._builder.create_warc_record(url, "request", BytesIO(request.body), size, "", fields, None, head)
        self._write(record, size > _LARGE)

    def _write(self, record: Any, uncompressed: bool = False) -> None:
        target = _GzipMember(self._file, 0 if uncompressed else 5) if self._gzipped else self._file
        WARCWriter(target, gzip=False, warc_version="1.1").write_record(record)
        if self._gzipped:
            target.close()

    def _add_cdxj(self, exchange: Exchange, url: str, when: datetime, line: dict[str, Any]) -> None:
        method = exchange.request.method
        length = self._file.tell() - line["offset"]
        line |= {"url": url, "status": exchange.status, "length": length, "filename": WARC_NAME}
        if method != "GET":
            line["method"] = method
        self.cdxj.append(f"{_surt(url, method)} {when:%Y%m%d%H%M%S} {json.dumps(line)}\n")


def _surt(url: str, method: str) -> str:
    """The key by which CDXJ sorts a request, such as `com,example)/path?a=1&b=2`."""
    parts = urlsplit(url.lower())
    host = ",".join(reversed((parts.hostname or "").removeprefix("www.").split(".")))
    port = f":{parts.port}" if parts.port else ""
    method_pair = "" if method == "GET" else f"__wb_method={method.lower()}"
    query = "&".join(sorted(filter(None, [*parts.query.split("&"), method_pair])))
    return f"{host}{port}){parts.path.rstrip('/') or '/'}{'?' if query else ''}{query}"


class _GzipMember:
    """Compresses one record, with zlib-ng and at a chosen level, which warcio's own gzip does not offer."""

    def __init__(self, file: IO[bytes], level: int) -> None:
        self._file = file
        self._compressor = zlib_ng.compressobj(level, wbits=31)

    def write(self, data: bytes) -> None:
        if packed := self._compressor.compress(data):
            self._file.write(packed)

    def flush(self) -> None:
        """warcio calls this after each record. It would only pad a member that is about to be closed."""

    def close(self) -> None:
        self._file.write(self._compressor.flush())
