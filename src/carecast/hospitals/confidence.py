"""The share of a ping's Gaussian error that lies on a campus.

Put the ping at the origin and measure in standard deviations. The campus is a signed sum of triangles, one for
each edge, and the triangle of an edge at distance h holds

    1/2π ∫ h (1 - exp(-r²/2)) / r² dt,    r² = h² + t²,

along the edge. The integrand is smooth even when the ping is on the edge or a vertex. Beyond `_REACH` the
exponential is nil and the integral is the angle that the edge subtends. Those angles cancel from one edge to
the next, which leaves whole turns, and an arctangent where the border enters or leaves the reach.
"""

import math

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Floats
from carecast.compiling import kernel
from carecast.hospitals.outlines import Edges

_REACH = 5.3  # Leaves out less than a millionth.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_EXACT_M = 1e-6
_DEGREE = 15

# (1 - exp(-r²/2)) / r² within the reach, to 1e-8, as a polynomial in r²: unlike exp, it runs on vectors.
_POLYNOMIAL = np.array(
    np.polynomial.Chebyshev.interpolate(
        lambda square: -np.expm1(-square / 2) / square, _DEGREE, [0, _REACH**2]
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)


@kernel(fastmath=True)
def _integral(h: float, start: float, end: float) -> float:
    """By Gauss-Legendre quadrature."""
    middle, half, total = (start + end) / 2, (end - start) / 2, 0.0
    for node in range(len(_NODES)):
        square, value = h * h + (middle + half * _NODES[node]) ** 2, 0.0
        for power in range(_DEGREE + 1):
            value = value * square + _POLYNOMIAL[power]
        total += _WEIGHTS[node] * value
    return total * half * h


@kernel(inline="always")
def _turns(x0: float, y0: float, x1: float, y1: float) -> int:
    """What a segment's angle has beyond the difference of its ends' arctangents, in whole turns."""
    if (y0 >= 0) == (y1 >= 0):
        return 0
    anticlockwise = x0 * y1 > x1 * y0
    return int(y0 >= 0 and anticlockwise) - int(y0 < 0 and not anticlockwise)


@kernel(error_model="numpy")
def _share(ends: Floats, lat: float, lon: float, per_lat: float, per_lon: float, margin: float) -> float:
    """The share, or -1 if the ping is outside by more than `margin`. Lengths are in standard deviations."""
    turns, angle, within_margin = 0, 0.0, False
    widest = max(margin, _REACH)
    for edge in range(len(ends)):
        x0, y0 = (ends[edge, 0] - lon) * per_lon, (ends[edge, 1] - lat) * per_lat
        x1, y1 = (ends[edge, 2] - lon) * per_lon, (ends[edge, 3] - lat) * per_lat
        if max(min(x0, x1), -max(x0, x1), min(y0, y1), -max(y0, y1)) > (_REACH if within_margin else widest):
            turns += _turns(x0, y0, x1, y1)
            continue
        inverse = 1 / math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2)
        along_x, along_y = (x1 - x0) * inverse, (y1 - y0) * inverse
        h = x0 * along_y - y0 * along_x
        start, end = x0 * along_x + y0 * along_y, x1 * along_x + y1 * along_y
        nearest = h * h + max(start, -end, 0.0) ** 2
        within_margin |= nearest <= margin * margin
        # Judged by the vertex alone, so that the two edges that share it agree.
        starts_far, ends_far = x0 * x0 + y0 * y0 >= _REACH**2, x1 * x1 + y1 * y1 >= _REACH**2
        if starts_far and ends_far and nearest >= _REACH**2:
            turns += _turns(x0, y0, x1, y1)
            continue
        half_chord = math.sqrt(max(_REACH**2 - h * h, 0.0))
        if starts_far:
            start = max(start, -half_chord)
            x, y = h * along_y + start * along_x, start * along_y - h * along_x + 0.0  # No negative zero.
            turns += _turns(x0, y0, x, y)
            angle += math.atan2(y, x)
        if ends_far:
            end = min(end, half_chord)
            x, y = h * along_y + end * along_x, end * along_y - h * along_x + 0.0
            turns += _turns(x, y, x1, y1)
            angle -= math.atan2(y, x)
        angle += _integral(h, start, end)
    share = min(max(turns + angle / (2 * math.pi), 0.0), 1.0)
    return share if within_margin or share > 0.5 or (share > 0 and _winding(ends, lat, lon)) else -1.0


@kernel()
def _winding(ends: Floats, lat: float, lon: float) -> int:
    turns = 0
    for edge in range(len(ends)):
        turns += _turns(ends[edge, 0] - lon, ends[edge, 1] - lat, ends[edge, 2] - lon, ends[edge, 3] - lat)
    return turns


@kernel(error_model="numpy")
def shares(
    edges: Edges,
    campus: NDArray[np.int32],
    lat: Floats,
    lon: Floats,
    north_m: Floats,
    east_m: Floats,
    sigma_m: Floats,
    margin_m: float,
) -> NDArray[np.float32]:
    """For each pair of a campus and a ping, the share, or -1 if the ping is over `margin_m` outside.

    `north_m` and `east_m` are the lengths of a degree at the ping.
    """
    found = np.empty(len(campus), np.float32)
    for i in range(len(campus)):
        per_m = 1 / (sigma_m[i] if sigma_m[i] > _EXACT_M else _EXACT_M)
        ends = edges.ends[edges.start[campus[i]] : edges.start[campus[i] + 1]]
        found[i] = _share(ends, lat[i], lon[i], north_m[i] * per_m, east_m[i] * per_m, margin_m * per_m)
    return found
