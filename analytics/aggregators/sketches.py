"""Approximate aggregators on Apache DataSketches. A state is a few kilobytes, however many the values."""

from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from analytics.aggregators.builtin import BuiltinAggregator
from analytics.errors import UsageError

HLL_LOG_BUCKETS = 14
KLL_SIZE = 400


class _Sketch(BuiltinAggregator):
    """The state is a serialized sketch, or no bytes before the first value."""

    def empty(self) -> bytes:
        return b""

    def add(self, state: bytes, value: Any) -> Any:
        return self.add_all(state, [value])


class ApproxDistinct(_Sketch):
    """About how many distinct values there are: HyperLogLog, within 2.5% at 99% confidence."""

    def add_all(self, state: bytes, values: list[Any]) -> bytes:
        from datasketches import HLL_4, hll_sketch

        sketch = hll_sketch.deserialize(state) if state else hll_sketch(HLL_LOG_BUCKETS, HLL_4)
        update = sketch.update
        for value in values:
            if value is not None:
                update(_hashable_form(value))
        return bytes(sketch.serialize_compact())

    def merge(self, left: bytes, right: bytes) -> bytes:
        from datasketches import HLL_4, hll_sketch, hll_union

        if not (left and right):
            return left or right
        union = hll_union(HLL_LOG_BUCKETS)
        union.update(hll_sketch.deserialize(left))
        union.update(hll_sketch.deserialize(right))
        return bytes(union.get_result(HLL_4).serialize_compact())

    def finish(self, state: bytes) -> int:
        from datasketches import hll_sketch

        return round(hll_sketch.deserialize(state).get_estimate()) if state else 0


class Quantiles(_Sketch):
    """The values at `ranks`, as floats: KLL, within 0.7% in rank at 99% confidence.

    One rank gives one number, and several give a list. Up to 400 values, the answer is exact.
    """

    def __init__(self, column: str | None = None, ranks: float | Sequence[float] = (0.25, 0.5, 0.75)) -> None:
        super().__init__(column)
        listed = ranks if isinstance(ranks, Sequence) else [ranks]
        if not listed or not all(isinstance(rank, int | float) and 0 <= rank <= 1 for rank in listed):
            raise UsageError(f"Quantiles' ranks: got {ranks!r}; use numbers from 0 to 1, such as 0.95.")
        self.ranks = ranks

    def add_all(self, state: bytes, values: list[Any]) -> bytes:
        import numpy as np
        from datasketches import kll_doubles_sketch

        for kind in set(map(type, values)) - {type(None)}:
            if not issubclass(kind, int | float | Decimal | np.number):
                raise self.not_numbers("text" if kind is str else f"{kind.__name__} values")
        sketch = kll_doubles_sketch.deserialize(state) if state else kll_doubles_sketch(KLL_SIZE)
        # None becomes NaN, which the sketch skips.
        sketch.update(np.array(values, dtype=np.float64))
        return b"" if sketch.is_empty() else bytes(sketch.serialize())

    def merge(self, left: bytes, right: bytes) -> bytes:
        from datasketches import kll_doubles_sketch

        if not (left and right):
            return left or right
        sketch = kll_doubles_sketch.deserialize(left)
        sketch.merge(kll_doubles_sketch.deserialize(right))
        return bytes(sketch.serialize())

    def finish(self, state: bytes) -> float | list[float] | None:
        from datasketches import kll_doubles_sketch

        if not state:
            return None
        sketch = kll_doubles_sketch.deserialize(state)
        if isinstance(self.ranks, Sequence):
            return [sketch.get_quantile(rank, inclusive=True) for rank in self.ranks]
        return float(sketch.get_quantile(self.ranks, inclusive=True))


def _hashable_form(value: Any) -> int | str:
    """Return what the sketch can hash, the same for equal values such as 1 and 1.0."""
    if isinstance(value, str):
        return "'" + value  # The sketch ignores empty text.
    if isinstance(value, int):
        return int(value) if -(1 << 63) <= value < 1 << 63 else str(value)
    if isinstance(value, float):
        return _hashable_form(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, Decimal):
        return _hashable_form(int(value)) if value == value.to_integral() else str(value).rstrip("0")
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    return repr(value)
