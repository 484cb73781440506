import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.columns.arrow import to_frame, to_table
from analytics.columns.keys import group_rows
from analytics.runtime.shuffle.blocks import Block
from analytics.runtime.shuffle.partitioner import RANGES_IN_A_BUCKET, hash_ranges, partitioned

TEXTS = pl.select(text=pl.format("a rather long text, number {}", pl.int_range(20_000)))


@pytest.mark.parametrize("value", [pl.col("text"), pl.struct("text"), pl.concat_list("text")], ids=str)
def test_a_block_holds_only_its_own_rows_text(value):
    frame = TEXTS.with_columns(value=value, wide=pl.lit(2**100, pl.Int128))
    table = to_table(frame)
    blocks = [
        Block.of(rows) for _, rows, _ in partitioned(table, hash_ranges(table.select(["text"]), 32), 32)
    ]
    assert sum(block.size_bytes for block in blocks) < 1.2 * Block.of(table).size_bytes
    assert pl.concat(to_frame(block.load()) for block in blocks).sort("text").equals(frame.sort("text"))


def test_a_spool_keeps_large_blocks_in_its_folder_and_small_ones_in_hand(tmp_path):
    frames = [TEXTS, TEXTS.head(2), TEXTS.tail(9000)]
    blocks = [Block.of(to_table(frame)).spooled(tmp_path / "spool" / "task") for frame in frames]
    assert [isinstance(block.data, bytes) for block in blocks] == [False, True, False]
    assert all(to_frame(block.load()).equals(frame) for block, frame in zip(blocks, frames, strict=True))


@pytest.mark.parametrize("rows", [10, 200_000])
def test_each_range_keeps_its_rows_in_order(rows):
    ranges = np.random.default_rng(3).integers(1, 2 * RANGES_IN_A_BUCKET - 1, rows)
    table = pa.table({"row": np.arange(rows), "text": ranges.astype(str)})
    found = pa.concat_tables(own for _, own, _ in partitioned(table, ranges, 2))
    assert found.equals(table.take(np.argsort(ranges, kind="stable")))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-3, 3), st.sampled_from([0, 5, 2**62, -(2**63)]))))
def test_a_group_is_sorted_whatever_the_span_of_its_numbers(rows):
    frame = pl.DataFrame(rows, dict.fromkeys("kab", pl.Int64), orient="row")
    indexes, starts = group_rows(frame.select("k"), [frame["a"], frame["b"]])
    for own in np.split(indexes.to_numpy(), starts[1:]):
        assert own.tolist() == sorted(own.tolist(), key=lambda at: (rows[at], at))
    assert sorted(indexes) == list(range(len(rows)))
