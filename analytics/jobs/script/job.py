"""The script job's steps. Values travel in chunks, each with many values of one key."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from analytics.contracts.logic import BatchMapper, BatchReducer, Reducer
from analytics.contracts.stores import CELLS
from analytics.errors import AnalyticsError
from analytics.jobs.script import messages
from analytics.jobs.script.frames import GROUPS, column_of, frame_of, joined, numbers_of
from analytics.jobs.script.interpreter import Interpreter, ScriptSettings
from analytics.jobs.script.messages import Column
from analytics.jobs.script.rows import ScriptRows, rows_of

#: A key with more than this goes to the interpreter by itself, a piece at a time.
_HOT_BYTES = 1 << 18
#: So few objects at once cost an interpreter's garbage collector little.
_ITEMS_IN_A_REQUEST = 8192
#: Each request makes a chunk for each key, and Python's chunks cost more than its objects do.
_CELLS_TO_MAP = {"ruby": _ITEMS_IN_A_REQUEST, "python": 8 * _ITEMS_IN_A_REQUEST}
#: Pairs are grouped when they fill this much, or when their batch ends.
_HELD_BYTES = 64 << 20


def _for_keys(interpreter: Interpreter, kind: int, groups: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    requests = (list(map(column_of, part)) for part in groups.iter_slices(_ITEMS_IN_A_REQUEST))
    answers = (frame_of(interpreter.call(kind, request), schema) for request in requests)
    return pl.concat([schema.to_frame(), *answers])


class MapRows(BatchMapper):
    dry_run = True

    def __init__(self, settings: ScriptSettings, interpreter: Interpreter) -> None:
        self._row_key = settings.row_key
        self._name, self._cells = settings.name, _CELLS_TO_MAP[settings.language]
        # A Ruby method returns its last expression, so pairs are a fault only where nothing calls `emit`.
        self._calls_emit = bool(re.search(r"[.:]emit\b", settings.source))
        self._interpreter = interpreter

    def map_batch(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        done, held, held_bytes = [], [], 0
        for rows in rows_of(frame.collect(), self._row_key).slices(self._cells):
            held.append(self._map(rows))
            held_bytes += sum(len(part) for column in held[-1] for part in column)
            if held_bytes >= _HELD_BYTES:
                done.append(self._shrink(held))
                held, held_bytes = [], 0
        return pl.concat([*done, self._shrink(held)]).lazy()

    def _map(self, rows: ScriptRows) -> list[Column]:
        names = rows.names.unique(maintain_order=True)
        indexes = rows.names.replace_strict(names, pl.int_range(len(names), eager=True))
        request = [column_of(rows.keys), numbers_of(rows.counts), column_of(names), numbers_of(indexes)]
        keys, chunks, dropped = self._interpreter.call(messages.MAP, [*request, column_of(rows.values)])
        if dropped.data and not (self._calls_emit or keys.sizes):
            raise AnalyticsError(
                f"map in {self._name} returns pairs, which --emit (mapEmitFlag) ignores, and emits none. "
                "Call emitter.emit(key, value), or leave out that option and the emitter."
            )
        return [keys, chunks]

    def _shrink(self, pairs: list[list[Column]]) -> pl.DataFrame:
        groups = joined(pairs)
        if not self._interpreter.has_combine:
            return groups
        # One byte is one value, as most keys of a count have.
        is_single = groups["value"].bin.size() == 1
        combined = _for_keys(self._interpreter, messages.COMBINE, groups.filter(~is_single), GROUPS)
        return pl.concat([groups.filter(is_single), combined])


class ReduceKeys(BatchReducer):
    dry_run = True

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter

    def reduce_batch(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        groups = joined([list(map(column_of, frame.select(GROUPS.names()).collect()))])
        return _for_keys(self._interpreter, messages.REDUCE, groups, CELLS).lazy()


class StreamHotKeys(Reducer):
    """Reduces each key whose values may not fit in memory, and leaves the rest to `ReduceOtherKeys`.

    A hot key's cells pass on as Arrow's bytes, with no key.
    """

    dry_run = True

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter

    def reduce(self, key: Any, values: Iterator[bytes]) -> Iterator[tuple[str | None, bytes]]:
        first = _some(values)
        if len(first) < _HOT_BYTES:
            yield key, first
            return
        pieces = chain([first], iter(lambda: _some(values), b""))
        answer = self._interpreter.call(messages.STREAM, [Column.of([key.encode()])], pieces)
        yield None, frame_of(answer, CELLS).write_ipc_stream(None).getvalue()


def _some(chunks: Iterator[bytes]) -> bytes:
    taken, size_bytes = [], 0
    for chunk in chunks:
        taken.append(chunk)
        size_bytes += len(chunk)
        if size_bytes >= _HOT_BYTES:
            break
    return b"".join(taken)


class ReduceOtherKeys(BatchMapper):
    dry_run = True

    def __init__(self, reducer: ReduceKeys) -> None:
        self._reducer = reducer

    def map_batch(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        groups = frame.collect()
        if groups.is_empty():
            return CELLS.to_frame().lazy()
        is_reduced = groups["key"].is_null()
        cells = [pl.read_ipc_stream(data).lazy() for data in groups["value"].filter(is_reduced)]
        return pl.concat([*cells, self._reducer.reduce_batch(groups.filter(~is_reduced).lazy())])
