"""Finds a CSV file's delimiter and header from its first bytes."""

import csv
import io
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from analytics.contracts.stores import ReadOptions
from analytics.contracts.usage import MISSING
from analytics.errors import AnalyticsError, UsageError
from analytics.stores.filesystems.streams import HEAD_BYTES, undecodable
from analytics.stores.formats.text.quotes import NO_QUOTE, with_doubled_quotes

DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 30
#: A number, with any sign or currency symbol.
_NUMBER = re.compile(r"\W{0,3}[0-9][0-9.,\s'’]*\W{0,3}")
_DATE = re.compile(r"[0-9]{1,4}[-/][0-9]{1,2}[-/][0-9]{1,4}(?:[T ][0-9:.+Z-]+)?")
_LINE_END = re.compile(rb"\r\n?|\n")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n')


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    #: A name for each field; empty for a last field that only a trailing delimiter makes.
    names: tuple[str, ...]
    #: Whether a space follows each delimiter.
    is_padded: bool = False
    quote: bytes = b'"'
    #: True where quotes may well be part of the text, as in TSV, so that unusual quoting is refused.
    has_strict_quotes: bool = False
    #: The header as it is written; empty where there is none.
    cells: tuple[str, ...] = ()
    has_decimal_commas: bool = False


class Header(NamedTuple):
    dialect: CsvDialect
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


@dataclass(frozen=True)
class Row:
    cells: list[str]
    first_line: int
    end_line: int

    @cached_property
    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell.strip()]

    @cached_property
    def valued(self) -> set[int]:
        """The filled cells, less those that mark a missing value."""
        return {index for index in self.filled if self.cells[index].strip().lower() not in MISSING}


def quote_of(options: ReadOptions) -> bytes:
    if options.quote == "none":
        return NO_QUOTE
    quote = (options.quote or '"').encode()
    if len(quote) != 1 or options.quote in ("\r", "\n", "\\", *(options.delimiter or DELIMITERS)):
        raise UsageError(f'--quote: got "{options.quote}"; use one ASCII character, or "none".')
    return quote


def find_header(path: str, head: bytes, options: ReadOptions, usual: str, has_escapes: bool) -> Header | None:
    """Return None for a file with nothing in it. `usual` is the delimiter that its name suggests."""
    is_cut, quote = len(head) >= HEAD_BYTES - 3, quote_of(options)
    data = head[: head.rfind(b"\n") + 1] if is_cut else head
    lines = lines_of(with_doubled_quotes(data, quote, everywhere=True) if has_escapes else data)
    hint = _EXCEL_HINT.match("".join(lines[:1]))
    top = options.header_row - 1 if options.header_row else int(bool(hint))
    delimiter = options.delimiter or (hint[1] if hint else _sniff(lines[top:], usual, quote))
    rows = first_rows(lines, delimiter, quote, top)
    if not rows:
        if is_cut or data.strip(f" \r\n{DELIMITERS}".encode()):
            raise UsageError(f"{path} has no header in its first {len(head):,} bytes. Check --header-row.")
        return None
    header = rows[0] if options.header_row is not None else _choose_header(rows)
    source, place = (
        "".join(lines_of(data)[header.first_line : header.end_line]),
        f"line {header.first_line + 1}",
    )
    if "\0" in source or re.search("[\ud800-\udfff]", source):
        raise AnalyticsError(f"{path}, {place}: {undecodable(options.encoding)}.")
    if header.end_line - header.first_line > 1 and source.encode().count(quote) % 2:
        raise AnalyticsError(
            f"{path}, {place}: a quote is never closed. Mend the header, or pass --quote none."
        )
    names = (header.cells[at].strip() for at in header.filled)
    if options.header_row is None and all(is_number(name) or _DATE.fullmatch(name) for name in names):
        raise UsageError(
            f"{path}, {place}: the header holds only numbers or dates. Pass --header-row 0 "
            f"if the file has no header, or --header-row {header.first_line + 1} if this is one."
        )
    is_padded = delimiter != " " and 0 < len(header.cells) - 1 <= _unquoted(source, quote).count(
        delimiter + " "
    )
    syntax = (is_padded, quote, delimiter == "\t" and options.quote is None)
    if options.header_row == 0:
        return Header(CsvDialect(delimiter, _names([""] * len(header.cells), False), *syntax), top, b"")
    last = len(header.cells) - 1
    is_trailing = not any(last in row.filled for row in rows if row.first_line >= header.first_line)
    # Only where the delimiter is padded do the rows lose their leading spaces.
    cells = (
        header.cells
        if is_padded
        else _written_cells(lines[header.first_line : header.end_line], delimiter, quote)
    )
    dialect = CsvDialect(delimiter, _names(header.cells, is_trailing), *syntax, tuple(cells))
    return Header(dialect, header.first_line, source.encode())


def lines_of(data: bytes) -> list[str]:
    return io.StringIO(data.decode(errors="surrogateescape"), newline="").readlines()


def first_rows(lines: list[str], delimiter: str, quote: bytes, top: int = 0) -> list[Row]:
    """Parse the first rows that are not blank, from the line with the index `top`."""
    reader = csv.reader(
        lines[top:], delimiter=delimiter, quotechar=_character(quote), skipinitialspace=delimiter != " "
    )
    rows, first_line = [], top
    try:
        for cells in islice(reader, _SAMPLE_ROWS):
            if "".join(cells).strip():
                rows.append(Row(cells, first_line, top + reader.line_num))
            first_line = top + reader.line_num
    except csv.Error:
        pass  # The rows so far are sample enough; the parser judges the rest.
    return rows


def _written_cells(lines: list[str], delimiter: str, quote: bytes) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, quotechar=_character(quote)))


def _character(quote: bytes) -> str:
    return quote.decode(errors="surrogateescape")


def _unquoted(text: str, quote: bytes) -> str:
    mark = re.escape(_character(quote))
    return re.sub(f"{mark}[^{mark}]*{mark}", '""', text)


def _sniff(lines: list[str], usual: str, quote: bytes) -> str:
    bare = _unquoted("".join(lines[:_SAMPLE_ROWS]), quote).lstrip("\r\n")
    present = [delimiter for delimiter in DELIMITERS if delimiter in bare]
    widths = {one: Counter(len(row.cells) for row in first_rows(lines, one, quote)) for one in present}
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


def _choose_header(rows: list[Row]) -> Row:
    """Return the first row, unless it is plainly a title or a note above a table."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    used = len({index for row in rows if len(row.cells) == width for index in row.filled})

    def is_full(row: Row) -> bool:
        # pandas gives the first column no name.
        return len(row.filled) >= used or (len(row.cells) == width and row.filled == list(range(1, width)))

    def is_wide(row: Row) -> bool:
        return is_full(row) or (len(row.cells) >= width and len(row.filled) * 2 > used)

    def follows_blank(index: int) -> bool:
        return index < len(rows) and rows[index - 1].end_line < rows[index].first_line

    first = next((index for index, row in enumerate(rows) if is_wide(row)), 0)
    # Notes may be as wide as the table. Then a blank line ends them, or they leave a column empty.
    for index, row in enumerate(rows[first + 1 : _MOST_TITLE_ROWS], first + 1):
        above = rows[first:index]
        is_below_table = len(above) > 1 and is_full(rows[0]) and all(map(_has_number, above[1:]))
        is_set_apart = follows_blank(index) and not follows_blank(index + 1) and not is_below_table
        is_new = is_full(row) and all(row.cells != other.cells for other in above)
        if is_new and (is_set_apart or not any(map(is_full, above))) and _heads_numbers(rows[index:]):
            return row
    is_ragged = first == 1 and 1 < len(rows[0].cells) != width
    is_header = follows_blank(first) or (_heads_numbers(rows[first:]) and not is_ragged)
    return rows[first] if is_header else rows[0]


def _heads_numbers(rows: list[Row]) -> bool:
    """Tell whether the first row has no number, and has a word above a column of numbers."""
    return not _has_number(rows[0]) and any(holds_numbers(rows[1:], index) for index in rows[0].valued)


def holds_numbers(rows: list[Row], index: int) -> bool:
    cells = [row.cells[index] for row in rows if index in row.valued]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _has_number(row: Row) -> bool:
    return any(map(is_number, row.cells))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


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
