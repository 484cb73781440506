"""A response, and the views of it that discoverers and extractors share."""

import codecs
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from analytics.jobs.crawl.urls import resolve

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

REDIRECTS = frozenset({301, 302, 303, 307, 308})
_HTML = ("text/html", "application/xhtml+xml")
# Python's own codecs, which no browser has, and which can give text that is not Unicode.
_NOT_CHARSETS = ("utf-7", "unicode-escape", "raw-unicode-escape", "punycode")
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(slots=True)
class Page:
    url: str
    #: None where there was no response.
    status: int | None = None
    #: A line of `Name: value` for each.
    headers: str = ""
    #: Decompressed. None where `error` says why there is none.
    body: bytes | None = None
    error: str | None = None
    #: Seconds since 1970.
    fetched_at: float | None = None
    _dom: "LexborHTMLParser | None" = field(default=None, repr=False, compare=False)

    def header(self, name: str) -> str:
        """Return the first value of a header, or nothing."""
        match = _header_line(name).search(f"\n{self.headers}")
        return match[1].strip() if match else ""

    @property
    def content_type(self) -> str:
        return _parse_content_type(self.header("content-type"))[0]

    @property
    def redirect(self) -> str | None:
        location = self.status in REDIRECTS and self.header("location")
        return resolve(self.url, location) if location else None

    @property
    def text(self) -> str:
        """The body, decoded as its headers say, or else as UTF-8."""
        charset = _parse_content_type(self.header("content-type"))[1]
        return (self.body or b"").decode(charset or "utf-8", "replace").removeprefix("\ufeff")

    @property
    def dom(self) -> "LexborHTMLParser | None":
        """The document, parsed once, or None where the page is not HTML."""
        if self._dom is None and self.body:
            kind, charset = _parse_content_type(self.header("content-type"))
            if kind in _HTML or (not kind and self.body.lstrip()[:1] == b"<"):
                from selectolax.lexbor import LexborHTMLParser

                is_declared = charset and not self.body.startswith(_BOMS)
                try:
                    self._dom = LexborHTMLParser(self.text if is_declared else self.body, encoding=True)
                except UnicodeError:
                    self._dom = LexborHTMLParser(self.text)
        return self._dom


@lru_cache(maxsize=256)
def _header_line(name: str) -> re.Pattern[str]:
    return re.compile(f"\n(?i:{re.escape(name)}):(.*)")


@lru_cache(maxsize=256)
def _parse_content_type(value: str) -> tuple[str, str | None]:
    """Return the media type, and the charset if Python can decode it."""
    kind, _, parameters = value.lower().partition(";")
    label = parameters.partition("charset=")[2].partition(";")[0].strip(" \"'")
    try:
        b"a\xff".decode(label, "replace")
        charset = codecs.lookup(label).name
    except (LookupError, ValueError):
        return kind.strip(), None
    if charset in _NOT_CHARSETS:
        return kind.strip(), None
    # Browsers read both labels as Windows-1252, and pages rely on that.
    return kind.strip(), "cp1252" if charset in ("ascii", "iso8859-1") else charset
