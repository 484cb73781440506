import re
import shlex
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from uuid import uuid4

import polars as pl
import pytest

import analytics
from analytics.cli.main import main
from analytics.errors import AnalyticsError, UsageError
from analytics.stores.widecolumn.connect import open_store
from analytics.stores.widecolumn.store import STAGING, Family, NotFoundError
from analytics.testing import run_local
from tests.conftest import ROOT
from tests.hbase import HTTP
from tests.jobs.script.scripts import script
from tests.loopback import HOST, free_port
from tests.stores.filters import SIZING, compare, open_source, read_source
from tests.stores.widecolumn.contract import FamilyContract, copy, transform, whole_rows

pytestmark = pytest.mark.server

DAY_MS = 86_400_000
#: Binary keys in all four regions, each with three versions of a price.
PRICES = [
    (bytes([first, 0xFF]), b"item:price", day * DAY_MS, b"90" if (first, day) == (0xC8, 3) else b"100")
    for first in range(256)
    for day in (3, 2, 1)
]


@pytest.fixture(scope="module")
def store(hbase):
    with closing(open_store(hbase.url)) as store:
        yield store


@pytest.fixture(scope="module")
def prices(hbase):
    hbase.create("prices", "item", regions=4, versions=5)
    hbase.put("prices", PRICES)
    return f"{hbase.url}/prices"


@pytest.fixture
def table():
    return f"t{uuid4().hex[:8]}"


@contextmanager
def proxy(hbase, fault=lambda method, path: None, tls=None):
    """Pass requests on to the gateway. Where `fault` gives `lose` or a status, drop or replace the gateway's answer."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = f"http://{HOST}:{hbase.port}{self.path}"
            answer = HTTP.request(self.command, url, body=body, headers=dict(self.headers))
            if (status := fault(self.command, self.path)) != "lose":
                self.send_response(status or answer.status)
                self.send_header("Location", answer.headers.get("Location", ""))
                self.send_header("Content-Length", str(0 if status else len(answer.data)))
                self.end_headers()
                self.wfile.write(b"" if status else answer.data)

        do_GET = do_PUT = do_POST = do_DELETE = forward

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"hbase://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


class TestHBase(FamilyContract):
    pass


def test_history_finds_a_planted_change_among_the_versions_in_several_regions(prices, spark):
    params = {"key": ["key", "column"], "versioned_by": "timestamp", "value": "value", "rule": ["change"]}
    with closing(open_source(prices)) as source:
        assert len(source.splits(SIZING)) == 4
    [found] = (
        analytics.run("history", f"{prices}?versions=all", params=params, spark=spark).to_polars().rows()
    )
    assert {r"\xC8\xFF", "item:price", 3 * DAY_MS, "change", "100", "90"} <= set(found)


def test_the_manuals_examples_run(hbase, prices, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "books").mkdir()
    (tmp_path / "books/sea.txt").write_text("tide after tide")
    session = re.search(r"```console\n(.*?)```", (ROOT / "docs/column-families.md").read_text(), re.DOTALL)[1]
    for line in session.replace("\\\n", "").replace("hbase://127.0.0.1:8080", hbase.url).splitlines():
        assert main(shlex.split(line.removeprefix("$ analytics"))) == 0
    assert whole_rows(f"{hbase.url}/library:words")["tide"] == {"count": "2"}
    assert pl.read_csv("changes.csv").select("key", "previous", "value").rows() == [(r"\xC8\xFF", 100, 90)]


def test_binary_keys_and_values_are_copied_byte_for_byte(hbase, table):
    cells = sorted(
        (raw, b"f:" + raw, 1, raw) for raw in [b"\0\0\1", b"\xff\xfe", rb"\xFF", b"\xff", "é".encode()]
    )
    hbase.create(table, "f")
    hbase.put(table, cells)
    run_local(transform(), f"{hbase.url}/{table}?family=f", output=f"{hbase.url}/{table}_copy?family=f")
    assert [(key, column, 1, value) for key, column, _, value in hbase.cells(f"{table}_copy")] == cells


def test_filters_choose_regions_columns_and_versions(hbase, prices, table):
    filters = [compare("key", "in", r"\xC8\xFF", r"\x01\xFF"), compare("timestamp", ">=", 3 * DAY_MS)]
    with closing(open_source(prices, filters)) as source:
        assert len(source.splits(SIZING)) == 2
    assert read_source(f"{prices}?versions=all", filters)["value"].to_list() == ["100", "90"]
    assert read_source(prices, columns=["key"]).shape == (256, 1)

    hbase.create(table, "a", "b")
    hbase.put(table, [(b"k", column, 1, b"v") for column in (b"a:x", b"a:y", b"b:x")])
    wanted = [compare("column", "in", "a:y", "b:x", "c:x")]
    assert read_source(f"{hbase.url}/{table}", wanted)["column"].to_list() == ["a:y", "b:x"]


@pytest.mark.parametrize(("fault", "query"), [("lose", "?versions=all"), (404, "?versions=all"), (204, "")])
def test_a_scan_resumes_after_a_page_is_lost(hbase, prices, fault, query):
    pages = count(1)

    def every_third_page(method, path):
        return fault if method == "GET" and "/scanner/" in path and next(pages) % 3 == 1 else None

    with proxy(hbase, every_third_page) as url:
        assert read_source(f"{url}/prices{query}").equals(read_source(prices + query))


def test_a_scan_that_keeps_failing_is_an_error(hbase, prices):
    with (
        proxy(hbase, lambda method, path: "lose" if "/scanner/" in path else None) as url,
        pytest.raises(AnalyticsError, match="Cannot scan default:prices"),
    ):
        read_source(f"{url}/prices")


def test_an_error_that_the_gateway_reports_as_the_end_fails_the_scan(hbase, table):
    hbase.create(table, "gone")
    hbase.put(table, [(b"k", b"gone:c", 1, b"v")])
    with closing(open_source(f"{hbase.url}/{table}?family=gone")) as source:
        [split] = source.splits(SIZING)
        hbase.request("PUT", f"/{table}/schema", {"ColumnSchema": [{"name": "other"}]})
        with pytest.raises(AnalyticsError, match="Cannot scan"):
            list(source.read(split))


def test_a_scan_of_binary_keys_fails_at_a_row_that_the_region_server_cannot_read(hbase, table):
    hbase.request(
        "PUT", f"/{table}/schema", {"ColumnSchema": [{"name": "f", "hbase.table.max.rowsize": "999"}]}
    )
    hbase.put(table, [(b"\x80" + index.to_bytes(2), b"f:c", 1, b"v") for index in range(3000)])
    assert read_source(f"{hbase.url}/{table}").height == 3000
    hbase.put(table, [(b"\x80" + (1500).to_bytes(2), b"f:" + b"wide" * 500, 1, b"v")])
    with pytest.raises(AnalyticsError, match="ended the scan early"):
        read_source(f"{hbase.url}/{table}")


def test_a_filtered_scan_ends_among_rows_that_it_does_not_select(hbase, table):
    hbase.create(table, "f", "empty")
    hbase.put(table, [(b"\x80", b"f:x", 2, b"v"), (b"\x81", b"f:x", 1, b"v"), (b"\x82", b"f:y", 2, b"v")])
    filters = [compare("column", "in", "f:x"), compare("timestamp", ">=", 2)]
    assert read_source(f"{hbase.url}/{table}?versions=all", filters)["key"].to_list() == [r"\x80"]
    with closing(open_source(f"{hbase.url}/{table}?family=empty")) as source:
        [split] = source.splits(SIZING)
        assert list(source.read(split)) == []


def test_a_run_writes_one_version_of_each_cell_although_its_requests_are_repeated(hbase, table):
    hbase.create(table, "f", versions=10)
    puts = count()
    with proxy(
        hbase, lambda method, path: "lose" if method == "PUT" and next(puts) % 2 == 0 else None
    ) as url:
        copy([{"id": str(index), "n": index} for index in range(15_000)], f"{url}/{table}")
    cells = pl.DataFrame(hbase.cells(table), ["key", "column", "timestamp", "value"], orient="row")
    assert (cells.height, cells["timestamp"].n_unique(), set(cells["column"])) == (15_000, 1, {b"f:n"})
    assert hbase.cells(STAGING) == []


def test_columns_must_name_their_family_in_a_table_that_has_several(hbase, table):
    hbase.create(table, "a", "b")
    url = f"{hbase.url}/{table}"
    with pytest.raises(UsageError, match='"n" names no column family'):
        copy([{"id": "k", "a:x": 1, "n": 2}], url)
    assert hbase.cells(table) == []
    copy([{"id": "k", "a:x": 1}], url)
    copy([{"id": "k", "n": 2}], f"{url}?family=b")
    assert (whole_rows(url), whole_rows(f"{url}?family=b")) == (
        {"k": {"a:x": "1", "b:n": "2"}},
        {"k": {"n": "2"}},
    )


def test_the_longest_key_and_one_that_ends_in_a_star_mean_only_themselves(store, hbase, table):
    keys = ["a", "a*", "z" * 32_767]
    copy([{"id": key, "n": 1} for key in keys], f"{hbase.url}/{table}")
    family = Family("default", table)
    store.replace_row(family, "a*", {})
    assert store.row(family, keys[2]) == {"n": "1"}
    assert list(whole_rows(store.url(family))) == ["a", keys[2]]


def test_mistakes_are_explained(store, hbase, prices, table):
    hbase.create(table, "f")
    with pytest.raises(NotFoundError, match='Did you mean "prices"'):
        read_source(f"{hbase.url}/price")
    with pytest.raises(NotFoundError, match='Did you mean "item"'):
        read_source(f"{prices}?family=items")
    with pytest.raises(UsageError, match="Leave versions=all out"):
        run_local("script", f"{prices}?versions=all", params=script("python"))
    for row, url, message in [
        ({"id": "k", "n": 1}, f"{prices}?versions=all", "for reading"),
        ({"id": "k", "n": 1}, f"{hbase.url}/no such name", "HBase takes no name"),
        ({"id": "k", "n": 1, "f:n": 2}, f"{hbase.url}/{table}", "are the same column"),
    ]:
        with pytest.raises(UsageError, match=message):
            copy([row], url)
    with pytest.raises(UsageError, match="one by one"):
        store.drop_keyspace("default")
    with pytest.raises(AnalyticsError, match="Cannot reach"):
        read_source(f"hbase://{HOST}:{free_port()}/prices")


def test_tls_checks_the_host_in_the_url(hbase, prices, tmp_path):
    certificate, key, tls = tmp_path / "ca.pem", tmp_path / "key.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=gateway -addext subjectAltName=DNS:localhost"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls.load_cert_chain(certificate, key)
    with proxy(hbase, tls=tls) as url:
        assert read_source(f"{url.replace(HOST, 'localhost')}/prices?ca_file={certificate}").height == 256
        with pytest.raises(AnalyticsError, match="certificate"):
            read_source(f"{url}/prices?ca_file={certificate}")
