"""A column is typed by its use wherever a query makes that use."""

import pytest

from analytics.errors import AnalyticsError
from analytics.testing import run_local

SALES = """k,price,code,sent,share
a,$900.00,250.1,"Mon, 04 Mar 2024 10:00:00 +0000",9%
b,"$1,200.50",250.10,"Fri, 08 Mar 2024 10:00:00 +0000",10%
c,$35.00,7.5,"Sat, 02 Mar 2024 10:00:00 +0000",81%
"""


@pytest.fixture
def first_value(tmp_path):
    def first_value(query, name="t.csv", text=SALES):
        (tmp_path / name).write_text(text)
        return run_local("sql", tmp_path / name, params={"query": query}).to_polars().item(0, 0)

    return first_value


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select median(price) from input", 900),
        ("select quantile_cont(price, 0.5) from input", 900),
        ("select list_sort(list(price))[1] from input", 35),
        ("select max(p) from (select any_value(price) p from input group by k)", 1200.5),
        ("select max(p) from (select lag(price) over (order by k) p from input)", 1200.5),
        ("select max(p) from (select * rename (price as p) from input)", 1200.5),
        ("select max(p) from (select 5 as p union all select price from input)", 1200.5),
        ("select max(b) from input t(a, b)", 1200.5),
        ("with t(a, b) as (select k, price from input) select max(b) from t", 1200.5),
        ("with input as (select price p from input) select max(p) from input", 1200.5),
        ("select price from input union all select price from input order by 1 desc", 1200.5),
        ("select * from input order by 2 desc", "b"),
        ("select string_agg(k, '' order by price) from input", "cab"),
        ("select argmax(k, price) from input", "b"),
        ("select k from input qualify row_number() over (order by sent desc) = 1", "b"),
        ("select dayname(sent) from input where k = 'b'", "Friday"),
        ("select count(*) from input where price > (select min(price) from input)", 2),
        ("select count(*) from input a where exists (from input b where b.price > a.price)", 2),
        ("select count(share) as share from input order by share", 3),
    ],
)
def test_numbers_and_times_are_not_ordered_as_text(first_value, query, expected):
    assert first_value(query) == expected


@pytest.mark.parametrize(
    "rows",
    [
        "select code from input union select code from input",
        "select code from input intersect select code from input",
        "select distinct on (code) k from input",
        "select distinct * from (select code from input)",
        "select code from input group by all",
        "select a.k from input a join input b using (code)",
        "select k from input qualify count(*) over (partition by code) = 1",
        "select distinct md5(code) from input",
        "select distinct concat_ws('-', 'x', code) from input",
    ],
)
def test_two_codes_are_not_taken_for_one_number(first_value, rows):
    assert first_value(f"select count(*) from ({rows})") == 3


@pytest.mark.parametrize("query", ["select max(columns(*)) from input", "from input order by all"])
def test_a_use_of_every_column_counts_for_each(first_value, query):
    with pytest.raises(AnalyticsError, match='"9%" looks like a number'):
        first_value(query, text="share\n9%\n10%\n")


@pytest.mark.parametrize("query", ["max(o['n']) from input", "max(x.n) from (select o as x from input)"])
def test_a_nested_field_is_typed_under_any_name(first_value, query):
    assert first_value(f"select {query}", "t.jsonl", '{"o": {"n": "9"}}\n{"o": {"n": "10"}}\n') == 10


@pytest.mark.parametrize("text", ["", "k,d\n", "k,d\na,\n"])
def test_a_column_without_values_may_be_a_time(first_value, text):
    times = "coalesce(year(d), extract(day from d), length(strftime(date_trunc('day', d), '%Y')))"
    assert first_value(f"select count({times}) from input", text=text) == 0


def test_an_empty_access_log_has_no_requests(tmp_path):
    (tmp_path / "access.log").touch()
    assert run_local("access-log", tmp_path).to_polars().rows() == [(0, None, 0)]


@pytest.mark.parametrize("rows_before", [0, 200_000])
@pytest.mark.parametrize("value", ["v", "v::decimal(30, 2)"])
def test_a_long_fraction_keeps_its_digits(first_value, value, rows_before):
    text = "k,v\n" + "a,1.25\n" * rows_before + "b,12345678901234567.89\n"
    assert str(first_value(f"select {value} from input where k = 'b'", text=text)) == "12345678901234567.89"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select count(*) from input where v = 'N/A'", 1),
        ("select sum(v) from input where v <> 'N/A'", 19),
        ("select max(v) from input where v <> 'N/A'", 10),
    ],
)
def test_a_mark_for_no_value_can_be_looked_for(first_value, query, expected):
    assert first_value(query, text="k,v\na,9\nb,N/A\nc,10\n") == expected


def test_a_long_fraction_is_never_rounded_on_its_way_to_a_decimal(first_value):
    query, long = "select v::decimal(38, 20) from input", "0.12345678901234567891"
    assert str(first_value(query, text=f"k,v\na,{long}\nb,N/A\n")) == long
    with pytest.raises(AnalyticsError, match=r"line 2.*more digits than a float"):
        first_value(f"{query} order by v", text=f"k,v\na,{long}\nb,2\n")
    with pytest.raises(AnalyticsError, match="0,12345678901234567891"):
        first_value(query, text=f"k;v\na;{long.replace('.', ',')}\nb;7,25\n")
