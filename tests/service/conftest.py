import pytest

from tests.service.server import Server

SCHEDULES = """
[leap-day]
job = "wordcount"
inputs = "in.txt"
cron = "30 2 29 2 *"
timezone = "America/New_York"
"""


def write_inputs(folder):
    (folder / "in.txt").write_text("Ebb flow\nebb\n")
    (folder / "numbers.txt").write_text("1\n2\n")
    return folder


def hang(server, marker, **fields):
    """Submit a run whose task makes the marker, and then never ends."""
    params = {"marker": str(server.folder / marker), "stage": "write", "fault": "hang"}
    return server.submit(
        "tests.sample_jobs.FaultyWriting", "numbers.txt", params=params, output="out/", **fields
    )


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = write_inputs(tmp_path_factory.mktemp("service"))
    (folder / "conf").mkdir()
    (folder / "conf/schedules.toml").write_text(SCHEDULES)
    with Server(folder, "--max-running", 1, "--max-queued", 3, "--allow-host", "jobs.test") as server:
        yield server
