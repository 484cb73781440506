"""Finds the secrets that a request holds by mistake, so that records and logs can leave them out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

HIDDEN = "[hidden]"

_KEY = r"(?:access|account|api|private|secret)[._-]?key"
_NAME = rf"(?:secret|passw(?:or)?d|passphrase|token|credentials?|signature|{_KEY})"
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_WITHIN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://[^/\s:@]*:([^/\s]+)@",
        r"https?://([^/\s:@]+)@",
        rf"(?:{_NAME}|[?&]sig)=(?!['\"])([^\s&;]+)",
        rf"{_NAME}\s*=\s*'([^']+)'",
        rf'{_NAME}\s*=\s*"([^"]+)"',
        r"^(?:spark\.)[\w.-]{0,200}?\.account\.key\.[\w.-]+=(.+)",
    )
]


def secrets_in(value: Any) -> Iterator[str]:
    """Yield the passwords in URLs, and the values of settings and parameters that are named like secrets."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            if isinstance(inner, str) and inner and _SECRET_NAME.search(str(name)):
                yield inner
            yield from secrets_in(inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from secrets_in(inner)
    elif isinstance(value, str):
        for pattern in _WITHIN_TEXT:
            yield from pattern.findall(value)


def hide(value: Any, secrets: Iterable[str]) -> Any:
    """Return text, or the text within lists and dicts, without these secrets."""
    if isinstance(value, Mapping):
        return {name: hide(inner, secrets) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [hide(inner, secrets) for inner in value]
    if isinstance(value, str):
        for secret in sorted(secrets, key=len, reverse=True):
            value = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, value)
    return value
