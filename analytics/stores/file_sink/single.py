"""A result as one file, joined by the driver from the pieces that tasks wrote."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import BinaryIO

import polars as pl

from analytics.errors import UsageError
from analytics.stores.commit import CommitMessage
from analytics.stores.file_sink.base import FileSink
from analytics.stores.filesystems.manifest import TOTALS_BYTES
from analytics.stores.filesystems.streams import HEAD_BYTES
from analytics.stores.modes import SinkCapabilities, WriteMode

_WORDS_ABOVE_NUMBERS = re.compile(rb"(?:[^0-9\n]|(?<=[A-Za-z])[0-9])*+\n[^0-9]*+[0-9]")


class SingleFileSink(FileSink):
    is_folder = False
    capabilities = SinkCapabilities(
        "One file", (WriteMode.CREATE, WriteMode.OVERWRITE), ("format",), "End the output in / for a folder."
    )

    @property
    def _sidecar(self) -> str:
        return self.committer.beside("manifest")

    def fingerprint(self) -> str | None:
        with self.explaining_failures(UsageError):
            manifest = self.committer.read_manifest(self._sidecar)
            if manifest and manifest.format == self.format:
                return (
                    manifest.fingerprint if [*manifest.files.values()] == [self.committer.stamp()] else None
                )
        return None

    def exists(self) -> bool:
        output = self.options.output
        if self.committer.listing() is not None:
            raise UsageError(f"{output} is a folder. Write to {output}/ for part files, or name a file.")
        # A manifest from a newer release is refused here, before any work.
        self.committer.read_manifest(self._sidecar)
        return self.committer.stamp() is not None

    def commit_files(self, pieces: list[CommitMessage], schema: pl.Schema, fingerprint: str | None) -> None:
        committer = self.committer
        self.writer.check_size(sum(piece.rows for piece in pieces), len(schema))
        with committer.replacing(committer.path, sum(piece.size_bytes for piece in pieces)) as file:
            if pieces:
                self.writer.join(self._opened(pieces, schema), schema, file)
            else:
                self.writer.write([], schema, file)
            # The old manifest is removed first, so that its fingerprint is never taken for the new file's.
            self.check_existing()
            if committer.read_manifest(self._sidecar):
                committer.remove(self._sidecar)
        self.note_what_spark_misreads(schema)
        # The output is complete. Without its sidecar, --if-changed merely runs once more.
        with suppress(OSError):
            if (fingerprint is not None or self._may_look_like_a_report()) and (stamp := committer.stamp()):
                manifest = self.manifest(schema, fingerprint, {PurePosixPath(committer.path).name: stamp})
                committer.replace_bytes(self._sidecar, manifest.encode())

    def _may_look_like_a_report(self) -> bool:
        """Tell whether a row may look like units or like `Total,2`, which is data to readers only with a manifest."""
        if self.format not in ("csv", "tsv"):
            return self.format in ("csv.gz", "tsv.gz", "xlsx")
        with self.committer.open(self.committer.path) as file:
            _, _, head = file.read(HEAD_BYTES).partition(b"\n")
            file.seek(max(0, file.seek(0, os.SEEK_END) - TOTALS_BYTES))
            return b"total" in (head + file.read()).lower() or bool(_WORDS_ABOVE_NUMBERS.match(head))

    def _opened(self, pieces: list[CommitMessage], schema: pl.Schema) -> Iterator[BinaryIO]:
        for piece in pieces:
            with self.committer.open(self.fit(piece, schema).place) as file:
                yield file
