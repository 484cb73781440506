"""Finds how a SQL expression uses each column, from its syntax tree and the signatures of DuckDB's functions."""

import re
from collections.abc import Iterator
from functools import cache

from sqlglot import exp

from analytics.contracts.usage import ColumnUse, Use
from analytics.kernel.connection import Kernel
from analytics.kernel.relation import Relation, literal

#: Stands for the use that is made of the function's own result.
_OUTER = None
#: The use of each argument. The last use serves for any further arguments. Listed here are the commonest
#: functions, and those whose signatures do not show the use.
_BY_NAMES: dict[str, tuple[Use | None, ...]] = {
    "count": (Use.NONE,),
    "min max top_k greatest least median quantile quantile_disc list_min list_max list_sort list_reverse_sort "
    "array_sort array_reverse_sort list_grade_up": (Use.ORDER,),
    "first last min_by max_by arg_min arg_max argmin argmax arg_min_null arg_max_null arg_min_nulls_last "
    "arg_max_nulls_last": (_OUTER, Use.ORDER),
    "count_distinct distinct_values collect_set approx_count_distinct approx_distinct histogram "
    "approx_top_k entropy hash list_distinct list_unique": (Use.KEY,),
    "sum avg mean variance var_samp var_pop stddev stddev_samp stddev_pop approx_quantile approx_percentile "
    "geomean wavg weighted_avg "
    "approx_median abs mod round floor ceil ceiling sign sqrt pow power exp ln log log10 log2 isnan "
    "date to_date date_trunc date_part date_diff datediff strftime to_timestamp extract year quarter month "
    "week day dayofweek dow isodow dayofyear doy hour minute second epoch": (Use.CALCULATE,),
    "lower upper length len char_length trim ltrim rtrim reverse concat replace contains starts_with "
    "startswith ends_with endswith regexp_like regexp_matches regexp_extract regexp_replace strptime "
    "split_part concat_ws string_agg group_concat listagg": (Use.TEXT,),
    "substr substring left right": (Use.TEXT, Use.CALCULATE),
}
_FUNCTIONS = {name: uses for names, uses in _BY_NAMES.items() for name in names.split()}
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Pow)
_TEXT_OPERATORS = (
    exp.Like,
    exp.ILike,
    exp.RegexpLike,
    exp.RegexpFullMatch,
    exp.Glob,
    exp.StrPosition,
    exp.DPipe,
)
_CALCULATED_TYPES = {"DOUBLE", "INTEGER", "BIGINT", "DATE", "TIME", "TIMESTAMP"}
_NUMBER = re.compile(r"-?[0-9.]+")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(_DATE.pattern + "[T ][0-9]{2}:")


def column_uses(node: exp.Expr, outer: Use = Use.NONE) -> Iterator[ColumnUse]:
    """Yield each mention of a column with its use. `outer` is the use that is made of the node's value."""
    return ((path, use) for operand, use in operand_uses(node, outer) if (path := path_of(operand)))


def operand_uses(node: exp.Expr, outer: Use) -> Iterator[tuple[exp.Expr, Use]]:
    """Yield the columns and the subqueries within the node, each with its use."""
    if path_of(node) or isinstance(node, exp.Query):
        yield node, outer
        return
    for operand, use in _operands(node, outer):
        yield from operand_uses(operand, use)


def path_of(node: exp.Expr) -> str:
    """Return the name of the column or the nested field that the node refers to, or nothing."""
    match node:
        case exp.Column():
            return ".".join(part.name for part in node.parts)
        case exp.Dot() if isinstance(node.expression, exp.Identifier) and (above := path_of(node.this)):
            return f"{above}.{node.name}"
        case exp.Bracket() if (
            node.expressions and node.expressions[0].is_string and (above := path_of(node.this))
        ):
            return f"{above}.{node.expressions[0].name}"
    return "*" if _function_name(node) == "columns" else ""


def _operands(node: exp.Expr, outer: Use) -> list[tuple[exp.Expr, Use]]:
    children = list(node.iter_expressions())
    name = _function_name(node)
    match node:
        case exp.Cast():
            is_text = node.to.this in (*exp.DataType.TEXT_TYPES, exp.DataType.Type.BOOLEAN)
            use = Use.TEXT if is_text else Use.TRY_CAST if isinstance(node, exp.TryCast) else Use.CALCULATE
            use |= Use.DECIMAL if node.to.this == exp.DataType.Type.DECIMAL else Use.NONE
        case exp.LT() | exp.LTE() | exp.GT() | exp.GTE() | exp.Between():
            use = Use.CALCULATE if any(map(_is_typed_operand, children)) else Use.ORDER
        case exp.EQ() | exp.NEQ() | exp.NullSafeEQ() | exp.NullSafeNEQ() | exp.In():
            use = _equality(children)
        case _ if isinstance(node, _TEXT_OPERATORS):
            use = Use.TEXT
        case exp.Distinct():
            use = outer | Use.KEY
        case exp.Ordered():
            use = Use.ORDER
        case exp.Window():
            return [(child, Use.KEY if child.arg_key == "partition_by" else outer) for child in children]
        case exp.Is() | exp.Not() | exp.Connector() | exp.Exists() | exp.Where():
            use = Use.NONE
        case exp.If():
            return [(child, Use.NONE if child is node.this else outer) for child in children]
        case exp.Case():
            tested = _equality([branch.this for branch in node.args["ifs"]])
            return [(child, tested if child is node.this else outer) for child in children]
        case _ if isinstance(node, _ARITHMETIC) or (name == "histogram" and len(children) > 1):
            use = Use.CALCULATE
        case _ if name == "nullif":
            use = outer | _equality(children)
        case _ if name in ("coalesce", "ifnull", "nvl", "greatest", "least"):
            own = Use.ORDER if name in _FUNCTIONS else Use.NONE
            use = outer | (Use.CALCULATE if any(map(_is_calculated, children)) else own)
        case _ if name not in _FUNCTIONS and not isinstance(node, exp.Anonymous):
            use = outer
        case _:
            uses = _FUNCTIONS.get(name) or _uses_by_signature(name)
            chosen = (uses[min(position, len(uses) - 1)] for position in range(len(children)))
            return [
                (child, outer if own is _OUTER else own) for child, own in zip(children, chosen, strict=True)
            ]
    return [(child, use) for child in children]


@cache
def _uses_by_signature(name: str) -> tuple[Use | None, ...]:
    """An argument that may have any type is taken to reach the result. What a Python function does is unknown."""
    sql = f"SELECT parameter_types FROM duckdb_functions() WHERE function_name = {literal(name)}"
    signatures = Kernel().table(Relation(sql, ["types"]))["types"].to_pylist()

    def use(kinds: set[str | None]) -> Use | None:
        if kinds & {"ANY", "T"}:
            return _OUTER
        if "VARCHAR" in kinds:
            return Use.TEXT
        return Use.CALCULATE if kinds & _CALCULATED_TYPES else _OUTER

    count = max(map(len, signatures), default=0)
    return tuple(use({one[at] for one in signatures if at < len(one)}) for at in range(count)) or (Use.NONE,)


def _function_name(node: exp.Expr) -> str:
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) else ""


def _is_calculated(node: exp.Expr) -> bool:
    """Tell whether the node is certain to give a number or a time."""
    node = node.unnest()
    if isinstance(node, exp.Cast):
        return node.to.this not in exp.DataType.TEXT_TYPES
    name = _function_name(node)
    is_function = name != "strftime" and _FUNCTIONS.get(name) == (Use.CALCULATE,)
    return node.is_number or is_function or isinstance(node, _ARITHMETIC)


def _is_typed_operand(node: exp.Expr) -> bool:
    """Tell whether whatever is compared with the node must be a number or a time."""
    return _is_calculated(node) or bool(node.is_string and _TIME.match(node.name))


def _equality(operands: list[exp.Expr]) -> Use:
    if any(map(_is_typed_operand, operands)):
        return Use.CALCULATE
    texts = [one.name for one in operands if one.is_string]
    words = [text for text in texts if not (_NUMBER.fullmatch(text) or _DATE.fullmatch(text))]
    if not words:
        # A date must also match a column that spells its dates in another way.
        return Use.KEY | Use.ORDER if any(map(_DATE.fullmatch, texts)) else Use.KEY
    return Use.TEXT if re.search("[0-9]", "".join(words)) else Use.WORD
