"""Finds a CSV file's delimiter and header from its first bytes."""

import csv
import io
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from analytics.contracts.stores import ReadOptions
from analytics.errors import AnalyticsError, UsageError
from analytics.stores.reading.spellings import FLOAT, MISSING
from analytics.stores.reading.streams import HEAD_BYTES, undecodable

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[-+]?[0-9][0-9.,]*\s*")
_TOTAL = re.compile(rb'"?(?:grand )?totals?:?"?[,;\t|]', re.IGNORECASE)
_LONGEST_TOTAL_BYTES = 1 << 12
_LINE_END = re.compile(rb"\r\n?|\n")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    #: A name for each field; empty for a last field that only a trailing delimiter makes.
    names: tuple[str, ...]
    #: Whether a space follows each delimiter.
    is_padded: bool = False
    #: The number and text of a row below the header that is taken for units.
    units: tuple[int, str] | None = None


class Header(NamedTuple):
    dialect: Dialect
    lines_above: int
    #: The header's own bytes; empty where there is none.
    text: bytes

    def end_in(self, head: bytes) -> int | None:
        """Return where this header ends in a file, or None if the file has another."""
        start = 0
        for _ in range(self.lines_above):
            line_end = _LINE_END.search(head, start)
            start = line_end.end() if line_end else len(head)
        return start + len(self.text) if head.startswith(self.text, start) else None


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    end_line: int

    @property
    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell.strip()]


def find_header(path: str, head: bytes, options: ReadOptions, usual: str) -> Header | None:
    """Return None for a file with nothing in it. `usual` is the delimiter that its name suggests."""
    is_cut = len(head) >= HEAD_BYTES - 3
    text = (head[: head.rfind(b"\n") + 1] if is_cut else head).decode(errors="surrogateescape")
    lines = io.StringIO(text, newline="").readlines()
    hint = _EXCEL_HINT.match(text)
    top = options.header_row - 1 if options.header_row else int(bool(hint))
    delimiter = options.delimiter or (hint[1] if hint else _sniff(lines[top:], usual))
    rows = _rows(lines, top, delimiter)
    if not rows:
        if is_cut or text.strip(" \r\n" + _DELIMITERS):
            raise UsageError(f"{path} has no header in its first {len(head):,} bytes. Check --header-row.")
        return None
    header = rows[0] if options.header_row is not None else _choose_header(rows)
    source = "".join(lines[header.first_line : header.end_line])
    if "\0" in source or re.search("[\ud800-\udfff]", source):
        raise AnalyticsError(f"{path}, line {header.first_line + 1}: {undecodable(options.encoding)}.")
    if header.end_line - header.first_line > 1 and source.count('"') % 2:
        raise AnalyticsError(
            f"{path}, line {header.first_line + 1}: a quote is never closed. Mend the header."
        )
    if options.header_row is None and all(_NUMBER.fullmatch(header.cells[at]) for at in header.filled):
        raise UsageError(
            f"{path}, line {header.first_line + 1}: the header holds only numbers. Pass --header-row 0 "
            f"if the file has no header, or --header-row {header.first_line + 1} if this is one."
        )
    is_padded = delimiter != " " and 0 < len(header.cells) - 1 <= _unquoted(source).count(delimiter + " ")
    if options.header_row == 0:
        return Header(Dialect(delimiter, _names([""] * len(header.cells), False), is_padded), top, b"")
    last = len(header.cells) - 1
    is_trailing = not any(last in row.filled for row in rows if row.first_line >= header.first_line)
    dialect = Dialect(delimiter, _names(header.cells, is_trailing), is_padded)
    below = rows[rows.index(header) + 1 :]
    if options.header_row is None and _starts_with_units(below):
        source = "".join(lines[header.first_line : below[0].end_line])
        dialect = replace(dialect, units=(below[0].end_line, delimiter.join(below[0].cells)))
    return Header(dialect, header.first_line, source.encode(errors="surrogateescape"))


def find_total_row(data: bytes, dialect: Dialect) -> int | None:
    """Return the offset of the last row if it is `Total` and numbers."""
    tail = data[-_LONGEST_TOTAL_BYTES:]
    start = tail.rstrip().rfind(b"\n") + 1
    if not _TOTAL.match(tail, start):
        return None
    rows = _rows([tail[start:].rstrip(b"\r\n").decode(errors="replace")], 0, dialect.delimiter)
    cells = (
        [cell.strip() for cell, name in zip(rows[0].cells, dialect.names, strict=False) if name]
        if rows
        else []
    )
    is_total = any(cells[1:]) and all(_NUMBER.fullmatch(cell) for cell in cells[1:] if cell)
    return len(data) - len(tail) + start if is_total else None


def _starts_with_units(rows: list[_Row]) -> bool:
    """Tell whether the first row holds only words, each above a column of numbers."""
    if len(rows) < 3 or len(rows[0].cells) < 3:
        return False
    units = {index: rows[0].cells[index].strip() for index in rows[0].filled}
    if any(_NUMBER.match(unit) or FLOAT.could_be(unit) for unit in units.values()):
        return False
    below = [[row.cells[index].strip() for row in rows[1:] if index < len(row.cells)] for index in units]
    return any(unit.lower() not in MISSING for unit in units.values()) and all(
        all(_NUMBER.fullmatch(cell) or cell.lower() in MISSING for cell in column)
        and any(map(_NUMBER.fullmatch, column))
        for column in below
    )


def _unquoted(text: str) -> str:
    return re.sub('"[^"]*"', '""', text)


def _rows(lines: list[str], top: int, delimiter: str) -> list[_Row]:
    """Parse the first rows that are not blank."""
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, first_line = [], top
    try:
        for cells in islice(reader, _SAMPLE_ROWS):
            if "".join(cells).strip():
                rows.append(_Row(cells, first_line, top + reader.line_num))
            first_line = top + reader.line_num
    except csv.Error:
        pass  # The rows so far are sample enough; the parser judges the rest.
    return rows


def _sniff(lines: list[str], usual: str) -> str:
    bare = _unquoted("".join(lines[:_SAMPLE_ROWS])).lstrip("\r\n")
    present = [delimiter for delimiter in _DELIMITERS if delimiter in bare]
    widths = {one: Counter(len(row.cells) for row in _rows(lines, 0, one)) for one in present}
    # A delimiter that splits few rows is part of the text.
    likely = [one for one in present if widths[one][1] * 2 < widths[one].total()]
    regular = [one for one in likely if len(widths[one]) == 1]
    if usual in regular:
        return usual
    candidates = regular or likely or [one for one in present if one in bare.partition("\n")[0]]
    if len(candidates) > 1 and (sniffed := _ask_duckdb(lines[:_SAMPLE_ROWS])) in candidates:
        return sniffed
    return candidates[0] if candidates else usual


def _ask_duckdb(lines: list[str]) -> str:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        sample = Path(folder, "sample.csv")
        sample.write_text("".join(lines), encoding="utf-8", errors="replace", newline="")
        query = "select Delimiter from sniff_csv(?, all_varchar = true, ignore_errors = true)"
        try:
            return str(connection.execute(query, [str(sample)]).fetchall()[0][0])
        except duckdb.Error:
            return ""


def _choose_header(rows: list[_Row]) -> _Row:
    """Return the first row, unless it is plainly a title above a table."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    used = len({index for row in rows if len(row.cells) == width for index in row.filled})
    for above, row in zip([None, *rows], rows, strict=False):
        filled = len(row.filled)
        is_index_header = len(row.cells) == width and row.filled == list(range(1, width))
        if (len(row.cells) < width and filled < used) or (filled * 2 <= used and not is_index_header):
            continue
        if above is None or above.end_line < row.first_line:
            return row
        # With no blank line between, the row above may be the header of ragged rows.
        is_ragged = above is rows[0] and 1 < len(above.cells) != width
        later = rows[rows.index(row) + 1 :]
        is_unlike_later = not _has_number(row) and any(map(_has_number, later))
        return row if is_unlike_later and not is_ragged else rows[0]
    return rows[0]


def _has_number(row: _Row) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in row.cells)


def _names(cells: list[str], is_trailing: bool) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        stem = name = cell.strip() or ("" if is_trailing and position == len(cells) else f"column_{position}")
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return tuple(names)
