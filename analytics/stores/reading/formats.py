"""The formats that files can be read in. A format's code loads only when it is used."""

import codecs
from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

from analytics.contracts.stores import ReadOptions
from analytics.errors import UsageError, refuse_problems, suggest
from analytics.stores.reading.base import Format
from analytics.stores.reading.listing import InputFile
from analytics.stores.reading.streams import compression_of


class Entry(NamedTuple):
    class_path: str
    extensions: tuple[str, ...] = ()


FORMATS = {
    "text": Entry("analytics.stores.reading.text:TextFormat"),
    "csv": Entry("analytics.stores.reading.delimited:CsvFormat", ("csv",)),
    "tsv": Entry("analytics.stores.reading.delimited:TsvFormat", ("tsv", "tab")),
    "jsonl": Entry("analytics.stores.reading.jsonl:JsonLinesFormat", ("jsonl", "ndjson", "json")),
    "parquet": Entry("analytics.stores.reading.parquet:ParquetFormat", ("parquet", "parq", "pq")),
    "access-log": Entry("analytics.stores.reading.access_log:AccessLogFormat"),
}
_NOT_READ = {
    **dict.fromkeys(("xlsx", "xls", "ods"), "Save the sheet as CSV."),
    **dict.fromkeys(("db", "sqlite", "sqlite3"), "Name one of its tables, as in sqlite:///FILE?table=NAME."),
    **dict.fromkeys(("zip", "tar", "xz", "7z"), "Unpack it first."),
    "warc": (
        "Replay it to Parquet first: analytics run crawl URL -o pages.parquet --wiring "
        "\"analytics.jobs.crawl.PageSource:analytics.jobs.crawl.WarcPages(paths='FILE')\""
    ),
}
_BY_EXTENSION = {extension: name for name, entry in FORMATS.items() for extension in entry.extensions}


def open_format(name: str, options: ReadOptions) -> Format[Any, Any]:
    if options.delimiter in ("\\t", "tab"):
        options = replace(options, delimiter="\t")
    _check(name, options)
    opened: Format[Any, Any] = resolve_name(FORMATS[name].class_path)(options)
    return opened


def format_of(files: Sequence[InputFile]) -> str:
    """Return the one format that the files' names give."""
    examples: dict[str, str] = {}
    for file in files:
        name = file.path.rpartition(".")[0] if compression_of(file.path) else file.path
        if advice := _NOT_READ.get(name.rpartition(".")[2].lower()):
            raise UsageError(f"{file.path} is in a format that cannot be read. {advice}")
        examples.setdefault(_BY_EXTENSION.get(name.rpartition(".")[2].lower(), "text"), file.path)
    if len(examples) > 1:
        kinds = ", ".join(f"{path} is {name}" for name, path in examples.items())
        raise UsageError(
            f"The input mixes formats: {kinds}. Pick some files with a glob, or pass --input-format."
        )
    return next(iter(examples), "text")


def _check(name: str, options: ReadOptions) -> None:
    problems = []
    if name not in FORMATS:
        advice = suggest(name, FORMATS) or f" Use one of {', '.join(FORMATS)}."
        problems.append(f'--input-format: no format is called "{name}".{advice}')
    try:
        codecs.lookup(options.encoding)
    except LookupError:
        problems.append(f'--encoding: no encoding is called "{options.encoding}". Try utf-8 or latin-1.')
    delimiter = options.delimiter
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        problems.append(f'--delimiter: got "{delimiter}"; use one ASCII character, or "tab".')
    if (options.header_row or 0) < 0:
        problems.append(f"--header-row: got {options.header_row}; use a line's number, or 0 for none.")
    if options.date_order not in (None, "day-first", "month-first"):
        problems.append(f'--date-order: got "{options.date_order}"; use day-first or month-first.')
    if options.decimal_mark not in (None, ".", ","):
        problems.append(f'--decimal-mark: got "{options.decimal_mark}"; use "." or ",".')
    refuse_problems("The input", problems)
