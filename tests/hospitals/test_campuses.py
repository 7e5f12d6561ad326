import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from carecast.errors import InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.hospitals.campuses import MARGIN_M
from carecast.hospitals.outlines import metres_per_degree


def registry(shapes):
    points = shapely.point_on_surface(shapes)
    return Hospitals(
        Hospital(id=str(n), name=f"H{n}", lat=point.y, lon=point.x, outline=shape.wkb)
        for n, (shape, point) in enumerate(zip(shapes, points, strict=True))
    )


def star(rng, lon, lat, size):
    """A ragged outline, often with a hole or a second part."""
    angle = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(4, 30)))
    radius = size * rng.uniform(0.3, 1, len(angle))
    shape = shapely.Polygon(np.column_stack([lon + radius * np.cos(angle), lat + radius * np.sin(angle)]))
    shape = shape.buffer(0).union(shapely.box(lon - size / 4, lat - size / 4, lon + size / 4, lat + size / 4))
    if rng.random() < 0.5:
        shape = shape.difference(shapely.Point(lon, lat).buffer(size / 8, quad_segs=2))
    if rng.random() < 0.5:
        shape = shape.union(shapely.box(lon + 2 * size, lat, lon + 3 * size, lat + size / 2))
    return shape


def trial_points(rng, shapes, each):
    """Points round the campuses, on their vertices, and a rounding error to either side of their edges."""
    boxes = shapely.bounds(shapes)
    size = boxes[:, 2:] - boxes[:, :2]
    around = (boxes[:, :2] + size * rng.uniform(-0.3, 1.3, (each, len(shapes), 2))).reshape(-1, 2)
    corners = shapely.get_coordinates(shapes)
    on_edges = corners[:-1] + np.diff(corners, axis=0) * rng.random((len(corners) - 1, 1))
    level = np.column_stack([corners[:, 0] + rng.normal(0, 1e-5, len(corners)), corners[:, 1]])
    lon, lat = np.vstack([around, corners, on_edges, np.nextafter(on_edges, 0), level]).T
    return lat, lon


def shapely_locate(shapes, lat, lon):
    found = np.full(len(lat), -1)
    area = [round(shape.area * np.prod(metres_per_degree(shape.point_on_surface().y))) for shape in shapes]
    for campus in np.argsort(area, kind="stable")[::-1]:
        found[shapely.intersects_xy(shapes[campus], lon, lat)] = campus
    return found


@given(st.integers(0, 10**6), st.sampled_from([1e-5, 1e-3, 0.02, 1.0]), st.sampled_from([0, 3, 40]))
def test_locate_equals_shapely(seed, size, spread):
    rng = np.random.default_rng(seed)
    lon, lat = rng.uniform(-120, 120), rng.uniform(-65, 65)
    shapes = [
        star(
            rng,
            lon + rng.uniform(-1, 1) * (spread + size),
            lat + rng.uniform(-1, 1) * (spread / 4 + size),
            size,
        )
        for _ in range(rng.integers(1, 7))
    ]
    lat, lon = trial_points(rng, shapes, 500)
    assert (registry(shapes).locate(lat, lon) == shapely_locate(shapes, lat, lon)).all()


def test_locate_equals_shapely_over_manila(data):
    features = json.loads((data / "manila" / "hospitals.geojson").read_bytes())["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    shapely.prepare(shapes)
    lat, lon = trial_points(np.random.default_rng(0), shapes, 10_000)
    found = registry(shapes).locate(lat, lon)
    assert set(found) == set(range(-1, len(shapes)))
    assert (found == shapely_locate(shapes, lat, lon)).all()


def test_an_outline_beats_a_circle_then_the_smaller_then_the_earlier():
    wide, narrow = shapely.box(0, 0, 0.01, 0.01), shapely.box(0, 0, 0.002, 0.002)
    point = Hospital(id="point", name="Point", lat=0.005, lon=0.01)
    hospitals = Hospitals([point, *registry([wide, narrow, narrow])])
    assert hospitals.locate([0.001, 0.005, 0.005, 0.005], [0.001, 0.0099, 0.0108, 0.011]).tolist() == [
        2,
        1,
        0,
        -1,
    ]
    assert hospitals.campuses.own_area_m2[3] == 0


def test_what_is_no_position_is_outside():
    hospitals = registry([shapely.box(0, 0, 0.01, 0.01)])
    assert (
        hospitals.locate([np.nan, np.inf, 1e300, 0.005], [0.005, 0.005, -1e300, np.nan]).tolist() == [-1] * 4
    )
    assert hospitals.locate([], []).shape == (0,)
    assert hospitals.locate(0.005, 0.005) == 0
    with pytest.raises(InputError, match="same"):
        hospitals.locate([1, 2], [1])


def in_metres(shape, lat, lon):
    north, east = metres_per_degree(lat)
    return shapely.transform(shape, lambda xy: (xy - [lon, lat]) * [east, north])


def gaussian_mass(shape, sigma):
    """Green's theorem with the normal distribution function, which shares nothing with the kernel's method."""
    total = 0.0
    for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape))):
        corners = shapely.get_coordinates(ring) / sigma
        for (x0, y0), (x1, y1) in zip(corners, corners[1:], strict=False):  # noqa: RUF007
            low, high = np.clip([y0, y1], -9, 9)
            if low != high:
                slope = (x1 - x0) / (y1 - y0)
                strip = lambda y: special.ndtr(x0 + slope * (y - y0)) * np.exp(-y * y / 2)  # noqa: B023, E731
                steps = np.clip([y0 + (x - x0) / (slope or 1) for x in (-6, 0, 6)], *sorted([low, high]))
                total += integrate.quad(strip, low, high, points=steps, epsabs=1e-9)[0]
    return total / np.sqrt(2 * np.pi)


@given(st.integers(0, 10**6))
def test_confidence_equals_an_independent_integral(seed):
    rng = np.random.default_rng(seed)
    shape = star(rng, rng.uniform(-170, 170), rng.uniform(-60, 60), 1e-3)
    lat, lon = trial_points(rng, [shape], 40)
    picked = rng.choice(len(lat), 20)
    lat, lon, sigma_m = lat[picked], lon[picked], np.exp(rng.uniform(0, 6, 20))
    contacts = registry([shape]).campuses.contacts(lat, lon, sigma_m)
    local = [in_metres(shape, y, x) for y, x in zip(lat, lon, strict=True)]
    assert (
        contacts.ping.tolist()
        == np.flatnonzero(shapely.distance(local, shapely.Point(0, 0)) <= MARGIN_M).tolist()
    )
    expected = [gaussian_mass(local[ping], sigma_m[ping]) for ping in contacts.ping]
    assert contacts.confidence == pytest.approx(expected, abs=3e-6)


def test_confidence_on_an_edge_and_a_vertex_and_without_accuracy():
    campuses = registry([shapely.box(0, 0, 0.01, 0.01)]).campuses
    lat, lon = [0, 0, 0.01, 0.005, 0.005, 1e-6, -1e-6], [0.005, 0, 0.01, 0, 0.01, 0.005, 0.005]
    contacts = campuses.contacts(lat, lon, [10] * 5 + [np.nan] * 2)
    assert contacts.confidence == pytest.approx([0.5, 0.25, 0.25, 0.5, 0.5, 1, 0], abs=1e-6)


def test_the_prefilter_passes_every_point_within_the_margin():
    rng = np.random.default_rng(3)
    shapes = [star(rng, 10 + 7 * n, 70 - 30 * n, 5e-4) for n in range(4)]
    lat, lon = (values + rng.normal(0, 1e-3, len(values)) for values in trial_points(rng, shapes, 300))
    distance_m = np.array(
        [
            min(in_metres(shape, y, x).distance(shapely.Point(0, 0)) for shape in shapes)
            for y, x in zip(lat, lon, strict=True)
        ]
    )
    passed = registry(shapes).campuses.near(lat, lon)
    assert passed[distance_m <= MARGIN_M].all()
    assert not passed.all()
