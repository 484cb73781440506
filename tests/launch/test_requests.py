import json
import os
from pathlib import Path

import pytest

from analytics import UsageError
from analytics.testing import run_local


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "conf/jobs").mkdir(parents=True)
    (tmp_path / "in.csv").write_text("code,n\na,1\nb,2\na,3\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_preset_gives_inputs_parameters_and_options_that_a_call_overrides(project):
    preset = 'job = "aggregate"\ninputs = "in.csv"\ntop = 1\n[params]\nby = "code"\nagg = ["sum(n) as n"]'
    (project / "conf/jobs/totals.toml").write_text(preset)
    assert run_local("totals").to_dict() == {"a": 4}
    assert run_local("totals", params={"agg": "max(n)"}, top=2).to_dict() == {"a": 3, "b": 2}


def test_a_presets_problems_come_together(project):
    (project / "conf/jobs/nightly.toml").write_text(
        'job = "wordcount"\nformat = "cvs"\ntop = -5\novewrite = true'
    )
    with pytest.raises(UsageError, match=r"(?s)nightly.toml has 3 problems.*'cvs'.*got -5.*\"overwrite\""):
        run_local("nightly")


def test_if_changed_skips_only_while_inputs_parameters_and_output_stand(project):
    def skipped(**params):
        return run_local(
            "aggregate", "in.csv", params=params, output="o.csv", overwrite=True, if_changed=True
        ).summary.skipped

    assert [skipped(), skipped(), skipped(by="code"), skipped(by="code")] == [False, True, False, True]
    (project / "in.csv").write_text("code,n\na,1\nb,2\nc,3\n")
    os.utime("in.csv", (1, 1))
    assert not skipped(by="code")
    (project / "o.csv").unlink()
    assert not skipped(by="code")


def test_a_lookup_joins_the_input_and_counts_misses(project):
    (project / "names.csv").write_text("id,name\na,Alpha\n")
    result = run_local("aggregate", "in.csv", params={"by": "name"}, lookup="names.csv", on="code=id")
    assert (result.to_dict(), result.counters) == ({"Alpha": 2, None: 1}, {"lookup_misses": 1})


def test_skipped_records_are_counted_and_saved(project):
    (project / "in.csv").write_text("code,n\na,1\nb,2,9\na,3\nc,4\n")
    summary = run_local("aggregate", "in.csv", bad_records="skip").summary
    saved = json.loads(Path(summary.bad_records_file).read_text())
    assert (summary.bad_record_count, saved["place"], saved["text"]) == (1, "line 3", "b,2,9")


def test_a_type_that_changes_late_gives_the_same_result_as_an_early_one(project):
    (project / "in.csv").write_text("code\n" + "7\n" * 1_500_000 + "007\n")
    result = run_local("aggregate", "in.csv", params={"by": "code"}, split_size="1MB")
    assert result.to_dict() == {"7": 1_500_000, "007": 1}


def test_an_empty_input_keeps_the_results_columns(project):
    (project / "in.csv").write_text("code,day,n\n")
    params = {"key": "code", "versioned_by": "day", "value": "n"}
    assert run_local("history", "in.csv", params=params).to_polars().shape == (0, 6)
    (project / "in.csv").write_text("")
    assert run_local("aggregate", "in.csv").to_rows() == [{"count(*)": 0}]


def test_a_field_that_first_appears_late_can_be_named(project):
    (project / "in.jsonl").write_text('{"a": 1}\n' * 200_000 + '{"a": 1, "late": 5}\n')
    assert run_local("aggregate", "in.jsonl", params={"agg": "sum(late) as n"}).to_rows() == [{"n": 5}]
    with pytest.raises(UsageError, match='Did you mean "late"'):
        run_local("aggregate", "in.jsonl", params={"agg": "sum(lat)"})
