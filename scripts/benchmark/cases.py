"""The same work, as each contender spells it. SQL reads a table called `input`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import add

SALES_COLUMNS = "few string, many bigint, nearly_all string, quantity bigint, price double"
WORD = "[\\p{L}\\p{M}\\p{N}]+(?:['’\u200c\u200d][\\p{L}\\p{M}\\p{N}]+)*"
LOG_LINE = r'^(\S+) \S+ \S+ \[([^\]]+)\] "\S+ ([^ ?]*)[^"]*" (\d{3}) (\S+)'


@dataclass(frozen=True)
class Case:
    name: str
    input: str
    #: text, csv, json, parquet or postgres.
    reads: str
    job: str
    params: dict = field(default_factory=dict)
    wiring: str = ""
    columns: str = SALES_COLUMNS
    spark_sql: str | None = None
    duckdb: str | None = None
    #: Takes an RDD of lines, and returns one of (text, number) pairs.
    rdd: Callable | None = None
    writes_table: bool = False


def _grouped(name, input, reads, key):
    aggregates = ["count(*) as n", "sum(quantity) as quantity", "avg(price) as price"]
    query = f"select {key}, {', '.join(aggregates)} from input group by {key}"
    params = {"by": [key], "agg": aggregates}
    return Case(
        name,
        input,
        reads,
        "aggregate",
        params,
        spark_sql=query,
        duckdb=None if reads == "postgres" else query,
    )


def _count_words(words):
    return f"select word, count(*) as count from (select {words} as word from input) where word <> '' group by word"


def _plain_words(lines):
    from analytics.text import WordTokenizer

    return lines.flatMap(WordTokenizer().tokenize).map(lambda word: (word, 1)).reduceByKey(add)


def _plain_mapper(lines):
    from benchmark.logic import Words

    return lines.flatMap(Words().map).reduceByKey(add)


def _plain_aggregator(lines):
    from benchmark.logic import LineLengths, Spread

    spread = Spread()
    pairs = lines.flatMap(LineLengths().map)
    return pairs.aggregateByKey(spread.empty(), spread.add, spread.merge).mapValues(spread.finish)


def _plain_reducer(lines):
    from benchmark.logic import LineLengths, Median

    median = Median()
    return lines.flatMap(LineLengths().map).groupByKey().flatMap(lambda group: median.reduce(*group))


_SPARK_WORD = re.sub(r"(['\\])", r"\\\1", WORD)
_DUCKDB_WORD = WORD.replace("'", "''")
_LOG_TOTALS = """
    select path, count(*) as requests, sum(coalesce(try_cast(size as bigint), 0)) as bytes,
           count(distinct client) as clients from ({}) group by path"""
_DECREASES = """
    select item, 'decrease' as rule, previous_version, day as version, previous, amount as value
    from (select *, lag(day) over w as previous_version, lag(amount) over w as previous from input
          window w as (partition by item order by day))
    where amount < previous"""

CASES = [
    Case(
        "words",
        "text.txt",
        "text",
        "wordcount",
        spark_sql=_count_words(
            f"explode(regexp_extract_all(replace(lower(line), '’', \"'\"), '{_SPARK_WORD}', 0))"
        ),
        duckdb=_count_words(f"unnest(regexp_extract_all(replace(lower(line), '’', ''''), '{_DUCKDB_WORD}'))"),
        rdd=_plain_words,
    ),
    Case(
        "words-whitespace",
        "text.txt",
        "text",
        "wordcount",
        wiring="analytics.text.Tokenizer:analytics.text.WhitespaceTokenizer",
        spark_sql=_count_words("explode(split(line, ' '))"),
        duckdb=_count_words("unnest(string_split(line, ' '))"),
    ),
    *(
        _grouped(f"{reads}-{label}", f"sales.{reads}", reads, key)
        for reads in ("csv", "parquet")
        for label, key in [("100", "few"), ("1m", "many"), ("distinct", "nearly_all")]
    ),
    Case(
        "access-log",
        "access.log",
        "text",
        "access-log",
        {"by": ["path"]},
        spark_sql=_LOG_TOTALS.format(
            "select "
            + ", ".join(
                f"regexp_extract(line, r'{LOG_LINE}', {group}) as {name}"
                for name, group in [("client", 1), ("path", 3), ("size", 5)]
            )
            + " from input"
        ),
        duckdb=_LOG_TOTALS.format(
            f"select unnest(regexp_extract(line, '{LOG_LINE}', ['client', 'time', 'path', 'status', 'size'])) "
            "from input"
        ),
    ),
    Case(
        "history",
        "versions.csv",
        "csv",
        "history",
        {"key": ["item"], "versioned_by": "day", "value": "amount", "rule": ["decrease"]},
        columns="item string, day date, amount bigint",
        spark_sql=_DECREASES,
        duckdb=_DECREASES,
    ),
    Case("python-mapper", "short.txt", "text", "benchmark.logic.CountWords", rdd=_plain_mapper),
    Case("python-aggregator", "short.txt", "text", "benchmark.logic.SpreadOfLengths", rdd=_plain_aggregator),
    Case("python-reducer", "short.txt", "text", "benchmark.logic.MedianOfLengths", rdd=_plain_reducer),
    _grouped("jsonl", "sales.jsonl", "json", "few"),
    _grouped("gzip", "gzip", "csv", "few"),
    _grouped("small-files", "small-files", "csv", "few"),
    _grouped("postgres-read", "some-sales.parquet", "postgres", "few"),
    Case(
        "postgres-write",
        "some-sales.parquet",
        "parquet",
        "benchmark.logic.Copy",
        spark_sql="select * from input",
        writes_table=True,
    ),
]
BY_NAME = {case.name: case for case in CASES}
