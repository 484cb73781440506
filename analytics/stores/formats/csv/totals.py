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
#: The forms of a label. Those after the first may also be names, and only their rows' numbers can tell.
_LABELS = [
    _TOTAL,
    *(re.compile(one, re.IGNORECASE) for one in (r".*\W(?:sub-?)?totals?:?", r"(?:sub-?)?totals?\W.*")),
]
_MENTION = re.compile(rb"total.*")
#: So many lines that mention a total are compared with the rows above them.
_CHECKED_LINES = 20
#: A report's figures are rounded one by one.
_ROUNDING = 5e-4


def find_totals(block: TextBlock, piece: Piece, opened: Opened) -> tuple[NonData, ...]:
    found = {
        one.line_index: one for one in (*_subtotals(block, opened), *_closing_totals(block, piece, opened))
    }
    return tuple(found[index] for index in sorted(found)) if found and not is_own_output(block.file) else ()


def _subtotals(block: TextBlock, opened: Opened) -> Iterator[NonData]:
    """Yield the rows whose label has a form that, at the top of the file, goes with sums."""
    forms = set(_forms_with_sums(opened.head, block.layout))
    for index, label, line in _labelled(block.data, block.layout) if forms else ():
        if _form_of(label) in (_TOTAL, *forms):
            reason = f'the row holds totals ("{label}"), which would count twice ({AS_DATA})'
            yield NonData(index, reason, line.decode(errors="replace").rstrip())


def _form_of(label: str) -> re.Pattern[str] | None:
    return next((form for form in _LABELS if form.fullmatch(label)), None)


def _labelled(data: bytes, dialect: CsvDialect) -> Iterator[tuple[int, str, bytes]]:
    """Yield the index, the label and the text of each line that has numbers, and `total` in a label."""
    index = start = 0
    for mention in _MENTION.finditer(data.lower()):
        index += data.count(b"\n", start, start := data.rfind(b"\n", 0, mention.start()) + 1)
        for row in _parsed([line := data[start : mention.end()]], dialect).values():
            first, *others = (row.cells[position].strip() for position in row.filled)
            # After other keys, a bare `Total` is a category, as in the tables of statistical offices.
            label = next(filter(_form_of, [first, *(one for one in others if one.lower() != "total")]), None)
            if label and len(row.cells) == len(dialect.cells) and any(map(is_number, others)):
                yield index, label, line


def _forms_with_sums(head: bytes, dialect: CsvDialect) -> Iterator[re.Pattern[str] | None]:
    mentions = [one.end() for one in islice(_MENTION.finditer(head.lower()), _CHECKED_LINES)]
    head, start = head[: max(mentions, default=0)], 0
    for index, label, _ in _labelled(head, dialect):
        *above, total = _parsed(head.split(b"\n")[start : index + 1], dialect).values()
        start, form = index + 1, _form_of(label)
        names_its_group = any(
            label.lower() == f"{cell.strip().lower()} total" for row in above[-1:] for cell in row.cells
        )
        columns = _number_columns(total, above)
        keys = [cells for cells in columns if len(cells) > 2 and len(set(cells)) == 1]
        sums = [
            any(own and math.isclose(own, summed, rel_tol=_ROUNDING) for own, summed in _beside_sum(cells))
            for cells in columns
            if cells not in keys and len(cells) > (1 if names_its_group else 2)
        ]
        # A year beside a bare `Total` marks a category too. A label that may be a name needs a sum in every column.
        is_category = keys and label.lower() == "total"
        if any(sums) and not is_category and (form is _TOTAL or names_its_group or all(sums)):
            yield form


def _number_columns(total: Row, above: list[Row]) -> list[list[str]]:
    """Return each of a row's numbers after those above it."""
    return [
        [row.cells[at] for row in (*above, total) if at in row.valued and is_number(row.cells[at])]
        for at in total.valued
        if is_number(total.cells[at])
    ]


def _beside_sum(cells: list[str]) -> Iterator[tuple[float, float]]:
    """Yield the last number with the sum of the others, for each decimal mark."""
    for mark in ".,":
        with suppress(ValueError):
            *parts, own = (float(re.sub(f"[^-0-9{mark}]", "", one).replace(",", ".")) for one in cells)
            yield own, math.fsum(parts)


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
    if len(head) < HEAD_BYTES - len(BOM_UTF8) or _TOTAL.fullmatch(label) or not _form_of(label):
        return bool(_TOTAL.fullmatch(label))
    above = list(_parsed(head.split(b"\n")[:-1], dialect).values())
    return any(
        own >= summed > 0 for cells in _number_columns(row, above) for own, summed in _beside_sum(cells)
    )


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
