"""Runs a group-by's aggregators on tables: rows to partial states, states to fewer states, and states to results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from analytics.aggregators.groups import Groups
from analytics.aggregators.sql import SqlAggregator
from analytics.columns.arrow import NO_COLUMN, concat_tables, table_slices, to_frame, to_table
from analytics.columns.fields import VALUE, field_names, field_of, whole_value
from analytics.columns.series import (
    MARK,
    as_plain,
    exact_series,
    holds_pickles,
    plain_series,
    python_values,
)
from analytics.contracts.logic import Aggregator
from analytics.errors import AnalyticsError, UsageError, suggest
from analytics.kernel.connection import Kernel
from analytics.kernel.relation import Relation

#: Lists and Python states take many times the room of the rows that they are made of, so fewer rows are taken at once.
_PART_BYTES = 32 << 20
_STATES_BESIDE_A_VALUE = 3


class PartialAggregator:
    """A table of rows has the keys and the aggregators' arguments.

    A table of states has the keys, the arguments of distinct aggregators, and the states of the others.
    """

    def __init__(self, kernel: Kernel, keys: Sequence[str], aggregators: Mapping[str, Aggregator]) -> None:
        self.kernel, self.keys, self.aggregators = kernel, list(keys), aggregators
        self._in_sql = {name: one for name, one in aggregators.items() if isinstance(one, SqlAggregator)}
        self._in_python = {name: one for name, one in aggregators.items() if name not in self._in_sql}
        #: The aggregator and the field behind each argument column. Aggregators of one field share its column.
        self.fields: dict[str, tuple[str, str | None]] = {}
        self._arguments = {name: self._label_arguments(name) for name in aggregators}
        self._states = {
            name: [f"{MARK}state {number}.{part}" for part in range(self._state_count(name))]
            for number, name in enumerate(aggregators)
        }
        distinct = [name for name, one in self._in_sql.items() if one.is_distinct]
        #: The columns by which states are grouped before the shuffle.
        self.state_keys = list(
            dict.fromkeys([*keys, *(one for name in distinct for one in self._arguments[name])])
        )
        self._with_states = [name for name in aggregators if name not in distinct]
        self.can_shrink = all(one.can_merge or one.is_distinct for one in self._in_sql.values())
        self.has_python = bool(self._in_python)
        self._has_lists = any(one.has_list_state for one in self._in_sql.values())
        # Many states for each distinct value cost more than reading the rows twice. The nulls that this adds to the
        # values count for nothing in the distinct aggregators that can merge.
        self._keeps_distinct_apart = (
            len(self._with_states) > _STATES_BESIDE_A_VALUE
            and bool(distinct)
            and all(self._in_sql[name].can_merge for name in distinct)
            and not (self.has_python or self._has_lists)
        )
        #: The columns that Python code reads, which keep their values' types.
        self.exact = {
            label for name in self._in_python for label in (*self._arguments[name], *self._states[name])
        }

    def _label_arguments(self, name: str) -> list[str]:
        aggregator = self.aggregators[name]
        if isinstance(aggregator, SqlAggregator):
            role, fields = "number" if aggregator.needs_numbers else "plain", aggregator.columns()
        else:
            role, fields = "exact", (aggregator.column,)
        labels = [f"{MARK}{role}{'' if field is None else ' ' + field}" for field in fields]
        for label, field in zip(labels, fields, strict=True):
            self.fields.setdefault(label, (name, field))
        return labels

    def _state_count(self, name: str) -> int:
        return len(self._in_sql[name].partial(*self._arguments[name])) if name in self._in_sql else 1

    def arguments(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the keys and the arguments, from the columns or the value's fields that a step's mapper gave."""
        columns = [frame[key] for key in self.keys]
        for label, (name, field) in self.fields.items():
            if field is None and VALUE in frame.columns and name in self._in_sql:
                field = VALUE
            values = whole_value(frame, self.keys) if field is None else field_of(frame, field)
            if values is None:
                known = field_names(frame)
                raise UsageError(
                    f'The aggregator "{name}" reads "{field}", but the rows have only {", ".join(known)}.'
                    + suggest(field or "", known)
                )
            columns.append(
                (_computable(values, self._in_sql[name]) if name in self._in_sql else values).alias(label)
            )
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=frame.height)

    def parts(self, rows: Relation) -> Iterator[Relation]:
        """Yield the rows in parts that are small enough for `partial`.

        DuckDB bounds the memory of other states itself.
        """
        if not (self.has_python or self._has_lists):
            return iter([rows])
        return (
            Relation.of(part)
            for table in self.kernel.tables(rows)
            for part in table_slices(table, _PART_BYTES)
        )

    def partial(self, rows: Relation) -> Iterator[pa.Table]:
        """Yield one state for each key of these rows."""
        if self._keeps_distinct_apart and rows.head:
            return self.kernel.tables(self._apart(rows))
        return self._states_of(rows, self.state_keys, self._with_states, is_partial=False)

    def _apart(self, rows: Relation) -> Relation:
        """Return a row of states for each key, and a row without states for each of its distinct values."""
        columns, calls = rows.columns(), self._calls(rows, self._with_states, is_partial=False)
        keys = [columns[key] for key in self.keys]
        values = [columns[label] for label in self.state_keys[len(keys) :]]
        sql = (
            f"SELECT {', '.join([*keys, *['NULL'] * len(values), *calls.values()])} FROM input "
            f"GROUP BY {', '.join(keys) or '()'} UNION ALL "
            f"SELECT {', '.join([*keys, *values, *['NULL'] * len(calls)])} FROM input "
            f"GROUP BY {', '.join([*keys, *values])}"
        )
        return rows.query(sql, [*self.state_keys, *calls])

    def merge(self, states: Sequence[pa.Table]) -> Iterator[pa.Table]:
        """Yield one state for each key of these tables."""
        rows = Relation.of(concat_tables(states, self.exact))
        return self._states_of(rows, self.state_keys, self._with_states, is_partial=True)

    def finish(self, rows: Relation, *, is_partial: bool) -> Iterator[Relation]:
        """Yield the results, given all the rows, or else all the states, of some keys."""
        names = list(self.aggregators)
        if not (self.has_python or self._has_lists):
            yield self._results(self._grouped(rows, self.keys, names, is_partial=is_partial))
            return
        for states in self._states_of(rows, self.keys, names, is_partial=is_partial, finishes=True):
            finished = self._each_list(
                states, names, lambda aggregator, lists: aggregator.finish_lists(lists)
            )
            results = self.kernel.table(
                self._results(Relation.of(finished.drop_columns(self._python_states())))
            )
            for name in self._in_python:
                results = results.append_column(
                    states.field(self._states[name][0]).with_name(name), states[self._states[name][0]]
                )
            yield Relation.of(results.select([*self.keys, *names]))

    def _python_states(self) -> list[str]:
        return [self._states[name][0] for name in self._in_python]

    def _calls(self, rows: Relation, names: Sequence[str], *, is_partial: bool) -> dict[str, str]:
        """Return the call that gives each state of those named aggregators that DuckDB evaluates."""
        columns, calls = rows.columns(), dict[str, str]()
        for name in (name for name in names if name in self._in_sql):
            aggregator, labels = self._in_sql[name], self._states[name]
            if is_partial and not aggregator.is_distinct:
                own = aggregator.merged(*(columns[label] for label in labels))
            else:
                own = aggregator.partial(*(columns[label] for label in self._arguments[name]))
            calls.update(zip(labels, own, strict=True))
        return calls

    def _grouped(
        self, rows: Relation, keys: Sequence[str], names: Sequence[str], *, is_partial: bool
    ) -> Relation:
        columns, calls = rows.columns(), self._calls(rows, names, is_partial=is_partial)
        grouping = ", ".join(columns[key] for key in keys)
        selected = {key: columns[key] for key in keys} | calls or {NO_COLUMN: "count(*)"}
        sql = f"SELECT {', '.join(selected.values())} FROM input GROUP BY {grouping or '()'}"
        return rows.query(sql, list(selected))

    def _results(self, states: Relation) -> Relation:
        columns = states.columns()
        results = {
            name: aggregator.result(*(columns[label] for label in self._states[name]))
            for name, aggregator in self._in_sql.items()
        }
        selected = {key: columns[key] for key in self.keys} | results or {NO_COLUMN: "NULL"}
        return states.query(f"SELECT {', '.join(selected.values())} FROM input", list(selected))

    def _states_of(
        self,
        rows: Relation,
        keys: Sequence[str],
        names: Sequence[str],
        *,
        is_partial: bool,
        finishes: bool = False,
    ) -> Iterator[pa.Table]:
        def compacted(states: pa.Table) -> pa.Table:
            return self._each_list(states, names, lambda aggregator, lists: aggregator.compact(lists))

        if not self.has_python:
            grouped = self._grouped(rows, keys, names, is_partial=is_partial)
            yield from map(compacted, self.kernel.tables(grouped))
            return
        for groups in Groups.of(to_frame(self.kernel.table(rows)), keys):
            states = to_table(groups.keys)
            if set(names) & self._in_sql.keys():
                numbered = to_table(groups.rows.drop(self.exact, strict=False).with_columns(groups.numbers()))
                own = self._grouped(
                    Relation.of(numbered), [Groups.NUMBER] * bool(keys), names, is_partial=is_partial
                )
                found = compacted(self.kernel.table(own))
                found = (
                    found.take(np.argsort(found[Groups.NUMBER])).drop_columns(Groups.NUMBER)
                    if keys
                    else found
                )
                for field, values in zip(found.schema, found.columns, strict=True):
                    states = states.append_column(field, values)
            for name, aggregator in self._in_python.items():
                if is_partial:
                    each = (
                        reduce(aggregator.merge, own, aggregator.empty())
                        for own in groups.lazy_values(self._states[name][0])
                    )
                else:
                    each = (
                        aggregator.add_all(aggregator.empty(), own)
                        for own in groups.values(self._arguments[name][0])
                    )
                made = to_table(
                    exact_series(list(map(aggregator.finish, each) if finishes else each)).to_frame()
                )
                states = states.append_column(made.field(0).with_name(self._states[name][0]), made[0])
            yield states if keys else states.drop_columns(NO_COLUMN)

    def _each_list(
        self, states: pa.Table, names: Sequence[str], change: Callable[[SqlAggregator, Any], pa.Array]
    ) -> pa.Table:
        for name in names:
            if name in self._in_sql and self._in_sql[name].has_list_state:
                [label] = self._states[name]
                changed = change(self._in_sql[name], states[label].combine_chunks())
                states = states.set_column(states.schema.get_field_index(label), label, changed)
        return states


def _computable(values: pl.Series, aggregator: SqlAggregator) -> pl.Series:
    """Return values as a plain column that suits the aggregator, or say why they do not."""
    if aggregator.needs_numbers and values.dtype.is_nested():
        numbers = [_as_number(value) for value in python_values(values)]
        values = plain_series(numbers)
    values = as_plain(values)
    if holds_pickles(values.dtype):
        kinds = sorted({type(value).__name__ for value in python_values(values.drop_nulls())})
        raise AnalyticsError(
            f"{type(aggregator).__name__} cannot aggregate values of type {' and '.join(kinds)}. "
            "Yield values of one plain type, or write an Aggregator for them."
        )
    require_numbers(
        aggregator, values.dtype, "the value" if aggregator.column is None else f'"{aggregator.column}"'
    )
    return values.cast(pl.Int64) if aggregator.needs_numbers and values.dtype == pl.Boolean else values


def _as_number(value: Any) -> Any:
    value = value.value if isinstance(value, Enum) else value
    return int(value) if isinstance(value, bool) else value


def require_numbers(aggregator: SqlAggregator, dtype: pl.DataType, subject: str) -> None:
    if aggregator.needs_numbers and not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null, pl.Duration)):
        found = "text" if dtype == pl.String else f"{dtype.base_type()} values"
        raise UsageError(
            f"{type(aggregator).__name__} needs numbers, but {subject} holds {found}. "
            "Convert it first; in SQL, try_cast(… as double) turns what is not a number into null."
        )
