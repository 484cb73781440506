"""Finds the rows of a CSV file that are not data: titles above its header, and units below it."""

import re

from analytics.stores.filesystems.input_file import InputFile
from analytics.stores.formats.csv.dialect import (
    CsvDialect,
    Header,
    Row,
    first_rows,
    holds_numbers,
    lines_of,
)
from analytics.stores.formats.csv.own_output import is_own_output
from analytics.stores.formats.inference.spellings import FLOAT
from analytics.stores.formats.text.blocks import NonData

_UNIT = re.compile(
    r"[(\[].*[)\]]|\W+|.{0,12}[%°$€£¥²³].{0,12}|\w{1,4}/\w{1,4}|USD|EUR|GBP|CHF|JPY|[kMGT]i?B|"
    r"[nµmckMG]?(?:m|g|s|l|L|W|Wh|V|A|Hz|Pa|J|N|K|t|bar|mol)|h|min|sec|ft|lb|lbs|oz|mi|mph|ppm|ha|pcs|days|years"
)
AS_DATA = "if it is data, pass --header-row"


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
    reason = f"the row {'holds' if is_certain else 'has words above numbers, which may be'} units ({AS_DATA})"
    return len(line), [NonData(-1, reason, line.decode(errors="replace").rstrip(), is_bad=not is_certain)]
