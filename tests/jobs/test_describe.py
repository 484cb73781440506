from analytics.testing import run_local


def test_each_column_is_profiled_and_near_twins_are_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text("city,n,day\nLeeds,1,2024-01-02\nLEEDS,,2024-01-05\nYork,7,2024-01-02\n")
    result = run_local("describe", tmp_path / "t.csv")
    assert result.to_polars().rows() == [
        ("city", "varchar", 0, 3, "LEEDS", "York"),
        ("n", "bigint", 1, 2, "1", "7"),
        ("day", "date", 0, 2, "2024-01-02", "2024-01-05"),
    ]
    assert result.counters == {
        "keys in 'city' that differ only in letter case or spaces, such as 'LEEDS' and 'Leeds'": 1
    }


def test_a_table_without_text_or_rows_is_described(tmp_path):
    assert run_local("describe", records=[{"n": 1.5}]).to_polars()["type"].to_list() == ["double"]
    (tmp_path / "empty.csv").touch()
    assert run_local("describe", tmp_path / "empty.csv").summary.rows == 0


def test_amounts_are_ranked_as_numbers_and_codes_stay_text(tmp_path):
    (tmp_path / "t.csv").write_text('price,zip,note\n"$1,200.50",007,5\n$900.00,012,x\n$35.00,100,y\n')
    assert run_local("describe", tmp_path / "t.csv").to_polars().select("type", "min", "max").rows() == [
        ("double", "35.0", "1200.5"),
        ("varchar", "007", "100"),
        ("varchar", "5", "y"),
    ]
