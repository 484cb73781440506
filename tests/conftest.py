import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
# For a long search: scripts/test --hypothesis-profile deep
settings.register_profile("deep", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).resolve().parent.parent
NEED_RUBY = (
    "tests/jobs/script/",
    "tests/soak/",
    *(f"tests/service/test_{name}.py" for name in ("scripts", "virgil", "on_cassandra", "on_hbase")),
)
#: These start many processes or run many jobs, and would take `scripts/test` past five minutes.
SLOW = (
    *("tests/cli/", "tests/jobs/script/", "tests/jobs/crawl/test_damage.py", "tests/runs/incremental/"),
    *(f"tests/runs/test_{name}.py" for name in ("runs", "code", "clusters")),
    *(f"tests/service/test_{name}.py" for name in ("runs", "schedule_routes", "schedules", "scripts")),
    *(
        "tests/spark/test_cluster.py",
        "tests/stored/test_service.py",
        "tests/stores/file_sink/test_failures.py",
    ),
    "tests/stores/test_registry.py::test_the_format_of_an_installed_package",
)
NO_SHARED_DATA = "../shared/data is absent"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test whose server or program is missing")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The public sample files are no part of the project, so only their absence may still skip a test."""
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and NO_SHARED_DATA not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"--no-skips forbids this: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.nodeid.startswith(NEED_RUBY) and not shutil.which("ruby"):
        pytest.skip("Ruby is not installed. On Debian: apt-get install ruby")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public sample files beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """Logs and records of test runs stay out of the user's own folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("ANALYTICS_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield
