"""Files in S3-compatible storage or HDFS, used in place through PyArrow.

Credentials come from the environment of the process that reads, and from nowhere else. So none travels with a task,
and no metadata service is asked for them or for a region.
"""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from typing import IO, Any, Self

import polars as pl
from polars.io.plugins import register_io_source

from carecast.errors import InputError, Private

_BUFFER_BYTES = 1 << 16
_NO_METADATA = "AWS_EC2_METADATA_DISABLED"
_connecting = threading.Lock()


def is_remote(text: str) -> bool:
    return text.startswith(("s3://", "s3a://", "hdfs://"))


@dataclass(frozen=True)
class RemotePath:
    """It stands where a `Path` would."""

    root: str
    """s3:// or hdfs://HOST:PORT"""
    path: str

    @classmethod
    def of(cls, address: str) -> Self:
        scheme, _, rest = address.partition("://")
        host, _, path = rest.partition("/")
        if scheme == "hdfs":
            return cls(f"hdfs://{host}", f"/{path}")
        if "@" in host or ":" in host:
            raise InputError(
                "Write the address as s3://BUCKET/PATH. Put the keys in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and the server in AWS_ENDPOINT_URL."
            )
        return cls("s3://", rest)

    def __str__(self) -> str:
        return self.root + self.path

    def resolve(self) -> Self:
        return self

    def open(self, _mode: str = "rb") -> IO[bytes]:
        with _refusing_failure(self):
            return io.BufferedReader(
                _Reader(self, _system(self.root).open_input_file(self.path)), _BUFFER_BYTES
            )

    def listing(self) -> list[tuple[Self, list[str]]]:
        """The files that this file, folder or glob stands for, in order. Each has its path below a folder."""
        from pyarrow.fs import FileSelector, FileType

        names = self.path.rstrip("/").split("/")
        fixed = "/".join(takewhile(lambda name: not set(name) & set("*?["), names))
        with _refusing_failure(self):
            system = _system(self.root)
            if system.get_file_info("/".join(names)).type == FileType.File:
                return [(self, [])]
            found = system.get_file_info(FileSelector(fixed, allow_not_found=True, recursive=True))
        return [
            (type(self)(self.root, file.path), own[len(names) :])
            for file in sorted(found, key=lambda file: file.path)
            if file.type == FileType.File
            and len(own := file.path.split("/")) >= len(names)
            and all(map(fnmatchcase, own, names))
        ]

    def parquet(self) -> tuple[pl.LazyFrame, int]:
        """A scan and its rows. Polars' own client is not used, since it would look elsewhere for credentials."""
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile

        @contextmanager
        def opened() -> Iterator[ParquetFile]:
            try:
                with self.open() as stored:
                    yield ParquetFile(stored)
            except ArrowException:
                raise pl.exceptions.ComputeError("damaged") from None

        def batches(
            columns: list[str] | None, where: pl.Expr | None, rows: int | None, _: Any
        ) -> Iterator[Any]:
            with opened() as file:
                for batch in file.iter_batches(columns=columns):
                    frame = pl.DataFrame(batch)[:rows]
                    yield frame if where is None else frame.filter(where)
                    if rows is not None and (rows := rows - frame.height) <= 0:
                        return

        with opened() as file:
            schema, total = pl.DataFrame(file.schema_arrow.empty_table()).schema, file.metadata.num_rows
        return register_io_source(batches, schema=schema), total


class _Reader(io.RawIOBase):
    def __init__(self, path: RemotePath, file: Any) -> None:
        self._path, self._file = path, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        """As in a local file, a place past the end is no error."""
        position = offset + (0, self._file.tell(), self._file.size())[whence]
        return int(self._file.seek(min(max(position, 0), self._file.size())))

    def readinto(self, buffer: Any) -> int:
        with _refusing_failure(self._path):
            return int(self._file.readinto(buffer))


@contextmanager
def _refusing_failure(path: RemotePath) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (OSError, ArrowException) as error:
        check = "AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        raise InputError(
            "The storage could not be read (",
            Private(str(error).rstrip("."), "it gave an error"),
            f"). Check the address, and {check if path.root == 's3://' else 'HADOOP_HOME and CLASSPATH'}.",
            source=str(path),
        ) from None


def file_system(address: str) -> tuple[Any, str]:
    """PyArrow's, and the path in it, for a remote address or a local path."""
    from pyarrow.fs import LocalFileSystem

    if not is_remote(address):
        return LocalFileSystem(use_mmap=True), address
    remote = RemotePath.of(address)
    return _system(remote.root), remote.path.rstrip("/")


def _system(root: str) -> Any:
    from pyarrow.fs import HadoopFileSystem

    if root != "s3://":
        return HadoopFileSystem.from_uri(root)
    given = os.environ.get
    return _s3(
        given("AWS_ENDPOINT_URL_S3") or given("AWS_ENDPOINT_URL") or None,
        given("AWS_REGION") or given("AWS_DEFAULT_REGION") or "us-east-1",
        *(given(f"AWS_{name}") or None for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")),
    )


@cache
def _s3(endpoint: str | None, region: str, key: str | None, secret: str | None, token: str | None) -> Any:
    from pyarrow.fs import S3FileSystem

    keys: dict[str, Any] = {"access_key": key, "secret_key": secret, "session_token": token}
    with _connecting:  # The AWS library takes this only from the environment, as a client is made.
        before, os.environ[_NO_METADATA] = os.environ.get(_NO_METADATA), "true"
        try:
            return S3FileSystem(
                endpoint_override=endpoint,
                region=region,
                connect_timeout=10,
                request_timeout=60,
                **(keys if key and secret else {"anonymous": True}),
            )
        finally:
            del os.environ[_NO_METADATA]
            os.environ.update({} if before is None else {_NO_METADATA: before})
