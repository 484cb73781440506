"""A mapper whose body is compiled into a loop gives what calls of it would give."""

import importlib
import random

import pytest

from analytics import AnalyticsError, Mapper, Step
from analytics.columns.collector import collect
from analytics.columns.series import python_values
from analytics.runtime.mappers.loops import inlined
from analytics.testing import Records, run_local
from tests.sample_jobs import job_of


class Base(Mapper):
    def map(self, *, a, b):
        yield "base", a


class Plain(Mapper):
    __step = 2

    def map(self, *, a, b):
        """Every kind of statement that can stay as it is."""
        if a % 5 == 0:
            return
        try:
            share = a // b
        except ZeroDivisionError as error:
            yield type(error).__name__, 0
            return
        finally:
            yield "tried", self.__step

        def doubled(value):
            return 2 * value

        yield from [("part", part) for part in range(b)]
        yield "share", doubled(share)


class Inherits(Base):
    def map(self, *, a, b):
        yield from super().map(a=b, b=a)


class ReturnsFromALoop(Mapper):
    def map(self, *, a, b):
        for part in range(a):
            if part == b:
                return
            yield "part", part
        yield "end", a


class KeepsClosures(Mapper):
    def __init__(self):
        self.earlier = int

    def map(self, *, a, b):
        yield "earlier", self.earlier()
        self.earlier = lambda: a


class ByRow(Mapper):
    def map(self, row):
        yield "sum", row["a"] + row.get("b", 0) + sum(one for one in [row["b"]])


class LacksAColumn(Mapper):
    def map(self, row):
        yield "sum", row["a"] + row.get("c", 7) + ("b" in row)


class ShadowsTheRow(Mapper):
    def map(self, row):
        yield "other", (lambda row: row["a"])({"a": -1}) + row["a"]


@pytest.mark.parametrize(
    ("cls", "keys", "is_inlined"),
    [
        (Plain, (), True),
        (Inherits, (), True),
        (ReturnsFromALoop, (), False),
        (KeepsClosures, (), False),
        (ByRow, ("a", "b"), True),
        (LacksAColumn, ("a", "b"), False),
        (ShadowsTheRow, ("a",), False),
    ],
)
def test_a_job_gives_what_calls_give(cls, keys, is_inlined):
    chance, mapper = random.Random(5), cls()
    rows = [{"a": chance.randrange(20), "b": chance.randrange(4)} for _ in range(300)]
    expected = [pair for row in rows for pair in (mapper.map(row) if keys else mapper.map(**row))]
    assert bool(inlined(mapper.map, keys)) == is_inlined
    assert run_local(job_of(Step(mapper=cls)), Records([rows])).to_polars().rows() == expected


def test_a_variable_keeps_no_value_from_the_record_before():
    class Forgets(Mapper):
        def map(self, row):
            if row["a"]:
                found = row["a"]
            yield "found", found

    with pytest.raises(AnalyticsError, match="UnboundLocalError"):
        run_local(job_of(Step(mapper=Forgets)), Records([[{"a": 1}, {"a": 0}]]))


def test_an_error_names_the_line_and_the_record():
    class Divides(Mapper):
        def map(self, row):
            yield "share", 1 / row["a"]

    with pytest.raises(AnalyticsError, match=r"""(?s)record: \{'a': 0\}.*in map\n +yield "share", 1 / row"""):
        run_local(job_of(Step(mapper=Divides)), records=[{"a": 1}, {"a": 0}, {"a": 2}], partitions=1)


def test_source_that_changed_after_its_import_is_not_used(tmp_path, monkeypatch):
    source = "class Edited:\n    def map(self, *, a):\n        yield a, 1\n"
    (tmp_path / "edited_mapper.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    mapper = importlib.import_module("edited_mapper").Edited()
    (tmp_path / "edited_mapper.py").write_text(source.replace("1", "2"))
    assert inlined(mapper.map) is None


class Replays(Mapper):
    def map(self, *, type, len):
        for value in CHOICES[type : type + len]:
            yield "k" * type, value


CHOICES = [1, 2, None, 3, True, 1.5, "a", "b" * 2000, "c", None, (1, 2), None, 4, [5], [6], b"d"]


@pytest.mark.parametrize("seed", range(8))
def test_gathered_pairs_keep_their_order_and_their_types(seed):
    chance = random.Random(seed)
    starts = chance.sample(range(len(CHOICES)), 1 + seed // 2)
    records = [
        (start, 1 + seed % 2)
        for start in chance.choices(starts, k=9)
        for _ in range(chance.choice([1, 9000]))
    ]
    frames = collect([inlined(Replays().map)(records)], None, "Replays")
    found = [pair for frame in frames for pair in zip(*map(python_values, frame), strict=True)]
    expected = [pair for start, count in records for pair in Replays().map(type=start, len=count)]
    assert list(map(repr, found)) == list(map(repr, expected))
