"""`cast` and `try_cast`."""

import polars as pl
from sqlglot import exp

from analytics.errors import UsageError
from analytics.sql.terms import Term, read_boolean, read_timestamp

_Type = exp.DataType.Type


def cast(term: Term, target: exp.DataType, *, strict: bool) -> pl.Expr:
    """Convert a term. What does not convert fails the run if `strict`, and is otherwise null."""
    is_text = term.dtype == pl.String
    value = term.expr.str.strip_chars() if is_text else term.expr
    if target.this in exp.DataType.TEXT_TYPES:
        return term.text()
    if target.this == _Type.BOOLEAN:
        return read_boolean(value, strict=strict) if is_text else value.cast(pl.Boolean, strict=strict)
    if target.this in exp.DataType.INTEGER_TYPES:
        is_fraction = term.dtype.is_float() or term.dtype.is_decimal()
        whole = pl.Int128 if target.this == _Type.INT128 or term.dtype == pl.Int128 else pl.Int64
        return (value.round(mode="half_away_from_zero") if is_fraction else value).cast(whole, strict=strict)
    if target.this in (_Type.FLOAT, _Type.DOUBLE):
        return value.cast(pl.Float64, strict=strict)
    if target.this == _Type.DECIMAL:
        sizes = [int(size.name) for size in target.expressions] or [18, 3]
        return value.cast(pl.Decimal(sizes[0], sizes[1] if len(sizes) > 1 else 0), strict=strict)
    if target.this in (_Type.DATE, _Type.TIMESTAMP, _Type.DATETIME):
        if isinstance(term.constant, str) and strict:
            term = term.moment()
        moment = read_timestamp(value, strict=strict) if term.dtype == pl.String else term.moment().expr
        if target.this == _Type.DATE:
            return moment.dt.date()
        return moment if term.dtype == pl.Datetime else moment.cast(pl.Datetime("us"))
    raise UsageError(
        f"Nothing can be cast to {target.sql().lower()}. "
        "Use bigint, double, decimal(p, s), text, boolean, date or timestamp."
    )
