"""Picks the database that an address names. Nothing connects until it is used."""

from analytics.stores.databases.address import TableAddress
from analytics.stores.databases.database import Database
from analytics.stores.databases.postgres.database import Postgres
from analytics.stores.databases.postgres.staging import PostgresStaging
from analytics.stores.databases.sqlite.database import Sqlite
from analytics.stores.databases.sqlite.staging import SqliteStaging
from analytics.stores.databases.staging import Staging


def open_database(address: TableAddress) -> Database:
    return Sqlite(address) if address.is_sqlite else Postgres(address)


def open_staging(address: TableAddress) -> Staging:
    return SqliteStaging(Sqlite(address)) if address.is_sqlite else PostgresStaging(Postgres(address))
