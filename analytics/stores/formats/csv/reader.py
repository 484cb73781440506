"""CSV and TSV."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import polars as pl

from analytics.contracts.context import BadRecords
from analytics.contracts.stores import ReadOptions
from analytics.contracts.usage import with_names
from analytics.errors import UsageError
from analytics.stores.filesystems.input_file import InputFile
from analytics.stores.filesystems.streams import HEAD_BYTES
from analytics.stores.formats.csv.dialect import DELIMITERS, CsvDialect, Header, find_header, quote_of
from analytics.stores.formats.csv.fields import numbered_records, split_fields
from analytics.stores.formats.csv.non_data import find_titles, find_units
from analytics.stores.formats.csv.totals import find_totals
from analytics.stores.formats.inference.column_type import ColumnType, describe_types
from analytics.stores.formats.inference.conversion import Converter
from analytics.stores.formats.inference.profiler import InputProfile, Profiler
from analytics.stores.formats.reader import Piece, outgrown
from analytics.stores.formats.text.blocks import TextBlock
from analytics.stores.formats.text.quotes import Quoting, uses_backslashes, with_doubled_quotes
from analytics.stores.formats.text.records import Framing, Opened, RecordReader
from analytics.stores.formats.widening import match_names

_SAMPLE_BYTES = 2 * HEAD_BYTES
_PREVIEW_BYTES = 1 << 12
_DECIMAL_COMMA = re.compile(rb"(?<![^\t|\n])-?[0-9][0-9.]*,[0-9]{1,2}[\t|\r\n]")
_UNTYPED = ColumnType(pl.Null())


@dataclass(frozen=True)
class CsvShape:
    columns: dict[str, ColumnType] = field(default_factory=dict)
    #: The first file's header. Files that repeat it need no sniffing.
    header: Header | None = None
    #: What a survey has found. `merge` turns it into the columns' types.
    profiles: InputProfile = field(default_factory=InputProfile)


class CsvReader(RecordReader[CsvShape]):
    usual_delimiter: ClassVar[str] = ","

    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._quote = quote_of(options)
        self._last_header: Header | None = None
        self._profiler = Profiler(options)
        self._backslash_files: dict[str, bool] = {}

    def sample(self, files: Sequence[InputFile], is_every_file: bool) -> CsvShape:
        table, blocks = CsvShape(), []
        for file in files:
            with self.open(file) as (_, head, _):
                header = self._header(file, head, table)
            if header:
                table = replace(table, header=table.header or header)
                _add_columns(table.columns, header.dialect)
                blocks.append(self.first_block(file, table, _SAMPLE_BYTES // len(files)))
        is_whole = is_every_file and all(block is None or block.is_last for block in blocks)
        found = self._profile(filter(None, blocks), table, is_sample=True)
        self.is_settled = is_whole or (is_every_file and self.options.whole_rows)
        return CsvShape(found.profiles.types(found.columns, self.options, is_whole), table.header)

    def describe(self, shape: CsvShape) -> tuple[str, dict[str, str]]:
        return describe_types(shape.columns)

    def survey(self, pieces: Sequence[Piece], shape: CsvShape) -> CsvShape:
        blocks = (block for piece in pieces for block in self.parts(piece, shape))
        return self._profile(blocks, shape, is_sample=False)

    def merge(self, shapes: Sequence[CsvShape]) -> CsvShape:
        profiles, names = InputProfile(), dict[str, None]()
        for shape in shapes:
            matched = match_names(shape.columns, names)
            names |= dict.fromkeys(matched.values())
            profiles.update(shape.profiles, matched)
        texts = {name: column for name, column in shapes[0].columns.items() if column.is_final_text}
        return CsvShape(profiles.types(names, self.options, is_whole=True) | texts, shapes[0].header)

    def schema(self, shape: CsvShape) -> pl.Schema:
        return pl.Schema({name: column.dtype for name, column in shape.columns.items()})

    def frame(self, file: InputFile, head: bytes, shape: CsvShape) -> Framing:
        header = self._header(file, head, shape)
        if header is None:
            return Framing(len(head))
        dialect, end = header.dialect, header.end_in(head) or 0
        if dialect.delimiter not in ",;" and _DECIMAL_COMMA.search(head, end, end + _PREVIEW_BYTES):
            dialect = replace(dialect, has_decimal_commas=True)
        field_starts = f"\r\n{dialect.delimiter}".encode()
        quoting = self._quoting(file)._replace(field_starts=field_starts, is_padded=dialect.is_padded)
        if self.options.header_row is not None:
            return Framing(end, quoting, dialect)
        units_bytes, units = find_units(file, head[end:], dialect)
        titles = find_titles(head[: end + units_bytes], header)
        return Framing(end + units_bytes, quoting, dialect, (*titles, *units))

    def blocks(self, piece: Piece, opened: Opened, shape: CsvShape, block_bytes: int) -> Iterator[TextBlock]:
        quoting = self._quoting(piece.file)
        for block in super().blocks(piece, opened, shape, block_bytes):
            if self.options.header_row is None and (totals := find_totals(block, piece, opened)):
                block = replace(block, non_data=block.non_data + totals)
            everywhere = quoting.has_escapes(opened.head)
            if quoting.has_escapes(block.data) or (everywhere and b"\\" in block.data):
                block = replace(
                    block, data=with_doubled_quotes(block.data, self._quote, everywhere=everywhere)
                )
            yield block

    def parse(self, block: TextBlock, shape: CsvShape, columns: list[str], bad: BadRecords) -> pl.DataFrame:
        dialect: CsvDialect = block.layout
        positions = _positions(dialect, shape.columns)
        if new := [name for name in positions if name not in shape.columns]:
            raise outgrown(block.file, f'it has a column "{new[0]}"')
        last = len(dialect.names) - 1
        spare = [] if last in positions.values() else [last]
        needed = [name for name in positions if name in columns or shape.columns[name].drops_rows]
        converter = Converter(block, self.options, partial(numbered_records, block))
        numbers = {
            positions[name]: shape.columns[name].dtype
            for name in needed
            if converter.takes_numbers(shape.columns[name])
        }
        fields = split_fields(block, [positions[name] for name in needed] + spare, bad, numbers)
        if spare and _is_used(fields[str(last)]):
            raise outgrown(block.file, "a last column without a name has values")
        typed = {
            name: converter.convert(fields[str(positions[name])].alias(name), shape.columns[name])
            for name in needed
        }
        for name in set(columns) - set(typed):
            typed[name] = pl.Series(dtype=shape.columns[name].dtype).clear(fields.height)
        return converter.valid_rows({name: typed[name] for name in columns}, fields.height, bad)

    def _quoting(self, file: InputFile) -> Quoting:
        return Quoting(b"", quote=self._quote, uses_backslashes=partial(self._uses_backslashes, file))

    def _uses_backslashes(self, file: InputFile) -> bool:
        if file.path not in self._backslash_files:
            with self.open(file) as opened:
                delimiters = (self.options.delimiter or DELIMITERS).encode()
                self._backslash_files[file.path] = uses_backslashes(opened.stream, self._quote, delimiters)
        return self._backslash_files[file.path]

    def _header(self, file: InputFile, head: bytes, shape: CsvShape) -> Header | None:
        for header in (shape.header, self._last_header):
            if header and header.text.endswith(b"\n") and header.end_in(head) is not None:
                return header
        has_escapes = self._quoting(file).has_escapes(head)
        self._last_header = found = find_header(
            file.path, head, self.options, self.usual_delimiter, has_escapes
        )
        if found and shape.header:
            own, first = (set(map(str.casefold, one.dialect.names)) - {""} for one in (found, shape.header))
            if not own & first:
                raise UsageError(
                    f"{file.path} begins with {', '.join(found.dialect.names[:5])}, and shares no column with the "
                    "input's first file. Give it a header, or leave it out."
                )
        return self._last_header

    def _profile(self, blocks: Iterable[TextBlock], table: CsvShape, *, is_sample: bool) -> CsvShape:
        columns = dict(table.columns)
        self.options = self._profiler.options = replace(
            self.options, uses=with_names(self.options.uses, columns)
        )

        def texts_of(block: TextBlock) -> dict[str, pl.Series]:
            ignored = BadRecords("skip")  # The read that follows reports them.
            names = block.layout.names
            fields = split_fields(block.without_bad_lines(ignored, "skip"), list(range(len(names))), ignored)
            _add_columns(columns, block.layout)
            if not names[-1] and _is_used(fields[str(len(names) - 1)]):
                columns.setdefault(f"column_{len(names)}", _UNTYPED)
            positions = _positions(block.layout, columns)
            return {
                name: fields[str(at)] for name, at in positions.items() if not columns[name].is_final_text
            }

        return CsvShape(columns, table.header, self._profiler.profile(blocks, texts_of, is_sample=is_sample))


class TsvReader(CsvReader):
    usual_delimiter = "\t"


def _is_used(values: pl.Series) -> bool:
    return (values.str.strip_chars() != "").any()


def _positions(dialect: CsvDialect, known: Collection[str]) -> dict[str, int]:
    """Map the input's name for each of a file's columns to its position in the file."""
    names = [name or f"column_{position}" for position, name in enumerate(dialect.names, 1)]
    if not dialect.names[-1] and names[-1] not in known:
        names.pop()
    return {name: position for position, name in enumerate(match_names(names, known).values())}


def _add_columns(columns: dict[str, ColumnType], dialect: CsvDialect) -> None:
    for name in _positions(dialect, columns):
        columns.setdefault(name, _UNTYPED)
