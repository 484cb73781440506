"""Which URLs a crawl may go to. Seeds are fetched whatever the boundary says."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from analytics.errors import UsageError
from analytics.jobs.crawl.settings import Seeds
from analytics.jobs.crawl.urls import authority_of, host_of, resolve


class Boundary(ABC):
    @abstractmethod
    def allows(self, url: str) -> bool: ...


class SameHost(Boundary):
    """The seeds' hosts and ports, by http or https."""

    def __init__(self, seeds: Seeds) -> None:
        self._authorities = set(map(authority_of, seeds.urls))

    def allows(self, url: str) -> bool:
        return authority_of(url) in self._authorities


class Domain(Boundary):
    """These domains and all below them. By default they are the seeds' hosts, less any `www.`."""

    def __init__(self, seeds: Seeds, names: Sequence[str] = ()) -> None:
        hosts = [host_of(_normal(f"http://{name}")) for name in names]
        hosts = hosts or [re.sub(r"^www\.(?=.*\.)", "", host_of(url)) for url in seeds.urls]
        self._endings = tuple(f".{host}" for host in hosts)

    def allows(self, url: str) -> bool:
        return f".{host_of(url)}".endswith(self._endings)


class Prefix(Boundary):
    """URLs that start with one of these. By default they are the seeds' folders."""

    def __init__(self, seeds: Seeds, urls: Sequence[str] = ()) -> None:
        folders = (url.partition("?")[0].rpartition("/")[0] + "/" for url in seeds.urls)
        self._prefixes = tuple(map(_normal, urls or folders))

    def allows(self, url: str) -> bool:
        return url.startswith(self._prefixes)


class Pattern(Boundary):
    """URLs, on any host, in which `include` is found and `exclude` is not."""

    def __init__(self, include: str = "", exclude: str | None = None) -> None:
        self._include = compile_pattern(include)
        self._exclude = compile_pattern(exclude) if exclude else None

    def allows(self, url: str) -> bool:
        return bool(self._include.search(url)) and not (self._exclude and self._exclude.search(url))


class _Combination(Boundary):
    def __init__(self, members: list[Boundary]) -> None:
        if not members:
            raise UsageError(
                f"{type(self).__name__} has nothing to combine. Add boundaries, as in "
                "--wiring analytics.jobs.crawl.Boundary+:analytics.jobs.crawl.SameHost."
            )
        self.members = members


class AllOf(_Combination):
    def allows(self, url: str) -> bool:
        return all(member.allows(url) for member in self.members)


class AnyOf(_Combination):
    def allows(self, url: str) -> bool:
        return any(member.allows(url) for member in self.members)


def check_combined(boundary: Boundary, added: Sequence[Boundary]) -> None:
    """Refuse boundaries that were added with `Boundary+` and would have no effect."""
    if added and type(boundary) in (SameHost, Domain, Prefix, Pattern):
        raise UsageError(
            f"Boundary+ adds {type(added[0]).__name__}, but the boundary is {type(boundary).__name__}, which "
            "combines nothing. Add --wiring analytics.jobs.crawl.Boundary:analytics.jobs.crawl.AllOf, "
            f"and keep {type(boundary).__name__} by adding it with Boundary+ too."
        )


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"The wiring's pattern {pattern!r} is no regular expression: {error}.") from None


def _normal(text: str) -> str:
    if url := resolve(text, text):
        return url
    raise UsageError(f'The boundary\'s "{text}" is not a URL such as https://example.org/docs/.')
