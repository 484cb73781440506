"""Schedules through the API of a running service."""

import pytest

from tests.loopback import wait_until
from tests.service.server import Server
from tests.service.test_schedules import entry


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"inputs": None}, "inputs: none is given"),
        ({"params": {"ngarm": 2}}, 'Did you mean "ngram"'),
        ({"output": "out.csv"}, "the second would fail"),
        ({"output": "{date}.csv", "cron": "0 * * * *"}, "the second would fail"),
        ({"job": "sql", "inputs": "shops.csv", "params": {"query": "select sum(shpo) from input"}}, '"shop"'),
        ({"job": "aggregate", "inputs": "shops.csv", "params": {"by": "shpo"}}, 'Did you mean "shop"'),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(server, fields, words):
    (server.folder / "shops.csv").write_text("shop,n\nharbour,1\n")
    body = {"name": "hopeless", "job": "wordcount", "inputs": "in.txt", "cron": "0 0 * * *"} | fields
    answer = server.post("/api/schedules", json=body)
    assert (answer.status_code, words in answer.json().get("error", "")) == (400, True), answer.text


def test_the_service_starts_with_a_faulty_file_and_marks_an_entry_that_cannot_work(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/schedules.toml").write_text(
        entry("a", 'cron = "never"') + entry("b") + "params = { ngarm = 2 }"
    )
    with Server(tmp_path) as server:
        assert "[a]: cron" in server.get("/api/status").json()["problems"][0]
        assert "ngarm" in wait_until(lambda: server.get("/api/schedules/b").json()["problem"])


def test_a_schedule_from_the_api_is_backfilled_on_spark_paused_and_deleted(server):
    (server.folder / "2024-02-29.txt").write_text("leap\n")
    body = {"name": "yearly", "job": "wordcount", "inputs": "{date}.txt", "cron": "0 0 29 2 *"}
    assert server.post("/api/schedules", json=body | {"job": "wordcuont"}).status_code == 400
    assert "-02-29T00:00:00" in server.post("/api/schedules", json=body).json()["next_times"][0]
    assert server.post("/api/schedules", json=body).status_code == 409
    server.post("/api/schedules/yearly/backfill", json={"start": "2020-01-01", "end": "2024-12-31"})
    wait_until(lambda: not server.get("/api/schedules/yearly").json()["waiting"])
    found, absent = server.get("/api/runs?schedule=yearly").json()["runs"]
    assert server.rows(found["id"]) == [{"word": "leap", "count": 1}]
    assert "2020-02-29.txt" in absent["error"]
    assert server.post("/api/schedules/yearly/pause").json()["next_times"] == []
    assert server.client.delete("/api/schedules/yearly").status_code == 204
    assert server.client.delete("/api/schedules/leap-day").status_code == 409
