"""Divides rows among a shuffle's buckets, by the hash or the range of their keys."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from analytics.columns.arrow import to_frame
from analytics.columns.keys import key_hashes

#: A bucket's rows are sorted into this many ranges, so that its task can finish them a few at a time.
RANGES_IN_A_BUCKET = 32
#: Rows are sorted into ranges this many for each range at a time.
_RUN_ROWS = 1024


def hash_ranges(keys: pa.Table, buckets: int) -> Any:
    """Return each row's range. The ranges of bucket `n` start at `n * RANGES_IN_A_BUCKET`."""
    return (key_hashes(to_frame(keys)).to_numpy() >> 32) * (buckets * RANGES_IN_A_BUCKET) >> 32


def sorted_ranges(keys: pa.Table, buckets: int, sample: Sequence[bytes]) -> Any:
    """Like `hash_ranges`, for ranges that follow the order of a sort key, and each hold as much of its sample."""
    count = buckets * RANGES_IN_A_BUCKET
    bounds = pl.Series(
        [sample[number * len(sample) // count] for number in range(1, count) if sample], dtype=pl.Binary
    )
    return bounds.search_sorted(to_frame(keys).to_series()).to_numpy()


def partitioned(
    table: pa.Table, ranges: Any, buckets: int
) -> Iterator[tuple[int, pa.Table, tuple[int, ...]]]:
    """Yield each bucket that gets rows, with those rows and the ends of its ranges. A range keeps its rows' order."""
    # NumPy sorts numbers of up to 16 bits by counting them.
    ranges = ranges.astype(np.min_scalar_type(buckets * RANGES_IN_A_BUCKET))
    rows = _by_range(table, ranges, buckets * RANGES_IN_A_BUCKET)
    sizes = np.bincount(ranges, minlength=buckets * RANGES_IN_A_BUCKET).reshape(buckets, -1).cumsum(axis=1)
    start = 0
    for bucket in np.flatnonzero(sizes[:, -1]).tolist():
        ends = tuple(sizes[bucket].tolist())
        yield bucket, rows.slice(start, ends[-1]), ends
        start += ends[-1]


def _by_range(table: pa.Table, ranges: Any, count: int) -> pa.Table:
    """Sorting parts that fit the processor's cache, and then joining their runs, takes half as long as one sort."""
    step, runs = count * _RUN_ROWS, [list[pa.Table]() for _ in range(count)]
    if table.num_rows <= 2 * step:
        return table.combine_chunks().take(np.argsort(ranges, kind="stable"))
    for start in range(0, table.num_rows, step):
        own = ranges[start : start + step]
        rows = _by_range(table.slice(start, step), own, count)
        for run, (first, end) in zip(runs, pairwise([0, *np.bincount(own).cumsum().tolist()]), strict=False):
            run.append(rows.slice(first, end - first))
    return pa.concat_tables(part for run in runs for part in run).combine_chunks()
