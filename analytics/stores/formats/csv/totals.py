"""Finds the rows of a CSV file that are not data: titles above it, units below its header, totals at its end."""

import io
import re
from itertools import takewhile

from analytics.stores.filesystems.input_file import InputFile
from analytics.stores.filesystems.manifest import TOTALS_BYTES
from analytics.stores.formats.csv.dialect import (
    CsvDialect,
    Header,
    Row,
    first_rows,
    holds_numbers,
    is_number,
    lines_of,
)
from analytics.stores.formats.csv.own_output import is_own_output
from analytics.stores.formats.inference.spellings import FLOAT
from analytics.stores.formats.reader import Piece
from analytics.stores.formats.text.blocks import NonData, TextBlock
from analytics.stores.formats.text.records import Opened

_UNIT = re.compile(
    r"[(\[].*[)\]]|\W+|.{0,12}[%°$€£¥²³].{0,12}|\w{1,4}/\w{1,4}|USD|EUR|GBP|CHF|JPY|[kMGT]i?B|"
    r"[nµmckMG]?(?:m|g|s|l|L|W|Wh|V|A|Hz|Pa|J|N|K|t|bar|mol)|h|min|sec|ft|lb|lbs|oz|mi|mph|ppm|ha|pcs|days|years"
)
_TOTAL = re.compile(r"(?:grand |sub-? ?)?totals?\s*(?:[:(-].*)?", re.IGNORECASE)
_AS_DATA = "if it is data, pass --header-row"


def find_titles(skipped: bytes, header: Header) -> list[NonData]:
    """`skipped` is all that comes before the first record."""
    if not header.lines_above:
        return []
    lines, count = lines_of(skipped), skipped.count(b"\n")
    return [
        NonData(index - count, "the row is above the header", text, is_bad=False)
        for index, line in enumerate(lines[: header.lines_above])
        if (text := line.strip()).strip(header.dialect.delimiter + '" ') and not text.startswith("sep=")
    ]


def find_units(file: InputFile, body: bytes, dialect: CsvDialect) -> tuple[int, list[NonData]]:
    """Return the length of the first row, and its report, if it holds only words above columns of numbers."""
    line = body[: body.find(b"\n") + 1]
    if len(dialect.names) < 3 or re.search(rb"(?<![A-Za-z])[0-9]", line) or not line.strip():
        return 0, []
    first, *rows = first_rows(lines_of(body), dialect.delimiter, dialect.quote) or [Row([], 0, 0)]
    words = [first.cells[index].strip() for index in first.valued]
    is_above_numbers = all(holds_numbers(rows, index) for index in first.valued)
    if first.end_line != 1 or len(rows) < 2 or not words or not is_above_numbers:
        return 0, []
    if any(map(FLOAT.could_be, words)) or is_own_output(file):
        return 0, []
    is_certain = all(map(_UNIT.fullmatch, words))
    reason = (
        f"the row {'holds' if is_certain else 'has words above numbers, which may be'} units ({_AS_DATA})"
    )
    return len(line), [NonData(-1, reason, line.decode(errors="replace").rstrip(), is_bad=not is_certain)]


def find_totals(block: TextBlock, piece: Piece, opened: Opened) -> tuple[NonData, ...]:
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
    totals = _last_totals(lines, block.layout)
    if not totals or _total_is_data(opened.head, block.layout) or is_own_output(block.file):
        return ()
    labels = ", ".join(f'"{row.cells[row.filled[0]]}"' for row in totals.values())
    reason = (
        f"the last row holds totals ({labels})"
        if len(totals) == 1
        else f"the last rows hold totals ({labels})"
    )
    first_line = block.line_count - tail.count(b"\n", start)
    return tuple(
        NonData(first_line + index, f"{reason}, which would count twice ({_AS_DATA})", text)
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


def _last_totals(lines: list[bytes], dialect: CsvDialect) -> dict[int, Row]:
    totals: dict[int, Row] = {}
    for index, row in reversed(_parsed(lines, dialect).items()):
        label, *values = (row.cells[at].strip() for at in sorted(row.valued | {row.filled[0]}))
        if values and _TOTAL.fullmatch(label) and all(map(is_number, values)):
            totals = {index: row} | totals
        elif len(row.filled) > 1 or totals:
            break
    return totals


def _total_is_data(head: bytes, dialect: CsvDialect) -> bool:
    """A total repeats the numbers of a single row above it. Any other row below one row, or none, is data."""
    if len(head) > TOTALS_BYTES:
        return False
    lines = head.split(b"\n")
    rows, totals = _parsed(lines, dialect), _last_totals(lines, dialect)
    names = [cell.strip() for cell in dialect.cells]
    above = [row for index, row in rows.items() if index < min(totals, default=0)]
    data = list(takewhile(lambda row: [cell.strip() for cell in row.cells] != names, reversed(above)))
    if len(data) != 1:
        return not data
    last = totals[max(totals)]
    return any(last.cells[at : at + 1] != data[0].cells[at : at + 1] for at in last.filled[1:])
