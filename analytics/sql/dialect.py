"""Rewrites SQL where the manual promises another meaning than DuckDB's. docs/sql.md lists the differences."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
from sqlglot import exp

from analytics.contracts.usage import MISSING
from analytics.errors import UsageError
from analytics.kernel.connection import WIDE_OPERATORS
from analytics.kernel.functions import FUNCTION_PREFIX
from analytics.kernel.relation import sql_names
from analytics.sql.aggregates import expanded, read_call
from analytics.sql.names import match_name
from analytics.sql.syntax import (
    call,
    constant,
    function_name,
    is_aggregate,
    parse_expression,
    text_of,
)

_RANDOM = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"}
_NOW = {"now", "get_current_timestamp", "transaction_timestamp", "current_timestamp"}
_CLOCKS: dict[type | str, str] = {
    **dict.fromkeys([exp.CurrentTimestamp, *_NOW], "TIMESTAMPTZ"),
    **dict.fromkeys([exp.CurrentDate, "today", "current_date"], "DATE"),
    **dict.fromkeys([exp.Localtimestamp, "current_localtimestamp"], "TIMESTAMP"),
}
_TIME_PARTS = {
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "dayofweek",
    "dayofyear",
    "hour",
    "minute",
    "second",
    "epoch",
}
_TIME_FUNCTIONS = {
    *_TIME_PARTS,
    "date_trunc",
    "date_part",
    "date_diff",
    "datediff",
    "strftime",
    "dayname",
    "monthname",
}
_TEXT_FUNCTIONS = {
    *(
        "lower",
        "upper",
        "length",
        "ltrim",
        "rtrim",
        "substr",
        "left",
        "right",
        "reverse",
        "replace",
        "split_part",
    ),
    *(
        "contains",
        "starts_with",
        "ends_with",
        "regexp_like",
        "regexp_matches",
        "regexp_extract",
        "regexp_replace",
        "strptime",
    ),
}
_COMPARISONS = (
    exp.EQ,
    exp.NEQ,
    exp.LT,
    exp.LTE,
    exp.GT,
    exp.GTE,
    exp.NullSafeEQ,
    exp.NullSafeNEQ,
    exp.Between,
    exp.In,
)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod)
_SIGNS: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}


@dataclass(frozen=True)
class Dialect:
    """Prints one run's SQL for DuckDB."""

    #: Whether each wired function is pure, by its lower-case name.
    functions: Mapping[str, bool]
    #: The time that `now()` gives in every task.
    started: datetime
    #: True once an operation has overflowed, after which whole numbers are computed with 128 bits.
    is_wide: bool = False

    @classmethod
    def plain(cls) -> Dialect:
        return cls({}, datetime.now(UTC))

    def sql(self, tree: exp.Expr) -> str:
        holder = exp.Paren(this=tree.copy())
        # The innermost nodes go first, so that a rewritten node holds only rewritten ones.
        for node in reversed(list(holder.bfs())):
            parent, place, index = node.parent, node.arg_key, node.index
            if parent and place and (new := self._rewritten(node)) is not node:
                parent.set(place, new, index)
        return text_of(holder.this)

    def is_repeatable(self, tree: exp.Expr) -> bool:
        """Whether evaluating the SQL again within this run gives the same answers, and has no effects."""
        names = {function_name(node) for node in tree.find_all(exp.Anonymous)}
        is_impure = any(not self.functions.get(name, True) for name in names)
        return not (is_impure or names & _RANDOM or tree.find(exp.TableSample))

    def varies_between_runs(self, sql: str) -> bool:
        """Whether an expression that `sql` printed may give other answers in another run, Python functions apart."""
        if self.started.isoformat() in sql:
            return True
        tree = parse_expression(sql)
        is_random = any(function_name(node) in _RANDOM for node in tree.find_all(exp.Anonymous))
        is_sampled = any(not sample.args.get("seed") for sample in tree.find_all(exp.TableSample))
        return is_random or is_sampled or reads_the_clock(tree)

    def _rewritten(self, node: exp.Expr) -> exp.Expr:
        name, arguments = function_name(node), node.expressions
        if name in self.functions:
            return call(FUNCTION_PREFIX + name, *arguments)
        if kind := _CLOCKS.get(type(node) if arguments or not name else name):
            return parse_expression(f"('{self.started.isoformat()}'::TIMESTAMPTZ::{kind})")
        if isinstance(node, exp.Div | exp.IntDiv | exp.Mod) and not constant(node.right):
            node.set("expression", call("nullif", node.right, exp.Literal.number(0)))
        elif self.is_wide and type(node) in _SIGNS:
            return call(WIDE_OPERATORS[_SIGNS[type(node)]], node.this, node.expression)
        elif name in ("ln", "log", "log2", "log10", "sqrt") and arguments:
            has_answer = exp.GTE if name == "sqrt" else exp.GT
            tested = has_answer(this=exp.Paren(this=arguments[-1].copy()), expression=exp.Literal.number(0))
            return call(name, *arguments[:-1], exp.case().when(tested, arguments[-1]))
        elif name == "abs" and self.is_wide and len(arguments) == 1:
            return call(name, call(WIDE_OPERATORS["+"], arguments[0], exp.Literal.number(0)))
        elif name == "regexp_extract" and len(arguments) > 1 and not any(map(_is_list, arguments[2:3])):
            return call("list_extract", call("regexp_extract_all", *arguments), exp.Literal.number(1))
        elif name == "regexp_like":
            return call("regexp_matches", *arguments)
        elif name == "mod" and len(arguments) == 2:
            return call(name, arguments[0], call("nullif", arguments[1], exp.Literal.number(0)))
        is_wrapped = (
            isinstance(node.parent, exp.Filter | exp.Window | exp.WithinGroup) and node.arg_key == "this"
        )
        inner = node.this if isinstance(node, exp.Window) else node
        if (
            not is_wrapped
            and not node.find_ancestor(exp.Pivot)
            and is_aggregate(inner)
            and (found := read_call(inner))
            and found.differs_from_duckdb
        ):
            return expanded(node, found)
        return node


def _is_list(node: exp.Expr) -> bool:
    return isinstance(node, exp.Array)


def reads_the_clock(tree: exp.Expr) -> bool:
    clocks = {*_CLOCKS, exp.CurrentTime, exp.Localtime, "get_current_time", "current_localtime", "ago"}
    return any(
        {type(node), function_name(node)} & clocks
        or (function_name(node) == "age" and len(node.expressions) == 1)
        for node in tree.walk()
    )


def match_columns(tree: exp.Expr, schemas: Iterable[pa.Schema]) -> None:
    """Make the tree's references fit these tables' columns, going by names alone.

    A name finds its column whatever its case, and an exact one wins. A text column that meets a number or a time is
    cast, and so is a column of numbers or times that is used as text.
    """
    names: dict[str, str] = {}
    kinds: dict[str, set[str]] = {}
    for schema in schemas:
        for field, name in zip(schema, sql_names(schema.names), strict=True):
            names.setdefault(field.name, name)
            kinds.setdefault(name.casefold(), set()).add(_kind_of(field.type))
    _join_dotted_names(tree, names)
    has_twins = any(given != name for given, name in names.items())
    for column in tree.find_all(exp.Column):
        is_doubtful = isinstance(column.this, exp.Identifier) and (has_twins or not column.name.isascii())
        if is_doubtful and (found := match_name(column.name, names)):
            column.this.replace(exp.to_identifier(names[found], quoted=True))
    for alias in tree.find_all(exp.Alias):
        if not (isinstance(alias.this, exp.Column) and alias.this.name.casefold() == alias.alias.casefold()):
            kinds.get(alias.alias.casefold(), set()).add("other")
    known = {name: own.pop() for name, own in kinds.items() if len(own) == 1}
    for column in list(tree.find_all(exp.Column)):
        # DuckDB cannot choose among the overloads of a time function for a column that has no values.
        takes_time = isinstance(column.parent, exp.Extract) or function_name(column.parent) in _TIME_FUNCTIONS
        if takes_time and known.get(column.name.casefold()) == "null":
            column.replace(exp.cast(column.copy(), "TIMESTAMP", dialect="duckdb"))
    for node in list(tree.find_all(*_COMPARISONS, *_ARITHMETIC, exp.Anonymous)):
        _cast_text_operands(node, known)
        _refuse_numbers_as_names(node, names)
        _allow_missing_mark(node, known)
    for node in list(
        tree.find_all(exp.Like, exp.ILike, exp.RegexpLike, exp.Trim, exp.Substring, exp.Anonymous)
    ):
        operand = node.this if not isinstance(node, exp.Anonymous) else next(iter(node.expressions), None)
        takes_text = not isinstance(node, exp.Anonymous) or function_name(node) in _TEXT_FUNCTIONS
        if (
            takes_text
            and isinstance(operand, exp.Column)
            and known.get(operand.name.casefold()) in ("exact", "float", "time")
        ):
            operand.replace(exp.cast(operand.copy(), "VARCHAR", dialect="duckdb"))


def _join_dotted_names(tree: exp.Expr, names: Collection[str]) -> None:
    """Read `a.b` as the column of that whole name, where there is one."""
    for column in [column for column in tree.find_all(exp.Column) if column.table and not column.is_star]:
        if found := match_name(".".join(part.name for part in column.parts), names):
            column.replace(exp.column(found, quoted=True))


def _kind_of(kind: pa.DataType) -> str:
    if pa.types.is_large_string(kind) or pa.types.is_string(kind):
        return "text"
    if pa.types.is_null(kind):
        return "null"
    if pa.types.is_floating(kind):
        return "float"
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return "exact"
    return "time" if pa.types.is_timestamp(kind) or pa.types.is_date(kind) else "other"


def _cast_text_operands(node: exp.Expr, known: Mapping[str, str]) -> None:
    def kind(operand: exp.Expr) -> str | None:
        operand = operand.unnest()
        if isinstance(operand, exp.Column):
            return known.get(operand.name.casefold())
        if isinstance(operand, exp.Cast):
            return "time" if operand.to.this in exp.DataType.TEMPORAL_TYPES else None
        return "time" if isinstance(operand, exp.Interval) else "exact" if operand.is_number else None

    operands = list(node.iter_expressions())
    kinds = set(map(kind, operands))
    if "text" not in kinds:
        return
    if function_name(node) in _TIME_PARTS or ("time" in kinds and not isinstance(node, exp.Anonymous)):
        target = "TIMESTAMPTZ"
    elif isinstance(node, _ARITHMETIC) or (isinstance(node, _COMPARISONS) and "float" in kinds):
        target = "DOUBLE"
    elif isinstance(node, _COMPARISONS) and "exact" in kinds:
        # A float would take two long ids for one.
        target = "DECIMAL(38, 12)"
    else:
        return
    for operand in operands:
        if kind(operand) == "text":
            operand.replace(exp.cast(operand.copy(), target, dialect="duckdb"))


def _allow_missing_mark(node: exp.Expr, known: Mapping[str, str]) -> None:
    """Let `price <> 'N/A'` leave out the nulls that such marks have become among numbers and times."""
    if isinstance(node, exp.NEQ) and isinstance(column := node.this, exp.Column):
        is_mark = node.expression.is_string and node.expression.name.lower() in MISSING
        if is_mark and known.get(column.name.casefold()) in ("exact", "float", "time"):
            column.replace(exp.cast(column.copy(), "VARCHAR", dialect="duckdb"))


def _refuse_numbers_as_names(node: exp.Expr, columns: Collection[str]) -> None:
    """Refuse `sum(1960)` and `1960 > 5` where 1960 is a column: they would use the number, in every row."""
    operand = node.expressions[0] if is_aggregate(node) and node.expressions else None
    operand = node if isinstance(node, _COMPARISONS) else operand
    if operand is None or operand.find(exp.Column, exp.Star):
        return
    if numbers := [
        one.name for one in operand.find_all(exp.Literal) if one.is_number and one.name in columns
    ]:
        mended = re.sub(rf"\b({'|'.join(map(re.escape, numbers))})\b", r'"\1"', text_of(node))
        raise UsageError(f"{numbers[0]} is a number here. For the column, write {mended}.")
