"""The least and the greatest value, by itself or by another column. NaN is the greatest float."""

from abc import abstractmethod
from collections.abc import Mapping

import polars as pl

from analytics.aggregators.columnar import ColumnAggregator
from analytics.errors import UsageError


class _Extreme(ColumnAggregator):
    @abstractmethod
    def pick(self, value: pl.Expr) -> pl.Expr: ...

    def partial(self, value: pl.Expr, dtype: pl.DataType, by: pl.Expr | None) -> dict[str, pl.Expr]:
        return self.combine({"value": value})

    def combine(self, state: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
        return {"value": self.pick(state["value"])}

    def result(self, state: Mapping[str, pl.Expr]) -> pl.Expr:
        return state["value"]


class Min(_Extreme):
    def pick(self, value: pl.Expr) -> pl.Expr:
        return value.min()


class Max(_Extreme):
    def pick(self, value: pl.Expr) -> pl.Expr:
        return value.nan_max()


class _ExtremeBy(_Extreme):
    """Orders rows by `by` and then by the value, so that ties do not depend on the input's order."""

    def __init__(self, column: str | None = None, by: str | None = None) -> None:
        super().__init__(column)
        if by is None:
            name = type(self).__name__
            raise UsageError(f'{name} needs a column to order by, as in {name}("path", by="time").')
        self.by = by

    def partial(self, value: pl.Expr, dtype: pl.DataType, by: pl.Expr | None) -> dict[str, pl.Expr]:
        assert by is not None
        return self.combine({"by": by, "value": value})

    def combine(self, state: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
        by, value = state["by"], state["value"]
        best = self.pick(pl.when(by.is_not_null() & value.is_not_null()).then(pl.struct(by=by, value=value)))
        return {"by": best.struct.field("by"), "value": best.struct.field("value")}


class First(_ExtremeBy):
    """The value where `by` is least; of tied rows, the least value. Rows with either null are skipped."""

    def pick(self, value: pl.Expr) -> pl.Expr:
        return value.min()


class Last(_ExtremeBy):
    """The value where `by` is greatest; of tied rows, the greatest value."""

    def pick(self, value: pl.Expr) -> pl.Expr:
        return value.max()
