from datetime import UTC, date, datetime

import pytest

from analytics.errors import UsageError
from analytics.testing import run_local
from modules.access_log import AccessLog

LOG = """\
10.0.0.1 - - [31/Dec/2023:23:30:00 +0000] "GET /a?x=1 HTTP/1.1" 200 100
10.0.0.1 - - [01/Jan/2024:01:45:00 +0200] "GET /a HTTP/1.1" 200 20
10.0.0.2 - - [01/Jan/2024:00:10:00 +0000] "GET /b HTTP/1.1" 304 -
"""


@pytest.fixture
def totals(tmp_path):
    (tmp_path / "access.log").write_text(LOG)
    return lambda **params: sorted(run_local(AccessLog(**params), str(tmp_path)).to_polars().rows())


def test_a_real_log(shared_data):
    log = str(shared_data / "logs" / "apache_combined.log")
    total = run_local(AccessLog(), log).to_polars().to_dicts()
    assert total == [{"requests": 10_000, "bytes": 2_747_282_740, "clients": 1_753}]
    by_status = run_local(AccessLog(by=["status"]), log).to_polars()
    assert dict(by_status.select("status", "requests").rows())[200] == 9_126


def test_a_response_without_a_body_has_no_bytes(totals):
    assert totals(by=["path"]) == [("/a", 2, 120, 1), ("/b", 1, 0, 1)]


def test_the_client_may_be_a_key(totals):
    assert totals(by=["client"], where="status = 200") == [("10.0.0.1", 2, 120, 1)]


def test_days_and_hours_are_in_utc_unless_told(totals):
    assert totals(by=["day"]) == [(date(2023, 12, 31), 2, 120, 1), (date(2024, 1, 1), 1, 0, 1)]
    assert totals(by=["hour"], where="day = '2023-12-31'") == [
        (datetime(2023, 12, 31, 23, tzinfo=UTC), 2, 120, 1)
    ]
    assert totals(by=["day"], timezone="Europe/Paris") == [(date(2024, 1, 1), 3, 120, 2)]


def test_an_unknown_zone_is_refused(totals):
    with pytest.raises(UsageError, match='Did you mean "Europe/Paris"'):
        totals(timezone="Europe/Pariss")
