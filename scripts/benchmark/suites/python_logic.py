"""Ten kinds of Python logic, on a wide and a narrow table, against the fastest of PySpark's ways."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from shutil import rmtree
from statistics import fmean, geometric_mean

import duckdb

from benchmark.answers import Answer
from benchmark.contenders import CORES
from benchmark.engines import Engine
from benchmark.inputs import built
from benchmark.python_logic import functions, ours, peers
from benchmark.results import as_ratio, print_rows

ROWS = 4_000_000
RUNS = 2


def _table(name, query, folder):
    return str(built(name, folder, 1, build=lambda path, _: duckdb.sql(f"copy ({query}) to '{path}'")))


def _events(logic, width, rows, folder):
    wide = _table(f"events-{rows}.parquet", functions.events(rows), folder)
    columns = ", ".join(f'"{name}"' for name in logic.stored_columns)
    narrow = f"events-{rows}-{'-'.join(logic.stored_columns)}.parquet"
    return wide if width == "wide" else _table(narrow, f"select {columns} from '{wide}'", folder)


def _floor_seconds(name, logic, events, users):
    """Return the time of the function alone, on all cores at once, since busy cores slow each other down."""
    rows = f"'{events}' join '{users}' using (\"user\")" if name == "join" else f"'{events}'"
    if "key" in logic.shape:
        query = f"select {', '.join(logic.columns)} from {rows} using sample 10% (bernoulli)"
    else:
        query = (
            f'select list_sort(list("{logic.columns[0]}")) from {rows} where "user" % 10 = 0 group by "user"'
        )
    columns = [column.to_list() for column in duckdb.sql(query).pl()]
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        calls = [pool.submit(functions.seconds_for, logic.function, columns) for _ in range(CORES)]
    return fmean(call.result() for call in calls) * 10 / CORES


def measure(folder, scale, on="executors", names=functions.LOGIC):
    output, users = folder / "output", _table("users.parquet", functions.users(), folder)
    results, rows, expected = {}, [], None

    def seconds(engine, side, way, events):
        nonlocal expected
        rmtree(output, ignore_errors=True)
        taken, _ = engine.call(side.run, name, way, events, users, f"{output}/")
        if events != warm_up:
            found = duckdb.read_parquet(f"{output}/*.parquet")
            expected = expected or Answer.of(found)
            expected.check(found)
            print(f"{name}, {width}, {way}: {taken:.2f} s", file=sys.stderr)
        return taken

    with Engine("ours", on) as our_engine, Engine("spark-sql", on) as spark:
        for name in names:
            logic, ways, expected = functions.LOGIC[name], peers.ways_of(name), None
            warm_up = _events(logic, "wide", ROWS // 200, folder)
            for width in ["wide"] if name == "pure" else ["wide", "narrow"]:
                events, theirs = _events(logic, width, int(ROWS * scale * logic.share), folder), {}
                for way in ways:
                    seconds(spark, peers, way, warm_up) if width == "wide" else None
                    theirs[way] = seconds(spark, peers, way, events)
                # Parquet's other columns cost PySpark nothing, so its slower ways are not tried again.
                ways = sorted(theirs, key=theirs.get)[:2]
                best = min(theirs[ways[0]], seconds(spark, peers, ways[0], events))
                floor = _floor_seconds(name, logic, events, users)
                for interface in ours.interfaces_of(name):
                    seconds(our_engine, ours, interface, warm_up)
                    own = min(seconds(our_engine, ours, interface, events) for _ in range(RUNS))
                    results[f"{name}, {width}, {interface}"] = {"ours": own, "pyspark": best, "floor": floor}
                    figures = [f"{own:.2f}", f"{best:.2f}", ways[0], as_ratio(best / own), f"{floor:.2f}"]
                    rows.append([f"{name}, {width}, {interface}", *figures])
    rmtree(output)
    print_rows(f"Python logic on {on}, warm", ["Case", "Ours", "PySpark", "Its way", "Ratio", "Floor"], rows)
    kinds = {"pure,": "a pure function", ", row": "map(row)", "": "columns, functions and reducers"}
    ratios = {title: [] for title in kinds.values()}
    for case, times in results.items():
        ratios[next(title for word, title in kinds.items() if word in case)].append(
            times["pyspark"] / times["ours"]
        )
    for title, own in ratios.items():
        if own:
            print(f"\n{title}: geometric mean {as_ratio(geometric_mean(own))}, least {as_ratio(min(own))}")
    return results
