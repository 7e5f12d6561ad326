from datetime import date

import numpy as np
import pytest

from benchmarks.travel import build, hospitals_at
from carecast.simulate.streets import write_streets
from carecast.simulate.town import made_up_hospitals
from carecast.travel import MODES
from tests.travel_samples import NOON

DAYS = (date(2025, 6, 1), date(2025, 6, 30))


@pytest.mark.parametrize("seed", range(3))
def test_every_hospital_has_a_route_from_all_over_town(tmp_path, seed):
    rng = np.random.default_rng(seed)
    hospitals = made_up_hospitals(rng)
    travel = build(tmp_path / "city", hospitals, *write_streets(tmp_path, hospitals, *DAYS, rng))
    starts = [rng.uniform(axis.min(), axis.max(), 25) for axis in (hospitals.lat, hospitals.lon)]
    for mode in MODES:
        bases = np.array([travel.times(lat, lon, mode, NOON).basis for lat, lon in zip(*starts, strict=True)])
        assert set(bases.ravel()) <= {"roads", "transit"}
        assert ((bases == "transit").mean() > 0.5) == (mode == "transit")


@pytest.mark.parametrize("points", [[(14.6, 121.0)], [(45.5, -73.6), (58.1, -68.4), (48.2, -79.0)]])
def test_one_hospital_or_a_province_gives_the_same_files_each_time(tmp_path, points):
    hospitals = hospitals_at(points)
    first, again = (
        write_streets(tmp_path / name, hospitals, *DAYS, np.random.default_rng(1)) for name in "ab"
    )
    assert [file.read_bytes() for file in first] == [file.read_bytes() for file in again]
    assert build(tmp_path / "city", hospitals, *first).times(*points[0], "car", NOON).basis[0] == "roads"
