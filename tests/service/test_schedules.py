import re
from datetime import UTC, date, datetime
from itertools import takewhile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.errors import UsageError
from analytics.runs.records.record import INTERRUPTED, Record
from analytics.service.run_queue import ConflictError
from analytics.service.schedules.definition import Schedule
from analytics.service.schedules.scheduler import Scheduler
from analytics.service.service import Service
from analytics.service.settings import ServiceSettings
from tests.conftest import ROOT

HOUR, DAY = 3600, 86_400


def at(text):
    return datetime.fromisoformat(text).timestamp()


class World:
    """A scheduler with a hand-moved clock, whose runs end when a test says so."""

    def __init__(self, folder):
        self.now = at("2025-03-01T00:00Z")
        self.service = Service(ServiceSettings(data_dir=folder / "state"), lambda: self.now)
        self.store, self.schedules = self.service.store, self.service.schedules
        self.scheduler = Scheduler(self.schedules, self, lambda: self.now)

    def submit(self, submission, timeout_seconds, label, before_saving):
        with self.store.database.transaction():
            before_saving(record := Record(submission.job, "service", submission))
            self.store.add(record)
        return record

    def add(self, name="daily", inputs="{date}", **fields):
        self.schedules.add(Schedule(name=name, job="wordcount", inputs=inputs, **fields))

    def advance(self, seconds):
        self.now += seconds
        self.service.monitor.watch_inputs()
        self.scheduler.tick()

    def end(self, state="succeeded", error=None):
        for record in self.store.newest(-1, state="queued"):
            self.store.update(record.id, state=state, error=error)
        self.advance(0)

    def drain(self):
        while self.store.newest(1, state="queued"):
            self.end()

    def failed_days(self, name="daily"):
        return [
            f"{datetime.fromtimestamp(one.due_at, UTC):%d}" for one in self.schedules.firings.failures(name)
        ]

    def read_file(self, text):
        Path("conf/schedules.toml").write_text(text)
        self.service.schedule_file.read()
        return "\n".join(self.service.schedule_file.problems)

    @property
    def started(self):
        return [record.request.inputs for record in reversed(self.store.newest(-1))]


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").mkdir()
    yield (world := World(tmp_path))
    world.service.close()


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2025-03-09T00:00-05:00", "2025-03-09T03:00:00-04:00"),
        ("30 1 * * *", "2025-11-02T00:00-04:00", "2025-11-02T01:30:00-04:00"),
    ],
)
def test_a_daily_time_fires_once_on_the_days_that_the_clocks_change(world, cron, start, expected):
    world.now = at(start)
    world.add(inputs="{time}", cron=cron, timezone="America/New_York", missed="all")
    for _ in range(6 * 23):
        world.advance(600)
        world.drain()
    assert world.started == [expected]


def test_a_sql_struct_is_not_taken_for_a_placeholder():
    query = "select {date: day}, '{date:%Y}'"
    schedule = Schedule(name="x", job="sql", on_change=True, params={"query": query})
    assert schedule.submission_at(datetime(2025, 3, 1)).params == {"query": "select {date: day}, '2025'"}


def test_a_start_within_the_repeated_hour_does_not_fire_it_again():
    schedule = Schedule(name="x", job="x", cron="30 1 * * *", timezone="America/New_York")
    times = schedule.times_after(at("2025-11-02T01:10-05:00"))
    assert list(takewhile(at("2025-11-04T00:00Z").__gt__, times)) == [at("2025-11-03T01:30-05:00")]


@pytest.mark.parametrize(("missed", "days"), [("latest", ["03"]), ("all", ["01", "02", "03"]), ("skip", [])])
def test_times_missed_while_the_service_was_down_follow_the_policy(world, missed, days):
    world.add(inputs="{date:%d}", cron="0 6 * * *", missed=missed)
    world.advance(3 * DAY)
    world.drain()
    assert world.started == days


@pytest.mark.parametrize(
    ("missed", "hours"), [("latest", ["01", "03"]), ("all", ["01", "02", "03"]), ("skip", ["01"])]
)
def test_a_schedule_never_overlaps_itself(world, missed, hours):
    world.add(inputs="{time:%H}", cron="0 * * * *", missed=missed)
    for _ in range(3):
        world.advance(HOUR)
    assert world.started == ["01"]
    world.drain()
    assert world.started == hours


def test_retries_wait_twice_as_long_each_time_and_then_give_up(world):
    world.add(cron="0 6 1 * *", retries=2, backoff_seconds=10)
    world.advance(6 * HOUR)
    for attempts, seconds in [(1, 10), (2, 20)]:
        world.end("failed")
        world.advance(seconds - 1)
        assert len(world.started) == attempts
        world.advance(1)
    world.end("failed")
    world.advance(DAY)
    assert world.started == ["2025-03-01"] * 3


def test_a_follower_runs_only_after_a_success_and_for_the_same_date(world):
    world.add(cron="0 23 * * *", timezone="America/New_York")
    world.add("report", "report {date} {yesterday}", after="daily")
    world.advance(4 * HOUR)
    world.end("failed")
    world.advance(DAY)
    world.drain()
    assert world.started == ["2025-02-28", "2025-03-01", "report 2025-03-01 2025-02-28"]


def test_a_backfill_runs_each_day_in_turn_and_its_followers_too(world):
    world.add(cron="0 0 * * *")
    world.add("report", "report {date:%d}", after="daily")
    world.schedules.backfill("daily", date(2025, 2, 1), date(2025, 2, 2))
    world.advance(0)
    world.drain()
    assert world.started == ["2025-02-01", "2025-02-02", "report 01", "report 02"]
    with pytest.raises(UsageError, match="to today"):
        world.schedules.backfill("daily", date(2025, 2, 1), date(2026, 1, 1))


def test_times_during_a_pause_are_dropped(world):
    world.add(cron="0 6 * * *", missed="all")
    world.schedules.pause("daily", True)
    world.advance(2 * DAY)
    world.schedules.pause("daily", False)
    world.advance(DAY)
    world.drain()
    assert world.started == ["2025-03-03"]


def test_changed_input_fires_once_it_has_stopped_changing(world):
    world.add(inputs="in.txt", on_change=True, settle_seconds=60)
    world.advance(60)
    assert "in.txt" in world.schedules.get("daily").watch_problem
    for size in (1, 2, 3):
        Path("in.txt").write_text("ebb\n" * size)
        world.advance(60)
    world.advance(30)
    assert world.started == []
    for seconds in (30, 600):
        world.advance(seconds)
        world.drain()
        assert world.started == ["in.txt"]


def test_a_mended_watcher_takes_the_input_that_it_failed_on(world):
    Path("in.txt").write_text("ebb\n")
    world.add(inputs="in.txt", on_change=True, settle_seconds=0, output="out.csv")
    for _ in range(3):
        world.advance(60)
        world.end("failed")
    assert (world.started, world.failed_days()) == (["in.txt"], ["01"])
    world.schedules.replace(world.schedules.get("daily").definition.model_copy(update={"overwrite": True}))
    for _ in range(2):
        world.advance(60)
        world.drain()
    assert (world.started, world.failed_days()) == (["in.txt"] * 2, [])


def test_a_run_that_is_noticed_after_midnight_keeps_its_own_date(world):
    world.now = at("2025-12-31T23:58+13:00")
    world.add(inputs="{yesterday} {date}", cron="59,0 23,0 * * *", timezone="Pacific/Auckland", missed="all")
    world.advance(150)
    world.drain()
    assert world.started == ["2025-12-30 2025-12-31", "2025-12-31 2026-01-01"]


def test_a_clock_that_is_set_back_fires_no_time_twice(world):
    world.add(inputs="{time:%H}", cron="0 * * * *", missed="all")
    for seconds in (2 * HOUR, -2 * HOUR, HOUR, HOUR, HOUR):
        world.advance(seconds)
        world.drain()
    assert world.started == ["01", "02", "03"]


def test_a_backfill_over_a_change_of_the_clocks_runs_each_day_once(world):
    world.now = at("2025-12-01T00:00Z")
    world.add(inputs="{date:%d}", cron="30 1 * * *", timezone="America/New_York")
    world.schedules.backfill("daily", date(2025, 11, 1), date(2025, 11, 3))
    world.advance(0)
    world.drain()
    assert world.started == ["01", "02", "03"]


def test_a_slow_follower_of_a_schedule_that_makes_up_all_times_misses_none(world):
    world.add(cron="0 6 * * *", missed="all")
    world.add("report", "report {date:%d}", after="daily")
    world.advance(3 * DAY)
    for _ in range(3):
        world.store.update(world.store.newest(1, schedule="daily")[0].id, state="succeeded")
        world.advance(0)
    world.drain()
    assert [run for run in world.started if "report" in run] == ["report 01", "report 02", "report 03"]


def test_running_a_failed_day_again_clears_it_and_fires_its_follower_once(world):
    world.add(cron="0 6 * * *")
    world.add("report", "report {date:%d}", after="daily")
    world.advance(DAY)
    world.end("failed")
    assert world.failed_days() == ["01"]
    [failed] = world.store.newest(1)
    assert world.scheduler.run_again(failed).scheduled_for == "2025-03-01T06:00:00+00:00"
    with pytest.raises(ConflictError, match="already has a run under way"):
        world.scheduler.run_again(failed)
    world.drain()
    assert (world.started, world.failed_days()) == (["2025-03-01", "2025-03-01", "report 01"], [])


@pytest.mark.parametrize(("mode", "attempts"), [(None, 4), ("append", 1)])
def test_an_interrupted_run_starts_again_a_few_times_unless_it_appends(world, mode, attempts):
    world.add(cron="0 6 * * *", output="out/", mode=mode)
    world.advance(DAY)
    for _ in range(6):
        world.end("failed", f"{INTERRUPTED} the service was stopped.")
    assert (len(world.started), world.failed_days()) == (attempts, ["01"])


@given(
    st.lists(st.sampled_from(["succeed", "fail", "interrupt", "pause", "resume", "backfill"]), max_size=12)
)
def test_whatever_befalls_a_backfill_each_day_reaches_the_follower_or_is_listed_as_failed(
    tmp_path_factory, events
):
    world = World(tmp_path_factory.mktemp("backfill"))
    world.add(inputs="{date:%d}", cron="0 0 * * *")
    world.add("report", "report {date:%d}", after="daily")
    actions = {
        "succeed": world.end,
        "fail": lambda: world.end("failed"),
        "interrupt": lambda: world.end("failed", INTERRUPTED),
        "pause": lambda: world.schedules.pause("report", True),
        "resume": lambda: world.schedules.pause("report", False),
        "backfill": lambda: world.schedules.backfill("daily", date(2025, 2, 1), date(2025, 2, 4)),
    }
    for event in ["backfill", *events, "resume"]:
        actions[event]()
        world.advance(0)
    world.drain()
    reported = {
        run.request.inputs[-2:] for run in world.store.newest(-1, schedule="report", state="succeeded")
    }
    assert {*reported, *world.failed_days(), *world.failed_days("report")} == {"01", "02", "03", "04"}
    world.service.close()


def entry(name, trigger='cron = "0 6 * * *"'):
    return f'[{name}]\njob = "wordcount"\ninputs = "{name}"\n{trigger}\n'


def test_the_manuals_file_is_read(world):
    manual = "".join(path.read_text() for path in sorted((ROOT / "docs").glob("s*.md")))
    assert world.read_file(re.search(r"# conf/schedules.toml\n(.*?)```", manual, re.DOTALL)[1]) == ""
    assert list(world.schedules.all()) == ["nightly", "top-words", "uploads"]


def test_a_faulty_entry_keeps_its_last_definition_and_the_others_go_on(world):
    world.read_file(entry("a"))
    circle = entry("c", 'after = "d"') + entry("d", 'after = "c"') + entry("e", 'after = "c"')
    problems = world.read_file(entry("a", 'cron = "61 * * * *"') + entry("b") + circle)
    assert re.search(
        r'(?s)\[a\]: cron: .*bad minute.*c -> d -> c.*\[e\]: after: no schedule is called "c"', problems
    )
    assert "not valid TOML" in world.read_file('[a]\njob = "word')
    world.advance(DAY)
    assert world.started == ["a", "b"]
    assert world.read_file(entry("a")) == ""


def test_the_file_neither_replaces_nor_deletes_a_schedule_from_the_api(world):
    world.add(cron="0 0 * * *")
    assert "[daily]: a schedule made on the page has this name" in world.read_file(entry("daily"))
    assert world.read_file("") == ""
    assert world.schedules.get("daily").definition.inputs == "{date}"


def test_a_schedule_is_still_paused_when_its_entry_comes_back(world):
    world.read_file(entry("a"))
    world.schedules.pause("a", True)
    world.read_file("")
    assert world.schedules.all() == {}
    world.advance(3 * DAY)
    world.read_file(entry("b"))
    world.read_file(entry("a"))
    assert world.schedules.get("a").paused
