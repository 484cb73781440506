"""Converts a block's columns of text to their chosen types, and reports the values that do not fit."""

from collections.abc import Callable, Mapping
from functools import cache

import polars as pl

from analytics.contracts.context import BadRecords
from analytics.contracts.stores import ReadOptions
from analytics.contracts.usage import Use
from analytics.errors import UsageError
from analytics.stores.formats.inference.codes import Codes
from analytics.stores.formats.inference.column_profile import (
    SORTABLE_WIDTH,
    delimiter_of,
    profile_columns,
    rules_out_opposite,
)
from analytics.stores.formats.inference.column_type import (
    ColumnType,
    Origin,
    Reading,
    choose,
    is_portable,
    needs_every_digit,
)
from analytics.stores.formats.inference.spellings import (
    EXACT_FLOATS,
    FLOAT,
    INTEGER,
    LONG_FRACTION,
    NUMBER_OR_TIME,
    SPELLINGS,
    TEXT,
    Spelling,
    currency_of,
    evaluate,
    has_long_fraction,
    present,
    undecorated,
)
from analytics.stores.formats.reader import frame_of, outgrown
from analytics.stores.formats.text.blocks import TextBlock

_ISO_LAYOUTS = {
    "year-first date": ["%Y-%m-%d"],
    **{
        f"year-first {kind} in {unit}": [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in " T"]
        for kind, zone in (("time", ""), ("zoned time", "%#z"))
        for unit in ("us", "ns")
    },
}
_PLAIN_NUMBER = "^-?(?:0|[1-9][0-9]*)(?:[.][0-9]+)?$"
_ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"


class Converter:
    """Converts one block. `records` gives the index of each row's line and its text, and is called on a fault."""

    def __init__(
        self, block: TextBlock, options: ReadOptions, records: Callable[[], list[tuple[int, str]]]
    ) -> None:
        self._block, self._options = block, options
        self._paths = [one.file.path for one in block.members or [block]]
        self._records = cache(records)
        #: The reason and the advice for each row that has a value which does not fit.
        self._faults: dict[int, tuple[str, str]] = {}

    def takes_numbers(self, column: ColumnType) -> bool:
        """Tell whether a parser may convert the column itself: `007` and `+7` are 7 where a job only calculates."""
        spelling = SPELLINGS.get(column.reading.spelling or "")
        return (
            column.use & ~(Use.ORDER | Use.OUTPUT) == Use.CALCULATE
            and (spelling is INTEGER or spelling is FLOAT)
            and column.dtype == spelling.dtype
            and not (
                column.by_file or column.reading.ambiguity or column.has_invalid_values or column.is_decorated
            )
            and is_portable(spelling, delimiter_of(self._block), self._options)
        )

    def convert(self, values: pl.Series, column: ColumnType) -> pl.Series:
        """Return the values in the column's type, with null for those that `valid_rows` will report."""
        if values.dtype != pl.String:
            return values
        name, values, file = values.name, values.alias("text"), self._block.file
        reading, *others = {column.by_file.get(path, column.reading) for path in self._paths}
        if others:
            raise outgrown(file, "its files must be read one by one")
        if not column.is_final:
            converted = self._as_sampled(values, column, reading)
            if converted is None:
                raise outgrown(file, f'"{name}" may not be {column.dtype}')
            return converted
        if (ambiguity := reading.ambiguity) and len(
            rows := values.str.contains(ambiguity.pattern).arg_true()
        ):
            place = self._block.place(self._records()[rows[0]][0])
            message = ambiguity.message.replace("{name}", _in_sql(name))
            raise UsageError(f'{file.path}, {place}, column "{name}": "{values[rows[0]]}" {message}')
        if reading.spelling is None:
            return values if column.dtype == pl.String else _nulls(values, column.dtype)
        converted, invalid_rows = _read(values, SPELLINGS[reading.spelling], column)
        if column.dtype == pl.String:
            has_words = column.has_invalid_values or Use.WORD in column.use
            return _rewritten(values if has_words else present(values), converted)
        for row in [] if ambiguity else invalid_rows:
            self._faults.setdefault(row, _fault(name, values[row], column))
        return converted

    def valid_rows(self, columns: Mapping[str, pl.Series], height: int, bad: BadRecords) -> pl.DataFrame:
        """Report the rows that have a value which does not fit, and return the others."""
        for row, (reason, advice) in sorted(self._faults.items()):
            line, text = self._records()[row]
            bad.add(self._block.file.path, self._block.place(line), reason, text, advice=advice)
        series = [values.alias(name) for name, values in columns.items()]
        if self._faults:
            is_valid = ~pl.int_range(height, eager=True).is_in(list(self._faults))
            series = [values.filter(is_valid) for values in series]
        return frame_of(series, height - len(self._faults))

    def _as_sampled(self, values: pl.Series, column: ColumnType, reading: Reading) -> pl.Series | None:
        """Return None unless the values fit the type that was inferred from the sample."""
        if reading.ambiguity:
            return None
        if column.dtype == pl.String and column.use & Use.DECIMAL and reading.spelling:
            return None
        if column.dtype == pl.String:
            return values if _stays_text(values, column) else None
        if reading.spelling is None:
            return _nulls(values, column.dtype) if present(values).null_count() == len(values) else None
        spelling = SPELLINGS[reading.spelling]
        if column.has_invalid_values or column.is_decorated or not self._shows(spelling, values, column):
            return None
        if column.width and not Codes.of(values).is_padded_to(column.width):
            return None
        if column.dtype.is_float() and needs_every_digit(column.use) and has_long_fraction(values):
            return None
        converted, invalid_rows = _read(values, spelling, column)
        return None if len(invalid_rows) else converted

    def _shows(self, spelling: Spelling, values: pl.Series, column: ColumnType) -> bool:
        """Tell whether the block's file is sure to have this spelling, given that the values fit it."""
        return (
            is_portable(spelling, delimiter_of(self._block), self._options)
            or all(path in column.by_file for path in self._paths)
            or rules_out_opposite(values, spelling, self._block, or_needs_none=True)
        )


def infer_values(texts: pl.Series) -> pl.Series:
    """Convert a few values, such as folders' names, if one spelling reads them all without ambiguity."""
    column = choose(
        "", {Origin(("",), ","): profile_columns({"": texts})[""]}, Codes(), ReadOptions(), is_whole=True
    )
    if column.reading.spelling is None or column.by_file:
        return texts if column.dtype != pl.Null else _nulls(texts, column.dtype)
    return _read(texts, SPELLINGS[column.reading.spelling], column)[0]


def _stays_text(values: pl.Series, column: ColumnType) -> bool:
    if column.width:
        return bool((evaluate(present(values).drop_nulls(), SORTABLE_WIDTH) == column.width).all())
    plausible = values.filter(values.str.contains(NUMBER_OR_TIME))
    if plausible.is_empty():
        return True
    if Use.ORDER in column.use and 2 * len(plausible) >= present(values).count():
        return False
    is_castable = plausible.cast(pl.Float64, strict=False).is_not_null() | plausible.str.contains(_ISO_DATE)
    return not column.use & (Use.CALCULATE | Use.TRY_CAST) or is_castable.all()


def _nulls(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    return pl.Series(values.name, dtype=dtype).clear(len(values))


def _in_sql(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() else f'"{name}"'


def _fault(name: str, value: str, column: ColumnType) -> tuple[str, str]:
    kind, target = "numbers", "double"
    if column.dtype.is_temporal():
        kind, target = ("dates", "date") if column.dtype == pl.Date else ("times", "timestamp")
    elif column.currency:
        kind = f"amounts in {column.currency}"
    name_in_sql = _in_sql(name)
    return (
        f'"{name}" holds {kind}, but this one is "{value[:100]}"',
        f"Skip such rows with --bad-records skip, or read them as null with try_cast({name_in_sql} as {target})."
        f"\n  If the column is text, pass --text-column {name_in_sql}.",
    )


def _rewritten(values: pl.Series, converted: pl.Series) -> pl.Series:
    """Return text that SQL's casts read as the converted values. What they read rightly already is kept."""
    if converted.dtype.is_numeric():
        is_kept = values.cast(converted.dtype, strict=False) == converted
        is_kept = is_kept.fill_null(False) | values.str.contains(LONG_FRACTION)
    else:
        is_kept = values.str.contains(_ISO_DATE)
    plain = converted.cast(pl.String).str.strip_suffix(".0")
    return values.zip_with(is_kept.fill_null(False) | converted.is_null(), plain)


def _read(values: pl.Series, spelling: Spelling, column: ColumnType) -> tuple[pl.Series, pl.Series]:
    """Return the converted values, and the rows of those that do not fit."""
    converted, suspect = _read_quickly(values, spelling)
    rows = suspect.arg_true()
    if rows.is_empty():
        return converted, rows
    texts = given = present(values.gather(rows))
    if column.currency:
        texts = evaluate(texts, pl.when((currency_of(texts) == column.currency).fill_null(True)).then(TEXT))
    if column.is_decorated:
        texts = undecorated(texts, is_time=spelling.dtype.is_temporal())
    exact = spelling.read(texts)
    invalid_rows = rows.filter(exact.is_null() & given.is_not_null())
    if len(rows) < len(values):
        # A row that is not suspect takes its quick value, and a suspect one the next of the exact values.
        exact = exact.gather(evaluate(suspect, pl.when(TEXT).then(TEXT.cum_sum() - 1)))
        exact = exact.zip_with(suspect.fill_null(False), converted)
    return exact.alias(values.name), invalid_rows


def _read_quickly(values: pl.Series, spelling: Spelling) -> tuple[pl.Series, pl.Series]:
    """Use Polars' own lenient parsers, and mark the values that they may have got wrong."""
    if spelling is INTEGER or spelling is FLOAT:
        converted = values.cast(spelling.dtype, strict=False)
        # Signs, spaces and zeros sort before "1".
        suspect = values < "1"
        if spelling is FLOAT:
            suspect = (suspect & ~values.str.starts_with("0.")) | (converted == 0)
        if suspect.any() and values.filter(suspect).str.contains(_PLAIN_NUMBER).all():
            suspect &= False
        if spelling is FLOAT:
            suspect |= converted.abs() >= EXACT_FLOATS
    elif layouts := _ISO_LAYOUTS.get(spelling.name):
        first = values.drop_nulls().head(1).str.contains("T", literal=True).any()
        layout = next((one for one in layouts if ("T" in one) == first), layouts[0])
        converted = values.str.strptime(spelling.dtype, layout, strict=False)  # type: ignore[arg-type]
        is_day = spelling.dtype == pl.Date
        suspect = (
            (values.str.len_bytes() != 10) | (values < "1")
            if is_day
            else ~values.str.contains(spelling.whole_pattern)
        )
    else:
        return _nulls(values, spelling.dtype), values.is_not_null()
    if converted.null_count() > values.null_count():
        suspect |= converted.is_null() & values.is_not_null()
    return converted, suspect
