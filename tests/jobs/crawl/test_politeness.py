import socket
import time

import pytest
from aiohttp.abc import AbstractResolver

from analytics.jobs.crawl import HttpPages, Network, Page
from analytics.jobs.crawl.robots import RobotsFile, Rules
from tests.jobs.crawl.conftest import by_path, crawl, linking, wire


def rules_of(body, agent="wired-analytics/0.1"):
    return Rules(RobotsFile.of(Page("http://a.test/robots.txt", 200, body=body)), agent)


def test_robots_rules_take_the_longest_match_wildcards_and_a_bom():
    rules = rules_of("\ufeffUser-agent: *\nDisallow: /a\nAllow: /a/b\nDisallow: /*.gif$\n".encode())
    allowed = {"/a": False, "/a/b": True, "/c.gif": False, "/c.gift": True}
    assert {path: rules.allows(f"http://a.test{path}") for path in allowed} == allowed


def test_the_standards_example_picks_a_group_by_the_agents_name(shared_data):
    body = (shared_data / "robots/rfc9309-example-simple-robots.txt").read_bytes()
    assert rules_of(body, "foobot/1.0").allows("http://a.test/example/page.html")
    assert not rules_of(body, "barbot/1.0 (like foobot)").allows("http://a.test/example/page.html")


def test_a_host_whose_robots_file_fails_is_not_crawled(serve):
    site = serve({"/robots.txt": (500, {}, ""), "/": "home"})
    assert by_path(crawl(site.url), "error") == {"/": "robots.txt is unreachable: HTTP 500"}
    assert site.paths == ["/robots.txt"]


def test_crawl_delay_holds_from_round_to_round_even_if_longer_than_one(serve):
    rules = (200, {}, "User-agent: wired-analytics\nCrawl-delay: 0.4")
    site = serve({"/robots.txt": (301, {"Location": "/rules"}, ""), "/rules": rules, "/": linking("a", "b")})
    crawl(site.url, round_seconds=0.1)
    assert site.paths == ["/robots.txt", "/rules", "/", "/a", "/b"]
    assert min(site.gaps[1:]) >= 0.399


def test_a_busy_page_is_tried_again_after_retry_after_and_back_off(serve):
    site = serve({"/": [(503, {}, ""), (429, {"Retry-After": "2"}, ""), "home"]})
    assert by_path(crawl(site.url, round_seconds=0.3)) == {"/": 200}
    assert site.gaps[1] >= 0.499 and site.gaps[2] >= 1.999


def test_a_host_that_asks_for_a_day_is_left_alone(serve):
    site = serve({"/": linking("a", "b"), "/a": (429, {"Retry-After": "86400"}, "")})
    errors = by_path(crawl(site.url, connections=1), "error")
    assert errors == {"/": None, "/a": "HTTP 429", "/b": "not fetched: the host asks for a pause of 86400 s"}
    assert "/b" not in site.paths


def test_a_redirect_passes_the_boundary_and_robots(serve):
    other = serve({"/": "elsewhere"}, "127.0.0.2")
    site = serve(
        {
            "/robots.txt": (200, {}, "User-agent: *\nDisallow: /private"),
            "/": linking("out", "in", "file"),
            "/out": (302, {"Location": other.url}, ""),
            "/in": (302, {"Location": "/private"}, ""),
            "/file": (302, {"Location": "file:///notes.txt"}, ""),
        }
    )
    errors = by_path(crawl(site.url), "error")
    assert errors["/out"] == "redirect not followed: outside the boundary"
    assert errors["/file"] == "redirects to no http or https URL"
    assert other.hits == [] and "/private" not in site.paths


def test_a_slow_host_does_not_hold_the_others_until_it_is_done(serve):
    def slowly(path):
        time.sleep(0.2)
        return linking(*range(8))

    slow, quick = serve(slowly), serve({"/": linking("a"), "/a": linking("b"), "/b": "end"}, "127.0.0.2")
    assert crawl([slow.url, quick.url], connections=1, round_seconds=0.3).counters["pages"] == 12
    assert quick.hits[-1].time < slow.hits[-2].time


def test_a_page_that_hangs_times_out(serve):
    site = serve(lambda path: time.sleep(1) if path == "/" else None)
    assert by_path(crawl(site.url, timeout_seconds=0.3, retries=0), "error") == {"/": "timed out after 0.3 s"}


class FakeNetwork(Network, AbstractResolver):
    """Resolves every name to the given addresses, and notes each socket asked for without making one."""

    def __init__(self, *addresses):
        self.addresses, self.opened = addresses, []

    def resolver(self):
        return self

    async def resolve(self, host, port=0, family=0):
        entry = {"hostname": host, "port": port, "proto": 0, "flags": 0}
        return [
            entry | {"host": a, "family": socket.AF_INET6 if ":" in a else socket.AF_INET}
            for a in self.addresses
        ]

    async def close(self):
        pass

    def open_socket(self, address_info):
        self.opened.append(address_info[4][0])
        raise OSError("there is no network")


SEED = "http://site.test/"
PUBLIC = "93.184.216.34"
PRIVATE = ["10.0.0.1", "127.0.0.1", "169.254.0.9", "100.64.0.1", "0.0.0.0", "::1", "fe80::1", "fd00::1"]


@pytest.mark.parametrize("address", [*PRIVATE, "::ffff:10.0.0.1", "64:ff9b::a00:1", "224.0.0.1"])
def test_a_public_name_that_resolves_to_a_private_address_gets_no_socket(address):
    network = FakeNetwork(address)
    errors = by_path(crawl("http://site.test/", bind={Network: network}), "error")
    assert "refused to connect to the private address" in errors["/"]
    assert network.opened == []


@pytest.mark.parametrize(("allow_private", "opened"), [(False, {PUBLIC}), (True, {PUBLIC, "10.0.0.1"})])
def test_only_the_permitted_ones_of_a_names_addresses_are_tried(allow_private, opened):
    network = FakeNetwork("10.0.0.1", "169.254.0.9", PUBLIC)
    crawl("http://site.test/", bind={Network: network}, retries=0, allow_private=allow_private)
    assert set(network.opened) == opened


class LinksInward(HttpPages):
    """Answers for the public seed itself, and leaves its links to the real client."""

    def fetch(self, turn):
        if SEED in turn.urls:
            links = linking("http://10.0.0.1/a", "http://0x7f.1/b", "http://[::1]/c", "http://inner.test/d")
            turn.answer(Page(SEED, 200, body=links.encode()))
        else:
            super().fetch(turn)


def test_links_to_private_addresses_get_no_socket_however_they_are_spelled():
    network = FakeNetwork("192.168.0.1")
    wiring = wire("Boundary", "Pattern"), f"analytics.jobs.crawl.PageSource:{__name__}.LinksInward"
    errors = by_path(crawl(SEED, *wiring, bind={Network: network}), "error")
    assert {path for path, error in errors.items() if "private address" in str(error)} == {
        "/a",
        "/b",
        "/c",
        "/d",
    }
    assert network.opened == []


@pytest.mark.parametrize(
    ("rules", "fetched"),
    [
        ("User-agent: *\nDisallow: /a\n\nUser-agent: wired\nDisallow:", {"/", "/index.html"}),
        ("User-agent: *\nDisallow: /\nAllow: /index.html", {"/index.html"}),
        ("User-agent: Wired-Analytics/0.1\nUser-agent: other\nDisallow: /a", {"/", "/index.html"}),
        ("User-agent: wired-analytics\nDisallow:\nUser-agent: *\nDisallow: /", {"/", "/a", "/index.html"}),
    ],
)
def test_robots_groups_and_rules_mean_only_what_they_say(serve, rules, fetched):
    site = serve({"/robots.txt": (200, {}, rules)})
    crawl([site.url + path for path in ("", "a", "index.html")])
    assert set(site.paths) == {"/robots.txt", *fetched}


def test_any_server_error_may_ask_for_a_pause(serve):
    site = serve({"/": [(500, {"Retry-After": "1"}, ""), "home"]})
    assert by_path(crawl(site.url)) == {"/": 200}
    assert site.gaps[1] >= 0.999


def test_any_robots_header_may_say_nofollow(serve):
    site = serve({"/": (200, {"X-Robots-Tag": "noarchive", "x-robots-tag": "nofollow"}, linking("a"))})
    assert by_path(crawl(site.url)) == {"/": 200}


def test_the_pages_of_a_dated_list_are_no_calendar(serve):
    site = serve({f"/list?year=2020&page={n}": linking(f"?year=2020&page={n + 1}") for n in range(1, 5)})
    result = crawl(f"{site.url}list?year=2020&page=1", wire("Traps", "Traps(max_calendar_steps=2)"))
    assert result.counters["pages"] == 5
