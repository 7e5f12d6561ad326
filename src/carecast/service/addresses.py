"""Feeds by address: their settings, and getting one's content into a file. Only these settings name an address."""

import os
import re
from contextlib import ExitStack, closing
from datetime import date
from hashlib import file_digest
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal
from urllib.parse import quote

import msgspec

from carecast.errors import InputError
from carecast.service.inbox import FolderOptions, InboxFolder, SeriesMetric
from carecast.service.worker import OUT_OF_TIME, CrashError, Worker
from carecast.tabular.options import ReadOptions
from carecast.tabular.sources import DatabaseSource, is_web_address
from carecast.workspace.feeds import Fetched

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SINCE = "{since}"
_SETTLE_S = 1.0


class AddressedFeed(FolderOptions, frozen=True, kw_only=True, omit_defaults=True):
    """Each feed has a table of its own, `[feeds.NAME]`."""

    table = "feeds"

    url: str
    """An `http` or `https` address, or a database URL with the SQL in `query`. SQLite and PostgreSQL are opened
    read-only."""
    kind: Literal["series", "visits", "pings"] = "series"
    """What the feed holds."""
    metric: SeriesMetric | None = None
    """What a series' values are, if it does not show that. `values` names a column for each of several."""
    headers: dict[str, str] = {}  # noqa: RUF012 (msgspec copies an empty default)
    """Sent with each request."""
    every_min: Annotated[float, msgspec.Meta(ge=0.1, le=10_080)] = 5
    """From the end of one poll to the start of the next."""
    timeout_s: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 60
    """For the whole fetch: redirects, pages and the last byte or row."""
    max_mb: Annotated[float, msgspec.Meta(gt=0, le=2048)] = 256
    """In MiB, for the whole fetch, once the transfer's compression is undone."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind != "series" and (self.metric or self.values):
            raise ValueError('metric and values are for a feed whose kind is "series"')
        if self.kind == "pings" and self.hospital:
            raise ValueError("hospital is for a feed of series or visits")

    @property
    def as_folder(self) -> InboxFolder:
        """The inbox folder whose files are read in the same way."""
        options = {name: getattr(self, name) for name in FolderOptions.__struct_fields__ if name != "query"}
        return InboxFolder(PurePosixPath(self.kind, self.metric or ""), FolderOptions(**options))


def fetch(feed: AddressedFeed, path: Path, last: Fetched, since: date) -> tuple[Fetched, bool]:
    """Write the feed's content to `path`. Returns what to keep once it is stored, and whether it is new."""
    url, query = (text.replace(_SINCE, since.isoformat()) for text in (feed.url, feed.query or ""))
    url, max_bytes = with_secrets(url), round(feed.max_mb * 2**20)
    conditions: dict[str, str] = {}
    if is_web_address(url):
        from carecast.tabular.download import WebAddress, download

        if query:
            raise InputError("query is for a database, and this url is a web address. Remove it.")
        headers = {name: with_secrets(value) for name, value in feed.headers.items()}
        with path.open("w+b") as file:
            address = WebAddress(url, feed.timeout_s, max_bytes, headers, _SETTLE_S)
            changed, conditions = download(address, file, last.conditions)
        if not changed:
            return last, False
        if _SINCE in feed.url:  # Tomorrow it is another address.
            conditions = {}
    elif "://" not in url:
        raise InputError("url must be a web address or a database URL. Files go in the inbox.")
    else:
        with closing(Worker(feed.timeout_s)) as worker:  # A driver that hangs can only be killed.
            try:
                worker.run(_save_rows, DatabaseSource(url, timeout_s=feed.timeout_s), query, path, max_bytes)
            except CrashError as error:
                if error.details.get("error") != OUT_OF_TIME:
                    raise
                raise InputError(
                    f"The query took more than the limit of {feed.timeout_s:g} seconds."
                ) from None
    with path.open("rb") as file:
        content = file_digest(file, "sha256").hexdigest()[:32]
    return Fetched(last.settings, content, conditions), content != last.content and path.stat().st_size > 0


def with_secrets(text: str) -> str:
    """With each ${NAME} taken from the environment. One that stands for a URL's password is percent-encoded."""

    def value(found: re.Match[str]) -> str:
        if not (secret := os.environ.get(found[1], "").strip("\r\n")):
            raise InputError(
                f"The environment variable {found[1]} is not set. Set it, and start the service again."
            )
        is_password = text[: found.start()].endswith(":") and text[found.end() :].startswith("@")
        return quote(secret, safe="") if is_password else secret

    return _VARIABLE.sub(value, text)


def _save_rows(database: DatabaseSource, query: str, path: Path, max_bytes: int) -> None:
    """As Parquet, or as an empty file if there are none."""
    from pyarrow.parquet import ParquetWriter

    from carecast.tabular.database import query_batches

    path.touch()
    writer, size = None, 0
    with ExitStack() as stack:
        for rows in query_batches(database, ReadOptions(query=query), 20_000):
            if (size := size + int(rows.estimated_size())) > max_bytes:
                raise InputError(f"The query's rows are past the limit of {max_bytes / 2**20:,.4g} MiB.")
            if rows.height:
                table = rows.to_arrow()
                writer = writer or stack.enter_context(ParquetWriter(path, table.schema))
                writer.write_table(table)
