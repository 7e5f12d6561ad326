import gzip
import io
import json
import logging
import traceback

import pytest

from carecast.errors import InputError
from carecast.readers.series import read_series
from carecast.tabular.download import WebAddress, download
from carecast.tabular.options import ReadOptions
from tests.publisher import dribble, in_turn, publishing, reply

CSV = b"hospital_id,time,value\nwest,2025-03-03T10:00,17\nwest,2025-03-03T11:00,28\n"
TWO_LINES = CSV[: CSV.index(b"17\n") + 3]
SECRET = "hunter2"


def fetched(url, timeout_s=30, max_bytes=1 << 20, **more):
    download(WebAddress(url, timeout_s, max_bytes, **more), into := io.BytesIO())
    return into.getvalue()


@pytest.mark.parametrize(
    "answer",
    [
        reply(CSV),
        reply(CSV, length=None),
        reply(gzip.compress(CSV)),
        reply(gzip.compress(CSV), Content_Encoding="gzip"),
    ],
)
def test_an_address_is_read_as_its_file_would_be(publisher, answer):
    publisher.pages |= {"/old": reply(b"", 301, Location="/new"), "/new": answer}
    assert read_series(publisher.url + "/old", ReadOptions()).frame["value"].to_list() == [17, 28]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (reply(TWO_LINES, length=len(CSV)), "cut short"),
        (reply(b"%x\r\n%b\r\n" % (len(CSV), CSV), length=None, Transfer_Encoding="chunked"), "cut short"),
        (reply(gzip.compress(CSV)[:-12], length=None, Content_Encoding="gzip"), "cut short"),
        (reply(CSV[:-2], length=None), "last line has no end"),
        (in_turn(reply(TWO_LINES, length=None), reply(CSV, length=None)), "two lengths"),
        (in_turn(reply(CSV[:-2]), reply(CSV)), "two lengths"),
        (reply(TWO_LINES, 206), "206 Partial Content"),
        (reply(b"", 304), "304 Not Modified"),
        (reply(SECRET.encode(), 401), "Check the key"),
        (lambda handler: None, "cut short"),
        (reply(b"", length=1 << 40), "limit of 1 MiB"),
        (dribble(b"HTTP/1.0 200 OK\r\n\r\n", CSV * 5000, 0), "limit of 1 MiB"),
        (reply(gzip.compress(bytes(8 << 20)), Content_Encoding="gzip"), "limit of 1 MiB"),
        (reply(b"", 302, Location=f"/{SECRET}"), "more than 5 times"),
    ],
)
def test_what_is_not_a_whole_file_is_refused_and_no_secret_is_repeated(publisher, caplog, answer, words):
    caplog.set_level(logging.INFO)
    publisher.pages[f"/{SECRET}"] = answer
    url = publisher.url.replace("//", f"//me:{SECRET}@") + f"/{SECRET}?key={SECRET}"
    with pytest.raises(InputError, match=words) as refused:
        fetched(url, settle_s=0.01)
    assert SECRET not in "".join(traceback.format_exception(refused.value)) + caplog.text


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_server_that_keeps_sending_a_little_runs_out_of_time(publisher, start):
    publisher.pages["/"] = dribble(start, b"a", 0.05)
    with pytest.raises(InputError, match=r"too slow: the limit is 0\.5 seconds"):
        fetched(publisher.url, timeout_s=0.5)


def test_secrets_follow_a_redirect_only_to_their_own_server(publisher):
    with publishing() as other:
        other.pages["/"] = reply(CSV)
        publisher.pages |= {"/a": reply(b"", 302, Location="/b"), "/b": reply(b"", 307, Location=other.url)}
        url = publisher.url.replace("//", "//me:p%40ss@") + "/a"
        assert fetched(url, headers={"X-Key": SECRET}) == CSV
        sent = [(headers["X-Key"], headers["Authorization"]) for _, headers in publisher.asked + other.asked]
        assert sent == [(SECRET, "Basic bWU6cEBzcw==")] * 2 + [(None, None)]

        publisher.pages["/a"] = reply(b"", 302, Location=other.url.replace("127.0.0.1", "localhost"))
        with pytest.raises(InputError, match="without HTTPS"):
            fetched(url)
        assert len(other.asked) == 1


def test_https_needs_a_trusted_certificate_and_never_falls_back_to_http(publisher, pem, monkeypatch):
    with publishing(pem) as secure:
        secure.pages |= {"/": reply(CSV), "/down": reply(b"", 302, Location=publisher.url)}
        with pytest.raises(InputError, match="certificate is not trusted"):
            fetched(secure.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert fetched(secure.url) == CSV
        with pytest.raises(InputError, match="without HTTPS"):
            fetched(secure.url + "/down")
    assert publisher.asked == []


def page(ids, following=None):
    links = [{"relation": "next", "url": following}] * bool(following)
    entries = [{"resource": {"resourceType": "Encounter", "id": id_}} for id_ in ids]
    bundle = {"resourceType": "Bundle", "type": "searchset", "link": links, "entry": entries}
    return reply(json.dumps(bundle, indent=2).encode(), ETag='"1"')


def test_a_fhir_search_gives_all_its_pages(publisher):
    publisher.pages |= {"/1": page("ab", publisher.url + "/2?x=1"), "/2": page("", "3"), "/3": page("c")}
    found = download(WebAddress(publisher.url + "/1", 30, 1 << 20, {"X-Key": SECRET}), into := io.BytesIO())
    assert [json.loads(line)["id"] for line in into.getvalue().splitlines()] == ["a", "b", "c"]
    assert [headers["X-Key"] for _, headers in publisher.asked] == [SECRET] * 3
    assert found.conditions == {}


def test_a_fhir_search_with_a_page_amiss_gives_nothing(publisher):
    with publishing() as other:
        for second, words in [
            (page("b", other.url + "/3"), "on another server"),
            (page("b", "/1"), "go round"),
            (reply(b"", 500), "500"),
            (reply(b'{"resourceType": "OperationOutcome"}'), "Page 2 is not"),
            (page("b" * 100), "past the limit"),
        ]:
            publisher.pages |= {"/1": page("a", "/2"), "/2": second}
            with pytest.raises(InputError, match=words):
                fetched(publisher.url + "/1", max_bytes=2000)
        assert other.asked == []
