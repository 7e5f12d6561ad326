"""Fetch a web address whole, or not at all.

Any part of an address but its host may be a secret, so no message repeats it, or a library's own words.
"""

import logging
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import IO, NamedTuple

import httpx2
import msgspec

from carecast.errors import InputError, Private
from carecast.parallel import in_background

MOST_REDIRECTS = 5
MOST_PAGES = 10_000

_THREAD = "carecast-download"
_SILENCE_S = 60.0
_CUT_SHORT = "The download was cut short, so none of it was read."
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}

# The library logs each address that it asks for.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != _THREAD)


class DownloadError(InputError):
    retry_after_s = 0.0
    """How long the server asked to be left alone."""


@dataclass(frozen=True)
class WebAddress:
    url: str = field(repr=False)
    timeout_s: float
    """For everything: redirects, pages and the last byte."""
    max_bytes: int
    """Once any compression of the transfer is undone."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """They go to the address's own server, and to no other."""
    settle_s: float = 0.0
    """If set, text whose last line is open is fetched again after this long, in case it was still being written."""


class Downloaded(NamedTuple):
    changed: bool
    conditions: dict[str, str]
    """The headers with which to ask for it again only if it has changed."""


def host_of(url: str) -> str:
    """What a message may call an address.

    >>> host_of("https://me:secret@data.example.org/secret/now.csv?key=secret")
    'data.example.org'
    """
    return _parsed(url).host


def download(address: WebAddress, into: IO[bytes], conditions: Mapping[str, str] | None = None) -> Downloaded:
    """Write the body to `into`. A FHIR search becomes the resources of all its pages, one a line."""
    transfer = _Transfer(address, into)
    try:
        # A socket's timeout starts again with each byte, and does not cover looking up the host.
        return in_background(lambda: transfer.run(conditions or {}), _THREAD).result(address.timeout_s)
    except (TimeoutError, httpx2.TimeoutException):
        problem = f"The server was too slow: the limit is {address.timeout_s:g} seconds in all"
        problem += f", and {_SILENCE_S:g} of silence." if address.timeout_s > _SILENCE_S else "."
    except (httpx2.ConnectError, httpx2.ProxyError) as error:
        problem = "Could not connect. Check the host, the port and any proxy."
        if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in _causes(error)):
            problem = "The server's certificate is not trusted. Name its authority's file in SSL_CERT_FILE."
    except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError):
        problem = "The address or a header holds a character that cannot be sent."
    except httpx2.HTTPError:
        problem = _CUT_SHORT
    finally:
        transfer.abandoned.set()
    raise transfer.failure(problem)


class _Link(msgspec.Struct):
    relation: str = ""
    url: str = ""


class _Entry(msgspec.Struct):
    resource: msgspec.Raw = msgspec.Raw()


class _Bundle(msgspec.Struct, rename={"resource_type": "resourceType"}):
    resource_type: str
    type: str
    link: list[_Link] = []
    entry: list[_Entry] = []


class _Transfer:
    def __init__(self, address: WebAddress, into: IO[bytes]) -> None:
        url = _parsed(address.url)
        self._address, self._into, self._url = address, into, url.copy_with(userinfo=b"")
        self._headers = dict(address.headers)
        if url.userinfo:
            login = b64encode(f"{url.username}:{url.password}".encode()).decode()
            self._headers.setdefault("Authorization", f"Basic {login}")
        self.abandoned = threading.Event()

    def failure(self, problem: str) -> DownloadError:
        return DownloadError(Private(f"{self._url.host}: "), problem)

    def run(self, conditions: Mapping[str, str]) -> Downloaded:
        timeout_s = min(self._address.timeout_s, _SILENCE_S)
        headers = {"User-Agent": "carecast", "Accept-Encoding": "gzip"}
        with httpx2.Client(timeout=timeout_s, headers=headers) as self._client:
            with self._answer(self._url, conditions) as answer:
                if answer.status_code == HTTPStatus.NOT_MODIFIED:
                    return Downloaded(False, dict(conditions))
                self._into.writelines(self._body(answer))
            size = self._into.tell()
            self._into.seek(0)
            head = self._into.read(1 << 16)
            if b'"Bundle"' in head and (first := _search_page(head + self._into.read())):
                self._into.seek(0)
                self._into.truncate()
                self._write_pages(first, answer.url, size)
                return Downloaded(True, {})  # The first page says nothing of whether the others have changed.
            self._into.seek(max(size - 1, 0))
            self._confirm_whole(answer, size, b"\0" not in head and self._into.read(1) not in b"\r\n]}")
        known = {ask: answer.headers.get(told, "") for told, ask in _CONDITIONS.items()}
        return Downloaded(True, {ask: value for ask, value in known.items() if value and value.isascii()})

    def _confirm_whole(self, answer: httpx2.Response, size: int, open_line: bool) -> None:
        """Where the server states no length, a broken connection looks like the end of the file."""
        framed = any(name in answer.headers for name in ("Content-Length", "Transfer-Encoding"))
        framed |= answer.headers.get("Content-Encoding") == "gzip"
        if open_line and not framed:
            raise self.failure(f"The server stated no length, and the last line has no end. {_CUT_SHORT}")
        if not framed or (open_line and self._address.settle_s):
            time.sleep(self._address.settle_s)
            with self._answer(self._url, {}) as again:
                if sum(map(len, self._body(again))) != size:
                    raise self.failure(f"Asked twice, the server sent two lengths. {_CUT_SHORT}")

    def _write_pages(self, page: _Bundle, url: httpx2.URL, received: int) -> None:
        seen = {url}
        while True:
            resources = (entry.resource for entry in page.entry if entry.resource)
            self._into.writelines(msgspec.json.format(each, indent=-1) + b"\n" for each in resources)
            if not (link := next((link.url for link in page.link if link.relation == "next"), None)):
                return
            if not self._is_own(url := url.join(link)):
                raise self.failure(
                    "The search's next page is on another server, so it was not asked for. Have the FHIR server "
                    "give its public address in its links."
                )
            if url in seen or len(seen) >= MOST_PAGES:
                raise self.failure(f"The search's pages go round, or pass the limit of {MOST_PAGES:,}.")
            seen.add(url)
            with self._answer(url, {}) as answer:
                body = b"".join(self._body(answer, received))
            if not (following := _search_page(body)):
                raise self.failure(f"Page {len(seen)} is not a FHIR search result. {_CUT_SHORT}")
            page, received = following, received + len(body)

    @contextmanager
    def _answer(self, url: httpx2.URL, conditions: Mapping[str, str]) -> Iterator[httpx2.Response]:
        """A 200, or a 304 to `conditions`, after any redirects."""
        for _ in range(MOST_REDIRECTS + 1):
            headers = {**conditions, **(self._headers if self._is_own(url) else {})}
            request = self._client.build_request("GET", url, headers=headers)
            with closing(self._client.send(request, stream=True)) as answer:
                status = answer.status_code
                if status == HTTPStatus.OK or (status == HTTPStatus.NOT_MODIFIED and conditions):
                    yield answer
                    return
                if not answer.has_redirect_location:
                    raise self._refusal(answer)
            before, url = url, url.join(answer.headers["Location"])
            # A certificate keeps a publisher from pointing carecast at a plain service on the operator's network.
            if url.scheme != "https" and (url.scheme, before.scheme, url.host) != (
                "http",
                "http",
                before.host,
            ):
                raise self.failure(
                    "The server redirects to an address without HTTPS, so it was not followed. If you trust "
                    "that address, give it yourself."
                )
        raise self.failure(f"The server redirects more than {MOST_REDIRECTS} times.")

    def _is_own(self, url: httpx2.URL) -> bool:
        own = self._url
        secured = url.scheme == "https" and own.port is None
        return (url.host, url.port) == (own.host, own.port) and (url.scheme == own.scheme or secured)

    def _body(self, answer: httpx2.Response, received: int = 0) -> Iterator[bytes]:
        most, stated = self._address.max_bytes, answer.headers.get("Content-Length", "")
        too_large = self.failure(f"The download is past the limit of {most / 2**20:,.4g} MiB.")
        if stated.isdecimal() and int(stated) > most:
            raise too_large
        for part in answer.iter_bytes():
            if self.abandoned.is_set():
                raise TimeoutError
            if (received := received + len(part)) > most:
                raise too_large
            yield part

    def _refusal(self, answer: httpx2.Response) -> DownloadError:
        status = answer.status_code
        remedy = {
            401: "Check the key or password.",
            403: "Check the key or password.",
            404: "Check the address.",
        }
        told = f"{status} {httpx2.codes.get_reason_phrase(status)}".strip()
        error = self.failure(f"The server answered {told}. {remedy.get(status, '')}".strip())
        if (pause := answer.headers.get("Retry-After", "")).isdecimal():
            error.retry_after_s = float(pause)
        return error


def _parsed(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        if (parsed := httpx2.URL(url)).host:
            return parsed
    raise DownloadError("The address is not understood. Write it like https://example.org/counts.csv.")


def _search_page(body: bytes) -> _Bundle | None:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        page = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=_Bundle)
        if (page.resource_type, page.type) == ("Bundle", "searchset"):
            return page
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
