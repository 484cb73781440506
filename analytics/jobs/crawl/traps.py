"""Tells endless spaces of URLs from a site's real pages."""

import re
from collections import Counter
from dataclasses import dataclass

_DATED = re.compile(
    r"/\d{4}[-/]\d\d?([-/]\d\d?)?(/|\.\w+)?(\?|$)"
    r"|[?&](year|month|week|day|date)="
    r"|=\d{4}-\d\d(-\d\d)?(&|$)"
    r"|/calendar[\w.]*[/?][^a-z]*([a-z]+=[^a-z]*)*$",
    re.IGNORECASE,
)
_PAGE_NUMBER = re.compile(r"(?<=[?&])(paged?|pg?|offset|start|skip)=\d{1,6}(&|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Traps:
    #: How often one segment may occur in a path.
    max_repeats: int = 3
    max_url_length: int = 2048
    #: How many links in a row may lead to URLs that name only a date, as a calendar's "next month" does.
    max_calendar_steps: int = 24

    def is_endless(self, url: str) -> bool:
        if len(url) > self.max_url_length:
            return True
        segments = url.partition("?")[0].split("/")[3:]
        could_repeat = len(segments) - len(set(segments)) >= self.max_repeats
        return could_repeat and max(Counter(segments).values()) > self.max_repeats

    def is_calendar(self, url: str) -> bool:
        return _DATED.search(url, url.index("/", 8)) is not None

    def turns_page(self, source: str, url: str) -> bool:
        """Return whether the link leads to another page of the same list, and so to no other date."""
        return _PAGE_NUMBER.sub("", source).rstrip("?&") == _PAGE_NUMBER.sub("", url).rstrip("?&")
