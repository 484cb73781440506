"""The engine's local aggregation, for use within a plain `mapPartitions`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

import polars as pl

from analytics.aggregators.combining import PartialCombiner
from analytics.aggregators.groups import Groups
from analytics.aggregators.partial import PartialAggregator
from analytics.aggregators.table import aggregate_locally
from analytics.columns.arrow import to_frame, to_table
from analytics.columns.collector import collect
from analytics.columns.fields import KEY, VALUE
from analytics.columns.keys import python_keys
from analytics.columns.schemas import concat
from analytics.columns.series import python_rows
from analytics.contracts.logic import Aggregator, Combiner
from analytics.kernel.connection import Kernel
from analytics.kernel.relation import Relation

_KEYS_AT_ONCE = 50_000


class LocalAggregation:
    """Shrinks `(key, value)` pairs within a budget of bytes, and of keys on request.

        totals = LocalAggregation(Mean())
        pairs.mapPartitions(totals.partials).reduceByKey(totals.merge).mapPartitions(totals.finish)

    A dict of aggregators gives each key a dict of results. A `Combiner` gives it a list of values.
    """

    def __init__(
        self,
        how: Aggregator | Mapping[str, Aggregator] | Combiner,
        *,
        memory_bytes: int = 256_000_000,
        max_keys: int | None = None,
    ) -> None:
        self.how = how
        self.memory_bytes = memory_bytes
        self.max_keys = max_keys

    def _aggregator(self) -> PartialAggregator | PartialCombiner:
        if isinstance(self.how, Combiner):
            return PartialCombiner(Kernel(self.memory_bytes), [KEY], self.how)
        named = self.how if isinstance(self.how, Mapping) else {VALUE: self.how}
        return PartialAggregator(Kernel(self.memory_bytes), [KEY], named)

    def partials(self, pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, list[Any]]]:
        """Yield `(key, partial result)`. A key is yielded once for each time that the table fills."""
        aggregator, frames = self._aggregator(), collect([iter(pairs)], [KEY], "The iterator")
        if isinstance(aggregator, PartialAggregator):
            frames = map(aggregator.arguments, frames)
        parts = (part for frame in frames for part in frame.iter_slices(self.max_keys or frame.height))
        relations = (Relation.of(to_table(part)) for part in parts)
        for flush in aggregate_locally(
            relations, aggregator, self.memory_bytes, max_keys=self.max_keys, may_skip=False
        ):
            states = to_frame(flush.table)
            schema = states.drop(KEY).schema
            for groups in Groups.of(states, [KEY]):
                if isinstance(aggregator, PartialCombiner):
                    results = groups.values(VALUE)
                else:
                    rows = [(schema, row) for row in groups.rows.drop(KEY).iter_rows()]
                    results = map(rows.__getitem__, map(slice, groups.bounds, groups.bounds[1:]))
                yield from zip(python_keys(groups.keys, [KEY]), results, strict=True)

    @staticmethod
    def merge(left: list[Any], right: list[Any]) -> list[Any]:
        """Join two partial results. `finish` merges their states, for many keys at once."""
        left.extend(right)
        return left

    def finish(self, pairs: Iterable[tuple[Any, list[Any]]]) -> Iterator[tuple[Any, Any]]:
        """Yield `(key, result)` for each merged partial result."""
        aggregator = self._aggregator()
        if isinstance(aggregator, PartialCombiner):
            yield from ((key, list(aggregator.combiner.combine(key, values))) for key, values in pairs)
            return
        for some in batched(pairs, _KEYS_AT_ONCE, strict=False):
            by_schema: dict[int, tuple[pl.Schema, list[Any]]] = {}
            for number, (_, states) in enumerate(some):
                for schema, row in states:
                    by_schema.setdefault(id(schema), (schema, []))[1].append((number, *row))
            frames = [
                pl.DataFrame(rows, {KEY: pl.Int64, **schema}, orient="row")
                for schema, rows in by_schema.values()
            ]
            for results in aggregator.finish(
                Relation.of(to_table(concat(frames, aggregator.exact))), is_partial=True
            ):
                for result in python_rows(to_frame(aggregator.kernel.table(results))):
                    key = some[result.pop(KEY)][0]
                    yield key, result if isinstance(self.how, Mapping) else result[VALUE]
