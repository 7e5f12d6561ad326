"""The measures in plain pandas, sharing no code with carecast."""

import pandas as pd
import pytest


def by_pandas(log, by, split=None):
    """`log` has zone-aware or plain times. A measure whose columns it lacks is left out."""
    log = log.copy()
    minutes = pd.Timedelta(minutes=1)
    log["period"] = log.arrived_at.dt.tz_localize(None).dt.to_period(by[0].upper()).dt.start_time.dt.date
    groups = log.groupby(["hospital_id", "period", *[split] * bool(split)])

    def each(values):
        return values.groupby([log[key] for key in groups.keys])

    found = {"visits": groups.size()}
    if (end := log.get("ended_at", log.get("left_at"))) is not None:
        stay = (end - log.arrived_at) / minutes
        found["within_4h"] = each(stay <= 240).sum() / each(stay).count()
        found["over_12h"] = each(stay > 720).sum() / each(stay).count()
    if "started_at" in log:
        wait = (log.started_at - log.arrived_at) / minutes
        found["wait_median_min"] = each(wait.where(wait >= 0)).median()
        found["wait_p90_min"] = each(wait.where(wait >= 0)).quantile(0.9)
    if "outcome" in log:
        found["admitted"] = each(log.outcome == "admitted").mean()
    if "decided_at" in log:
        boarding = (log.left_at - log.decided_at) / minutes
        found["admitted"] = each(log.decided_at.notna()).mean()
        found["left_unseen"] = each(log.outcome == "left").mean()
        found["boarding_median_min"] = each(boarding).median()
        found["boarding_over_12h"] = each(boarding > 720).sum()
    return pd.DataFrame(found).reset_index()


def assert_agrees(table, expected):
    """Every figure is as expected, and every other measure is missing."""
    keys = list(expected.columns[: expected.columns.get_loc("visits")])
    table = table.sort(keys)
    assert table.select(keys).rows() == list(expected[keys].itertuples(index=False, name=None))
    for name in table.columns[len(keys) : table.columns.index("partial")]:
        if name in expected:
            values = table[name].to_numpy().astype(float)
            assert values == pytest.approx(expected[name].to_numpy(float), nan_ok=True), name
        else:
            assert not table[name].count(), name
