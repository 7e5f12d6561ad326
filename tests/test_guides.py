"""Run the manual's examples as they are written, and check what it says they print."""

import gzip
import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import polars as pl
import pytest

from carecast.readers.roster import read_roster
from carecast.tabular.options import ReadOptions
from carecast.workspace import Workspace
from tests.publisher import reply

DOCS = Path(__file__).parents[1] / "docs"
MEASURED = r"\d+\.\d+|\d+(?=%)"
MINISTRY_FILE = "/professionnels/statistiques/documents/urgences/Releve_horaire_urgences_7jours_nbpers.csv"


def eventually(found):
    for _ in range(600):
        if result := found():
            return result
        time.sleep(0.2)
    pytest.fail("it never happened")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(block):
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]


def assert_printed(line, printed):
    """Decimals and percentages may drift by 5%, so that a new release of a library fails nothing."""
    parts = re.split(MEASURED, " ".join(line.split()))
    found = re.search(f"({MEASURED})".join(map(re.escape, parts)), " ".join(printed.split()))
    assert found, f"{line}\nis not in\n{printed}"
    expected = [float(number) for number in re.findall(MEASURED, line)]
    assert [float(number) for number in found.groups()] == pytest.approx(expected, rel=0.05), found[0]


class Reader:
    """Someone who follows a guide. A server runs until the next one starts. `publisher` is its internet."""

    def __init__(self, cli, servers, publisher):
        self.cli, self.servers, self.publisher = cli, servers, publisher
        self.mllp, self.framed, self.outputs = None, None, []
        self.printed, self.names, self.answers, self.address = "", {}, [], None

    def follow(self, page):
        for language, block in blocks(page):
            if language == "sh":
                self.printed = "".join(self.run(words) for words in commands(block))
                self.outputs.append(self.printed)
            elif language == "text":
                for line in block.splitlines():
                    assert_printed(line, self.printed)
            elif language == "python":
                exec(block, self.names)
            elif language == "toml":
                (path,) = Path().glob("*/carecast.toml")
                with path.open("a", encoding="utf-8") as settings:
                    settings.write(re.sub(r"https?://[^/]+", self.publisher.url, block))
            elif language == "html":
                self.framed = self.get(re.search(r'src="https://[^/]+([^"]+)"', block)[1])

    def run(self, words):
        if words[0] == "curl":
            _, url, _, body = words
            url = url.replace("localhost:8000", self.address)
            self.answers.append(httpx2.post(url, content=body, trust_env=False).raise_for_status().json())
            return json.dumps(self.answers[-1])
        if words[0] == "sqlite3":
            *_, path, query = words
            with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
                return "\n".join("|".join(map(str, row)) for row in database.execute(query))
        assert words[0] == "carecast"
        words = [word.replace("localhost:2575", str(self.mllp)) for word in words]
        return self.serve(words) if words[1] in ("serve", "run") else self.cli(*words[1:]).stdout

    def serve(self, words):
        self.servers.close()
        main = [sys.executable, "-u", "-c", "from carecast.cli import main; main()"]
        words = ["0" if word == "2575" else word for word in words]
        said = self.servers.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        server = subprocess.Popen([*main, *words[1:], "--port", "0"], stdout=said, stderr=said)
        self.servers.enter_context(server)
        self.servers.callback(server.terminate)

        def addresses():
            assert server.poll() is None, Path(said.name).read_text()
            return re.findall(r"127\.0\.0\.1:\d+", Path(said.name).read_text())

        site, *others = eventually(addresses)
        self.address, self.mllp = f"http://{site}", others[0] if "--mllp-port" in words else None
        return self.get("/")

    def get(self, path):
        return httpx2.get(self.address + path, timeout=120, trust_env=False).raise_for_status().text


@pytest.fixture
def reader(cli, tmp_path, monkeypatch, publisher):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as servers:
        yield Reader(cli, servers, publisher)


def test_tomorrows_arrivals(reader, data):
    shutil.copy(data / "cardiff" / "arrivals.csv", ".")
    reader.follow("guides/arrivals.md")
    assert pl.read_csv("tomorrow.csv")["time"].str.starts_with("2019-03-01").sum() == 24
    assert Path("tomorrow.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("backtest.html").read_text("utf-8")
    assert 9 <= reader.names["busiest"]["time"].hour <= 13


def test_from_a_visit_extract(reader, data):
    Path("visits.csv").write_bytes(gzip.decompress((data / "rambam" / "visits.csv.gz").read_bytes()))
    _, ours, hospitals = (block for language, block in blocks("guides/visit-extract.md") if language == "csv")
    Path("ours.csv").write_text(ours)
    Path("hospitals.csv").write_text(hospitals)
    reader.follow("guides/visit-extract.md")
    assert "2,332" in Path("week.html").read_text("utf-8")
    shifts = read_roster("april.xlsx", ReadOptions()).frame
    assert shifts["start"].dt.date().unique().sort().dt.day().to_list() == list(range(1, 31))
    assert 5500 < 8 * shifts["doctors"].sum() < 7000
    assert Path("april.png").read_bytes().startswith(b"\x89PNG")
    busiest = pl.read_csv("visits.csv").filter(service="unit 1")
    assert f"unit 1|{busiest.height}|{busiest.filter(outcome='admitted').height}\n" in reader.printed
    assert 0.6 < reader.names["worst"]["within_4h"] < 0.761


def test_the_papers_comparisons(reader, data):
    for name in (
        "cardiff/arrivals.csv",
        "quebec/hourly.parquet",
        "mgh/f2.csv",
        "regression/breast-cancer-wisconsin.data",
    ):
        Path(Path(name).name).symlink_to(data / name)
    reader.follow("guides/papers.md")
    lstm, affinity, svr, forest = reader.outputs

    def errors(printed, row):
        """The first decimal in each row that starts so."""
        return [float(each) for each in re.findall(rf"^{row} .*?(\d+\.\d+)", printed, re.MULTILINE)]

    assert errors(lstm, "auto")[0] < min(errors(lstm, "dual-lstm") + errors(lstm, "weekly-mean"))
    assert errors(affinity, "auto")[0] < errors(affinity, "affinity")[0] < errors(affinity, "neural")[0]
    (boosted,), (single,) = errors(svr, "at arrival +paper"), errors(svr, "at arrival +single-svr")
    assert boosted == pytest.approx(single, rel=0.03)
    rivals = zip(errors(forest, "small"), errors(forest, "plain"), strict=True)
    assert [small < min(plain, *errors(forest, "parent")) for small, plain in rivals] == [True] * 10


def test_a_wait_report_and_live_predictions(reader, data):
    shutil.copy(data / "mgh" / "f1.csv", ".")
    reader.follow("guides/waits.md")
    assert "less than the rolling mean" in Path("waits.html").read_text("utf-8")
    assert pl.read_csv("appointments.csv")["start_at"].min() >= "2020-10-13T14:00"
    wait = reader.names["wait"]
    assert 0 <= wait.wait_min_q10 < wait.wait_min < wait.wait_min_q90 < 120


def test_a_public_site(reader, data):
    for path in (data / "quebec").iterdir():
        Path(path.name).symlink_to(path)
    published = Path("feed/2025-04-30T23.csv").read_bytes().replace(b"2025-04-30T23", b"2025-05-01T00")
    reader.publisher.pages[MINISTRY_FILE] = reply(published)
    reader.follow("guides/public-site.md")
    (answer,) = reader.answers
    assert [entry["as_of"][:16] for entry in answer["hospitals"]] == ["2025-04-30T23:45"] * 3
    assert all(entry["crowding"] > 0 and entry["wait_min"] is None for entry in answer["hospitals"])
    live = reader.get("/hospitals/12475976")
    assert all(words in live for words in ("Urgences Québec", "CC BY 4.0", "no recent data"))
    assert "911" in reader.framed and 'lang="fr"' in reader.framed
    (polled,) = eventually(lambda: Workspace("quebec").ingests().filter(sources="ministry").to_dicts())
    assert polled["added"] > 100


def test_a_wards_board_from_an_adt_feed(reader, cli):
    reader.follow("guides/hl7.md")
    assert "PV1-7" in cli("check", "sample/visits.hl7").stdout
    city, sent = Workspace("city"), pl.read_csv("live/visits.csv", try_parse_dates=True)
    eventually(lambda: (listener := city.status().listener) and listener.stored and not listener.connections)
    city.fold_messages()
    for column in ("arrived_at", "started_at"):
        stored, true = (
            table[column].dt.epoch("s").sort().to_list() for table in (city.export("visits"), sent)
        )
        assert stored == true
    assert city.recommend(47.008, 2.612)["wait_min"].is_not_null().sum() >= 3
    assert "simulated" in reader.get("/hospitals")

    (key,) = (
        word
        for word in "".join(reader.outputs).split()
        if (found := city.keys.find(word)) and found.hospitals
    )
    with httpx2.Client(
        base_url=reader.address, headers={"Authorization": f"Bearer {key}"}, timeout=120, trust_env=False
    ) as ward:
        assert "Waiting" in ward.get("/ops/board/sim-1").raise_for_status().text
        assert ward.get("/ops/board/sim-2").status_code == 403
        assert ward.post("/api/v1/visits", content=b"").status_code == 403


def test_the_examples_on_the_simulated_city(reader, cli):
    cli("simulate", "city", "--days", 9, "--phone-share", 0.1)
    for page in ("counting.md", "workspace.md"):
        for words in commands(blocks(page)[0][1]):
            if words[1] != "simulate":
                reader.run(words)
    reader.follow("reference/python.md")
    assert reader.names["forecast"].height == 8 * 24
    best, route = reader.names["best"], reader.names["route"]
    assert route.travel_min == pytest.approx(best["travel_min"][0], abs=0.1)
