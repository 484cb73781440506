"""Times one case with several warm engines, and keeps a time only when the answer agrees with the first's."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import duckdb

from benchmark.answers import Answer
from benchmark.cases import SMALL
from benchmark.engines import NoResultError
from benchmark.inputs import built
from benchmark.public_queries import tpch_query

MOST_RUNS = 3
#: An engine gets no further run of a case once it has spent this long on it.
SECONDS_FOR_RUNS = 5


def prepared(case, stores, folder, scale):
    """Return the case's trial, with its input in the page cache, and a small one that warms an engine."""
    if case.reads == "tpch":
        query = tpch_query(case.spark_sql, scale)
        case = replace(case, params={"query": query}, spark_sql=query, duckdb=query)
    path = built(case.input, folder, scale, case.share)
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as stream:
            while stream.read(1 << 24):
                pass
    trial = stores.trial(case, path)
    if trial.source != str(path):
        return trial, trial
    return trial, replace(trial, source=str(built(case.input, folder, scale, SMALL)))


def timed(action, *arguments, **options):
    """Return the seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = action(*arguments, **options)
    return time.perf_counter() - started, result


def once(engine, trial, stores):
    stores.clear(trial)
    return engine.seconds(trial)


def best(engine, trial, warm_up, stores):
    # A small input starts only one of a new engine's workers.
    for untimed in [warm_up] if engine.process else [warm_up, trial]:
        once(engine, untimed, stores)
    seconds = []
    while len(seconds) < MOST_RUNS and sum(seconds) < SECONDS_FOR_RUNS:
        seconds.append(once(engine, trial, stores))
    return min(seconds)


def race(engines, trial, warm_up, stores):
    """Return each contender's seconds, or the reason why it has none. Without the first, no other runs."""
    outcomes, expected = {}, None
    for engine in engines:
        try:
            outcome = best(engine, trial, warm_up, stores)
            if expected:
                expected.check(
                    stores.rows(trial),
                    has_rounded=trial.case.reads == "tpch" and engine.contender != "duckdb",
                )
            elif len(engines) > 1:
                expected = Answer.of(stores.rows(trial))
        except NoResultError as error:
            outcome = str(error)
        except duckdb.Error as error:
            outcome = f"differs: its output cannot be read: {error}"
        outcomes[engine.contender] = outcome
        shown = outcome if isinstance(outcome, str) else f"{outcome:.2f} s"
        print(f"{trial.case.name}, {engine.contender}: {shown}", file=sys.stderr)
        if not expected:
            break
    stores.clear(trial)
    return outcomes
