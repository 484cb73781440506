"""Converts Python values to a Polars column, and back.

An exact column gives back the very types that went in, so it suits values that Python code will read. A plain column
widens them so that a kernel can compute: integers beside floats become floats, and a dataclass becomes a struct.
Values that fit no column type are pickled. A struct's field names record which Python type it stands for, so the
schema alone is enough to restore the values.
"""

import dataclasses
import pickle
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pyarrow as pa

from analytics.columns.objects import pickled
from analytics.errors import AnalyticsError
from analytics.wiring.loader import class_path, load_class

#: A struct that stands for a Python type has fields named MARK owner MARK label. The owner is empty for a tuple, and
#: otherwise a class path or a time zone. An enum or a zoned time has one field, with an empty label.
MARK = "\x1f"
PICKLED = pl.Struct({MARK: pl.Binary})
ZONE = "zone "
#: A float holds every whole number up to this.
EXACT_IN_FLOAT = 2**53

SIMPLE_DTYPES: dict[type, Any] = {
    bool: pl.Boolean,
    int: pl.Int64,
    float: pl.Float64,
    str: pl.String,
    bytes: pl.Binary,
    date: pl.Date,
    timedelta: pl.Duration("us"),
}
_NONE = type(None)


def exact_series(values: Sequence[Any], kinds: set[type] | None = None) -> pl.Series:
    """`kinds` are the values' types, where the caller knows them. They may leave out None's."""
    return _series(values, exact=True, kinds=kinds)


def plain_series(values: Sequence[Any], kinds: set[type] | None = None) -> pl.Series:
    return _series(values, exact=False, kinds=kinds)


def pickled_series(values: Sequence[Any]) -> pl.Series:
    blobs = pl.Series(MARK, [None if value is None else pickled(value) for value in values], pl.Binary)
    return struct_of([blobs], blobs.is_null())


def struct_of(fields: Sequence[pl.Series], is_none: pl.Series | None = None) -> pl.Series:
    struct = pl.DataFrame(fields).to_struct()
    return struct.set(is_none, None) if is_none is not None and is_none.any() else struct


def tuple_field(position: int) -> str:
    return f"{MARK}{MARK}_{position + 1}"


def rounding_error(subject: str) -> AnalyticsError:
    return AnalyticsError(
        f"{subject} mixes floats with whole numbers above 2**53, which a float would round. "
        "Yield all of them as floats, or all as whole numbers, Decimals or text."
    )


def _series(values: Sequence[Any], *, exact: bool, kinds: set[type] | None = None) -> pl.Series:
    kinds = (kinds or set(map(type, values))) - {_NONE}
    if not kinds:
        return pl.Series(values=values, dtype=pl.Null)
    try:
        series = _of_one_type(values, next(iter(kinds)), exact) if len(kinds) == 1 else None
        if series is None and not exact:
            series = _widened(values, kinds)
    except TypeError, OverflowError, UnicodeError, RuntimeError, pl.exceptions.PolarsError:
        series = None
    return pickled_series(values) if series is None else series


def _of_one_type(values: Sequence[Any], kind: type, exact: bool) -> pl.Series | None:
    if kind in SIMPLE_DTYPES:
        try:
            return pl.Series(values=values, dtype=SIMPLE_DTYPES[kind])
        except TypeError, OverflowError:
            fits = kind is int and max(abs(value or 0) for value in values) < 10**38
            return pl.Series(values=values, dtype=pl.Int128) if fits else None
    present = [value for value in values if value is not None]
    if kind in (datetime, time):
        return _times(values, set(map(attrgetter("tzinfo"), present)), kind, exact)
    if kind is list:
        return _lists(values, exact)
    getters = _field_getters(present, kind, exact)
    if not getters:
        return None
    is_complete = len(present) == len(values)
    filled = values if is_complete else [present[0] if value is None else value for value in values]
    fields = [_series(list(map(get, filled)), exact=exact).alias(name) for name, get in getters.items()]
    return struct_of(fields, None if is_complete else pl.Series([value is None for value in values]))


def _field_getters(present: Sequence[Any], kind: type, exact: bool) -> dict[str, Callable[[Any], Any]]:
    """Return how to read each field of the struct that stands for these values, or nothing if no struct can."""
    if kind is dict:
        layouts = set(map(tuple if exact else frozenset, present))
        are_names = all(type(name) is str and not name.startswith(MARK) for name in present[0])
        return {name: itemgetter(name) for name in present[0]} if len(layouts) == 1 and are_names else {}
    if exact and kind is not tuple:
        return {}
    if issubclass(kind, tuple) and len(set(map(len, present))) == 1:
        names = [f"{MARK}{class_path(kind)}{MARK}{label}" for label in getattr(kind, "_fields", ())]
        names = names or list(map(tuple_field, range(len(present[0]))))
        return {name: itemgetter(position) for position, name in enumerate(names)}
    if issubclass(kind, Enum):
        return {f"{MARK}{class_path(kind)}{MARK}": attrgetter("value")}
    if dataclasses.is_dataclass(kind):
        return {
            f"{MARK}{class_path(kind)}{MARK}{one.name}": attrgetter(one.name)
            for one in dataclasses.fields(kind)
        }
    return {}


def _times(values: Sequence[Any], zones: set[tzinfo | None], kind: type, exact: bool) -> pl.Series | None:
    if zones == {None}:
        return pl.Series(values=values, dtype=pl.Time if kind is time else pl.Datetime("us"))
    names = set(map(_zone_name, zones))
    if kind is time or None in zones or (exact and names != {"UTC"}):
        return None
    instants = pl.Series(
        values=[value and value.astimezone(UTC) for value in values], dtype=pl.Datetime("us", "UTC")
    )
    if len(names) > 1 or names <= {"UTC", None}:
        return instants
    return struct_of([instants.alias(f"{MARK}{ZONE}{names.pop()}{MARK}")], instants.is_null())


def _zone_name(zone: tzinfo | None) -> str | None:
    """Return a zone's name in the tz database, or its fixed offset in seconds."""
    if isinstance(zone, timezone):
        return f"{zone.utcoffset(None).total_seconds():+g}" if zone != UTC else "UTC"
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _lists(values: Sequence[Any], exact: bool) -> pl.Series | None:
    items = _series(list(chain.from_iterable(filter(None, values))), exact=exact)
    # Polars cannot hand 128-bit integers to Arrow.
    if holds_pickles(items.dtype) or (exact and items.dtype.is_nested()) or "Int128" in str(items.dtype):
        return None
    lengths = np.fromiter((len(value or ()) for value in values), np.int64, len(values))
    is_none = pa.array([value is None for value in values]) if None in values else None
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, items.to_arrow(), mask=is_none))


def _widened(values: Sequence[Any], kinds: set[type]) -> pl.Series | None:
    present = [value for value in values if value is not None]
    if kinds <= {int, float, Decimal} and float in kinds:
        if any(type(value) is int and abs(value) > EXACT_IN_FLOAT for value in present):
            raise rounding_error("A column")
        return pl.Series(
            values=[None if value is None else float(value) for value in values], dtype=pl.Float64
        )
    if kinds <= {int, Decimal} and Decimal in kinds:
        numbers = list(map(Decimal, present))
        if not all(number.is_finite() for number in numbers):
            return None
        scale = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
        if scale + max(0, *(number.adjusted() + 1 for number in numbers)) > 38:
            return None
        return pl.Series(
            values=[None if v is None else Decimal(v) for v in values], dtype=pl.Decimal(38, scale)
        )
    simpler = [_as_builtin(value) for value in values]
    return plain_series(simpler) if set(map(type, simpler)) - {_NONE} != kinds else None


def _as_builtin(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, dict):
        return dict(value)
    return str.__str__(value) if isinstance(value, str) and not isinstance(value, Enum) else value


def is_marked(dtype: Any) -> bool:
    """Whether the type holds, at any depth, a struct that stands for a Python type."""
    if isinstance(dtype, pl.Struct):
        return any(field.name.startswith(MARK) or is_marked(field.dtype) for field in dtype.fields)
    return isinstance(dtype, pl.List) and is_marked(dtype.inner)


def wrapped_owner(dtype: Any) -> str | None:
    """Return the enum's class path or the zone that a struct of one value stands for, if it is such a struct."""
    name = dtype.fields[0].name if isinstance(dtype, pl.Struct) and dtype.fields else ""
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == MARK else None


def holds_pickles(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return dtype == PICKLED or any(holds_pickles(field.dtype) for field in dtype.fields)
    return isinstance(dtype, pl.List) and holds_pickles(dtype.inner)


def python_values(series: pl.Series) -> list[Any]:
    dtype = series.dtype
    if dtype == PICKLED:
        return [None if blob is None else pickle.loads(blob) for blob in series.struct.field(MARK).to_list()]
    if isinstance(dtype, pl.List) and is_marked(dtype):
        return [None if items is None else python_values(items) for items in series]
    if isinstance(dtype, pl.List) and dtype.inner in (pl.String, pl.Int64, pl.Float64):
        # Arrow makes lists twice as fast.
        lists: list[Any] = series.to_arrow().to_pylist()
        return lists
    if not isinstance(dtype, pl.Struct) or not dtype.fields:
        return series.to_list()
    names, columns = series.struct.fields, list(map(python_values, series.struct.unnest()))
    if not names[0].startswith(MARK):
        rows: list[Any] = dicts_of(names, columns)
    elif owner := wrapped_owner(dtype):
        restore = _restorer(owner)
        rows = [None if value is None else restore(value) for value in columns[0]]
    else:
        rows = list(zip(*columns, strict=True))
        if path := names[0].split(MARK)[1]:
            cls = load_class(path)
            rows = [_instance(cls, row) for row in rows]
    if series.has_nulls():
        rows = [None if is_none else row for row, is_none in zip(rows, series.is_null(), strict=True)]
    return rows


def _restorer(owner: str) -> Callable[[Any], Any]:
    if not owner.startswith(ZONE):
        return load_class(owner)
    name = owner.removeprefix(ZONE)
    zone = timezone(timedelta(seconds=float(name))) if name[0] in "+-" else ZoneInfo(name)
    return lambda instant: instant.astimezone(zone)


def _instance(cls: Any, row: tuple[Any, ...]) -> Any:
    if issubclass(cls, tuple):
        return cls._make(row)
    instance = object.__new__(cls)
    for field, value in zip(dataclasses.fields(cls), row, strict=True):
        object.__setattr__(instance, field.name, value)
    return instance


def python_rows(frame: pl.DataFrame) -> list[dict[str, Any]]:
    if not frame.width:
        return [{} for _ in range(frame.height)]
    return dicts_of(frame.columns, list(map(python_values, frame)))


def dicts_of(names: Sequence[str], columns: Sequence[list[Any]]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = _dict_builder(len(names))(*names, zip(*columns, strict=True))
    return rows


@cache
def _dict_builder(width: int) -> Any:
    """Compile a comprehension with a dict display, which is twice as fast as `dict(zip(names, row))`."""
    names, cells = (", ".join(f"{letter}{n}" for n in range(width)) for letter in "nc")
    display = ", ".join(f"n{n}: c{n}" for n in range(width))
    return eval(f"lambda {names}, rows: [{{{display}}} for {cells}, in rows]")


def as_plain(series: pl.Series) -> pl.Series:
    """Return an exact column as a plain one."""
    return plain_series(python_values(series)).alias(series.name) if holds_pickles(series.dtype) else series
