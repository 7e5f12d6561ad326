import pytest


@pytest.mark.parametrize(
    "command",
    [
        "forecast in.csv -o",
        "forecast in.csv --totals",
        "backtest in.csv -o",
        "backtest in.csv --details",
        "backtest other.csv --special-days in.csv -o",
        "check in.csv -o",
        "count in.csv --hospitals other.csv --timezone UTC -o",
        "count other.csv --hospitals in.csv --timezone UTC -o",
        "waits train in.csv -o",
        "waits predict waits.model in.csv -o",
        "waits evaluate in.csv -o",
        "forest train in.csv --target value -o",
        "forest predict forest.model in.csv -o",
    ],
)
def test_no_command_writes_over_its_input(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    given = tmp_path / "in.csv"
    given.write_text(text := "time,value\n2025-01-01T00:00,1\n")
    assert "would replace the input" in cli(*command.split(), given, fails=True).stderr
    assert given.read_text() == text


@pytest.mark.parametrize(
    "command",
    ["forecast --totals", "backtest --details", "performance --waits", "staff --hours"],
)
def test_two_tables_are_not_written_to_one_file(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    refused = cli(*command.split(), tmp_path / "out.csv", "-o", "out.csv", "in.csv", fails=True)
    assert "a file of its own" in refused.stderr
