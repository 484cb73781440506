import sys
from dataclasses import dataclass, fields
from typing import Annotated

from injector import Binder, Module, singleton
from pydantic import ByteSize, Field

from analytics.contracts.steps import Repeat, Step, Steps
from analytics.contracts.stores import Source
from analytics.jobs import crawl
from analytics.jobs.crawl.fetching import Fetch
from analytics.jobs.crawl.frontier import DropSeen, SeedSource, waiting_by_lane
from analytics.jobs.crawl.parsing import RESULT, Parse
from analytics.jobs.crawl.settings import CrawlSettings, Seeds


@dataclass(kw_only=True)
class Crawl(Module):
    """Crawl from seed URLs, politely, and give a row for each page."""

    depth: Annotated[int, Field(ge=0), "Follow at most this many links from a seed."] = 100
    max_pages: Annotated[int, Field(ge=1), "Stop after this many rows."] = 100_000
    delay: Annotated[float, Field(ge=0, le=900), "Seconds between requests to one host."] = 1.0
    connections: Annotated[int, Field(ge=1, le=512), "Requests at once to a host that has no delay."] = 4
    user_agent: Annotated[
        str,
        Field(pattern=r"^[!-~][ -~]*$"),
        "Add a way to reach you. Its first word is the name in robots.txt.",
    ] = "wired-analytics/0.1 (crawler)"
    timeout_seconds: Annotated[float, Field(gt=0), "The time that one response may take."] = 20.0
    retries: Annotated[int, Field(ge=0), "More attempts after a network error or a busy server."] = 2
    max_redirects: Annotated[int, Field(ge=0), "Follow at most this many redirects in a row."] = 10
    max_bytes: Annotated[ByteSize, Field(ge=1), "The largest body, once decompressed."] = ByteSize(10_000_000)
    round_seconds: Annotated[float, Field(ge=0.1), "A round starts no request after this long."] = 5.0
    allow_private: Annotated[bool, "Connect to private addresses too, as on an intranet."] = False
    keep_body: Annotated[bool, "Add the columns fetched_at, headers and body."] = False
    checkpoint: Annotated[
        str | None, "A folder that keeps the rounds; by default a hidden one beside -o."
    ] = None

    def configure(self, binder: Binder) -> None:
        values = {field.name: getattr(self, field.name) for field in fields(CrawlSettings)}
        binder.bind(CrawlSettings, to=CrawlSettings(**values))
        binder.bind(Seeds, scope=singleton)
        parts: dict[type, type] = {
            Source: SeedSource,
            crawl.PageSource: crawl.HttpPages,
            crawl.Boundary: crawl.SameHost,
            crawl.LinkDiscoverer: crawl.DomLinks,
            crawl.Extractor: crawl.TitleAndText,
            crawl.Crawler: crawl.FollowLinks,
        }
        for interface, implementation in parts.items():
            binder.bind(interface, to=implementation)
        rounds = Repeat(
            Step(keys=["lane"], reducer=DropSeen),
            Step(mapper=Fetch, all_at_once=True, keys=["url"], reducer=Parse),
            until=lambda counters: not waiting_by_lane(counters),
            max_rounds=sys.maxsize,
            result=RESULT,
            checkpoint=self.checkpoint,
        )
        binder.install(Steps(rounds, order_by=["depth", "url"]))
