"""Runs a `Mapper` over batches, with no more Python for each record than the call itself."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import length_hint
from typing import Any

import polars as pl

from analytics.columns.arrow import frame_slices
from analytics.columns.collector import collect
from analytics.columns.series import python_rows, python_values
from analytics.contracts.context import BadRecords
from analytics.contracts.logic import Mapper
from analytics.contracts.steps import Step
from analytics.contracts.stores import FILE, Batch
from analytics.errors import UnknownColumnError, UsageError, suggest
from analytics.runtime.mappers.arguments import MapSignature, by_position
from analytics.runtime.mappers.attempts import Attempts
from analytics.runtime.mappers.loops import Loop, calling, inlined
from analytics.runtime.meter import current_meter
from analytics.runtime.rows import collected
from analytics.sql.names import listing, match_name
from analytics.user_errors import headline, shorten, user_code

#: Python objects take many times the room of their columns, so only this much is converted at once.
_SLICE_BYTES = 1 << 20


@dataclass
class _Slice:
    """Some records of a batch, as one list for each argument of `map`."""

    batch: Batch
    offset: int
    arguments: list[list[Any]]
    names: Sequence[str]
    batch_rows: int

    def share_done(self, unread: Iterator[Any]) -> float:
        """Tell how far the mapper is through the batch, from the records of this slice that it has yet to take."""
        return (self.offset + len(self.arguments[0]) - length_hint(unread)) / self.batch_rows

    def place(self, index: int) -> str:
        return self.batch.locate(self.offset + index) if self.batch.locate else ""

    def record(self, index: int) -> Any:
        values = [own[index] for own in self.arguments]
        return dict(zip(self.names, values, strict=True)) if self.names else values[0]

    def where(self, index: int) -> str:
        origin = ", ".join(filter(None, [self.batch.file, self.place(index)]))
        return (f"  input:  {origin}\n" if origin else "") + f"  record: {shorten(self.record(index))}"


def columns_read(signature: MapSignature, schema: pl.Schema, who: str, *, is_text: bool = False) -> list[str]:
    """Return the columns that a mapper reads, or refuse one that it needs and the rows lack."""
    if not signature.columns:
        return (
            schema.names()
            if is_text or signature.keys is None
            else [name for name in schema if name in signature.keys]
        )
    found = {name: match_name(name, schema) for name in signature.columns}
    for name, default in signature.columns.items():
        if found[name] is None and default is inspect.Parameter.empty and name != FILE:
            hint = suggest(name, schema) or listing(schema)
            raise UnknownColumnError(f'{who}.map takes "{name}", but no column is called that.{hint}')
    return list(dict.fromkeys(column or name for name, column in found.items()))


def _slices(
    batches: Iterator[Batch], signature: MapSignature, who: str, takes_values: Callable[[Sequence[str]], bool]
) -> Iterator[_Slice]:
    """`takes_values` tells whether a mapper of rows can be given these columns' values, with no dict around them."""
    for batch in batches:
        frame = collected(batch, partial(_picked, signature, who, batch))
        offset, names = 0, list(signature.columns)
        if signature.keys and frame.width and not batch.is_text and takes_values(frame.columns):
            names = frame.columns
        for rows in frame_slices(frame, _SLICE_BYTES) if frame.height else ():
            if names:
                arguments = [
                    python_values(rows[found])
                    if (found := match_name(name, rows.columns))
                    else [_default(signature.columns[name])] * rows.height
                    for name in names
                ]
            else:
                arguments = [python_values(rows.to_series()) if batch.is_text else python_rows(rows)]
            yield _Slice(batch, offset, arguments, names, frame.height)
            offset += rows.height


def _picked(signature: MapSignature, who: str, batch: Batch, schema: pl.Schema) -> list[str]:
    try:
        return columns_read(signature, schema, who, is_text=batch.is_text)
    except UnknownColumnError:
        if batch.frame.head(1).collect().is_empty():
            return []
        raise


def _default(default: Any) -> Any:
    return None if default is inspect.Parameter.empty else default


def map_records(
    mapper: Mapper, step: Step, batches: Iterator[Batch], keys: Sequence[str] | None, bad_records: BadRecords
) -> Iterator[pl.DataFrame]:
    who, signature = type(mapper).__name__, MapSignature.of(type(mapper))
    if step.timeout_seconds and not signature.is_async:
        raise UsageError(f"timeout_seconds can stop only an `async def map`, and {who}.map is not one.")
    function = by_position(mapper.map, list(signature.columns)) if signature.columns else mapper.map
    attempts = (
        Attempts(function, step) if signature.is_async or step.retries or step.on_error == "skip" else None
    )
    current: _Slice | None = None
    unread: Iterator[Any] = iter(())
    failed_index: int | None = None

    @cache
    def loop_with(*keys: str) -> Loop | None:
        return None if attempts else inlined(mapper.map, keys)

    def outputs() -> Iterator[Iterator[Any]]:
        nonlocal current, unread
        for current in _slices(batches, signature, who, lambda names: bool(loop_with(*names))):
            unread = iter(current.arguments[0])
            arguments = [unread, *current.arguments[1:]]
            if current.batch.size_bytes:
                current_meter().follow(partial(current.share_done, unread))
            if attempts:
                yield attempts.outputs(arguments, on_failure, is_async=signature.is_async)
            else:
                loop = loop_with() if signature.columns else loop_with(*current.names)
                yield (loop or calling(function, len(arguments)))(zip(*arguments, strict=True))
        current = None

    def on_failure(index: int, error: Exception) -> None:
        nonlocal failed_index
        assert current
        if step.on_error != "skip":
            failed_index = index
            raise error
        reason = f"{who}.map raised {headline(error)}"
        bad_records.leave_out(
            current.batch.file or "a row",
            current.place(index) or "in memory",
            reason,
            repr(current.record(index)),
        )

    def where() -> str:
        if current is None or (attempts and failed_index is None):
            return ""
        return current.where(
            len(current.arguments[0]) - length_hint(unread) - 1 if failed_index is None else failed_index
        )

    with user_code(f"{who}.map", where):
        yield from collect(outputs(), keys, who)
