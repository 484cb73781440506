"""The logic itself, which every contender calls unchanged, and the tables that it reads."""

import heapq
import json
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

_BROWSER = re.compile(r"(Firefox|Chrome|Safari)/(\d)")
_FAMILIES = (
    "Edge OPR Vivaldi YaBrowser Brave Silk Epiphany Falkon SeaMonkey Waterfox PaleMoon Whale Firefox Chrome"
)
#: Like a user-agent library, this tries a list of patterns for the browser and another for the system.
_AGENT_PATTERNS = [
    [re.compile(rf"\b({name})[/ ](\d+)\.(\d+)", re.IGNORECASE) for name in _FAMILIES.split()],
    [
        re.compile(rf"\(.*\b({name})\b.*\)", re.IGNORECASE)
        for name in ("Windows", "Android", "iPhone", "Linux")
    ],
]


def section(url):
    return url.split("/")[3]


def browser(agent):
    found = _BROWSER.search(agent)
    return found[1] + found[2] if found else "other"


def kind(payload):
    return json.loads(payload)["kind"]


def words(title):
    return title.lower().split()


def longest_tag(tags):
    return max(tags, key=len)


def band(country, ms):
    return country + (" slow" if ms > 700 else " fast")


def platform(agent):
    found = (next(filter(None, (one.search(agent) for one in own)), None) for own in _AGENT_PATTERNS)
    return " ".join(one[1] if one else "other" for one in found)


def sessions(times):
    count, last = 0, -1 << 40
    for time in times:
        count += time - last > 1800
        last = time
    return count


def top_three(values):
    return sum(heapq.nlargest(3, values))


def widen(state, value):
    low, high = state
    return (value if value < low else low, value if value > high else high)


NO_SPREAD = (1 << 40, 0)


def spread(values):
    state = NO_SPREAD
    for value in values:
        state = widen(state, value)
    return state[1] - state[0]


def seconds_for(function, columns):
    """Return the mean time of a pass over the columns, with passes for long enough that processes overlap."""
    started, passes = perf_counter(), 0
    while (seconds := perf_counter() - started) < 1:
        deque(map(function, *columns), maxlen=0)
        passes += 1
    return seconds / passes


@dataclass(frozen=True)
class Logic:
    """A `key` function gives a row's key and a `keys` function several, by which `ms` is summed.

    A `group` function gives a number for all of a user's values, and a `sorted` one takes them in order.
    """

    function: Callable
    columns: tuple[str, ...]
    shape: str = "key"
    share: float = 1

    @property
    def stored_columns(self):
        needed = ["user" if name == "country" else name for name in self.columns]
        return list(dict.fromkeys([*needed, "ms" if self.shape.startswith("key") else "user"]))


LOGIC = {
    "split": Logic(section, ("url",)),
    "regex": Logic(browser, ("agent",)),
    "json": Logic(kind, ("payload",), share=0.5),
    "flat-map": Logic(words, ("title",), "keys", share=0.5),
    "nested": Logic(longest_tag, ("tags",)),
    "join": Logic(band, ("country", "ms")),
    "sessions": Logic(sessions, ("time",), "sorted"),
    "top-n": Logic(top_three, ("ms",), "group"),
    "aggregator": Logic(spread, ("ms",), "group"),
    "pure": Logic(platform, ("agent",), share=0.25),
}
USERS = 100_000


def events(rows):
    """One row in a hundred has a new `agent`."""
    return f"""
        select (hash(i, 1) % {USERS})::bigint as "user", (hash(i * 3) % 604800)::bigint as "time",
               'https://shop.example/s' || hash(i * 5) % 50 || '/item/' || hash(i * 7) % 1000000 as url,
               (hash(i * 11) % 1000)::bigint as ms,
               'Mozilla/5.0 (X11; Linux x86_64) ' || ['Chrome/', 'Firefox/'][1 + (agent_number % 2)::int]
                   || agent_number % 90 || '.' || agent_number as agent,
               '{{"kind": "k' || hash(i * 13) % 20 || '", "id": ' || i || '}}' as payload,
               'Word' || hash(i * 17) % 5000 || ' of ' || hash(i * 19) % 900 || ' the Thing' || i % 70 as title,
               ['t' || hash(i * 23) % 300, 'u' || hash(i * 29) % 2000, 'v'] as tags,
               md5(i::text) as id, '10.0.' || hash(i * 31) % 250 || '.' || i % 250 as address, i % 7 as weekday,
               hash(i * 37) % 10000 / 100 as price, i % 2 = 0 as is_new, 'ref' || hash(i * 41) % 1000 as referrer
        from (select i, hash(i * 43) % {max(1, rows // 100)} as agent_number from range({rows}) t(i))"""


def users():
    return f"""select i as "user", 'country' || hash(i) % 150 as country from range({USERS}) t(i)"""
