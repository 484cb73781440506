"""The exchange of a step with a reducer: values are shuffled, and grouped in their bucket."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter, length_hint
from typing import Any

import polars as pl
import pyarrow as pa

from analytics.aggregators.combining import PartialCombiner
from analytics.aggregators.groups import Groups
from analytics.aggregators.table import Flush, aggregate_locally
from analytics.columns.arrow import concat_tables, conformed, empty_table, to_frame, to_table, widened_schema
from analytics.columns.collector import collect
from analytics.columns.fields import KEY, VALUE, field_names, field_of, whole_value
from analytics.columns.keys import key_starts, python_keys
from analytics.columns.schemas import concat, plain
from analytics.columns.series import MARK, PICKLED, as_plain, holds_pickles, python_values
from analytics.contracts.logic import Reducer
from analytics.errors import AnalyticsError, UsageError, suggest
from analytics.kernel.relation import Relation
from analytics.planner import program
from analytics.planner.nodes import Reduce
from analytics.runtime.mappers.attempts import copied
from analytics.runtime.mappers.batches import as_lazy
from analytics.runtime.mappers.loops import calling
from analytics.runtime.rows import BatchRows, Rows, joined
from analytics.runtime.shuffle.buffer import BucketRange, ShuffleBuffer
from analytics.runtime.shuffle.exchange import PIECE_BYTES, Exchange, is_typed, with_keys
from analytics.runtime.task import Task
from analytics.user_errors import headline, shorten, user_code

_POSITION = f"{MARK}position"


class Reduction(Exchange):
    def __init__(self, task: Task, node: Reduce) -> None:
        self._task, self._node, self._step, self.keys = task, node, task.step(node.step), node.keys
        assert self._step.reducer
        self._cls = task.container.class_of(self._step.reducer)
        self._takes_values = issubclass(self._cls, Reducer)
        self._exact = {VALUE} if self._takes_values else set()
        self._half_bytes = task.config.memory_bytes // 2

    def send(self, rows: Rows, side: int) -> Iterator[Flush]:
        tables = self._tables(rows)
        if not self._step.combiner:
            yield from (Flush(table, is_partial=False) for table in tables)
            return
        combiner = self._task.build(self._step.combiner)
        with user_code(f"{type(combiner).__name__}.combine"):
            relations = map(Relation.of, joined(tables, self._half_bytes // 4))
            combining = PartialCombiner(self._task.kernel, self.keys, combiner)
            for flush in aggregate_locally(relations, combining, self._task.config.memory_bytes):
                yield flush._replace(is_partial=False)

    def _tables(self, rows: Rows) -> Iterator[pa.Table]:
        types = self._task.report.types
        types.keys = self.keys
        for frame in filter(is_typed, rows.frames(lambda schema: list(dict.fromkeys([*schema, *self.keys])))):
            frame = with_keys(frame, self.keys, rows.who)
            keys = [frame[key] for key in self.keys]
            frame = (
                pl.DataFrame([*keys, whole_value(frame, self.keys)]) if self._takes_values else plain(frame)
            )
            types.add(pl.DataFrame(keys) if self._takes_values else frame, rows.who)
            yield to_table(frame)

    def receive(self, buffer: ShuffleBuffer, *, is_first: bool) -> Rows:
        pieces = buffer.pieces(min(PIECE_BYTES, self._half_bytes))
        frames = self._reduce_values(pieces) if self._takes_values else self._reduce_batches(pieces, is_first)
        return BatchRows.of(frames, self._cls.__name__)

    def _order(self, frame: pl.DataFrame) -> list[pl.Series]:
        """Return the columns by which a key's values are sorted."""
        order = []
        for number, field in enumerate(program.sort_fields_of(self._step)):
            found = field_of(frame, field)
            # In a join, the values of some inputs may lack the field.
            if found is None and not isinstance(self._step.mapper, Mapping):
                known = field_names(frame)
                raise UsageError(
                    f"sort_values_by names {field!r}, but the values have only {', '.join(known)}."
                    + suggest(str(field), known)
                )
            series = pl.repeat(None, frame.height, eager=True) if found is None else as_plain(found)
            if holds_pickles(series.dtype):
                kinds = sorted({type(value).__name__ for value in python_values(series.drop_nulls())})
                raise AnalyticsError(f"Values cannot be sorted by {field!r}: it holds {' and '.join(kinds)}.")
            order.append(series.alias(f"{MARK}order {number}"))
        return order

    def _groups(self, piece: BucketRange) -> Iterator[Groups]:
        frame = to_frame(concat_tables(list(piece.tables()), self._exact))
        return Groups.of(frame, self.keys, self._order(frame))

    def _sorted_frames(self, piece: BucketRange) -> Iterator[pl.DataFrame]:
        """Have DuckDB sort a piece that does not fit in memory."""

        def with_order() -> Iterator[pa.Table]:
            position = 0
            for table in piece.tables():
                frame = to_frame(conformed(table, schema))
                positions = pl.int_range(position, position + frame.height, eager=True).alias(_POSITION)
                position += frame.height
                yield to_table(frame.with_columns(*self._order(frame), positions))

        schema = widened_schema([table.schema for table in piece.tables()], self._exact)
        ordered = widened_schema([table.schema for table in with_order()])
        row_bytes = 1 + piece.size_bytes // sum(table.num_rows for table in piece.tables())
        rows = Relation.of_stream(
            ordered, (conformed(table, ordered) for table in with_order()), 4 * row_bytes
        )
        columns = rows.columns()
        terms = [columns[name] for name in (*self.keys, *ordered.names[len(schema) :])]
        sql = f"SELECT {', '.join(columns[name] for name in schema.names)} FROM input ORDER BY {', '.join(terms)}"
        return map(to_frame, self._task.kernel.tables(rows.query(sql, schema.names)))

    def _fits(self, piece: BucketRange) -> bool:
        return piece.size_bytes <= self._half_bytes

    def _reduce_batches(self, pieces: Iterable[BucketRange], is_first: bool) -> Iterator[pl.DataFrame]:
        reducer, who, has_rows = (
            self._task.build(self._step.reducer),
            f"{self._cls.__name__}.reduce_batch",
            False,
        )
        with user_code(who):
            for piece in (piece for piece in pieces if any(True for _ in piece.tables())):
                has_rows = True
                if self._fits(piece):
                    frames: Iterable[pl.DataFrame] = (groups.rows for groups in self._groups(piece))
                else:
                    frames = self._whole_keys(self._sorted_frames(piece))
                yield from (as_lazy(reducer.reduce_batch(frame.lazy()), who).collect() for frame in frames)
            schema = self._node.inputs[0].schema
            if (
                is_first
                and not has_rows
                and schema is not None
                and (empty := to_frame(empty_table(schema))).width
            ):
                empty = with_keys(empty, self.keys, "the step before")
                self._order(empty)
                yield as_lazy(reducer.reduce_batch(empty.lazy()), who).collect()

    def _whole_keys(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Cut sorted rows anew, so that no key spans two frames."""
        held: list[pl.DataFrame] = []
        for frame, starts in key_starts(frames, self.keys):
            if held and len(starts):
                yield concat([*held, frame.head(starts[-1])])
                held, frame = [], frame.slice(starts[-1])
            held.append(frame)
        if held:
            yield concat(held)

    def _reduce_values(self, pieces: Iterable[BucketRange]) -> Iterator[pl.DataFrame]:
        reducer, who = self._task.build(self._step.reducer), self._cls.__name__
        reduce = reducer.reduce if self._step.on_error != "skip" else self._skipping(reducer)
        keys: list[Any] = []
        unread: Iterator[Any] = iter(())

        def outputs() -> Iterator[Iterator[Any]]:
            nonlocal keys, unread
            for piece in (piece for piece in pieces if any(True for _ in piece.tables())):
                for keys, values in self._in_memory(piece) if self._fits(piece) else self._streamed(piece):
                    unread = iter(keys)
                    yield calling(reduce, 2)(zip(unread, values, strict=True))
                    keys = []

        with user_code(
            f"{who}.reduce", lambda: f"  key:    {shorten(keys[-1 - length_hint(unread)])}" if keys else ""
        ):
            yield from map(self._named, collect(outputs(), None, who))

    def _in_memory(self, piece: BucketRange) -> Iterator[tuple[list[Any], Iterable[Iterator[Any]]]]:
        return (
            (python_keys(groups.keys, self.keys), groups.lazy_values(VALUE)) for groups in self._groups(piece)
        )

    def _streamed(self, piece: BucketRange) -> Iterator[tuple[list[Any], Iterable[Iterator[Any]]]]:
        def runs() -> Iterator[tuple[tuple[int, Any], list[Any]]]:
            # A key is numbered, since NaN equals nothing.
            current: tuple[int, Any] = (0, None)
            for frame, starts in key_starts(self._sorted_frames(piece), self.keys):
                values, bounds = python_values(frame[VALUE]), [*starts.to_list(), frame.height]
                if bounds[0]:
                    yield current, values[: bounds[0]]
                for key, start, end in zip(
                    python_keys(frame[starts], self.keys), bounds, bounds[1:], strict=False
                ):
                    current = (current[0] + 1, key)
                    yield current, values[start:end]

        for (_, key), own in groupby(runs(), itemgetter(0)):
            yield [key], [chain.from_iterable(map(itemgetter(1), own))]

    def _skipping(self, reducer: Reducer) -> Any:
        def reduce(key: Any, values: Iterator[Any]) -> list[Any]:
            try:
                return copied(reducer.reduce(key, values))
            except AnalyticsError:
                raise
            except Exception as error:
                reason = f"{self._cls.__name__}.reduce raised {headline(error)}"
                self._task.report.bad_records.leave_out("the key", shorten(key), reason, repr(key))
                return []

        return reduce

    def _named(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Give the keys of a reducer's pairs the step's names, where they fit."""
        if frame.columns != [KEY, VALUE] or not self.keys:
            return frame
        if len(self.keys) == 1:
            return frame.rename({KEY: self.keys[0]})
        key = as_plain(frame[KEY])
        if (
            isinstance(key.dtype, pl.Struct)
            and key.dtype != PICKLED
            and len(key.dtype.fields) == len(self.keys)
        ):
            return key.struct.rename_fields(self.keys).struct.unnest().with_columns(frame[VALUE])
        return frame
