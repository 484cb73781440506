"""Small jobs that several test files, and separate executors, import."""

import os
import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from injector import Module, inject

from analytics import Aggregator, BatchMapper, Counters, Mapper, Reducer, Step, Steps
from analytics.aggregators import Sum
from analytics.text import Tokenizer, WhitespaceTokenizer


def job_of(*steps):
    """Return a module with these steps."""

    class Job(Module):
        def configure(self, binder):
            binder.install(Steps(*steps))

    return Job()


class Pairs(Mapper):
    """Each record is a pair already."""

    def map(self, record):
        yield record


class Listed(Reducer):
    def reduce(self, key, values):
        yield key, list(values)


class Initials(Mapper):
    @inject
    def __init__(self, tokenizer: Tokenizer, counters: Counters) -> None:
        self.tokenizer = tokenizer
        self.counters = counters
        self.lock = threading.Lock()

    def map(self, record):
        with self.lock:
            self.counters.add("lines")
        for word in self.tokenizer.tokenize(record):
            if word == "boom":
                raise ValueError("no such word")
            yield word[0], 1


class CountInitials(Module):
    def configure(self, binder):
        binder.bind(Tokenizer, to=WhitespaceTokenizer)
        binder.bind(Mapper, to=Initials)
        binder.bind(Aggregator, to=Sum)


@dataclass(frozen=True)
class Place:
    town: str | None
    height: float


class OddKeys(Mapper):
    def map(self, record):
        yield Place(None, float("nan")), 1
        yield Place("Oulu", 1 if int(record) % 2 else 1.0), 1


class CountOddKeys(Module):
    def configure(self, binder):
        binder.install(Steps(Step(mapper=OddKeys, aggregator=Sum)))


@dataclass
class Faulty(Module):
    """Sums numbers by their last digit. The first task to reach `stage` meets the fault."""

    marker: str
    stage: str = "none"
    fault: str = "worker"

    def configure(self, binder):
        binder.install(Steps(Step(mapper=FaultyMapper, reducer=FaultyReducer)))

    def strike(self, stage):
        if stage != self.stage:
            return
        try:
            Path(self.marker).touch(exist_ok=False)
        except FileExistsError:
            return
        if self.fault == "hang":
            time.sleep(120)
        if self.fault == "executor":
            import psutil

            # This worker's parent is Spark's daemon, whose parent is the executor that the test started.
            executor = psutil.Process().parent().parent()
            assert any("CoarseGrainedExecutorBackend" in part for part in executor.cmdline())
            executor.kill()
        os.kill(os.getpid(), signal.SIGKILL)


class FaultyMapper(Mapper):
    def __init__(self, job: Faulty, counters: Counters) -> None:
        self.job = job
        self.counters = counters

    def map(self, record):
        self.counters.add("mapped")
        if int(record) % 500 == 499:
            self.job.strike("map")
        yield int(record) % 10, int(record)


class FaultyReducer(Reducer):
    def __init__(self, job: Faulty, counters: Counters) -> None:
        self.job = job
        self.counters = counters

    def reduce(self, key, values):
        self.counters.add("reduced")
        yield key, sum(values)
        self.job.strike("reduce")


class FaultyWriting(Faulty):
    """Sums in columns, so that the last stage writes at once, and meets the fault after staging its rows."""

    def configure(self, binder):
        binder.bind(Faulty, to=self)
        binder.install(Steps(Step(mapper=Digits, aggregator=Sum), Step(mapper=StrikeWhenClosed)))


class Digits(BatchMapper):
    def map_batch(self, frame):
        number = pl.col("line").cast(pl.Int64)
        return frame.select(key=number % 10, value=number)


class StrikeWhenClosed(BatchMapper):
    def __init__(self, job: Faulty) -> None:
        self.job = job

    def map_batch(self, frame):
        return frame

    def close(self):
        self.job.strike("write")
