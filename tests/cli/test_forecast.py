import subprocess
import sys

import polars as pl
import pytest

from tests.forecasting.made_up import counts, rates, table

NAME = "<script>$x^$"


@pytest.fixture
def series(tmp_path):
    path = tmp_path / "series.csv"
    pl.concat([table(counts(rates(21)), name=NAME), table(counts(rates(21, level=5)), name="b")]).write_csv(
        path
    )
    return path


def test_forecast_writes_its_table_totals_and_plot(cli, series, tmp_path):
    out, totals, plot = (tmp_path / name for name in ("out.csv", "totals.csv", "plot.png"))
    said = cli("forecast", series, "--threshold", 30, "-o", out, "--totals", totals, "--plot", plot).stdout
    assert "24 hourly steps of 2 series, by auto" in said
    written = pl.read_csv(out)
    assert written.columns == ["hospital_id", "time", "mean", "q10", "q50", "q90", "chance_above", "model"]
    assert pl.read_csv(totals)["mean"].sum() == pytest.approx(written["mean"].sum(), abs=0.01)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_the_report_opens_with_a_verdict_and_keeps_names_as_text(cli, series, tmp_path):
    report, out = tmp_path / "report.html", tmp_path / "scores.csv"
    cli(
        "backtest",
        series,
        "--model",
        "auto",
        "--model",
        "affinity",
        "--days",
        3,
        "--origins",
        4,
        "--report",
        report,
        "-o",
        out,
    )
    page = report.read_text("utf-8")
    assert page.index("Expect the auto forecast to miss by") < page.index("<table>")
    assert page.count("<svg") == 3 and "<script" not in page and "&lt;script&gt;" in page
    assert pl.read_csv(out)["model"].to_list() == ["auto", "affinity"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--plot", "plot.bmp"], ".png"),
        (["--step", "1d"], "--metric arrivals"),
        (["--days", 3], "--model affinity"),
        (["--quantiles", "low"], "numbers"),
        (["--start", "2030-01-01"], "days before the start"),
        (["--networks", "saved.model"], "dual-lstm"),
    ],
)
def test_mistakes_get_a_message(cli, series, arguments, message):
    assert message in cli("forecast", series, *arguments, fails=True).stderr


def test_a_plain_forecast_loads_nothing_heavy(series):
    heavy = {"numba", "scipy", "matplotlib", "holidays", "jax", "sklearn", "pandas", "sqlalchemy"}
    script = f"import sys, carecast; carecast.forecast({str(series)!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not heavy & set(loaded.split())


def test_the_plot_of_a_series_with_no_id_is_titled_by_its_column(cli, tmp_path):
    rows = [f"2025-01-{day:02} {hour:02}:00,{day + hour}" for day in (1, 2, 3) for hour in range(24)]
    (tmp_path / "s.csv").write_text("\n".join(["time,attendances", *rows]))
    cli("forecast", tmp_path / "s.csv", "--plot", tmp_path / "plot.svg")
    assert "attendances (hourly" in (tmp_path / "plot.svg").read_text()


def test_a_longer_step_sums_arrivals(cli, series, tmp_path):
    out, daily = tmp_path / "out.csv", ("--step", "1d", "--metric", "arrivals", "--horizon", 1)
    assert "the step's total" in cli("forecast", series, *daily, "-o", out).stdout
    assert pl.read_csv(out)["mean"].to_list() == pytest.approx([480, 120], rel=0.15)
    cli("backtest", series, *daily, "--details", out)
    assert pl.read_csv(out).filter(hospital_id=NAME)["actual"].min() > 300
