"""Keys as columns, a hash on which equal keys agree in every task, and grouping by key."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from analytics.columns.fields import column
from analytics.columns.schemas import concat
from analytics.columns.series import MARK, holds_pickles, plain_series, python_values
from analytics.errors import AnalyticsError

KEY_RULE = (
    "A key is None, a bool, number, text, bytes, date, time or enum, or a tuple or dataclass of them. "
    "The keys of one step share one type, and one time zone."
)


def key_series(keys: Sequence[Any], who: str, kinds: set[type] | None = None) -> pl.Series:
    try:
        series: pl.Series | None = plain_series(keys, kinds)
    except AnalyticsError:
        series = None
    if series is None or not _is_key_type(series.dtype) or _lost_zones(keys, series):
        samples = {repr(_shape(key)): key for key in reversed(keys) if key is not None}
        shown = " and ".join(repr(key)[:120] for key in list(samples.values())[-3:])
        raise AnalyticsError(f"{who} yielded keys such as {shown}. {KEY_RULE}")
    return series


def key_columns(series: pl.Series, names: Sequence[str], who: str) -> list[pl.Series]:
    """Return one column for each name. With several names, each key is a tuple of that many parts."""
    if len(names) <= 1 or series.dtype == pl.Null:
        return [series.alias(name) for name in names]
    if not isinstance(series.dtype, pl.Struct) or len(series.dtype.fields) != len(names):
        raise AnalyticsError(
            f"{who} yielded the key {python_values(series.head(1))[0]!r}, but its step names {len(names)} key "
            f"columns: {', '.join(names)}. Yield a tuple with one part for each."
        )
    return [part.alias(name) for part, name in zip(series.struct.unnest(), names, strict=True)]


def python_keys(frame: pl.DataFrame, names: Sequence[str]) -> list[Any]:
    if not names:
        return [None] * frame.height
    parts = [python_values(frame[name]) for name in names]
    return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))


def _shape(key: Any) -> Any:
    return tuple(map(_shape, key)) if isinstance(key, tuple) else (type(key), getattr(key, "tzinfo", None))


def _is_key_type(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        parts_fit = all(field.name.startswith(MARK) and _is_key_type(field.dtype) for field in dtype.fields)
        return parts_fit and not holds_pickles(dtype)
    return not dtype.is_nested()


def _lost_zones(keys: Sequence[Any], series: pl.Series) -> bool:
    """Whether times of several zones were converted to UTC."""
    in_utc = [leaf for leaf in leaves(series) if getattr(leaf.dtype, "time_zone", None)]
    if not any(len(leaf.name) < 2 or not leaf.name.endswith(MARK) for leaf in in_utc):
        return False
    return any(_offsets(key) != _offsets(kept) for key, kept in zip(keys, python_values(series), strict=True))


def _offsets(key: Any) -> Any:
    if hasattr(key, "utcoffset"):
        return key.utcoffset()
    parts = [getattr(key, name) for name in getattr(key, "__dataclass_fields__", ())]
    return list(map(_offsets, key if isinstance(key, tuple) else parts))


def leaves(series: pl.Series) -> list[pl.Series]:
    """Return the column, or the innermost fields of a struct."""
    if isinstance(series.dtype, pl.Struct):
        return [leaf for field in series.struct.unnest() for leaf in leaves(field)]
    return [series]


def key_hashes(keys: pl.DataFrame) -> pl.Series:
    """Hash each row in a canonical form, since Polars hashes one number differently in different types."""
    total: pl.Series | None = None
    for leaf in (leaf for series in keys for leaf in leaves(series)):
        if leaf.dtype.is_numeric():
            leaf = leaf.cast(pl.Float64)
        elif leaf.dtype in (pl.Categorical, pl.Enum, pl.Null):
            leaf = leaf.cast(pl.String)
        elif leaf.dtype == pl.Datetime:
            leaf = leaf.dt.timestamp("ms")
        elif leaf.dtype == pl.Duration:
            leaf = leaf.dt.total_milliseconds()
        hashes = leaf.hash(0)
        if leaf.has_nulls():
            hashes = hashes.set(leaf.is_null(), 0)
        total = hashes if total is None else total * 1_000_003 + hashes
    return pl.zeros(keys.height, pl.UInt64, eager=True) if total is None else total


def hash_probe() -> list[int]:
    """Return hashes that two processes share only if they would send equal keys to one place."""
    return key_hashes(
        pl.DataFrame({"text": ["a", "a longer piece of text"], "number": [-1, 2**40]})
    ).to_list()


def group_rows(keys: pl.DataFrame, order: Sequence[pl.Series] = ()) -> tuple[pl.Series, Any]:
    """Return the row indexes that put each key's rows side by side, and the place among them where each key starts.

    Within a key, rows follow `order`, with nulls last, and then their own order.
    With no key columns, all rows are one group.
    """
    numbered = pl.DataFrame([series.alias(str(number)) for number, series in enumerate(keys)])
    if keys.width:
        groups = numbered.with_row_index().lazy().group_by(numbered.columns).agg("index").select("index")
        lists = groups.collect(engine="in-memory").to_series()
        rows, lengths = lists.explode(empty_as_null=False), lists.list.len().to_numpy().astype(np.int64)
    else:
        rows, lengths = pl.int_range(keys.height, dtype=pl.UInt32, eager=True), np.array([keys.height])
    if order and keys.height:
        numbers = np.empty(keys.height, np.int64)
        numbers[rows.to_numpy()] = np.repeat(np.arange(len(lengths)), lengths)
        rows = _sorted_indexes(numbers, order)
    return rows, np.cumsum(lengths) - lengths


def _sorted_indexes(numbers: Any, order: Sequence[pl.Series]) -> pl.Series:
    by_order = _arg_sorted(order)
    return by_order.gather(_arg_sorted([pl.Series(numbers[by_order.to_numpy()])]))


def _arg_sorted(order: Sequence[pl.Series]) -> pl.Series:
    """Sort stably, with nulls last. Columns that fit into one number with the row's index sort several times faster."""
    packed, bits = np.arange(len(order[0])), len(order[0]).bit_length()
    index_mask = (1 << bits) - 1
    for series in reversed(order):
        if series.has_nulls() or not (series.dtype.is_temporal() or series.dtype in (pl.Int32, pl.Int64)):
            break
        array = series.to_physical().to_numpy().astype(np.int64, copy=False)
        least = int(array.min())
        if (end := bits + (int(array.max()) - least).bit_length()) > 63:
            break
        packed, bits = packed | (array - least) << bits, end
    else:
        packed.sort()
        return pl.Series((packed & index_mask).astype(np.uint32))
    columns = pl.DataFrame([series.alias(str(number)) for number, series in enumerate(order)])
    return columns.select(pl.arg_sort_by(columns.columns, nulls_last=True, maintain_order=True)).to_series()


def key_starts(
    frames: Iterable[pl.DataFrame], keys: Sequence[str]
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Yield each frame of sorted rows with the indexes of the rows at which a new key starts."""
    changes = pl.any_horizontal(False, *(column(key).ne_missing(column(key).shift()) for key in keys))
    last: pl.DataFrame | None = None
    for frame in frames:
        if frame.height:
            starts = frame.select(changes).to_series().arg_true()
            starts = starts.filter(starts > 0)
            edge = None if last is None else concat([last, frame.head(1)])
            if edge is None or (keys and edge.select(changes).item(-1, 0)):
                starts = pl.Series([0], dtype=starts.dtype).append(starts)
            last = frame.tail(1)
            yield frame, starts
