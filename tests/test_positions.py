import pytest

from carecast.positions import typed_position


@pytest.mark.parametrize(
    "text",
    [
        "45.51,-73.56",
        "(45.51 −73.56)",
        "45.51，-73.56",
        "45.51° N, 73.56° W",
        "45.51n 73.56w",
        "N 45.51 W 73.56",
        "73.56°W 45.51°N",
        "45,51° N 73,56° O",
        "45,51, -73,56",
        "45,51 -73,56",
        "45°30'36\"N 73°33'36\"W",
        "45° 30′ 36″ N, 73° 33′ 36″ W",
        "45°30.6'N 73°33.6'W",
        "北纬45.51° 西经73.56°",
        "geo:45.51,-73.56?z=3",
        "https://maps.example/maps/@45.51,-73.56,15z",
    ],
)
def test_ways_of_writing_a_position(text):
    assert typed_position(text) == pytest.approx((45.51, -73.56))


@pytest.mark.parametrize(
    "text",
    ["", "45.51", "4551", "45.5.3", "45 N 73 S", "-45 N 73 W", "45°75'N 73°W", "12 High St", "nan,nan"],
)
def test_what_is_not_clearly_a_position(text):
    assert typed_position(text) is None
