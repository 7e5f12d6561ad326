import numpy as np
import pytest

from carecast.tabular.datum import from_wgs84, to_wgs84


def test_published_reference_points():
    # The examples in the README of the coordtransform package.
    np.testing.assert_allclose(
        from_wgs84(39.915, 116.404, "gcj02"), (39.91640428150164, 116.41024449916938), atol=1e-9, rtol=0
    )
    as_bd09 = from_wgs84(*to_wgs84(39.915, 116.404, "gcj02"), "bd09")
    np.testing.assert_allclose(as_bd09, (39.92133699351021, 116.41036949371029), atol=1e-8, rtol=0)


@pytest.mark.parametrize("datum", ["wgs84", "gcj02", "bd09"])
def test_there_and_back_within_a_centimetre(datum):
    lat, lon = np.random.default_rng(0).uniform((18, 75), (53, 134), (2000, 2)).T
    np.testing.assert_allclose(to_wgs84(*from_wgs84(lat, lon, datum), datum), (lat, lon), atol=9e-8, rtol=0)


def test_places_outside_china_are_not_shifted():
    assert from_wgs84(45.5, -73.5, "gcj02") == (45.5, -73.5)
