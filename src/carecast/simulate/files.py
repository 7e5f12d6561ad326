"""Write a simulated city as the files that a user would bring."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from carecast.errors import InputError, Option
from carecast.hospitals import Hospitals
from carecast.reports.geojson import write_hospitals
from carecast.reports.tables import write_table
from carecast.simulate.city import Scenario, SimulatedCity, simulate_city
from carecast.simulate.messages import as_messages
from carecast.simulate.streets import write_streets
from carecast.simulate.town import made_up_hospitals

NOTICE_FILE = "SIMULATED.txt"
_FILES = {
    "hospitals.geojson": "the hospitals",
    "pings.parquet": "phone locations",
    "visits.csv": "the visit log",
    "visits.hl7": "the visit log as HL7 v2 messages, if they were asked for",
    "series.csv": "patients present at each hour",
    "truth.csv": "outpatients present at each hour: those whose phone is in the pings, and all (people)",
    "devices.csv": "who carries each phone",
    "roads.osm.pbf": "streets, if the hospitals are made up too",
    "gtfs.zip": "bus lines, likewise",
}
_MOST_HOSPITAL_DAYS = 5000


@dataclass
class Simulated:
    hospitals: Hospitals
    city: SimulatedCity
    roads: Path | None = None
    transit: Path | None = None


def write_city(
    folder: Path, end: datetime, scenario: Scenario, hospitals: Hospitals | None = None, *, hl7: bool = False
) -> Simulated:
    """With no `hospitals`, some are made up, and get streets and buses."""
    if not (folder / NOTICE_FILE).exists() and (
        taken := [name for name in _FILES if (folder / name).exists()]
    ):
        raise InputError(
            f"{taken[0]} is already there, and is not simulated. Choose another folder.", source=folder
        )
    rng = np.random.default_rng(scenario.seed)
    registry = hospitals or made_up_hospitals(rng)
    if len(registry) * scenario.days > _MOST_HOSPITAL_DAYS:
        raise InputError(
            f"A simulation is held in memory, and is limited to {_MOST_HOSPITAL_DAYS:,} hospital-days. "
            "Use fewer hospitals, or lower ",
            Option("days"),
            ".",
        )
    city = simulate_city(registry, end, scenario)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / NOTICE_FILE).write_text(_notice(str(end.tzinfo)), "utf-8")
    write_hospitals(registry, folder / "hospitals.geojson")
    write_table(city.pings, folder / "pings.parquet")
    write_table(city.visits, folder / "visits.csv")
    (folder / "visits.hl7").unlink(missing_ok=True)  # It would be another city's.
    if hl7:
        (folder / "visits.hl7").write_bytes(b"\n".join(message for _, message in as_messages(city.visits)))
    write_table(city.truth.select("hospital_id", "time", value=pl.col("people")), folder / "series.csv")
    write_table(city.truth, folder / "truth.csv")
    write_table(city.devices, folder / "devices.csv")
    if hospitals is not None:
        return Simulated(registry, city)
    first_day, last_day = end.date() - timedelta(days=scenario.days), end.date() + timedelta(days=365)
    return Simulated(
        registry, city, *write_streets(folder, registry, first_day, last_day, rng, str(end.tzinfo))
    )


def _notice(timezone: str) -> str:
    files = "".join(f"{name:19}{content}\n" for name, content in _FILES.items())
    return f"Everything here is simulated: no person, phone or visit is real. Times are in {timezone}.\n\n{files}"
