"""The rows that go round: URLs that wait, those seen, and notes on hosts. They meet by lane, a group of hosts."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from analytics.contracts.context import Counters
from analytics.contracts.logic import BatchReducer
from analytics.contracts.stores import Batch, Sizing, Source, Split
from analytics.jobs.crawl.boundaries import Boundary, check_combined
from analytics.jobs.crawl.crawlers import Crawler
from analytics.jobs.crawl.settings import Seeds
from analytics.jobs.crawl.sources import PageSource
from analytics.jobs.crawl.urls import hosts_of

WAITING, SEEN, NOTE, FETCHED = range(4)
LANES = 1024
#: How a URL was reached: by how many links, and how many redirects and calendar pages in a row.
TRAIL = ["depth", "redirects", "calendar_steps"]
SCHEMA = pl.Schema(
    {
        "kind": pl.UInt8(),
        "lane": pl.UInt16(),
        # Of a note, its host. Of seen URLs, their lane, which spreads them over the second shuffle.
        "url": pl.String(),
        **dict.fromkeys(TRAIL, pl.Int32()),
        "hashes": pl.List(pl.UInt64),
        # Of a URL that waits or is fetched, those that redirected to it, a line for each.
        "note": pl.String(),
    }
)
URL_HASH = pl.col("url").hash()
_WAITING_IN = "_waiting in "


def lane_of(hosts: pl.Expr) -> pl.Expr:
    return (hosts.hash() % LANES).cast(pl.UInt16).alias("lane")


def rows_of(kind: int, frame: pl.DataFrame) -> pl.DataFrame:
    """Give the frame the kind, and every column of the frontier."""
    frame = frame.with_columns(kind=pl.lit(kind))
    own = [
        (pl.col(name) if name in frame else pl.lit(None)).cast(SCHEMA[name]).alias(name) for name in SCHEMA
    ]
    return frame.select(*own, pl.exclude(*SCHEMA))


def of_kind(kind: int, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.col("kind") == kind)


def waiting_rows(trails: Sequence[tuple[str, int, int, int, str | None]]) -> pl.DataFrame:
    frame = pl.DataFrame(trails, {name: SCHEMA[name] for name in ("url", *TRAIL, "note")}, orient="row")
    return rows_of(WAITING, frame.with_columns(lane_of(hosts_of(pl.col("url")))))


def seed_rows(seeds: Seeds) -> pl.DataFrame:
    return waiting_rows([(url, 0, 0, 0, None) for url in seeds.urls])


def seen_rows(hashes: pl.DataFrame) -> pl.DataFrame:
    """Pack `lane` and `hashes` into a row for each lane."""
    return rows_of(SEEN, hashes.group_by("lane").agg("hashes").with_columns(url=pl.col("lane")))


def count_waiting(frame: pl.DataFrame, counters: Counters) -> None:
    for lane, count in of_kind(WAITING, frame)["lane"].value_counts().iter_rows():
        counters.add(f"{_WAITING_IN}{lane}", count)


def waiting_by_lane(counters: Mapping[str, int]) -> dict[int, int]:
    return {
        int(name.removeprefix(_WAITING_IN)): count
        for name, count in counters.items()
        if name.startswith(_WAITING_IN)
    }


def share_out(pages: int, wanted: Mapping[int, int]) -> dict[int, int]:
    """Divide the pages evenly among the lanes, none getting more than it wants. Every task finds the same."""
    shares = {}
    for place, lane in enumerate(sorted(wanted, key=lambda lane: (wanted[lane], lane))):
        shares[lane] = min(wanted[lane], -(-pages // (len(wanted) - place)))
        pages -= shares[lane]
    return shares


class SeedSource(Source):
    # The driver builds the boundary and the crawler only so that a wrong one is refused before Spark starts.
    def __init__(
        self, seeds: Seeds, pages: PageSource, boundary: Boundary, crawler: Crawler, added: list[Boundary]
    ) -> None:
        check_combined(boundary, added)
        self._seeds = seeds
        self._pages = pages

    def sample(self) -> None:
        self._pages.check()

    def places(self) -> Sequence[str]:
        return self._pages.places()

    def splits(self, sizing: Sizing) -> Sequence[Split]:
        return [Split(None)]

    def read(self, split: Split) -> Iterator[Batch]:
        yield Batch.of(seed_rows(self._seeds))


class DropSeen(BatchReducer):
    """Leaves each URL that was never fetched waiting once, with its shortest trail."""

    def reduce_batch(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        rows = frame.collect()
        seen = of_kind(SEEN, rows).select("lane", "hashes").explode("hashes", empty_as_null=False)
        waiting = (
            of_kind(WAITING, rows)
            .filter(~URL_HASH.is_in(seen["hashes"].implode()))
            .group_by("url")
            .agg(pl.min("lane", *TRAIL), pl.col("note").first(ignore_nulls=True))
        )
        return pl.concat(
            [rows_of(WAITING, waiting), seen_rows(seen), of_kind(NOTE, rows).select(*SCHEMA)]
        ).lazy()
