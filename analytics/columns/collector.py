"""Collects the pairs or rows that Python code yields into frames.

This runs once for each item that a job makes, so it is the hottest loop of a Python job. The collector compiles a loop
for the shape that the items have, such as a text key and a dict of two numbers. That loop takes each item apart
straight into one list for each column, which also copies it. When an item has another shape, the loop is compiled anew
for a more general one.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, count
from typing import Any, NamedTuple

import polars as pl

from analytics.columns.arrow import size_bytes
from analytics.columns.fields import KEY, VALUE
from analytics.columns.keys import key_columns, key_series
from analytics.columns.objects import IMMUTABLE, snapshot
from analytics.columns.series import MARK, exact_series, struct_of, tuple_field
from analytics.errors import AnalyticsError

_FRAME_BYTES = 8 << 20
#: Every item counts for this many bytes, and shorter text is not weighed. So the lists take few enough items
#: to stay in the processor's cache until they are columns.
SHORT_TEXT = 1024
ITEMS_AT_ONCE = _FRAME_BYTES // SHORT_TEXT
_MOST_FIELDS = 64
_NONE = type(None)
_END: Any = object()


class Fields(NamedTuple):
    """The shape of a tuple or a dict. Any other shape is an immutable type, or `object` for anything."""

    kind: type
    labels: tuple[Any, ...]
    shapes: tuple[Shape, ...]


class Pairs(NamedTuple):
    """Many pairs as one item. They have the immutable types of the pair just before, or None as their value."""

    keys: list[Any]
    values: list[Any]


type Shape = Fields | type
type Columns = Iterator[tuple[int, list[Any]]]


def collect(runs: Iterable[Iterator[Any]], keys: Sequence[str] | None, who: str) -> Iterator[pl.DataFrame]:
    """Yield frames of the runs' pairs or rows. `keys` name the key columns; None says that nothing is grouped.

    The runs are not chained, because Python resumes a generator fastest from a loop directly over it.
    """
    waiting: list[pl.DataFrame] = []
    waiting_bytes = 0
    for frame in _Collector(keys, who).frames(runs):
        if waiting and (waiting_bytes >= _FRAME_BYTES or frame.schema != waiting[0].schema):
            yield pl.concat(waiting, rechunk=True)
            waiting, waiting_bytes = [], 0
        waiting.append(frame)
        waiting_bytes += size_bytes(frame)
    if waiting:
        yield pl.concat(waiting, rechunk=True)


class _Lists:
    """One list for each column of a shape."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._loop, width = _compile(shape)
        self.columns: list[list[Any]] = [[] for _ in range(width)]
        #: The columns that met a second type.
        self.mixed: set[int] = set()
        self._held_bytes = 0

    def fill(self, items: Iterator[Any]) -> Any:
        """Take items, and return the first that has another shape or finds the lists full, or else `_END`."""
        while True:
            item, self._held_bytes = self._loop(items, self._held_bytes, self.mixed, *self.columns)
            if type(item) is not Pairs:
                return item
            for column, more in zip(self.columns, item, strict=True):
                column += more
            self._held_bytes += len(item.keys) * SHORT_TEXT


class _Collector:
    def __init__(self, keys: Sequence[str] | None, who: str) -> None:
        self._keys, self._who = keys, who

    def frames(self, runs: Iterable[Iterator[Any]]) -> Iterator[pl.DataFrame]:
        lists: _Lists | None = None
        for items in runs:
            while (item := lists.fill(items) if lists else next(items, _END)) is not _END:
                if lists:
                    yield self._frame(lists)
                lists = _Lists(self._shape_for(item, lists.shape if lists else None))
                lists.fill(iter([item]))
        if lists:
            yield self._frame(lists)

    def _shape_for(self, item: Any, earlier: Shape | None) -> Shape:
        is_pair = type(item) is tuple
        if not (len(item) == 2 if is_pair else _as_row(item) is not None):
            raise self._misshapen(item)
        if earlier and is_pair != (isinstance(earlier, Fields) and earlier.kind is tuple):
            raise AnalyticsError(f"{self._who} yielded both pairs and rows. Yield one kind only.")
        shape = _shape_of(item)
        return shape if earlier is None else _generalized(earlier, shape)

    def _misshapen(self, item: Any) -> AnalyticsError:
        return AnalyticsError(
            f"{self._who} yielded {repr(item)[:200]}. Yield (key, value) pairs or rows as dicts; "
            "to give just one, write `yield`, not `return`."
        )

    def _series(self, columns: Columns, mixed: set[int], shape: Shape, is_key: bool) -> pl.Series:
        """This is no nested function, whose reference to itself would keep the values until a garbage collection."""
        if isinstance(shape, Fields) and not (is_key and shape.kind is dict):
            names = shape.labels if shape.kind is dict else map(tuple_field, shape.labels)
            parts = (self._series(columns, mixed, part, is_key) for part in shape.shapes)
            return struct_of([part.alias(name) for name, part in zip(names, parts, strict=True)])
        if isinstance(shape, Fields):
            return key_series([dict.fromkeys(shape.labels, ...)], self._who)
        number, values = next(columns)
        kinds = None if number in mixed or shape is object else {shape}
        return key_series(values, self._who, kinds) if is_key else exact_series(values, kinds)

    def _frame(self, lists: _Lists) -> pl.DataFrame:
        shape, columns = lists.shape, enumerate(lists.columns)
        series = partial(self._series, columns, lists.mixed)
        if not isinstance(shape, Fields):
            return self._frame_of_rows(next(columns)[1])
        if shape.kind is dict:
            named = zip(shape.labels, shape.shapes, strict=True)
            return pl.DataFrame([series(own, name in (self._keys or ())).alias(name) for name, own in named])
        key = series(shape.shapes[0], bool(self._keys))
        key_part = [key.alias(KEY)] if self._keys is None else key_columns(key, self._keys, self._who)
        return pl.DataFrame([*key_part, series(shape.shapes[1], False).alias(VALUE)])

    def _frame_of_rows(self, items: list[Any]) -> pl.DataFrame:
        """Return the frame of rows that differ in their columns, or that are not plain dicts."""
        rows = []
        for item in items:
            if (row := _as_row(item)) is None:
                raise self._misshapen(item)
            rows.append(row)
        names = dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, rows))))
        if not names or not all(isinstance(name, str) for name in names):
            raise AnalyticsError(
                f"{self._who} yielded a row with the columns {list(names)}. Name each with text."
            )
        cells = {name: [row.get(name) for row in rows] for name in names}
        return pl.DataFrame(
            (key_series(values, self._who) if name in (self._keys or ()) else exact_series(values)).alias(
                name
            )
            for name, values in cells.items()
        )


def _as_row(item: Any) -> Mapping[Any, Any] | None:
    if isinstance(item, Mapping):
        return item
    if hasattr(item, "_asdict"):
        return dict(item._asdict())
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return None


def _shape_of(value: Any, depth: int = 0) -> Shape:
    kind = type(value)
    if kind in (tuple, dict) and 0 < len(value) <= _MOST_FIELDS and depth < 3:
        labels = tuple(range(len(value)) if kind is tuple else value)
        if kind is tuple or all(type(label) is str and not label.startswith(MARK) for label in labels):
            return Fields(kind, labels, tuple(_shape_of(value[label], depth + 1) for label in labels))
    return kind if kind in IMMUTABLE else object


def _generalized(left: Shape, right: Shape) -> Shape:
    if isinstance(left, Fields) and isinstance(right, Fields) and left[:2] == right[:2]:
        return left._replace(shapes=tuple(map(_generalized, left.shapes, right.shapes)))
    if isinstance(left, Fields) or isinstance(right, Fields):
        return object
    return right if left is _NONE else left


@lru_cache(maxsize=256)
def _compile(shape: Shape) -> tuple[Callable[..., Any], int]:
    """Return the loop of `_Lists.fill`, and the number of columns."""
    names: dict[str, Any] = {"snapshot": snapshot, "END": _END}
    unpacking: list[str] = []
    appending: list[str] = []
    variables, columns = count(), count()

    def visit(own: Shape, variable: str) -> None:
        if isinstance(own, Fields):
            parts = [f"x{next(variables)}" for _ in own.labels]
            unpacking.append(f"if type({variable}) is not {own.kind.__name__}: break")
            if own.kind is tuple:
                unpacking.extend([f"try: {', '.join(parts)}, = {variable}", "except ValueError: break"])
            else:
                lookups = "; ".join(
                    f"{x} = {variable}[{label!r}]" for x, label in zip(parts, own.labels, strict=True)
                )
                unpacking.append(f"if len({variable}) != {len(parts)}: break")
                unpacking.extend([f"try: {lookups}", "except KeyError: break"])
            for inner, part in zip(own.shapes, parts, strict=True):
                visit(inner, part)
            return
        number = next(columns)
        names[f"kind{number}"] = own
        is_long = f" or len({variable}) > {SHORT_TEXT}" if own in (str, bytes) else ""
        appending.append(f"if type({variable}) is not kind{number}{is_long}:")
        appending.append(f"    if {variable} is not None:")
        appending.append(
            f"        {variable}, size = snapshot({variable}); held += size; mixed.add({number})"
        )
        appending.append(f"column{number}.append({variable})")

    visit(shape, "item")
    width = next(columns)
    counting = [f"if held >= {_FRAME_BYTES}: break", f"held += {SHORT_TEXT}"]
    lines = [
        f"def fill(items, held, mixed, {', '.join(f'column{number}' for number in range(width))}):",
        "    for item in items:",
        *(f"        {line}" for line in (*unpacking, *counting, *appending)),
        "    else:",
        "        item = END",
        "    return item, held",
    ]
    exec(compile("\n".join(lines), __file__, "exec"), names)
    return names["fill"], width
