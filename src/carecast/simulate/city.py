"""A simulated city: the pings and visit log that a user would have, and the truth that they would not."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

import numpy as np
import polars as pl
import shapely
from msgspec import Meta

from carecast.hospitals import Hospitals
from carecast.settings import Section
from carecast.simulate import bystanders, patients, phones

_USUAL_DOCTORS = 6


class Scenario(Section, frozen=True, kw_only=True):
    table = "simulation"

    days: Annotated[int, Meta(ge=1, le=3660)] = 21
    ping_gap_min: Annotated[float, Meta(ge=1, le=1440)] = 12.0
    """How often the median phone wakes and sends a burst of pings."""
    phone_share: Annotated[float, Meta(gt=0, le=1)] = 0.7
    """The share of people whose phone is in the feed."""
    bed_delay_h: Annotated[float, Meta(ge=0, le=48)] = 0.0
    """How much longer full wards keep an admitted patient in the department, on average."""
    consultation_min: Annotated[float, Meta(ge=5, le=120)] = 15.0
    """A doctor's mean time with a patient. As many come as keep the doctors busy."""
    seed: Annotated[int, Meta(ge=0)] = 0


@dataclass(frozen=True)
class SimulatedCity:
    pings: pl.DataFrame
    visits: pl.DataFrame
    truth: pl.DataFrame
    """At each hour mark, `people` is the outpatients present, and `outpatients` those whose phone is in the feed."""
    devices: pl.DataFrame
    """The `kind` of person behind each `uid`."""


def simulate_city(hospitals: Hospitals, end: datetime, scenario: Scenario) -> SimulatedCity:
    """The days up to `end`, which is zone-aware, as they would be known at that moment."""
    rng = np.random.default_rng(scenario.seed)
    first_day = (end - timedelta(seconds=1)).date() - timedelta(days=scenario.days - 1)
    # A day's run-up fills the hospitals before the records begin.
    run_up = datetime.combine(first_day - timedelta(days=1), datetime.min.time(), end.tzinfo)
    hours = pl.datetime_range(run_up, end, "1h", eager=True)
    midnights_s = hours.filter(hours.dt.date().is_first_distinct()).dt.epoch("s").to_numpy()
    start_s, end_s = int(midnights_s[1]), int(end.timestamp())
    marks = hours.filter(hours.dt.epoch("s") >= start_s)
    marks_s = marks.dt.epoch("s").to_numpy()

    pings, visits, truth = [], [], []
    for hospital, campus in zip(hospitals, hospitals.campuses.own_shapes, strict=True):
        if campus.is_empty:
            continue
        doctors = int(np.clip(hospital.doctors or _USUAL_DOCTORS * rng.lognormal(0, 0.4), 2, 40))
        log = patients.visits(hours, doctors, rng, scenario.bed_delay_h, scenario.consultation_min)
        log = log.with_columns(hospital_id=pl.lit(hospital.id))
        stays = log.select(person=pl.int_range(pl.len()), start_s="arrived_s", end_s="gone_s")
        inside = phones.spots(campus, -np.inf, 0, rng)
        crowds = {
            "outpatient": (stays, inside, 0.5),
            "staff": (bystanders.staff(midnights_s, 6 * doctors, rng), inside, 0.5),
            "inpatient": (bystanders.inpatients(midnights_s, 4 * doctors, rng), inside, 0.1),
            "neighbour": (
                bystanders.neighbours(midnights_s, 4 * doctors, rng),
                phones.spots(campus, 2, 40, rng),
                0,
            ),
            "passer-by": (
                bystanders.passers_by(midnights_s, 60 * doctors, rng),
                phones.spots(campus, -10, 15, rng),
                1,
            ),
        }
        for kind, (spells, places, roaming) in crowds.items():
            with_phones = _carrying_phones(spells, scenario.phone_share, rng)
            sent = phones.pings(with_phones, places, roaming=roaming, gap_min=scenario.ping_gap_min, rng=rng)
            pings.append(_with_devices(sent, kind, rng))
            if kind == "outpatient":
                present = {"outpatients": _present(with_phones, marks_s), "people": _present(spells, marks_s)}
                truth.append(pl.DataFrame({"hospital_id": hospital.id, "time": marks, **present}))
        visits.append(log)
    pings.append(_with_devices(_townspeople(hospitals, start_s, end_s, rng), "townsperson", rng))

    sent = pl.concat(pings).filter(pl.col("time_s").is_between(start_s, end_s)).sort("time_s", "uid", "lat")
    sent = sent.filter(pl.any_horizontal(pl.col("time_s", "uid").ne_missing(pl.col("time_s", "uid").shift())))
    zone = str(end.tzinfo)
    return SimulatedCity(
        pings=sent.select(
            "uid", pl.col("lat", "lon").round(6), _time("time_s", zone).alias("timestamp"), "accuracy"
        ),
        visits=_visit_log(pl.concat(visits), start_s, end_s, zone),
        truth=pl.concat(truth),
        devices=sent.select("uid", "kind").unique(maintain_order=True),
    )


def _carrying_phones(spells: pl.DataFrame, share: float, rng: np.random.Generator) -> pl.DataFrame:
    person = spells["person"].to_numpy()
    return spells.filter((rng.random(person.max(initial=0) + 1) < share)[person])


def _with_devices(sent: pl.DataFrame, kind: str, rng: np.random.Generator) -> pl.DataFrame:
    person = sent["person"].to_numpy()
    uids = pl.Series(
        [f"sim-{number:012x}" for number in rng.integers(0, 2**48, person.max(initial=0) + 1).tolist()]
    )
    return sent.with_columns(uid=uids.gather(person), kind=pl.lit(kind))


def _townspeople(hospitals: Hospitals, start_s: int, end_s: int, rng: np.random.Generator) -> pl.DataFrame:
    """Phones about town, which keep the feed alive at night."""
    town = shapely.multipoints(np.column_stack([hospitals.lon, hospitals.lat])).convex_hull.buffer(0.02)
    spells = pl.DataFrame({"person": np.arange(30), "start_s": start_s, "end_s": end_s}).cast(pl.Int64)
    return phones.pings(spells, phones.spots(town, -np.inf, 0, rng), roaming=0.3, gap_min=20, rng=rng)


def _present(spells: pl.DataFrame, marks_s: np.ndarray) -> np.ndarray:
    came, went = (np.sort(spells[name].to_numpy()) for name in ("start_s", "end_s"))
    return np.searchsorted(came, marks_s, "right") - np.searchsorted(went, marks_s, "right")


def _time(seconds: str, zone: str) -> pl.Expr:
    return pl.from_epoch(seconds, "s").dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def _visit_log(log: pl.DataFrame, start_s: int, end_s: int, zone: str) -> pl.DataFrame:
    def by_the_end(seconds: str) -> pl.Expr:
        return pl.when(pl.col(seconds) <= end_s).then(_time(seconds, zone))

    seen = pl.col("started_s").is_not_null()
    return (
        log.filter(pl.col("gone_s") > start_s, pl.col("arrived_s") <= end_s)
        .sort("arrived_s", "hospital_id", maintain_order=True)
        .select(
            visit_id=pl.format("sim-visit-{}", pl.int_range(pl.len())),
            hospital_id="hospital_id",
            priority=pl.when(pl.col("triaged_s") <= end_s).then("priority"),
            arrived_at=_time("arrived_s", zone),
            started_at=by_the_end("started_s"),
            ended_at=pl.when(seen).then(by_the_end("gone_s")),
            left_at=pl.when(~seen).then(by_the_end("gone_s")),
            triaged_at=by_the_end("triaged_s"),
            decided_at=by_the_end("decided_s"),
            outcome=pl.when(pl.coalesce("decided_s", "gone_s") <= end_s).then("outcome"),
        )
    )
