"""Undoes a response's Content-Encoding, and notices a body that is cut short."""

import zlib

_GZIP_START = b"\x1f\x8b"


def decompress(body: bytes, encoding: str, max_bytes: int) -> bytes:
    """Return at most one byte more than `max_bytes`. Raise ValueError for a body that is not whole."""
    encoding = encoding.strip().lower()
    if body and encoding in ("br", "zstd"):
        raise ValueError(f"the body is compressed as {encoding}, which was not asked for")
    if not body or encoding not in ("gzip", "x-gzip", "deflate"):
        return body
    # Some servers leave out deflate's header.
    window = 31 if encoding != "deflate" else 15 if body[0] & 0xF == 8 else -15
    whole = bytearray()
    while True:
        member = zlib.decompressobj(window)
        try:
            whole += member.decompress(body, max_bytes + 1 - len(whole))
        except zlib.error as error:
            raise ValueError(f"the {encoding} body is damaged: {error}") from None
        if len(whole) > max_bytes:
            return bytes(whole)
        if not member.eof:
            raise ValueError(f"the {encoding} body is cut short")
        body = member.unused_data
        if not body.startswith(_GZIP_START):
            return bytes(whole)
