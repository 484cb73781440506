"""Distinct aggregates beside many others, whose states are then kept apart from the distinct values."""

import random

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from analytics.testing import run_local

TOTALS = """count(*) as n, count(distinct a) as kinds, count(distinct b) as sizes, sum(b)::bigint as total,
    min(a) as least, avg(b) as mean, stddev(b) as spread, bool_or(b > 3) as any_large"""


@pytest.mark.parametrize("count", [0, 1, 3000])
@pytest.mark.parametrize(
    "query", [f"select k, {TOTALS} from input group by k", f"select {TOTALS} from input"]
)
def test_the_answers_are_duckdbs(query, count):
    pick = random.Random(count).choice
    rows = [(pick([None, 1, 2, 3]), pick([None, "x", "y"]), pick([None, *range(6)])) for _ in range(count)]
    table = pl.DataFrame(rows, {"k": pl.Int64, "a": pl.String, "b": pl.Int64}, orient="row")
    found = run_local("sql", table, params={"query": query}, partitions=12).to_polars()
    expected = duckdb.from_arrow(table.to_arrow()).query("input", query).pl()
    assert_frame_equal(found, expected, check_row_order=False, check_dtypes=False)
