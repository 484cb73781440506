"""Chooses a column's type from its profile and from the job's use of it.

A column that is plainly numbers or times is typed if the job orders it or calculates on it, and a value
that does not fit is a bad record. Any other column is typed only if that loses nothing.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import polars as pl

from analytics.contracts.stores import ReadOptions
from analytics.contracts.usage import Use, use_of
from analytics.stores.formats.inference.codes import MOST_CODES, Codes
from analytics.stores.formats.inference.column_profile import ColumnProfile
from analytics.stores.formats.inference.spellings import (
    CODE,
    FLOAT,
    INTEGER,
    LONG_FRACTION,
    NUMBER_OR_TIME,
    OPPOSITE_CONVENTIONS,
    SPELLINGS,
    Spelling,
)

#: The uses that want numbers or times, for which a column is profiled in detail.
WANTS_TYPE = Use.ORDER | Use.CALCULATE | Use.TRY_CAST
_SEPARATED = "[0-9][.,/-][0-9]"
_OR_TEXT = "or pass --text-column {name} to read the column as text."


class Origin(NamedTuple):
    """One file, or several small ones that spell a column alike."""

    paths: tuple[str, ...]
    #: None for JSON.
    delimiter: str | None


class Ambiguity(NamedTuple):
    """Why a column cannot be read. The run stops at the first value that matches the pattern."""

    pattern: str
    #: What follows the value in the message. `{name}` stands for the column's name.
    message: str


_DATE_ORDER = Ambiguity(
    _SEPARATED, "may have the day or the month first. Pass --date-order day-first or month-first, " + _OR_TEXT
)
_DECIMAL_MARK = Ambiguity(
    _SEPARATED,
    "may have a decimal point or a decimal comma. Pass --decimal-mark '.' or --decimal-mark ',', " + _OR_TEXT,
)
_UNREADABLE = Ambiguity(
    NUMBER_OR_TIME,
    "looks like a number or a time, but is in no form that can be read. Convert it with an expression such as "
    "cast(replace({name}, '%', '') as double) or strptime({name}, '%m/%Y'), " + _OR_TEXT,
)
_TOO_LONG = Ambiguity(
    LONG_FRACTION, "has more digits than a float keeps. Cast {name} to decimal where it is ordered too."
)


class Reading(NamedTuple):
    """How one file's values are read."""

    spelling: str | None = None
    ambiguity: Ambiguity | None = None


@dataclass(frozen=True)
class ColumnType:
    dtype: pl.DataType
    use: Use = Use.NONE
    #: False while values outside the sample could still change the choice.
    is_final: bool = True
    #: In a text column, a spelling says that its values are rewritten in the form that SQL's casts read.
    reading: Reading = field(default_factory=Reading)
    #: The files whose own values have shown their spelling, unless any file could be read with `reading`.
    by_file: Mapping[str, Reading] = field(default_factory=dict)
    #: Whether values that the spelling does not read are known to occur.
    has_invalid_values: bool = False
    is_decorated: bool = False
    currency: str | None = None
    #: The width that later values must keep: that of text that sorts rightly, or the padding of a key's fractions.
    width: int | None = None

    @property
    def is_final_text(self) -> bool:
        return self.is_final and self.dtype == pl.String

    @property
    def drops_rows(self) -> bool:
        """Whether the column decides which rows are bad, so that it is read whatever columns are asked for."""
        return self.has_invalid_values and self.dtype != pl.String


def describe_types(columns: Mapping[Any, ColumnType]) -> tuple[str, dict[str, str]]:
    """Return the types as text, and apart from them the readings of the files that differ from the usual ones."""
    by_path: dict[str, str] = {}
    for name, column in columns.items():
        for path, reading in column.by_file.items():
            if reading != column.reading:
                by_path[path] = by_path.get(path, "") + repr((name, reading))
    return repr({name: replace(column, by_file={}) for name, column in columns.items()}), by_path


def is_portable(spelling: Spelling, delimiter: str | None, options: ReadOptions) -> bool:
    """Tell whether any file whose values fit the spelling would be read with it."""
    is_named = spelling.convention in (None, options.decimal_mark, options.date_order)
    return is_named or (spelling is FLOAT and delimiter != ";")


def choose(
    name: str, found: Mapping[Origin, ColumnProfile], codes: Codes, options: ReadOptions, is_whole: bool
) -> ColumnType:
    """`is_whole` says that the profiles cover every value."""
    use, total = use_of(name, options.uses), reduce(and_, found.values(), ColumnProfile())
    text = ColumnType(pl.String(), use)
    if options.whole_rows or name.casefold() in map(str.casefold, options.text_column):
        return text
    if not total.count:
        return text if is_whole and total.has_marker else ColumnType(pl.Null(), use, is_whole)
    # Values outside the sample may yet show that a column is numbers or times.
    undecided = replace(text, is_final=is_whole or not use & WANTS_TYPE)
    typed = _best_type(found, total, use, options, is_whole)
    is_plain = 2 * total.plausible >= total.count
    is_ordered = Use.ORDER in use and is_plain
    is_calculated = Use.CALCULATE in use and not use & (Use.TEXT | Use.WORD | Use.TRY_CAST)
    if typed is None:
        is_refused = is_ordered or (is_calculated and is_plain)
        return (
            ColumnType(pl.Null(), use, is_whole, Reading(ambiguity=_UNREADABLE)) if is_refused else undecided
        )
    loss = _loss(typed, total, codes, is_json=any(origin.delimiter is None for origin in found))
    [width, *other_widths] = total.sortable_widths or {0}
    sorts_as_text = width and not other_widths and Use.CALCULATE not in use
    if is_ordered and sorts_as_text and (loss or total.is_decorated):
        return replace(undecided, width=width)
    if loss and is_ordered:
        return replace(typed, reading=Reading(ambiguity=loss), by_file={})
    if loss:
        return undecided if Use.ORDER in use else text
    if total.has_long_fraction and typed.dtype.is_float() and not typed.has_invalid_values:
        if is_ordered:
            return replace(typed, reading=Reading(ambiguity=_TOO_LONG), by_file={})
        return replace(typed, dtype=pl.String()) if use & WANTS_TYPE else text
    # `price = 'N/A'` could not be tested on numbers, among which that word is null.
    needs_words = typed.has_invalid_values or (
        use & (Use.WORD | Use.CALCULATE | Use.ORDER) == Use.WORD and typed.dtype != pl.Boolean
    )
    if not needs_words or is_ordered or is_calculated:
        return replace(typed, width=codes.width if may_hold_codes(typed.dtype, use) else None)
    is_cast = use & (Use.CALCULATE | Use.TRY_CAST) and Use.TEXT not in use
    return replace(typed, dtype=pl.String()) if is_cast else undecided


def needs_every_digit(use: Use) -> bool:
    return use == Use.OUTPUT or Use.DECIMAL in use


def may_hold_codes(dtype: pl.DataType, use: Use) -> bool:
    return dtype.is_float() and bool(use & (Use.KEY | Use.TEXT))


def _best_type(
    found: Mapping[Origin, ColumnProfile],
    total: ColumnProfile,
    use: Use,
    options: ReadOptions,
    is_whole: bool,
) -> ColumnType | None:
    """Return the type that reads the most values, when each file has a spelling of its own."""
    excluded = {
        OPPOSITE_CONVENTIONS.get(option or "", "") for option in (options.decimal_mark, options.date_order)
    }
    allowed = [one for one in SPELLINGS.values() if one.convention not in excluded]

    def best(profile: ColumnProfile, spellings: list[Spelling]) -> Spelling:
        return max(spellings, key=lambda one: profile.fits[one.name])

    def read_as(dtype: pl.DataType) -> dict[Origin, Spelling]:
        alike = [one for one in allowed if one.dtype == dtype]
        return {
            origin: best(found[origin], [one for one in alike if not _are_opposite(one, first)] or alike)
            for origin, first in own.items()
        }

    def fitting(spellings: dict[Origin, Spelling]) -> int:
        return sum(found[origin].fits[spelling.name] for origin, spelling in spellings.items())

    own = {origin: best(profile, allowed) for origin, profile in found.items() if profile.count}
    dtypes = dict.fromkeys(one.dtype for one in allowed if one in own.values())
    chosen = max(map(read_as, dtypes), key=fitting)
    shown = {
        origin: one for origin, one in chosen.items() if one is own[origin] and found[origin].fits[one.name]
    }
    if not shown:
        return None
    usual = Reading(Counter(one.name for one in shown.values()).most_common(1)[0][0])
    by_file: dict[str, Reading] = {}
    for origin, spelling in (chosen if is_whole else shown).items():
        reading = Reading(
            spelling.name, _ambiguity(own[origin], found[origin], allowed, origin.delimiter, options)
        )
        if reading != usual or not (is_whole or is_portable(spelling, origin.delimiter, options)):
            by_file |= dict.fromkeys(origin.paths, reading)
    dtype = next(iter(shown.values())).dtype
    has_invalid_values = fitting(chosen) < total.count or len(total.currencies) > 1
    currency = max(sorted(total.currencies), key=total.currencies.__getitem__, default=None)
    if has_invalid_values and dtype == pl.Boolean:
        return None
    return ColumnType(dtype, use, is_whole, usual, by_file, has_invalid_values, total.is_decorated, currency)


def _are_opposite(one: Spelling, other: Spelling) -> bool:
    return OPPOSITE_CONVENTIONS.get(one.convention or "", "") == other.convention


def _ambiguity(
    best: Spelling,
    profile: ColumnProfile,
    allowed: list[Spelling],
    delimiter: str | None,
    options: ReadOptions,
) -> Ambiguity | None:
    """Return an ambiguity where another spelling reads as many of a file's values, and reads them otherwise."""
    count = profile.fits[best.name]
    opposites = [one for one in allowed if _are_opposite(one, best) and profile.fits[one.name] == count]
    if best.dtype.is_temporal():
        return _DATE_ORDER if opposites else None
    # 1.234 is a fraction except among semicolons, and 1,5 among commas may as well be a list.
    if best is FLOAT:
        opposites = [one for one in opposites if delimiter == ";" and one.dtype.is_integer()]
    may_be_list = best.convention == delimiter == "," and options.decimal_mark is None
    return _DECIMAL_MARK if opposites or may_be_list else None


def _loss(typed: ColumnType, total: ColumnProfile, codes: Codes, is_json: bool) -> Ambiguity | None:
    """Return the reason why this type would lose something that the job uses, if it would."""
    use, is_number = typed.use, typed.dtype.is_numeric()
    either = "Write cast({name} as double) to take it for a number, " + _OR_TEXT
    is_shown = Use.OUTPUT in use and not use & (Use.CALCULATE | Use.TRY_CAST)
    if (is_shown or use & (Use.KEY | Use.TEXT)) and is_number and total.has_code:
        return Ambiguity(CODE, f"may be a code or a number. {either}")
    if may_hold_codes(typed.dtype, use) and (clash := codes.clash()) is not None:
        if not clash:
            return Ambiguity(
                _SEPARATED, f"is one of over {MOST_CODES:,} fractions, too many to check for codes. {either}"
            )
        twin = (
            f'and "{clash[0]}" may be two codes or one number' if clash[1:] else "may be a code or a number"
        )
        return Ambiguity(f"{re.escape(clash[-1])}\\s*$", f"{twin}. {either}")
    if Use.VERSION in use and typed.dtype.is_float() and codes.may_be_versions:
        return Ambiguity("[.][0-9]+0\\s*$", f"may be a version, where 1.10 follows 1.9. {either}")
    is_verbatim = typed.reading.spelling == INTEGER.name or (
        typed.reading.spelling == "year-first date" and not is_json
    )
    must_be_verbatim = is_json or not use & (Use.ORDER | Use.CALCULATE)
    if Use.TEXT in use and (total.is_decorated or (must_be_verbatim and (typed.by_file or not is_verbatim))):
        return Ambiguity(
            NUMBER_OR_TIME,
            "is both ordered and used as text. Convert it with cast where it is ordered, " + _OR_TEXT,
        )
    return None
