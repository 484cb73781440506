"""Cuts a plan into stages at its shuffles, and runs them on a backend."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import polars as pl

from analytics.contracts.steps import Repeat
from analytics.errors import AnalyticsError
from analytics.launch.plan import Plan
from analytics.tasks import program
from analytics.tasks.backend import Backend
from analytics.tasks.blame import blame
from analytics.tasks.stages import run_stage
from analytics.tasks.work import Report, Stage
from analytics.values.keys import check_key_types
from analytics.values.schemas import common_schema


def total_counters(reports: list[Report]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for report in reports:
        totals.update(report.counters.totals)
    return dict(totals)


class Runner:
    """Steps gather in an open stage until a shuffle, a round's end or the result closes it."""

    def __init__(self, plan: Plan, backend: Backend, shares: Any, buckets: int) -> None:
        self.plan = plan
        self.backend = backend
        self.buckets = buckets
        self.reports: list[Report] = []
        self.schema = pl.Schema()
        self.rows = 0
        self._numbers = count(1)
        self._dataset = shares
        self._stage = Stage(next(self._numbers), reads=True)
        self._kept: Any = None

    def run_steps(self) -> None:
        position = 0
        for item in self.plan.steps.steps:
            steps = item.steps if isinstance(item, Repeat) else (item,)
            numbered = [(position + offset, program.shuffles(step)) for offset, step in enumerate(steps)]
            if isinstance(item, Repeat):
                self._repeat(item, numbered)
            else:
                self._add(*numbered[0], self.buckets)
            position += len(steps)
        shape = self.plan.work.shape
        if shape.having or shape.order_by or shape.top:
            self._add(position, bool(shape.order_by or shape.top), 1)

    def _repeat(self, repeat: Repeat, numbered: list[tuple[int, bool]]) -> None:
        if self._stage.maps or self._stage.receives is not None:
            self.keep()
        for _ in range(repeat.max_rounds):
            for position, shuffles in numbered:
                self._add(position, shuffles, self.buckets)
            start = len(self.reports)
            self.keep()
            with blame("Repeat's until"):
                if repeat.until and repeat.until(Counter(total_counters(self.reports[start:]))):
                    return
        if repeat.until:
            raise AnalyticsError(
                f"The repeated steps had not settled after {repeat.max_rounds} rounds. Raise Repeat's max_rounds."
            )

    def _add(self, position: int, shuffles: bool, buckets: int) -> None:
        self._stage = replace(self._stage, maps=(*self._stage.maps, position))
        if shuffles:
            self._dataset = self.backend.shuffle(self._close(buckets=buckets), buckets)
            self._stage = Stage(next(self._numbers), receives=position)

    def _close(self, **ending: Any) -> Any:
        stage = replace(self._stage, **ending)
        return self.backend.map(self._dataset, partial(run_stage, self.plan.work, stage, self.backend.bound))

    def keep(self, *, is_last: bool = False) -> Any:
        """Compute the open stage, and leave its rows with the executors."""
        dataset = self._close(is_last=is_last)
        reports = self.backend.keep(dataset)
        self._take(reports)
        self.reports += reports
        self.release()
        self._dataset = self._kept = dataset
        self._stage = Stage(next(self._numbers))
        return dataset

    def release(self) -> None:
        if self._kept is not None:
            self.backend.release(self._kept)

    def write(self, ticket: Any) -> list[Any]:
        """Stage the result in the sink, with one schema, and return the receipts."""
        if self.plan.is_columnar:
            reports = self.backend.collect(self._close(is_last=True, writes=True, ticket=ticket))
            self._take(reports)
            own = self._own(reports)
            if all(
                schema == self.schema for report in own for schema, has_rows in report.schemas if has_rows
            ):
                self.reports += reports
                return [receipt for report in own for receipt in report.receipts]
        self.keep(is_last=True)
        reports = self.backend.collect(self._close(writes=True, ticket=ticket, schema=self.schema))
        return [receipt for report in reports for receipt in report.receipts]

    def _own(self, reports: list[Report]) -> list[Report]:
        return [report for report in reports if report.stage == self._stage.number]

    def _take(self, reports: list[Report]) -> None:
        for stage in {report.stage for report in reports}:
            peers = [report for report in reports if report.stage == stage]
            types = [made for report in peers for made in report.key_types]
            check_key_types(types, has_long_integers=any(report.has_long_keys for report in peers))
        schemas = [noted for report in self._own(reports) for noted in report.schemas]
        self.schema = common_schema(
            [schema for schema, has_rows in schemas if has_rows] or [s for s, _ in schemas]
        )
        self.rows = sum(report.rows for report in self._own(reports))
