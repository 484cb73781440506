"""The aggregate functions: how each is spelled, and which aggregator it stands for."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from analytics import aggregators as folds
from analytics.contracts.logic import Aggregator
from analytics.errors import UsageError
from analytics.sql.syntax import constant, text_of


@dataclass(frozen=True)
class Spelling:
    #: Receives the names of the argument columns, then the literal arguments.
    build: Callable[..., Aggregator]
    #: The arguments, as an error shows them.
    usage: str = "x"
    columns: int = 1
    literals: tuple[int, ...] = (0,)


_BY_NAMES = {
    "count": Spelling(folds.Count),
    "sum": Spelling(folds.Sum),
    "min bool_and": Spelling(folds.Min),
    "max bool_or": Spelling(folds.Max),
    "avg mean": Spelling(folds.Mean),
    "variance var_samp": Spelling(folds.Variance),
    "var_pop": Spelling(lambda x: folds.Variance(x, ddof=0)),
    "stddev stddev_samp": Spelling(folds.StdDev),
    "stddev_pop": Spelling(lambda x: folds.StdDev(x, ddof=0)),
    "count_distinct": Spelling(folds.CountDistinct),
    "distinct_values collect_set": Spelling(folds.Distinct),
    "top_k": Spelling(folds.TopK, "x, 3", literals=(0, 1)),
    "first min_by arg_min": Spelling(folds.First, "x, time", columns=2),
    "last max_by arg_max": Spelling(folds.Last, "x, time", columns=2),
    "histogram": Spelling(folds.Histogram, "x, 10", literals=(0, 1)),
    "approx_count_distinct approx_distinct": Spelling(folds.ApproxDistinct),
    "approx_quantile approx_percentile": Spelling(folds.Quantiles, "x, 0.95", literals=(1,)),
    "approx_median": Spelling(lambda x: folds.Quantiles(x, 0.5)),
}
AGGREGATES = {name: spelling for names, spelling in _BY_NAMES.items() for name in names.split()}
#: What a function becomes when its argument is marked `distinct`.
_WITH_DISTINCT = {
    "count": "count_distinct",
    "list": "distinct_values",
    "array_agg": "distinct_values",
    "min": "min",
    "max": "max",
}


@dataclass(frozen=True)
class Call:
    """One use of an aggregate function."""

    spelling: Spelling
    #: The argument columns, null in the rows that a `filter` leaves out. Empty for `count(*)`.
    arguments: tuple[exp.Expr, ...]
    literals: tuple[Any, ...] = ()


def is_aggregate(node: exp.Expr) -> bool:
    call = node.this if isinstance(node, exp.Filter) else node
    return isinstance(call, exp.Anonymous) and call.name.lower() in AGGREGATES.keys() | _WITH_DISTINCT.keys()


def read_call(node: exp.Expr) -> Call:
    call, where = (node.this, node.expression.this) if isinstance(node, exp.Filter) else (node, None)
    name, arguments = _without_distinct(call.name.lower(), call.expressions)
    spelling = AGGREGATES[name]
    if name == "count" and [type(argument) for argument in arguments] in ([], [exp.Star]):
        if where is None:
            return Call(spelling, ())
        arguments = [exp.true()]
    columns, literals = arguments[: spelling.columns], tuple(map(constant, arguments[spelling.columns :]))
    is_malformed = None in literals or any(isinstance(column, exp.Star | exp.Order) for column in columns)
    if is_malformed or len(arguments) - spelling.columns not in spelling.literals:
        raise UsageError(f"{name} is written {name}({spelling.usage}).")
    if any(is_aggregate(inner) for column in columns for inner in column.walk()):
        raise UsageError("An aggregate cannot hold another. Run a second job on the result of the first.")
    columns = [column.copy() for column in columns]
    if where is not None:
        columns[0] = exp.If(this=where.copy(), true=columns[0])
    return Call(spelling, tuple(columns), literals)


def refuse_number_named_as_column(node: exp.Expr, columns: Collection[str]) -> None:
    """Refuse `sum(1960)` where 1960 is a column: it would add up the number, once for each row."""
    call = node.this if isinstance(node, exp.Filter) else node
    name, arguments = _without_distinct(call.name.lower(), call.expressions)
    for argument in arguments[: AGGREGATES[name].columns]:
        refuse_bare_numbers(argument, columns, within=call)


def refuse_bare_numbers(part: exp.Expr, columns: Collection[str], within: exp.Expr) -> None:
    """Beside a real column, as in `a * 2`, a number is taken at its word. Alone, it may be meant as a name."""
    names = [one.name for one in part.find_all(exp.Literal) if one.is_number and one.name in columns]
    if names and not part.find(exp.Column, exp.Star):
        mended = re.sub(rf"\b({'|'.join(map(re.escape, names))})\b", r'"\1"', text_of(within))
        raise UsageError(f"{names[0]} is a number here. For the column, write {mended}.")


def _without_distinct(name: str, arguments: list[exp.Expr]) -> tuple[str, list[exp.Expr]]:
    if arguments and isinstance(arguments[0], exp.Distinct):
        if name not in _WITH_DISTINCT:
            raise UsageError(f"distinct works in {', '.join(_WITH_DISTINCT)}, but not in {name}.")
        return _WITH_DISTINCT[name], [*arguments[0].expressions, *arguments[1:]]
    if name not in AGGREGATES:
        raise UsageError(f"{name} is written {name}(distinct x).")
    return name, arguments
