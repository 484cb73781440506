"""Outputs on HDFS, which has leases as an object store does, and renames as a disk does."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO, cast

from pyarrow import fs

from analytics.errors import AnalyticsError, UsageError
from analytics.stores.writing.bucket import BucketSite, in_parallel
from analytics.stores.writing.manifest import MANIFEST_NAME, SUCCESS_NAME, Manifest, Stamp


class HdfsSite(BucketSite):
    def __init__(self, filesystem: fs.FileSystem, path: str) -> None:
        self._hdfs = filesystem.handler
        self.scheme = self._hdfs.prefix
        if path == "/":
            raise UsageError(f"{self.scheme}/ is all of HDFS. Write to a place in it: {self.scheme}/result/.")
        super().__init__(filesystem, path)
        self._set_aside = self.beside("previous")

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self._hdfs.reader(path))

    def create(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self._hdfs.writer(path))

    def listing(self) -> dict[str, Stamp] | None:
        is_folder = self._filesystem.get_file_info(self.path).type == fs.FileType.Directory
        return self._files_under(self.path) if is_folder else None

    def acquire(self) -> None:
        self._filesystem.create_dir(self.staging)
        super().acquire()
        self._settle()

    def _bring(self, staged: str, path: str) -> None:
        self._hdfs.client.make_folder(posixpath.dirname(path))
        self._hdfs.client.rename(staged, path, overwrite=True)

    def _write_whole(self, path: str, data: bytes) -> None:
        staged = self.new_staged_path()
        self.write_bytes(staged, data)
        self._bring(staged, path)

    def put_folder(self, manifest: Manifest, staged: Mapping[str, str]) -> None:
        if manifest.files:
            # HDFS has no links, so files that stay cannot join a new folder while the old one is whole.
            super().put_folder(manifest, staged)
            return
        self._check_lease()
        tree = self.new_staged_path()
        self._filesystem.create_dir(tree)
        in_parallel(lambda name: self._bring(staged[name], f"{tree}/{name}"), staged)
        self.write_bytes(f"{tree}/{MANIFEST_NAME}", replace(manifest, files=self._files_under(tree)).encode())
        self.write_bytes(f"{tree}/{SUCCESS_NAME}", b"")
        self._check_lease()
        try:
            if self._exists(self.path):
                self._hdfs.copy_permission(self.path, tree)
                self._hdfs.client.rename(self.path, self._set_aside, overwrite=False)
            self._hdfs.client.rename(tree, self.path, overwrite=False)
        finally:
            # What cannot be settled now, the next run settles.
            with suppress(OSError, AnalyticsError):
                self._check_lease()
                self._settle()

    def put_file(self, staged: str, path: str) -> None:
        self._hdfs.copy_permission(path, staged)
        super().put_file(staged, path)

    def _settle(self) -> None:
        """Drop the folder that was set aside if its successor arrived, and put it back otherwise."""
        if self._exists(self._set_aside):
            if self._exists(self.path):
                self._remove_folder(self._set_aside)
            else:
                self._hdfs.client.rename(self._set_aside, self.path, overwrite=False)

    def _exists(self, path: str) -> bool:
        return bool(self._filesystem.get_file_info(path).type != fs.FileType.NotFound)
