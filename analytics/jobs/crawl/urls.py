"""URLs as the WHATWG standard spells them. The other functions take only URLs that `resolve` gave."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache

import polars as pl

#: Stands in for a page's own name. It survives in just those links that depend on that name or its query.
_ANY_PAGE = "~any~page~"


@cache
def _join_url() -> Callable[[str, str], str]:
    from ada_url import join_url

    return join_url


def resolve(base: str, reference: str) -> str | None:
    """Return an absolute URL with no fragment, or None for one that is not http(s) or has a user name."""
    try:
        url = _join_url()(base, reference).partition("#")[0]
    except ValueError:
        return None
    return url if url.startswith(("http://", "https://")) and "@" not in authority_of(url) else None


_resolve_cached = lru_cache(maxsize=1 << 16)(resolve)


def resolve_all(base: str, references: Iterable[str]) -> list[str]:
    """Resolve each reference, and return the distinct URLs in their order."""
    # The pages of a folder share most of their links, which are then parsed once.
    neighbour = f"{base.partition('?')[0].rpartition('/')[0]}/{_ANY_PAGE}"
    urls = {}
    for reference in references:
        url = _resolve_cached(neighbour, reference) if len(reference) < 256 else _ANY_PAGE
        if url and _ANY_PAGE in url:
            url = resolve(base, reference)
        if url:
            urls[url] = True
    return list(urls)


def authority_of(url: str) -> str:
    """Return the host, with the port where that is not the scheme's own."""
    return url.split("/", 3)[2]


def origin_of(url: str) -> str:
    return url[: url.index("/", 8)]


def host_of(url: str) -> str:
    authority = authority_of(url)
    return (authority if authority.endswith("]") else authority.rsplit(":", 1)[0]).rstrip(".")


def hosts_of(urls: pl.Expr) -> pl.Expr:
    """`host_of` for a column."""
    return urls.str.extract(r"^https?://(\[[^\]]*\]|[^/:]*)").str.strip_chars_end(".")
