r"""The one-to-one mapping between HBase's bytes and a column family's text.

Bytes that are UTF-8 become that text. Others are escaped as the HBase shell prints them, such as `\x00\xFFab`.
UTF-8 that could be mistaken for such an escaped form is escaped too.
"""

import re
from contextlib import suppress

import polars as pl

_ESCAPE = re.compile(rb"\\x([0-9A-F]{2})")
_PRINTED = [chr(byte) if 32 <= byte < 127 and chr(byte) != "\\" else rf"\x{byte:02X}" for byte in range(256)]


def to_text(raw: bytes) -> str:
    text = raw.decode(errors="replace")
    is_plain = text.encode() == raw and (b"\\x" not in raw or to_bytes(text) == raw)
    return text if is_plain else raw.decode("latin-1").translate(_PRINTED)


def to_bytes(text: str) -> bytes:
    raw = text.encode()
    unescaped = _ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()), raw)
    return unescaped if unescaped != raw and to_text(unescaped) == text else raw


def as_text(raw: pl.Series) -> pl.Series:
    """Apply `to_text` to a column, with no Python call for a value unless some value needs one."""
    if not raw.bin.contains(rb"\x").any():
        with suppress(pl.exceptions.PolarsError):
            return raw.cast(pl.String)
    # A row's key comes once for each of its cells.
    runs = raw.rle_id()
    firsts = raw.filter(runs.is_first_distinct()).to_list()
    return pl.Series(raw.name, list(map(to_text, firsts)), pl.String).gather(runs)


def as_bytes(text: pl.Series) -> pl.Series:
    """Apply `to_bytes` to a column."""
    if text.str.contains(r"\x", literal=True).any():
        return pl.Series(text.name, map(to_bytes, text), pl.Binary)
    return text.cast(pl.Binary)
