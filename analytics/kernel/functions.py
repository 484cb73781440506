"""Makes a wired `Function` callable from SQL. DuckDB hands it a few thousand rows at a time."""

import dataclasses
import inspect
import types
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import polars as pl
import pyarrow as pa
from pydantic import AwareDatetime

from analytics.columns.arrow import to_frame
from analytics.columns.series import python_values
from analytics.contracts.logic import Function
from analytics.errors import AnalyticsError, UsageError
from analytics.kernel.relation import quoted
from analytics.user_errors import shorten, user_code

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

#: Goes before the name of a wired function, so that it may share its name with one of DuckDB's.
FUNCTION_PREFIX = "python_"

_CACHE_BYTES = 128 << 20
_ENTRY_BYTES = 150
_TYPES: dict[Any, tuple[str, pa.DataType]] = {
    bool: ("BOOLEAN", pa.bool_()),
    int: ("BIGINT", pa.int64()),
    float: ("DOUBLE", pa.float64()),
    str: ("VARCHAR", pa.large_string()),
    bytes: ("BLOB", pa.large_binary()),
    date: ("DATE", pa.date32()),
    datetime: ("TIMESTAMP", pa.timestamp("us")),
    AwareDatetime: ("TIMESTAMPTZ", pa.timestamp("us", "UTC")),
    time: ("TIME", pa.time64("us")),
    timedelta: ("INTERVAL", pa.duration("us")),
    Decimal: ("DECIMAL(38, 10)", pa.decimal128(38, 10)),
}
#: What else a function may return for a type, with no loss.
_ALSO_FITS: dict[Any, set[type]] = {
    float: {int},
    Decimal: {int},
    bytes: {bytearray},
    AwareDatetime: {datetime},
}


def _without_none(annotation: Any) -> Any:
    members = [one for one in get_args(annotation) if one is not types.NoneType]
    return members[0] if get_origin(annotation) is Union and len(members) == 1 else annotation


def _sql_type(annotation: Any, owner: str) -> tuple[str, pa.DataType]:
    kind = _without_none(annotation)
    if kind in _TYPES:
        return _TYPES[kind]
    if get_origin(kind) in (list, Sequence):
        sql, arrow = _sql_type(get_args(kind)[0], owner)
        return f"{sql}[]", pa.large_list(arrow)
    if is_typeddict(kind) or dataclasses.is_dataclass(kind):
        fields = {name: _sql_type(hint, owner) for name, hint in get_type_hints(kind).items()}
        listed = ", ".join(f"{quoted(name)} {sql}" for name, (sql, _) in fields.items())
        return f"STRUCT({listed})", pa.struct({name: arrow for name, (_, arrow) in fields.items()})
    raise UsageError(
        f"{owner} needs an annotation that gives its SQL type: {', '.join(one.__name__ for one in _TYPES)}, "
        "or a list, TypedDict or dataclass of them."
    )


class SqlFunction:
    """`build` makes the function when a query first calls it. Without it, queries can be checked but not run."""

    def __init__(self, cls: type[Function], build: Callable[[], Function] | None = None) -> None:
        self._who, self._build = cls.__name__, build
        if inspect.iscoroutinefunction(cls.__call__):
            raise UsageError(
                f"{self._who} is async, which only a Mapper's map may be. Call the service from one."
            )
        parameters = list(inspect.signature(cls.__call__).parameters.values())[1:]
        hints, names = get_type_hints(cls.__call__), [one.name for one in parameters]
        self._names, self._required_count = names, sum(one.default is one.empty for one in parameters)
        self._parameters = [hints.get(name) for name in names]
        self._argument_types = [_sql_type(hints.get(name), f'"{name}" of {self._who}')[0] for name in names]
        self._result = _without_none(hints.get("return"))
        self._sql_type, self._arrow_type = _sql_type(self._result, f"The result of {self._who}")
        self._is_pure = cls.pure
        self._call: Callable[..., Any] | None = None
        self._answers: dict[Any, Any] = {}
        self._cached_bytes = 0
        self._failure: AnalyticsError | None = None

    def register(self, connection: DuckDBPyConnection, name: str) -> None:
        """Define a macro with a form for each number of arguments, and for times with and without a zone."""
        zoned = ["TIMESTAMPTZ" if kind == "TIMESTAMP" else kind for kind in self._argument_types]
        forms = dict.fromkeys(
            tuple(kinds[:count])
            for count in range(self._required_count, len(self._argument_types) + 1)
            for kinds in (self._argument_types, zoned)
        )
        bodies = []
        for number, kinds in enumerate(forms):
            self._register_form(connection, inner := f"_{name}_{number}", kinds)
            pairs = list(zip(map(quoted, self._names), kinds, strict=False))
            # A sum of whole numbers has 128 bits, and DuckDB would not narrow it by itself.
            declared = ", ".join(f"{own} {'HUGEINT' if kind == 'BIGINT' else kind}" for own, kind in pairs)
            bodies.append(
                f"({declared}) AS {inner}({', '.join(['true', *(f'{own}::{kind}' for own, kind in pairs)])})"
            )
        connection.execute(f"CREATE MACRO {name}{', '.join(bodies)}")

    def _register_form(self, connection: DuckDBPyConnection, name: str, kinds: Sequence[str]) -> None:
        def evaluate(*columns: pa.Array) -> pa.Array:
            try:
                return self._evaluate(columns[1:], len(columns[0]))
            except AnalyticsError as error:
                self._failure = error
                raise

        # The first argument is a constant, which tells the number of rows even to a function of no arguments.
        # DuckDB counts the parameters in the function's signature.
        names = (f"column{number}" for number in range(1 + len(kinds)))
        vars(evaluate)["__signature__"] = inspect.Signature(
            [inspect.Parameter(one, inspect.Parameter.POSITIONAL_ONLY) for one in names]
        )
        register: Any = connection.create_function
        register(
            name,
            evaluate,
            [connection.sqltype(kind) for kind in ("BOOLEAN", *kinds)],
            connection.sqltype(self._sql_type),
            type="arrow",
            null_handling="special",
            side_effects=not (self._is_pure and self._build),
        )

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _evaluate(self, columns: Sequence[pa.Array], count: int) -> pa.Array:
        if self._build is None:
            return pa.nulls(count, self._arrow_type)
        call = self._call = self._call or self._build().__call__
        values = [
            _python_values(column, hint) for column, hint in zip(columns, self._parameters, strict=False)
        ]
        strict = [
            position
            for position, (column, hint) in enumerate(zip(columns, self._parameters, strict=False))
            if column.null_count and hint == _without_none(hint)
        ]
        if strict:
            call = _null_for_null(call, strict)
        results: list[Any] = []
        with user_code(
            self._who, lambda: f"  arguments: {shorten([own[len(results)] for own in values])[1:-1]}"
        ):
            if self._is_pure and values and not any(pa.types.is_nested(column.type) for column in columns):
                self._extend_from_cache(
                    results, call, values, sum(column.nbytes for column in columns) // count
                )
            else:
                results.extend(map(call, *values) if values else (call() for _ in range(count)))
            if len(results) < count:
                raise RuntimeError("it raised StopIteration")
        return self._as_array(results)

    def _extend_from_cache(
        self, results: list[Any], call: Callable[..., Any], values: Sequence[list[Any]], row_bytes: int
    ) -> None:
        if self._cached_bytes > _CACHE_BYTES:
            self._answers, self._cached_bytes = {}, 0
        answers, known, is_single = self._answers, len(self._answers), len(values) == 1
        for key in values[0] if is_single else zip(*values, strict=True):
            try:
                answer = answers[key]
            except KeyError:
                answer = answers[key] = call(key) if is_single else call(*key)
            results.append(answer)
        self._cached_bytes += (len(answers) - known) * (2 * row_bytes + _ENTRY_BYTES)

    def _as_array(self, results: list[Any]) -> pa.Array:
        try:
            if self._result in _TYPES:
                fitting = (self._result, types.NoneType, *_ALSO_FITS.get(self._result, ()))
                for kind in set(map(type, results)):
                    if not issubclass(kind, fitting) and kind.__module__ != "numpy":
                        raise TypeError(
                            f"one is {shorten(next(one for one in results if type(one) is kind))}"
                        )
                if self._result in (datetime, AwareDatetime):
                    _require_zones(results, has_zone=self._result is AwareDatetime)
            else:
                results = list(map(_as_plain, results))
            return pa.array(results, self._arrow_type)
        except (TypeError, ValueError, OverflowError) as error:
            raise AnalyticsError(
                f"{self._who} returned values that are not {self._sql_type}, as its annotation says: {error}."
            ) from None


def _require_zones(times: Sequence[Any], *, has_zone: bool) -> None:
    for one in (one for one in times if one is not None and bool(getattr(one, "tzinfo", None)) != has_zone):
        raise ValueError(f"one is {one}, and only pydantic.AwareDatetime stands for a time with a zone")


def _python_values(column: pa.Array, hint: Any) -> list[Any]:
    values = python_values(
        to_frame(pa.table({"x": column}))["x"] if "interval" in str(column.type) else pl.Series(column)
    )
    kind = _without_none(hint)
    return [value and kind(**value) for value in values] if dataclasses.is_dataclass(kind) else values  # type: ignore[operator]


def _null_for_null(call: Callable[..., Any], positions: Sequence[int]) -> Callable[..., Any]:
    return lambda *arguments: None if any(arguments[one] is None for one in positions) else call(*arguments)


def _as_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    is_of_objects = isinstance(value, list) and value and dataclasses.is_dataclass(value[0])
    return list(map(_as_plain, value)) if is_of_objects else value
