import os
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from carecast.errors import InputError
from carecast.service.inbox import Inbox
from carecast.workspace.raw_files import InboxSettings, expire_done

NOW = datetime(2025, 3, 3, tzinfo=UTC)


def opened(root, **settings):
    return Inbox(root, InboxSettings(**settings), Path("carecast.toml"))


def put(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def feed(inbox, folder):
    return next(feed for feed in inbox.feeds if str(feed.folder) == folder)


def ready(inbox, folder, after_s=60):
    batches = inbox.batches(feed(inbox, folder), time.time() + after_s)
    return [[file.path.name for file in batch] for batch in batches]


def test_only_quiet_files_with_lasting_names_are_ready_and_the_oldest_is_first(tmp_path):
    inbox = opened(tmp_path)
    ignored = (
        ".a.csv.Xq3f ~$a.xlsx .~lock.a.csv# a.csv.part a.TMP _SUCCESS a.csv.md5 _temporary/0/a.csv README.txt"
    )
    put(tmp_path / "visits", "a.csv", "2025/part-0000", "a.csv.reason.txt", *ignored.split())
    os.mkfifo(tmp_path / "visits/pipe")
    os.utime(tmp_path / "visits/2025/part-0000", (0, 0))
    assert ready(inbox, "visits", after_s=0) == []
    assert ready(inbox, "visits") == ready(inbox, "visits", after_s=-3600) == [["part-0000"], ["a.csv"]]


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_shards_wait_for_one_that_is_still_open_but_not_for_ever(tmp_path):
    inbox = opened(tmp_path)
    put(tmp_path / "pings", "hour=1/a.csv", "hour=1/b.csv")
    with (tmp_path / "pings/hour=1/c.csv").open("w"):
        assert ready(inbox, "pings") == []
        assert ready(inbox, "pings", after_s=21 * 60) == [["a.csv", "b.csv"]]
    assert ready(inbox, "pings") == [["a.csv", "b.csv", "c.csv"]]


def test_a_file_belongs_to_the_deepest_folder_with_options(tmp_path):
    inbox = opened(tmp_path, folders={"series/present/north": {"hospital": "n"}, "series": {"decimal": ","}})
    put(tmp_path / "series", "present/north/a.csv", "present/south/b.csv")
    assert (ready(inbox, "series/present/north"), ready(inbox, "series/present")) == (
        [["a.csv"]],
        [["b.csv"]],
    )
    assert ready(inbox, "series") == []
    assert feed(inbox, "series/present/north").metric == "present"
    assert feed(inbox, "series/present").options.reading.decimal == ","


@pytest.mark.parametrize("folders", [{"done": {}}, {"pings/../..": {}}, {"pings": {"datun": "gcj02"}}])
def test_a_mistake_in_a_folders_options_is_named(tmp_path, folders):
    with pytest.raises(InputError, match=r"inbox\.folders"):
        opened(tmp_path, folders=folders)


def test_nothing_is_overwritten_and_a_file_that_changed_while_it_was_read_stays(tmp_path):
    inbox = opened(tmp_path, quiet_s=0)
    for second in range(3):
        put(tmp_path, "visits/a.csv")
        (batch,) = inbox.batches(feed(inbox, "visits"), time.time())
        if second == 2:
            (tmp_path / "visits/a.csv").write_text("a newer export")
        inbox.put_away(batch, NOW + timedelta(seconds=second), "stored")
    assert len(list(tmp_path.glob("done/*/*/visits/a.csv"))) == 2
    assert (tmp_path / "visits/a.csv").read_text() == "a newer export"


@pytest.mark.parametrize(
    ("days", "gone"), [(None, {"week"}), (2, {"week", "nearly", "earlier"}), (30, set())]
)
def test_files_that_were_stored_whole_go_after_a_week_and_an_earlier_releases_only_when_asked(
    tmp_path, days, gone
):
    files = [
        "done/2025-02-23/235959.000000-stored/visits/week",
        "done/2025-02-24/000001.000000-stored/visits/nearly",
        "done/2025-02-20/100000.000000/visits/earlier",
        "done/2025-02-20/100001.000000-rows-left-out/visits/mendable",
        "done/mine/100000.000000-stored/own",
        "set-aside/2025-02-20/100000.000000/visits/bad",
    ]
    put(tmp_path, *files)
    expire_done(tmp_path, InboxSettings(keep_done_days=days), NOW)
    assert {Path(name).name for name in files if not (tmp_path / name).exists()} == gone
