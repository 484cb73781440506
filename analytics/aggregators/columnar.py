"""Aggregators that fold whole columns in Polars."""

from abc import abstractmethod
from collections.abc import Mapping

import polars as pl

from analytics.contracts.logic import Aggregator


class ColumnAggregator(Aggregator):
    """An aggregator whose state is a few columns. Expressions are evaluated once for each group."""

    #: A second column, such as the one that `First` orders by.
    by: str | None = None

    @abstractmethod
    def partial(self, value: pl.Expr, dtype: pl.DataType, by: pl.Expr | None) -> dict[str, pl.Expr]:
        """Fold a group's values into named state columns."""

    @abstractmethod
    def combine(self, state: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
        """Fold a group's states into one, under the same names."""

    @abstractmethod
    def result(self, state: Mapping[str, pl.Expr]) -> pl.Expr:
        """Turn each row's state into its result."""
