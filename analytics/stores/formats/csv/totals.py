"""Finds the rows of a CSV file that hold totals of its other rows, and so would count twice."""

import io
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile

from analytics.stores.filesystems.manifest import TOTALS_BYTES
from analytics.stores.filesystems.streams import HEAD_BYTES
from analytics.stores.formats.csv.dialect import (
    CsvDialect,
    Row,
    first_rows,
    is_number,
    lines_of,
)
from analytics.stores.formats.csv.non_data import AS_DATA
from analytics.stores.formats.csv.own_output import is_own_output
from analytics.stores.formats.reader import Piece
from analytics.stores.formats.text.blocks import NonData, TextBlock
from analytics.stores.formats.text.records import Opened

_TOTAL = re.compile(r"(?:grand |sub-? ?)?totals?\s*(?:[:(-].*)?", re.IGNORECASE)
#: A label such as `Total sales` or `North total`, which may also be a name. Only its row's numbers can tell.
_WITH_TOTAL = re.compile(r"(?:.*\W)?(?:sub-?)?totals?(?:\W.*)?", re.IGNORECASE)
_SUBTOTAL = re.compile(r"sub-? ?totals?:?", re.IGNORECASE)
#: So many rows with such a label are compared with the rows above them.
_CHECKED_ROWS = 5


def find_totals(block: TextBlock, piece: Piece, opened: Opened) -> tuple[NonData, ...]:
    found = {
        one.line_index: one for one in (*_subtotals(block, opened), *_closing_totals(block, piece, opened))
    }
    return tuple(found[index] for index in sorted(found)) if found and not is_own_output(block.file) else ()


def _subtotals(block: TextBlock, opened: Opened) -> Iterator[NonData]:
    """Yield every row that is labelled as a total, in a file whose first such rows hold sums."""
    if _begins_with_sums(opened.head, block.layout):
        for index, label, line in _labelled(block.data, block.layout):
            reason = f'the row holds totals ("{label}"), which would count twice ({AS_DATA})'
            yield NonData(index, reason, line.decode(errors="replace").rstrip())


def _labelled(data: bytes, dialect: CsvDialect) -> Iterator[tuple[int, str, bytes]]:
    """Yield the index, the label and the text of each line that has numbers, and `total` in its label."""
    lowered, index, end = data.lower(), 0, 0
    while (at := lowered.find(b"total", end)) >= 0:
        index += data.count(b"\n", end, at)
        start, end = (
            data.rfind(b"\n", 0, at) + 1,
            found if (found := data.find(b"\n", at)) >= 0 else len(data),
        )
        for row in _parsed([data[start:end]], dialect).values():
            first, *others = (row.cells[position].strip() for position in row.filled)
            label = first if _WITH_TOTAL.fullmatch(first) else next(filter(_SUBTOTAL.fullmatch, others), None)
            if label and len(row.cells) == len(dialect.cells) and any(map(is_number, others)):
                yield index, label, data[start:end]


def _begins_with_sums(head: bytes, dialect: CsvDialect) -> bool:
    # Where many lines speak of totals and none is labelled so, the first of them are enough to look at.
    mentions = [one.end() for one in islice(re.finditer(rb"total.*", head.lower()), 4 * _CHECKED_ROWS)]
    head, start = head[: max(mentions, default=0)], 0
    for index, _, _ in islice(_labelled(head, dialect), _CHECKED_ROWS):
        *above, total = _parsed(head.split(b"\n")[start : index + 1], dialect).values()
        start = index + 1
        if any(own and math.isclose(own, summed) for own, summed in _beside_sums(total, above)):
            return True
    return False


def _beside_sums(total: Row, above: list[Row]) -> list[tuple[float, float]]:
    """Return each of a row's numbers with the sum of those above it, once for each decimal mark."""
    pairs = []
    for at in (at for at in total.filled if is_number(total.cells[at])):
        cells = [row.cells[at] for row in (*above, total) if at in row.valued and is_number(row.cells[at])]
        if len(cells) > 2 and len(set(cells)) == 1:
            return []  # With a year or another key of the rows above, `Total` is one more category.
        for mark in ".," if len(cells) > 2 else "":
            with suppress(ValueError):
                *parts, own = (float(re.sub(f"[^-0-9{mark}]", "", one).replace(",", ".")) for one in cells)
                pairs.append((own, math.fsum(parts)))
    return pairs


def _closing_totals(block: TextBlock, piece: Piece, opened: Opened) -> tuple[NonData, ...]:
    """Return the block's share of the rows of totals that end its file. Notes may follow them."""
    if b"total" not in block.data[-TOTALS_BYTES:].lower():
        return ()
    following = _following(opened.stream, can_seek=piece.end is not None)
    if len(following) >= TOTALS_BYTES:
        return ()
    tail = block.data[len(following) - TOTALS_BYTES :]
    # The first line of the tail is taken to be cut, unless the block begins there.
    start = 0 if len(tail) == len(block.data) else tail.index(b"\n") + 1
    lines = (tail[start:] + following).split(b"\n")
    totals = _last_totals(lines, opened.head, block.layout)
    if not totals or _total_is_data(opened.head, block.layout):
        return ()
    labels = ", ".join(f'"{row.cells[row.filled[0]]}"' for row in totals.values())
    reason = (
        f"the last row holds totals ({labels})"
        if len(totals) == 1
        else f"the last rows hold totals ({labels})"
    )
    first_line = block.line_count - tail.count(b"\n", start)
    return tuple(
        NonData(first_line + index, f"{reason}, which would count twice ({AS_DATA})", text)
        for index in totals
        if first_line + index < block.line_count and (text := lines[index].decode(errors="replace").rstrip())
    )


def _following(stream: io.BufferedReader, can_seek: bool) -> bytes:
    if not can_seek:
        return stream.peek(TOTALS_BYTES)
    following = stream.read(TOTALS_BYTES)
    stream.seek(-len(following), io.SEEK_CUR)
    return following


def _parsed(lines: list[bytes], dialect: CsvDialect) -> dict[int, Row]:
    """Return the lines that are not blank, by their indexes."""
    parsed = (first_rows(lines_of(line), dialect.delimiter, dialect.quote) for line in lines)
    return {index: rows[0] for index, rows in enumerate(parsed) if rows}


def _last_totals(lines: list[bytes], head: bytes, dialect: CsvDialect) -> dict[int, Row]:
    totals: dict[int, Row] = {}
    for index, row in reversed(_parsed(lines, dialect).items()):
        label, *values = (row.cells[at].strip() for at in sorted(row.valued | {row.filled[0]}))
        if values and all(map(is_number, values)) and _is_total(label, row, head, dialect):
            totals = {index: row} | totals
        elif len(row.filled) > 1 or totals:
            break
    return totals


def _is_total(label: str, row: Row, head: bytes, dialect: CsvDialect) -> bool:
    """At the end of a long file, `Total sales` is a total if it has a number above the sum of the file's first rows."""
    if len(head) < HEAD_BYTES - len(BOM_UTF8) or _TOTAL.fullmatch(label) or not _WITH_TOTAL.fullmatch(label):
        return bool(_TOTAL.fullmatch(label))
    above = list(_parsed(head.split(b"\n")[:-1], dialect).values())
    return any(own >= summed > 0 for own, summed in _beside_sums(row, above))


def _total_is_data(head: bytes, dialect: CsvDialect) -> bool:
    """A total repeats the numbers of a single row above it. Any other row below one row, or none, is data."""
    if len(head) > TOTALS_BYTES:
        return False
    lines = head.split(b"\n")
    rows, totals = _parsed(lines, dialect), _last_totals(lines, head, dialect)
    names = [cell.strip() for cell in dialect.cells]
    above = [row for index, row in rows.items() if index < min(totals, default=0)]
    data = list(takewhile(lambda row: [cell.strip() for cell in row.cells] != names, reversed(above)))
    if len(data) != 1:
        return not data
    last = totals[max(totals)]
    return any(last.cells[at : at + 1] != data[0].cells[at : at + 1] for at in last.filled[1:])
