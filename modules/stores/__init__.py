"""The built-in stores. Each module in this package binds one of them into the registry."""

from functools import cache
from typing import Any

from injector import Binder, Injector, Module, singleton

from analytics.contracts.plugins import Connector, FileSystem, Format, TableFormat
from analytics.contracts.stores import Stores
from analytics.stores.registry import StoreRegistry

from . import databases, filesystems, formats, tables


class BuiltInStores(Module):
    def configure(self, binder: Binder) -> None:
        binder.bind(Stores, to=StoreRegistry, scope=singleton)  # type: ignore[type-abstract]
        for interface, provided in _provided().items():
            binder.multibind(interface, to=provided)


@cache
def _provided() -> dict[Any, list[Any]]:
    """Install the modules once in a process, since that takes a fifth of a small task's time."""
    members = (member for file in (formats, filesystems, tables, databases) for member in vars(file).values())
    injector = Injector([one for one in members if isinstance(one, type) and Module in one.__bases__])
    return {
        kind: injector.get(kind)
        for kind in (list[Format], list[FileSystem], list[TableFormat], list[Connector])
    }
