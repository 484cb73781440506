"""Turns a path or a URL into a file system and a path within it."""

import os
from functools import cache
from pathlib import Path

from pyarrow import fs

from analytics.errors import UsageError


def locate(location: str) -> tuple[fs.FileSystem, str]:
    scheme, separator, rest = location.partition("://")
    if not separator:
        return fs.LocalFileSystem(), str(Path(location).expanduser().absolute())
    if scheme == "file":
        return fs.LocalFileSystem(), rest
    if scheme == "s3":
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        return _s3(os.environ.get("AWS_ENDPOINT_URL"), region), rest.rstrip("/")
    raise UsageError(f'No store reads "{scheme}://". Use a path, file://, s3://, sqlite:// or postgresql://.')


@cache
def _s3(endpoint: str | None, region: str) -> fs.FileSystem:
    # The AWS client would otherwise ask the cloud's metadata address for credentials.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def task_environment() -> dict[str, str]:
    """On the driver: return the variables, none of them secret, that a task needs to reach the same stores."""
    names = ("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION")
    return {name: os.environ[name] for name in names if name in os.environ}
