"""365 daily access logs and one more, on separate executors: `--incremental` against Spark's full recomputation."""

from dataclasses import replace
from shutil import rmtree

import duckdb

from benchmark.answers import Answer
from benchmark.cases import BY_NAME, Case
from benchmark.contenders import Trial, run_ours
from benchmark.engines import Engine
from benchmark.inputs import built, log_lines
from benchmark.queries import LOG_ROWS
from benchmark.results import as_ratio, print_rows
from benchmark.stores import Stores

DAYS = 365
#: The last days are added one at a time, and the best of those runs counts.
NIGHTS = 3
LINES_IN_A_DAY = 25_000
#: Spark does the mapper's work in SQL, which is faster than any of its ways to call Python.
_SECTIONS = f"""
    select substring(substring_index(path, '/', -1), 1, 2) as key, sum(coalesce(try_cast(size as bigint), 0)) as value
    from ({LOG_ROWS}) group by 1"""
_PAIRS = f"select client, path, count(*) as n from ({LOG_ROWS}) group by client, path"
CASES = [
    Case(
        "access logs by path",
        "",
        "text",
        "aggregate",
        {"by": ["path"], "agg": ["count(*) as requests", "sum(coalesce(bytes, 0)) as bytes"]},
        spark_sql=f"select path, count(*), sum(coalesce(try_cast(size as bigint), 0)) from ({LOG_ROWS}) group by path",
    ),
    Case("a Python mapper", "", "text", "benchmark.logic.Sections", spark_sql=_SECTIONS),
    replace(BY_NAME["access-log"], name="access logs by path, with distinct clients"),
    Case("keys that hardly repeat", "", "text", "aggregate", {"by": ["client", "path"]}, spark_sql=_PAIRS),
]


def _days(path, scale):
    path.mkdir()
    lines = max(1, int(LINES_IN_A_DAY * scale))
    rows = duckdb.sql(log_lines((DAYS + 1) * lines / 3e6)).pl()
    for day, part in enumerate(rows.iter_slices(lines)):
        part.write_csv(path / f"{day:03}.log", include_header=False, quote_style="never")


def _ours(case, files, output, **options):
    result = run_ours(
        case.job, files, params=case.params, input_format="access-log", output=output, **options
    )
    return result.summary.bytes_read


def measure(folder, scale):
    logs = built("days", folder, scale, build=_days)
    files, results, rows = sorted(map(str, logs.iterdir())), {}, []
    with (
        Stores(folder) as stores,
        Engine("ours", "executors") as ours,
        Engine("spark-sql", "executors") as spark,
    ):
        kept = stores.scratch / "kept"
        for case in CASES:
            trial = Trial(case, str(logs), f"{stores.scratch}/output/")
            for days in (files[:8], files[:9]):
                ours.call(_ours, case, days, f"{kept}/warm/", incremental=True)
            plain, all_bytes = ours.call(_ours, case, files[:-NIGHTS], f"{kept}/plain/")
            first, _ = ours.call(_ours, case, files[:-NIGHTS], f"{kept}/year/", incremental=True)
            nightly, read_bytes = min(
                ours.call(_ours, case, files[: len(files) - left], f"{kept}/year/", incremental=True)
                for left in reversed(range(NIGHTS))
            )
            kept_bytes = sum(file.stat().st_size for file in kept.glob(".year.analytics-states/*"))
            spark.seconds(replace(trial, source=files[0], output=f"{kept}/spark-warm/"))
            full = spark.seconds(trial)
            Answer.of(duckdb.read_parquet(f"{kept}/year/*.parquet")).check(stores.rows(trial))
            results[case.name] = {"plain": plain, "first": first, "nightly": nightly, "spark-sql": full}
            shares = [f"{count / all_bytes:.2%}" for count in (read_bytes, kept_bytes)]
            seconds = [f"{one:.2f}" for one in (plain, first, nightly, full)]
            rows.append([case.name, *seconds, as_ratio(full / nightly), *shares])
            stores.clear(trial)
            rmtree(kept)
    header = ["Case", "Plain", "First", "One more day", "Spark SQL", "Ratio", "Bytes read", "States"]
    print_rows(f"Incremental runs over {all_bytes / 1e6:,.0f} MB, warm, in seconds", header, rows)
    return results
