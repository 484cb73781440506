"""What a crawl does with a page once it has it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from polars._typing import PolarsDataType

from analytics.errors import AnalyticsError
from analytics.jobs.crawl.extractors import Extractor
from analytics.jobs.crawl.links import LinkDiscoverer
from analytics.jobs.crawl.pages import Page


class Visit(NamedTuple):
    values: Mapping[str, Any]
    #: The page's `links` column.
    links: Sequence[str]
    #: The URLs to go to next, as `LinkDiscoverer.links` spells them, if the boundary and the limits allow.
    follow: Sequence[str]


class Crawler(ABC):
    @abstractmethod
    def columns(self) -> Mapping[str, PolarsDataType]:
        """Return the name and the type of each of a visit's values."""

    @abstractmethod
    def visit(self, page: Page) -> Visit:
        """Look at a page that answered with success."""


class FollowLinks(Crawler):
    def __init__(self, discoverer: LinkDiscoverer, extractor: Extractor) -> None:
        self.discoverer = discoverer
        self.extractor = extractor

    def columns(self) -> Mapping[str, PolarsDataType]:
        return self.extractor.columns()

    def visit(self, page: Page) -> Visit:
        links = self.discoverer.links(page)
        try:
            values = self.extractor.extract(page)
        except AnalyticsError:
            raise
        except Exception as error:
            values, page.error = {}, f"cannot be read: {error!r}"
        return Visit(values, links, links)


class SeedsOnly(FollowLinks):
    """Lists links and follows none."""

    def visit(self, page: Page) -> Visit:
        return super().visit(page)._replace(follow=())
