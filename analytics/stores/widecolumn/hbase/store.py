"""HBase as a wide-column store. A keyspace is an HBase namespace, and a family is an HBase table."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from analytics.contracts.stores import CELLS, Sizing, Split
from analytics.errors import UsageError
from analytics.stores.arrow_committer import ArrowCommitter, FolderCommitter
from analytics.stores.bounds import Bounds
from analytics.stores.widecolumn.address import StoreAddress
from analytics.stores.widecolumn.cells import NAME_BYTES, cells_of, checked
from analytics.stores.widecolumn.hbase import schema
from analytics.stores.widecolumn.hbase.committer import HBaseCommitter
from analytics.stores.widecolumn.hbase.escapes import as_bytes, as_text, to_bytes
from analytics.stores.widecolumn.hbase.gateway import HBaseGateway
from analytics.stores.widecolumn.hbase.regions import narrowed, region_splits
from analytics.stores.widecolumn.hbase.scanner import ScanRequest, key_after, scan_cells
from analytics.stores.widecolumn.hbase.schema import HBaseTable
from analytics.stores.widecolumn.store import NO_BOUNDS, STAGING, Family, FamilyPage, FamilyStore

#: The rows of `?versions=all`. A timestamp is any number that the writer chose, usually milliseconds since 1970.
VERSIONS = pl.Schema(
    {"key": pl.String(), "column": pl.String(), "timestamp": pl.Int64(), "value": pl.String()}
)


class HBaseStore(FamilyStore):
    def __init__(self, address: StoreAddress) -> None:
        address.refuse_other_options("versions", "family", "ca_file", "staging")
        if (versions := address.options.get("versions")) not in (None, "all"):
            raise UsageError(
                f"The URL of {address} has versions={versions}. Write versions=all, or leave it out."
            )
        self.cell_schema = VERSIONS if versions else CELLS
        self._gateway = HBaseGateway(address)
        self._options = address.options

    def url(self, family: Family) -> str:
        return self._gateway.address.url(family)

    def keyspaces(self) -> list[str]:
        return schema.namespaces(self._gateway)

    def create_keyspace(self, keyspace: str) -> None:
        schema.check_names(Family(keyspace, "table"))
        if keyspace not in self.keyspaces():
            self._gateway.request("POST", f"/namespaces/{keyspace}")

    def drop_keyspace(self, keyspace: str) -> None:
        names = schema.table_names(self._gateway, keyspace)
        tables = [schema.find_table(self._gateway, Family(keyspace, name)) for name in names]
        if keyspace == "default" or not all(table.is_own for table in tables if table):
            raise UsageError(
                f'Namespace "{keyspace}" is built in, or has tables that another program created. '
                "Drop its tables one by one."
            )
        for table in filter(None, tables):
            self._gateway.request("DELETE", f"/{table.path}/schema")
        self._gateway.request("DELETE", f"/namespaces/{keyspace}")

    def families(self, keyspace: str) -> list[str]:
        return [name for name in schema.table_names(self._gateway, keyspace) if name != STAGING]

    def check_names(self, family: Family) -> None:
        schema.check_names(family)
        if "versions" in self._options:
            raise UsageError("versions=all is for reading. Leave it out of the output's URL.")

    def create_family(self, family: Family) -> None:
        schema.check_names(family)
        schema.create_table(self._gateway, family, self._options.get("family"))

    def drop_family(self, family: Family) -> None:
        self._gateway.request("DELETE", f"/{self._table(family).path}/schema")

    def row(self, family: Family, key: str) -> dict[str, str]:
        table = self._table(family)
        return {
            name: value for cells in self._row(table, key) for _, name, value in _as_text(table, cells).rows()
        }

    def page(self, family: Family, after: str | None, limit: int) -> FamilyPage:
        table = self._table(family)
        request = ScanRequest(table.path, key_after(to_bytes(after or "")), columns=table.scanned_families)
        frames = scan_cells(self._gateway, request) if request.start else ()
        return FamilyPage.of((cell for cells in frames for cell in _as_text(table, cells).rows()), limit)

    def upsert(self, family: Family, cells: Iterable[pl.DataFrame]) -> None:
        self._put(self._table(family), cells)

    def check_cells(self, family: Family, cells: Iterable[pl.DataFrame]) -> None:
        if (table := self._table(family)).chosen_family:
            return
        seen: dict[bytes, str] = {}
        for names in (frame["column"].unique() for frame in cells):
            for name, column in zip(names, table.checked_columns(names), strict=True):
                if seen.setdefault(column, name) != name:
                    raise UsageError(
                        f'"{name}" and "{seen[column]}" are the same column of {table.path}. Use one.'
                    )

    def write_result(self, family: Family, cells: Iterable[pl.DataFrame]) -> None:
        """Give all the cells one timestamp, so that a request that is sent again adds no version."""
        self.create_keyspace(family.keyspace)
        self.create_family(family)
        self._put(self._table(family), cells, time.time_ns() // 1_000_000)

    def replace_row(self, family: Family, key: str, columns: Mapping[str, str]) -> None:
        """Write the new columns before deleting the others, so that a failure loses nothing."""
        table, cells = self._table(family), cells_of(key, columns)
        if columns:
            self._put(table, [cells])
            self._delete_columns(
                table, key, ~pl.col("column").is_in(table.stored_columns(cells["column"]).implode())
            )
        elif _may_exist(key):
            families = [table.chosen_family] if table.chosen_family else table.families
            self._gateway.delete_row(table.path, to_bytes(key), families)

    def delete_column(self, family: Family, key: str, column: str) -> None:
        table = self._table(family)
        self._delete_columns(table, key, pl.col("column") == table.stored_columns(pl.Series([column])))

    def splits(
        self, family: Family, sizing: Sizing, bounds: Mapping[str, Bounds] = NO_BOUNDS
    ) -> Sequence[Split]:
        table = self._table(family)
        whole = ScanRequest(
            table.path, columns=table.scanned_families, all_versions="versions" in self._options
        )
        return region_splits(self._gateway, table, narrowed(whole, table, bounds))

    def scan(
        self, family: Family, split: Split, columns: Collection[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        table, requests = split.detail
        names = [name for name in self.cell_schema if columns is None or name in columns] or ["column"]
        for request in requests:
            for cells in scan_cells(self._gateway, replace(request, omits_values="value" not in names)):
                yield _as_text(table, cells, names)

    def typed_table(self, family: Family) -> None:
        self._table(family)

    def committer(self, keyspace: str) -> ArrowCommitter:
        folder = self._options.get("staging")
        return FolderCommitter(folder) if folder else HBaseCommitter(self._gateway, keyspace)

    def close(self) -> None:
        self._gateway.close()

    def _table(self, family: Family) -> HBaseTable:
        return schema.require_table(self._gateway, family)

    def _row(self, table: HBaseTable, key: str) -> list[pl.DataFrame]:
        request = ScanRequest(table.path, to_bytes(key), key_after(to_bytes(key)), table.scanned_families)
        return list(scan_cells(self._gateway, request)) if _may_exist(key) else []

    def _put(self, table: HBaseTable, cells: Iterable[pl.DataFrame], timestamp_ms: int | None = None) -> None:
        for keys, names, values in (checked(frame).get_columns() for frame in cells):
            raw = pl.DataFrame([as_bytes(keys), table.checked_columns(names), as_bytes(values)])
            self._gateway.put(table.path, raw.unique(["key", "column"], keep="last"), timestamp_ms)

    def _delete_columns(self, table: HBaseTable, key: str, condition: pl.Expr) -> None:
        for cells in self._row(table, key):
            for raw_key, column, _, value in cells.filter(condition).rows():
                self._gateway.delete_column(table.path, raw_key, column, value)


def _as_text(table: HBaseTable, cells: pl.DataFrame, names: Iterable[str] = tuple(CELLS)) -> pl.DataFrame:
    converters = {"key": as_text, "column": table.column_names, "value": as_text}
    return pl.DataFrame(
        [converters[name](cells[name]) if name in converters else cells[name] for name in names]
    )


def _may_exist(key: str) -> bool:
    return 0 < len(to_bytes(key)) <= NAME_BYTES
