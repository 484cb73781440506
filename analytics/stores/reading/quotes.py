"""Tells whether a place in a CSV file is inside quotes, without parsing from the start.

Going backwards over runs of quotes: an even run changes nothing, an odd run at the start of a field
toggles the state, and after any other odd run the text is outside quotes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_FIRST_WINDOW_BYTES = 1 << 12
_LARGEST_WINDOW_BYTES = 1 << 20


class Quoting(NamedTuple):
    #: The bytes after which a field begins.
    field_starts: bytes
    #: Whether spaces may come before an opening quote.
    is_padded: bool = False


def find_open_quote(
    read: Callable[[int, int], bytes], start: int, end: int, quoting: Quoting, limit_bytes: int
) -> int | None:
    """Return the offset of the quote that is still open at `end`, if there is one.

    A record begins at `start` and a line at `end`. `read` gives the bytes between two offsets.
    No quoted field is longer than `limit_bytes`.
    """
    latest: int | None = None
    toggles, size, earliest = 0, _FIRST_WINDOW_BYTES, end
    while end > start and earliest - end <= limit_bytes:
        low = max(start, end - size)
        window = read(low, end)
        if low == start:
            low, window = low - 1, b"\n" + window
        # A run that the window's edge cuts is left to the next window.
        whole = window.lstrip(b'"')
        size = min(size * 4, _LARGEST_WINDOW_BYTES) if whole else size * 2
        end = low + len(window) - len(whole)
        if b'"' not in whole:
            continue
        values = np.frombuffer(whole + b"\n", np.uint8)
        edges = np.flatnonzero(np.diff(values == ord('"'))) + 1
        odd_runs = edges[::2][(edges[1::2] - edges[::2]) % 2 == 1]
        if not odd_runs.size:
            continue
        latest = end + int(odd_runs[-1]) if latest is None else latest
        earliest = end + int(odd_runs[0])
        before = odd_runs - 1
        while quoting.is_padded and (is_space := values[before] == ord(" ")).any():
            before -= is_space
        closing = np.flatnonzero(~np.isin(values[before], list(quoting.field_starts)))
        if closing.size:
            toggles += odd_runs.size - 1 - int(closing[-1])
            break
        toggles += odd_runs.size
    return latest if toggles % 2 else None
