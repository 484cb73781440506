"""A crawl's limits and seeds, and the check that its libraries are installed."""

from dataclasses import dataclass
from importlib.util import find_spec

from analytics.contracts.context import Inputs
from analytics.errors import UsageError
from analytics.jobs.crawl.urls import resolve

_LIBRARIES = ("ada_url", "aiohttp", "protego", "selectolax", "warcio", "webencodings")


@dataclass(frozen=True)
class CrawlSettings:
    """The parameters of `modules.crawl.Crawl`, which describes them."""

    depth: int
    max_pages: int
    delay: float
    connections: int
    user_agent: str
    timeout_seconds: float
    retries: int
    max_redirects: int
    max_bytes: int
    round_seconds: float
    allow_private: bool
    keep_body: bool


def require_libraries() -> None:
    if missing := [name for name in _LIBRARIES if not find_spec(name)]:
        raise UsageError(
            f"The crawler needs {', '.join(missing)}. Install them with: pip install 'wired-analytics[crawl]'"
        )


class Seeds:
    """The run's INPUT arguments as normal URLs."""

    def __init__(self, inputs: Inputs) -> None:
        require_libraries()
        self.urls = list(dict.fromkeys(map(_seed, inputs.locations)))
        if not self.urls:
            raise UsageError("A crawl needs a seed. Name one or more URLs, such as https://example.org/.")


def _seed(text: str) -> str:
    url = resolve(text, text)
    if url is None:
        shown = text.rpartition("@")[2]
        raise UsageError(
            f'The seed "{shown}" is not an http or https URL without a user name. Write one such as '
            "https://example.org/. To crawl a folder, a table or a WARC file, wire another PageSource."
        )
    return url
