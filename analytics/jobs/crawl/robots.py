"""What an origin's robots.txt allows, by RFC 9309."""

import re
import time
from dataclasses import dataclass
from typing import Self

from analytics.jobs.crawl.pages import Page

MAX_BYTES = 512 << 10
MAX_REDIRECTS = 5
_RULES_SECONDS = 24 * 3600
_FAILURE_SECONDS = 600


@dataclass(frozen=True)
class RobotsFile:
    text: str
    #: Why the file is unreachable, which forbids every page.
    error: str | None
    expires_at: float

    @classmethod
    def of(cls, page: Page) -> Self:
        status = page.status or 0
        if page.body is None or status >= 500 or status == 429:
            reason = page.error or f"HTTP {status}"
            return cls("", f"robots.txt is unreachable: {reason}", time.time() + _FAILURE_SECONDS)
        body = page.body if status < 300 else b""
        if len(body) >= MAX_BYTES:
            # Half a rule could allow more than the whole one does.
            body = body.rpartition(b"\n")[0]
        return cls(body.decode("utf-8-sig", "replace"), None, time.time() + _RULES_SECONDS)


class Rules:
    def __init__(self, file: RobotsFile, user_agent: str) -> None:
        from protego import Protego

        self.error = file.error
        self._token = re.split(r"[/\s]", user_agent.strip())[0]
        self._parsed = Protego.parse(file.text) if file.text.strip() else None
        self.delay_seconds = (self._parsed and self._parsed.crawl_delay(self._token)) or 0.0

    def allows(self, url: str) -> bool:
        return self._parsed is None or self._parsed.can_fetch(url, self._token)
