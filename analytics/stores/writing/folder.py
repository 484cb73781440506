"""A result as a folder of part files, which tasks write and the driver only renames."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from analytics.errors import UsageError
from analytics.stores.writing.formats import gather
from analytics.stores.writing.manifest import MANIFEST_NAME, SUCCESS_NAME, Manifest, Stamp
from analytics.stores.writing.partitions import split_partitions, stored_schema
from analytics.stores.writing.staging import Piece, StagingSink
from analytics.stores.writing.target import REPLACE_PARTITIONS

_PART_NUMBER = re.compile(r"part-(\d+)-[^/]*$")

#: Begins the name of the file that gives an empty result its columns.
_NO_ROWS = "no-rows-"
_WIDER = (
    pl.Float64(),
    pl.Decimal(38, 0),
    pl.Int64(),
    pl.String(),
    pl.Boolean(),
    pl.Date(),
    pl.Datetime("us"),
    pl.Datetime("us", "UTC"),
)


def _widened_to(old: dict[str, str], schema: pl.Schema) -> pl.Schema:
    """Take the folder's type where one day's values happen to be all null, or all whole."""
    wider = {str(dtype): dtype for dtype in _WIDER}
    chosen = {}
    for name, dtype in schema.items():
        there = wider.get(old.get(name, ""), dtype)
        chosen[name] = there if dtype == pl.Null or (dtype == pl.Int64 and there.is_numeric()) else dtype
    return pl.Schema(chosen)


class FolderSink(StagingSink):
    def fingerprint(self) -> str | None:
        with self.explaining_failures(UsageError):
            manifest, files = self._survey()
        if manifest and files == manifest.files and self._has_same_layout(manifest):
            return manifest.fingerprint
        return None

    def _survey(self) -> tuple[Manifest | None, dict[str, Stamp]]:
        """Return the folder's manifest and its files, without those that only describe it."""
        files = self.site.listing() or {}
        path = f"{self.site.path}/{MANIFEST_NAME}"
        manifest = self.site.read_manifest(path) if MANIFEST_NAME in files else None
        if manifest:
            del files[MANIFEST_NAME]
            if files.pop(SUCCESS_NAME, None) is None:
                manifest = replace(manifest, fingerprint=None)
        # Finder writes one of these in any folder that it shows.
        return manifest, {name: files[name] for name in files if posixpath.basename(name) != ".DS_Store"}

    def _has_same_layout(self, old: Manifest) -> bool:
        return (old.format, tuple(old.partition_by)) == (self.target.format, self.options.partition_by)

    def check_existing(self) -> Manifest | None:
        output = self.options.output
        if self.site.stamp():
            raise UsageError(f"{output} is a file, not a folder. Remove it, or write elsewhere.")
        old, files = self._survey()
        if foreign := sorted(files.keys() - ({*old.files, *old.leftovers} if old else set())):
            shown = ", ".join(foreign[:3]) + (f" and {len(foreign) - 3:,} more" if foreign[3:] else "")
            raise UsageError(
                f"{output} holds files that analytics did not write: {shown}. "
                "It is left as it is. Move them away, or write to a new folder."
            )
        if old is None or not old.files:
            return None
        if not (self.options.overwrite or self.options.mode):
            raise UsageError(f"{output} already exists. Add --overwrite to replace it, or --mode append.")
        if self.options.mode and not self._has_same_layout(old):
            flags = "".join(f" --partition-by {key}" for key in old.partition_by)
            raise UsageError(
                f"{output} was written with --format {old.format}{flags or ' and no --partition-by'}. "
                "Use the same, or --overwrite in place of --mode."
            )
        return replace(old, files={name: stamp for name, stamp in old.files.items() if name in files})

    def stage(self, ticket: str, frames: Iterator[pl.DataFrame], schema: pl.Schema) -> Iterator[Piece]:
        keys = self.options.partition_by
        if not keys:
            yield self.stage_piece(ticket, frames, schema)
            return
        stored = stored_schema(schema, keys)
        for frame in gather(frames, rows=1 << 21):
            for folder, rows in split_partitions(frame, keys):
                yield self.stage_piece(ticket, [rows], stored, folder)

    def commit(self, pieces: list[Piece], schema: pl.Schema, manifest: Manifest) -> None:
        old = self.check_existing()
        if old and self.options.mode and any(not name.startswith(_NO_ROWS) for name in old.files):
            if pieces:
                schema = _widened_to(old.columns, schema)
                self._refuse_other_columns(old.columns, {name: str(dtype) for name, dtype in schema.items()})
            manifest = replace(manifest, columns=old.columns, files=self._kept(old, pieces))
        if pieces:
            stored = stored_schema(schema, self.options.partition_by)
            pieces = [self.fit(piece, stored) for piece in pieces]
        numbers = (int(match[1]) for match in map(_PART_NUMBER.search, manifest.files) if match)
        staged = {
            f"{piece.folder}part-{number:08d}-{self.site.run_id}.{self.target.format}": piece.path
            for number, piece in enumerate(pieces, max(numbers, default=-1) + 1)
        }
        if not (pieces or manifest.files):
            empty = self.stage_piece(self.site.staging, [], schema)
            staged[f"{_NO_ROWS}{self.site.run_id}.{self.target.format}"] = empty.path
        self.site.put_folder(manifest, staged)

    def _kept(self, old: Manifest, pieces: list[Piece]) -> dict[str, Stamp]:
        dropped = set()
        if self.options.mode == REPLACE_PARTITIONS:
            dropped = {piece.folder.rstrip("/") for piece in pieces}
        return {name: stamp for name, stamp in old.files.items() if posixpath.dirname(name) not in dropped}

    def _refuse_other_columns(self, old: dict[str, str], new: dict[str, str]) -> None:
        if list(old.items()) != list(new.items()):
            there, here = (", ".join(map(" ".join, columns.items())) for columns in (old, new))
            raise UsageError(
                f"{self.options.output} has the columns ({there}), but the result has ({here}). "
                "Cast the result's columns to agree, or write to another folder."
            )
