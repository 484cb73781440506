import gzip
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics import run
from analytics.errors import UsageError
from analytics.jobs.crawl import Extractor, Page, PageSource, StoredPages, TitleAndText
from analytics.testing import run_local
from tests.jobs.crawl.conftest import HTML, by_path, crawl, linking, wire

PAGES = {
    "/robots.txt": (200, {}, "User-agent: *\nDisallow: /private"),
    "/": "<title> Tide\n tables </title><script>var x</script><p>ebb <b>flow</b></p>"
    + linking("a#top", "/old", "/gone", "/private", "/big", "mailto:a@b.test", "http://other.test/"),
    "/a": (200, {"Content-Type": "text/html; charset=latin-1"}, b"<title>caf\xe9</title><a href=/></a>"),
    "/old": (301, {"Location": "/new"}, ""),
    "/new": (200, HTML | {"Content-Encoding": "gzip"}, gzip.compress(b"<title>New</title>ebb")),
    "/big": (200, HTML | {"Content-Encoding": "gzip"}, gzip.compress(b" " * 11_000_000)),
}


def test_each_page_is_a_row_and_a_failed_one_has_its_error(serve):
    site = serve(PAGES)
    result = crawl(site.url)
    assert result.to_polars().sort("url").select("status", "depth", "title", "error").rows() == [
        (200, 0, "Tide tables", None),
        (200, 1, "café", None),
        (200, 1, None, "larger than --max-bytes 10000000"),
        (404, 1, None, "HTTP 404"),
        (200, 1, "New", None),
        (301, 1, None, None),
    ]
    assert by_path(result, "text")["/"] == "ebb flow " + "link" * 7
    assert by_path(result, "links")["/a"] == [site.url]
    assert sorted(site.paths) == ["/", "/a", "/big", "/gone", "/new", "/old", "/robots.txt"]
    assert {hit.agent for hit in site.hits} == {"wired-analytics/0.1 (crawler)"}
    assert result.counters == {
        "pages": 6,
        "pages failed": 2,
        "disallowed by robots.txt": 1,
        "outside the boundary": 1,
    }


@pytest.mark.parametrize(
    ("output", "source"),
    [
        ("{}/site.warc.gz", "WarcPages(paths='{}')"),
        ("sqlite:///{}/site.db?table=pages", "TablePages(location='{}')"),
        ("{}/pages/", "TablePages(location='{}')"),
    ],
)
def test_a_crawl_replays_with_equal_results_by_wiring_alone(serve, tmp_path, output, source):
    site, output = serve(PAGES), output.format(tmp_path)
    live = crawl(site.url).to_polars().sort("url")
    crawl(site.url, output=output, keep_body="warc" not in output)
    site.hits.clear()
    assert crawl(site.url, wire("PageSource", source.format(output))).to_polars().sort("url").equals(live)
    assert site.hits == []


def test_on_spark_a_crawl_is_polite_and_other_jobs_read_it(serve, spark, tmp_path):
    sites = [serve(PAGES, f"127.0.0.{number}") for number in (1, 2, 3)]
    seeds, output = [site.url for site in sites], tmp_path / "pages.parquet"
    run("crawl", seeds, params={"delay": 0.1}, spark=spark, output=output)
    assert all(len(site.hits) == 7 and min(site.gaps) >= 0.099 for site in sites)
    assert run_local("wordcount", output).to_dict()["ebb"] == 6
    by_status = run_local("aggregate", output, params={"by": ["status"], "agg": ["count(*) as n"]})
    assert by_status.to_dict() == {200: 12, 301: 3, 404: 3}
    unsaved = run("crawl", seeds, params={"delay": 0}, spark=spark).to_polars()
    assert unsaved.sort("url").equals(pl.read_parquet(output).sort("url"))


class Web(StoredPages):
    def __init__(self, links, dies_at=None):
        self.links, self.dies_at, self.asked = links, dies_at, []

    def find(self, urls):
        if self.dies_at in urls:
            raise KeyboardInterrupt
        self.asked += urls
        return [Page(url, 200, body=f"<p>{linking(*self.links[url])}".encode()) for url in urls]


URLS = [f"http://host{number % 3}.test/{number}" for number in range(9)]


@settings(max_examples=20)
@given(
    st.fixed_dictionaries({url: st.lists(st.sampled_from(URLS), max_size=4) for url in URLS}),
    st.integers(0, 4),
    st.integers(1, 12),
)
def test_a_crawl_is_a_breadth_first_search_within_its_limits(links, depth, max_pages):
    depths = dict.fromkeys(URLS[:2], 0)
    for level in range(depth):
        depths = {link: level + 1 for url in depths for link in links[url]} | depths
    web = Web(links)
    result = crawl(
        URLS[:2], wire("Boundary", "Pattern"), bind={PageSource: web}, depth=depth, max_pages=max_pages
    )
    found = dict(result.to_polars().select("url", "depth").rows())
    assert sorted(web.asked) == sorted(found)
    assert len(found) == min(max_pages, len(depths))
    assert found == depths if max_pages >= 12 else found.keys() <= depths.keys()


@pytest.mark.parametrize("named", [False, True])
def test_a_killed_crawl_resumes_after_its_finished_rounds(tmp_path, named):
    chain = [f"http://site.test/{number}" for number in range(5)]
    links = {url: chain[: number + 2] for number, url in enumerate(chain)}
    options = {"output": tmp_path / "pages.parquet", "checkpoint": str(tmp_path / "saved") if named else None}
    with pytest.raises(KeyboardInterrupt):
        crawl(chain[0], bind={PageSource: Web(links, dies_at=chain[3])}, **options)
    web = Web(links)
    counters = crawl(chain[0], bind={PageSource: web}, **options).counters
    assert (counters["pages"], counters["rounds resumed"]) == (5, 3)
    assert web.asked == chain[3:]
    assert pl.read_parquet(options["output"])["url"].to_list() == chain
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == ({"saved"} if named else set())


def test_garbled_pages_are_rows_and_replay_from_warc(serve, tmp_path):
    kinds = [
        f"text/{kind}; charset={name}" for kind in ("html", "plain") for name in ("utf-7", "x", "utf-16")
    ]
    body = b"<meta charset=utf-7><title>\xff+2AA-</title><a href='\xfe\0+2AA-' rel><a href='//['>\xed\xa0\x80"
    pages = {
        f"/{number}": (200, {"X": "\xc4\xb0\xff", "Content-Type": kind}, body)
        for number, kind in enumerate(kinds)
    }
    site = serve(pages | {"/": linking(*pages)})
    live = crawl(site.url, depth=1).to_polars().sort("url")
    assert live["text"].count() == 7
    crawl(site.url, depth=1, output=tmp_path / "site.warc")
    replayed = crawl(site.url, wire("PageSource", f"WarcPages(paths='{tmp_path}/site.warc')"), depth=1)
    assert replayed.to_polars().sort("url").equals(live)


def test_a_page_that_breaks_the_extractor_is_a_row_with_the_error():
    class Picky(TitleAndText):
        def extract(self, page):
            raise KeyError("price")

    result = crawl(URLS[0], bind={PageSource: Web({URLS[0]: []}), Extractor: Picky()})
    assert by_path(result, "error") == {"/0": "cannot be read: KeyError('price')"}


def test_the_rounds_of_another_crawl_are_refused(tmp_path):
    web = Web(dict.fromkeys(URLS, ()))
    crawl(URLS[0], bind={PageSource: web}, checkpoint=str(tmp_path))
    with pytest.raises(UsageError, match="holds the rounds of a run with other inputs"):
        crawl(URLS[1], bind={PageSource: web}, checkpoint=str(tmp_path))


def test_endless_spaces_are_cut_and_counted(serve):
    def pages(path):
        if month := re.fullmatch(r"/events\?month=(\d+)", path):
            return linking(f"?month={int(month[1]) + 1}")
        if hop := re.fullmatch(r"/hop(\d+)", path):
            return 302, {"Location": f"/hop{int(hop[1]) + 1}"}, ""
        return linking("/events?month=1", "/hop0", "loop/")

    result = crawl(serve(pages).url, wire("Traps", "Traps(max_calendar_steps=4)"), max_redirects=2)
    months, loops = [f"/events?month={n}" for n in range(1, 5)], ["/" + "loop/" * n for n in range(4)]
    assert set(by_path(result)) == {*months, *loops, "/hop0", "/hop1", "/hop2"}
    assert (result.counters["cut as endless"], result.counters["cut by --max-redirects"]) == (2, 1)


@pytest.mark.parametrize(
    ("seed", "wiring", "message"),
    [
        ("example.test", [], "not an http or https URL"),
        ("file:///etc/", [], "not an http or https URL"),
        ([], [], "needs a seed"),
        (URLS[0], [wire("Boundary", "Pattern(include='(')")], "no regular expression"),
        (URLS[0], [wire("Boundary", "AllOf")], "nothing to combine"),
        (URLS[0], [wire("Extractor", "Selectors(first={'a': '>>'})")], "not a CSS selector"),
        (URLS[0], [wire("Extractor", "Selectors(first={'url': 'a'})")], "has its own column url"),
    ],
)
def test_a_wrong_request_is_refused_before_any_page_is_fetched(seed, wiring, message):
    web = Web(dict.fromkeys(URLS, ()))
    with pytest.raises(UsageError, match=message):
        crawl(seed, *wiring, bind={PageSource: web})
    assert web.asked == []
