from datetime import UTC
from decimal import Decimal
from itertools import count

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.stores.databases.harness import read_table, write_table

COLUMNS = {
    "flag": (pl.Boolean, st.booleans()),
    "whole": (pl.Int64, st.integers(-(2**63), 2**63 - 1)),
    "ratio": (pl.Float64, st.floats(allow_nan=False)),
    "price": (pl.Decimal(15, 6), st.integers(1 - 10**15, 10**15 - 1).map(lambda n: Decimal(n).scaleb(-6))),
    "words": (pl.String, st.text(st.characters(codec="utf-8", exclude_characters="\0"))),
    "bytes": (pl.Binary, st.binary()),
    "day": (pl.Date, st.dates()),
    "clock": (pl.Time, st.times()),
    "local": (pl.Datetime("us"), st.datetimes()),
    "moment": (pl.Datetime("us", "UTC"), st.datetimes(timezones=st.just(UTC))),
}
ROWS = st.lists(st.tuples(*(st.none() | values for _, values in COLUMNS.values())), max_size=20)
TABLE_NUMBERS = count()


@settings(max_examples=8)
@given(rows=ROWS)
def test_what_is_written_is_read_back_exactly(db, rows):
    frame = pl.DataFrame(rows, schema={name: dtype for name, (dtype, _) in COLUMNS.items()}, orient="row")
    url = db.url(f"t{next(TABLE_NUMBERS)}")
    write_table(url, frame)
    write_table(url, frame, mode="append")
    read = read_table(url)
    assert read.schema == frame.schema
    assert read.rows() == rows + rows
