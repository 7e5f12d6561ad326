import polars as pl

from benchmarks.bed_logs import department_log


def test_beds_from_a_log_and_then_from_its_saved_model(cli, tmp_path):
    log, model, first, second = (tmp_path / name for name in ("visits.csv", "m", "first.csv", "second.csv"))
    department_log(20, 0, a_day=50).rename({"decided_at": "DTA x"}).write_csv(log)
    asked = ["--now", "2025-01-24T06:00", "--hours", "4,8"]
    trained = ["--feature", "age", "--column", "decided_at=DTA x", "--save-model", model, "--evaluate"]
    said = cli("beds", log, *asked, *trained, "-o", first).stdout
    assert "Fri 14:00" in said and "Six-week mean" in said and said.count('not used: "complaint"') == 1
    cli("beds", log, *asked, "--model", model, "-o", second)
    assert first.read_text() == second.read_text()
    assert pl.read_csv(first)["hours"].to_list() == [4, 8]
    said = cli("beds", log, "--model", model, *asked[:2], "--by", "12:00", "--free-beds", "0").stdout
    assert "Fri 12:00" in said and "Over 0 beds" in said
    assert "silent for too long" in cli("beds", log, "--model", model, "--now", "2025-02-24T06:00").stdout
