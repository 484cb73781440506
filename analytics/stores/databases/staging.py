"""What a sink needs of a database beyond plain SQL: a lock, bulk loading, and knowledge of its types."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import polars as pl

from analytics.errors import AnalyticsError
from analytics.stores.databases.database import Column, Database


@dataclass(frozen=True)
class Ticket:
    #: The start of the name of everything that this run stages.
    place: str
    is_new_table: bool


@dataclass(frozen=True)
class Staged:
    """The rows to publish, where SQL can read them."""

    relation: str
    sql_types: dict[str, str]


@dataclass(frozen=True)
class Transfer:
    """How a staged column goes into a column of an existing table."""

    #: SQL for the value to store.
    stored: str
    #: An SQL condition that holds where storing would change the value, or None if it never does.
    changes: str | None = None


class Staging(ABC):
    database: Database

    @abstractmethod
    def lock(self) -> bool:
        """Keep other runs from the table until `close` or the end of the process. False if one has it."""

    @abstractmethod
    def open(self) -> str:
        """With the lock held: drop what dead runs staged for the table, and return a ticket's place."""

    @abstractmethod
    def stage(self, ticket: Ticket, frames: Iterator[pl.DataFrame]) -> Any:
        """In a task: store one or more frames out of sight, and return a receipt."""

    @abstractmethod
    def create_table(self, receipts: Sequence[Any], schema: pl.Schema) -> None:
        """In a transaction: create the table with these receipts' rows."""

    @abstractmethod
    def gather(self, receipts: Sequence[Any], schema: pl.Schema) -> Staged:
        """In a transaction: bring these receipts' rows together."""

    @abstractmethod
    def transfer(self, value: str, sql_type: str, target: Column) -> Transfer:
        """Say how the SQL expression `value`, of a staged type, goes into `target`."""

    @abstractmethod
    def same(self, left: str, right: str, *, may_be_null: bool) -> str:
        """Return a join condition under which null equals null."""

    @abstractmethod
    def empty_table(self) -> None: ...

    def hold_off_writers(self) -> None:  # noqa: B027
        """Keep other programs from changing the table until the transaction ends."""

    def create_shared(self, table: str, definitions: str) -> None:
        """In a transaction: create a table that another connection may be creating too."""
        self.database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({definitions})")

    @abstractmethod
    def close(self) -> None:
        """Drop what is staged if the lock is held, unlock, and disconnect."""


def short_hash(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:12]


def staged_rows_lost(database: Database) -> AnalyticsError:
    return AnalyticsError(
        f"Rows staged for {database.address} vanished before they were published, so the table is unchanged. "
        "The server may have restarted, or an executor may not share the driver's disk. Run again."
    )
