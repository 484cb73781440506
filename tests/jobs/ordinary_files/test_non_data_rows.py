"""Titles, repeated headers, units and totals are left out and counted, or stop the run."""

import pytest

from analytics.errors import AnalyticsError
from analytics.testing import run_local
from modules.aggregate import Aggregate
from modules.sql import SqlQuery


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("shop,n\na,9\nshop,n\nb,10\n", [3]),
        ('\ufeff"shop","n"\r\n"a",9\r\n\r\n\ufeff"shop","n"\r\n"b",10\r\n', [4]),
        ("shop, n\na, 9\nshop, n\nb, 10\n", [3]),
        (
            "Parks survey;;\nSource;City office;\nUpdated;May;2024\n;;\npark;n;seats\nelm;10;2\noak;5;1\n",
            [1, 2, 3],
        ),
        ("Parks survey,May 2024,\npark,n,town\nelm,10,x\noak,2,y\n", [1]),
        ("Source,City office\nUpdated,May\n\npark,n\nelm,10\noak,2\n", [1, 2]),
        ("park,n,area\n,kg,(m2)\nelm,10,1\noak,2,2\n", [2]),
        ("park,n\nelm,10\n,\noak,2\n", [3]),
    ],
)
def test_titles_and_repeated_headers_are_left_out_and_counted(run, text, left_out):
    for agg, expected in {"count(*)": 2, "max(n)": 10}.items():
        result = run(Aggregate(agg=[agg]), text, bad_records="fail")
        assert result.to_polars().item() == expected
        assert [bad.place for bad in result.summary.bad_records] == [f"line {line}" for line in left_out]


def test_each_small_file_counts_its_own(run):
    files = {"a.csv": "k,n\na,1\n", "b.csv": "k,n\nb,1\nk,n\nc,1\n", "c.csv": "Sales\nk,n\nd,1\n"}
    found = [(bad.file[-5:], bad.place) for bad in run(Aggregate(), files).summary.bad_records]
    assert found == [("b.csv", "line 3"), ("c.csv", "line 1")]


@pytest.mark.parametrize(
    "text",
    [
        "k,n\nAlpha,1\nTotal,2\n",
        "k,n\nAlpha,1\nTotal Recall,1\n",
        "k,2023,2024\na,closed,closed\nb,1,2\n",
        "k,n\n\na,unknown\n\nb,2\n",
        "word\nword\nother\n",
    ],
)
def test_data_is_not_taken_for_a_title_or_a_total(ask, text):
    assert ask(text, "count(*)") == (2,)


def test_words_above_numbers_are_not_dropped_as_units(ask):
    text = "a,b,c\n,absent,absent\n1,2,3\n4,5,6\n"
    with pytest.raises(AnalyticsError, match=r"line 2: .*may be units.*--header-row"):
        ask(text, "count(*)")
    assert ask(text, "count(*)", header_row=1) == (3,)


@pytest.mark.parametrize(
    ("totals", "named"),
    [
        ("Total: all campaigns,15\nTotal: account,15\n", '"Total: all campaigns", "Total: account"'),
        ("Total,16\n", '"Total"'),
        ("Grand total,15\n\nSource: the shop,\n", '"Grand total"'),
    ],
)
def test_totals_stop_the_run_or_are_skipped(ask, totals, named):
    text = "campaign,clicks\nspring,10\nfall,5\n" + totals
    with pytest.raises(AnalyticsError, match=f"line 4: .*totals.*{named}"):
        ask(text, "sum(clicks)")
    assert ask(text, "sum(clicks)", bad_records="skip") == (15,)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("k,n\na,1\nb,2\nSubtotal,3\nc,5\nd,7\nSubtotal,12\n", 4),
        ("k;n\na;3\nNorth Total;3\nc;4,5\nd;7,5\nSouth Total;12\nGrand Total;15\n", 3),
        ("area,k,n\nN,a,1\nN,b,2\nN,Sub-total,3\nS,c,12\n", 4),
        ("k,n\na,10\nb,5\nTotal sales,15\n", 4),
        ("k,n\na,10.5\nb,4.5\nTotal sales,15.001\n", 4),
        ("year,k,n\n2024,a,10\n2024,b,5\n2024,Subtotal,15\n", 4),
        ("k,n\na,10\na Total,10\nb,5\nb Total,5\n", 3),
        ("k,n\nAim,1\nCrest,2\nSubtotal,3\nColgate Total,7\nTotal Wine,5\nSubtotal,12\n", 4),
    ],
)
def test_subtotals_do_not_count_twice(ask, text, line):
    with pytest.raises(AnalyticsError, match=f"line {line}: .*totals"):
        ask(text, "sum(n)")
    assert ask(text, "sum(n)", bad_records="skip") == (15,)


def test_the_last_row_of_a_long_file_is_a_total_only_if_it_is_large_enough(ask):
    text = "k,n\n" + "some shop,2\n" * 30_000
    assert ask(text + "Total Energies,7\n", "sum(n)") == (60_007,)
    with pytest.raises(AnalyticsError, match='totals \\("Total sales"'):
        ask(text + "Total sales,60000\n", "sum(n)")


@pytest.mark.parametrize(
    "text",
    [
        "sex,year,n\nMale,2020,1\nFemale,2020,2\nTotal,2020,3\nMale,2021,4\n",
        "land,sex,n\nFR,Male,1\nFR,Female,2\nFR,Total,3\nDE,Male,4\n",
        "firm,n\nShell,1\nBP,2\nEni,3\nTotal Energies,4\n",
        "k,n,price\nAim,1,3.50\nCrest,1,4.25\nColgate Total,2,9.99\nOral B,1,2.00\n",
    ],
)
def test_a_category_or_a_name_with_total_in_it_is_data(ask, text):
    assert ask(text, "count(*)") == (4,)


def test_the_total_of_one_row_is_a_total(ask):
    with pytest.raises(AnalyticsError, match="line 3: the last row holds totals"):
        ask("k,n\nAlpha,2\nTotal,2\n", "count(*)")


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out/"])
def test_our_own_output_has_no_totals(tmp_path, name):
    output, records = f"{tmp_path}/{name}", [{"k": key} for key in ("Alpha", "Beta", "Total", "Total")]
    run_local(
        Aggregate(by=["k"]),
        records=records,
        order_by="k",
        output=output,
        format="csv" if "/" in name else None,
    )
    assert run_local(Aggregate(), output).to_polars().item() == 3


def test_our_own_output_is_anyones_once_it_is_edited(tmp_path):
    path, records = tmp_path / "out.csv", [{"k": key} for key in ("Alpha", "Beta", "Total")]
    run_local(Aggregate(by=["k"]), records=records, order_by="k", output=path)
    path.write_text(path.read_text().replace("Total,1", "Total,20"))
    with pytest.raises(AnalyticsError, match="holds totals"):
        run_local(Aggregate(), str(path))


@pytest.mark.parametrize("first", ["kg", "Subtotal"])
def test_our_own_output_has_no_units_or_subtotals(tmp_path, first):
    rows = [("", "kg", "m"), ("a", "1", "2"), ("b", "2", "2"), (first, "3", "4"), *[("c", "1", "1")] * 2000]
    records = [dict(zip("abc", row, strict=True)) for row in rows[first != "kg" :]]
    run_local(SqlQuery("select * from input"), records=records, output=tmp_path / "out.csv")
    assert run_local(Aggregate(), str(tmp_path / "out.csv")).to_polars().item() == len(records)
