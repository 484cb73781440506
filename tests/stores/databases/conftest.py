from tests.postgres import postgres
from tests.stores.databases.harness import db, postgres_db, sqlite_db

__all__ = ["db", "postgres", "postgres_db", "sqlite_db"]
