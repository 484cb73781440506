"""The crawler's parts. docs/crawler.md shows how wiring strings combine them."""

from analytics.jobs.crawl.archives import WarcPages
from analytics.jobs.crawl.boundaries import AllOf, AnyOf, Boundary, Domain, Pattern, Prefix, SameHost
from analytics.jobs.crawl.crawlers import Crawler, FollowLinks, SeedsOnly
from analytics.jobs.crawl.extractors import Extractor, Selectors, TitleAndText
from analytics.jobs.crawl.http import HttpPages
from analytics.jobs.crawl.links import AllLinks, DomLinks, LinkDiscoverer, RegexLinks, SitemapLinks
from analytics.jobs.crawl.network import Network
from analytics.jobs.crawl.pages import Page
from analytics.jobs.crawl.sources import FolderPages, PageSource, StoredPages, TablePages, Turn
from analytics.jobs.crawl.traps import Traps

__all__ = [
    "AllLinks", "AllOf", "AnyOf", "Boundary", "Crawler", "DomLinks", "Domain", "Extractor", "FolderPages",
    "FollowLinks", "HttpPages", "LinkDiscoverer", "Network", "Page", "PageSource", "Pattern", "Prefix",
    "RegexLinks", "SameHost", "SeedsOnly", "Selectors", "SitemapLinks", "StoredPages", "TablePages",
    "TitleAndText", "Traps", "Turn", "WarcPages",
]  # fmt: skip
