"""Writes a crawl's pages as one WARC file."""

import re
import shutil
from collections.abc import Iterable
from datetime import UTC, datetime
from http.client import responses
from io import BytesIO
from typing import Any, BinaryIO

import polars as pl

from analytics.contracts.stores import WriteOptions
from analytics.errors import UsageError
from analytics.stores.writing.formats import Format
from analytics.stores.writing.parquet import COPY_BYTES
from analytics.stores.writing.single import SingleFileSink
from analytics.stores.writing.target import Target

#: The field of a `metadata` record that says why a URL gave no response.
ERROR_FIELD = "Fetch-Error"
_COLUMNS = ("url", "status", "headers", "body", "error", "fetched_at")
# Bodies are stored decoded, so these no longer describe them.
_TRANSPORT_HEADER = re.compile(r"content-(length|encoding)|transfer-encoding", re.IGNORECASE)


class Warc(Format):
    def __init__(self, *, is_gzipped: bool) -> None:
        self._is_gzipped = is_gzipped

    def _writer(self, file: BinaryIO) -> Any:
        from warcio.warcwriter import WARCWriter  # type: ignore[import-untyped]

        return WARCWriter(file, gzip=self._is_gzipped, warc_version="1.1")

    def write(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO) -> None:
        self.join([], schema, file)
        self.write_piece(frames, schema, file)

    def write_piece(self, frames: Iterable[pl.DataFrame], schema: pl.Schema, file: BinaryIO) -> None:
        if missing := [name for name in _COLUMNS if name not in schema]:
            raise UsageError(
                f"A WARC file holds a crawl's pages, and this result has no {', '.join(missing)}. "
                "Write it as Parquet, CSV or JSON Lines."
            )
        for frame in frames:
            buffer = BytesIO()
            writer = self._writer(buffer)
            for row in frame.select(_COLUMNS).iter_rows(named=True):
                writer.write_record(_record(writer, row))
            file.write(buffer.getbuffer())

    def join(self, pieces: Iterable[BinaryIO], schema: pl.Schema, file: BinaryIO) -> None:
        writer = self._writer(file)
        writer.write_record(writer.create_warcinfo_record("", {"software": "wired-analytics"}))
        for piece in pieces:
            shutil.copyfileobj(piece, file, COPY_BYTES)


def _record(writer: Any, row: dict[str, Any]) -> Any:
    from warcio.statusandheaders import StatusAndHeaders  # type: ignore[import-untyped]

    fields = {"WARC-Date": (row["fetched_at"] or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    status, body = row["status"], row["body"]
    if body is None:
        fields[ERROR_FIELD] = " ".join((row["error"] or "no response").split())
    if status is None:
        return writer.create_warc_record(
            row["url"], "metadata", BytesIO(), 0, "application/warc-fields", warc_headers_dict=fields
        )
    body = body or b""
    pairs = [line.partition(": ")[::2] for line in (row["headers"] or "").split("\n") if line]
    kept = [pair for pair in pairs if not _TRANSPORT_HEADER.fullmatch(pair[0])]
    headers = StatusAndHeaders(
        f"{status} {responses.get(status, 'Unknown')}",
        [*kept, ("Content-Length", str(len(body)))],
        "HTTP/1.1",
    )
    return writer.create_warc_record(
        row["url"], "response", BytesIO(body), len(body), warc_headers_dict=fields, http_headers=headers
    )


class WarcSink(SingleFileSink):
    def __init__(self, options: WriteOptions) -> None:
        if options.mode or options.partition_by or options.output_key or options.format:
            raise UsageError(
                f"{options.output} is one WARC file. Drop --mode, --partition-by, --output-key and --format."
            )
        self.options = options
        self.target = Target(is_folder=False, format="warc")
        self.format = Warc(is_gzipped=options.output.lower().endswith(".gz"))
