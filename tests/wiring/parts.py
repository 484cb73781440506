"""Classes that wiring strings name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from injector import Module, inject, provider, singleton

from analytics import Aggregator, Counters, Mapper
from analytics.aggregators import Sum

events = []


class Greeter(ABC):
    @abstractmethod
    def greet(self) -> str: ...


class Hello(Greeter):
    @inject
    def __init__(self, times: int = 2, word: str = "hello") -> None:
        self.text = word * times
        events.append("open greeter")

    def greet(self):
        return self.text

    def close(self):
        events.append("close greeter")


class Counting(Greeter):
    def __init__(self, counters: Counters) -> None: ...

    def greet(self):
        return ""


class Circular(Greeter):
    def __init__(self, mapper: Mapper) -> None: ...

    def greet(self):
        return ""


class Unfinished:
    def find(self):
        raise NotImplementedError


class Needy(Greeter):
    def __init__(self, finder: Unfinished, size: int) -> None: ...

    def greet(self):
        return ""


class Suffix:
    def __init__(self, text: str = "!") -> None:
        self.text = text


class Connection:
    def close(self):
        events.append("close connection")


class Greet(Mapper):
    @inject
    def __init__(self, connection: Connection, greeter: Greeter, suffixes: list[Suffix]) -> None:
        self.text = greeter.greet() + "".join(suffix.text for suffix in suffixes)

    def map(self, record):
        yield self.text, 1 // record

    def close(self):
        events.append("close mapper")


class Greeting(Module):
    def configure(self, binder):
        binder.bind(Greeter, to=Hello)
        binder.bind(Mapper, to=Greet)
        binder.bind(Aggregator, to=Sum)

    @singleton
    @provider
    def connection(self) -> Connection:
        events.append("open connection")
        return Connection()


class Twice(Module):
    def configure(self, binder):
        binder.bind(Suffix, to=Suffix("a"))
        binder.bind(Suffix, to=Suffix("b"))


@dataclass
class Settings(Module):
    anything: Any = None
    ratio: float = 1.0
    names: list[str] = field(default_factory=list)
    day: date | None = None
    folder: Path | None = None
