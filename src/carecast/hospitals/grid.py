"""The exact grid: which campus holds a point, at a nanosecond or two for most points.

A point meets three tests, each rarer than the last: a bitmap of 64 m tiles, its 2 m cell in the tile, and,
only in a cell that a border crosses, the campus's edges. Only tiles near a campus are stored. The bitmap wraps
round like a torus, so that its size follows the campuses and not the country that they span.
"""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from carecast.arrays import Flags, Floats, Ints
from carecast.compiling import kernel
from carecast.hospitals.outlines import Edges, metres_per_degree
from carecast.ragged import ranges

TOO_CLOSE = -2
"""The answer for a point so near an edge that rounding could put it on either side."""

_CELL_M = 2.0
_SHIFT = 5
_SIDE = 1 << _SHIFT  # Cells along a tile.
_MOST_TILES = 1 << 17  # Past this the cells grow, which costs speed but never exactness.
_BORDER = 255
_SLACK = 1e-3  # Of a cell. Far above rounding error, so a cell that is not marked as border is clear of it.
_BLOCK = 512


class CampusGrid(NamedTuple):
    """A cell's column is `(lon - west) * per_lon`, and its row likewise. A tile's key is `row << 32 | column`.

    A tile's place on the torus has `bits` bits of each. `head` of a place is a tile there, or -1, and `chain`
    leads to the others. Tile t has the campuses `members[first[t]:first[t + 1]]`, winners of overlaps first.
    Its `cells` hold 0 outside, k inside its k-th member, and `_BORDER` where the edges must decide.
    """

    west: float
    south: float
    east: float
    north: float
    per_lon: float
    per_lat: float
    bits: int
    touched: NDArray[np.uint32]
    """A bit for each place with a tile that a campus touches."""
    near: NDArray[np.uint32]
    """A bit for each place with any tile."""
    head: NDArray[np.int32]
    chain: NDArray[np.int32]
    keys: Ints
    first: Ints
    members: NDArray[np.int32]
    cells: NDArray[np.uint8]


def build(shapes: NDArray[np.object_], edges: Edges, rank: NDArray[np.intp], margin_m: float) -> CampusGrid:
    parts, owner = shapely.get_parts(shapes, return_index=True)
    boxes = shapely.bounds(parts)
    north_m, east_m = metres_per_degree(np.minimum(np.abs(boxes[:, 1::2]).max(axis=1), 89.0))
    margin = 1.01 * margin_m / np.column_stack([east_m, north_m])
    low, high = boxes[:, :2] - margin, boxes[:, 2:] + margin

    per_degree = np.array([np.median(east_m), np.median(north_m)]) / _CELL_M
    while True:
        # An empty rim of tiles takes the points that are clamped from outside.
        rim = 1.5 * _SIDE / per_degree
        origin, corner = low.min(axis=0) - rim, high.max(axis=0) + rim
        tile_low, tile_high = (
            ((side - origin) * per_degree).astype(np.int64) >> _SHIFT for side in (low, high)
        )
        size = tile_high - tile_low + 1
        counts = size.prod(axis=1)
        if counts.sum() <= max(_MOST_TILES, 4 * len(parts)):
            break
        per_degree /= 2

    part = np.repeat(np.arange(len(parts)), counts)
    row, column = np.divmod(ranges(0 * counts, counts), size[part, 0])
    key, campus = (tile_low[part, 1] + row) << 32 | (tile_low[part, 0] + column), owner[part]
    order = np.lexsort((rank[campus], key))
    key, campus = key[order], campus[order]
    distinct = np.append(True, (key[1:] != key[:-1]) | (campus[1:] != campus[:-1]))
    keys, first = np.unique(key[distinct], return_index=True)

    bits = int(min(np.ceil(np.log2(tile_high.max() + 3)), np.ceil(np.log2(256 * len(keys)) / 2), 11))
    bits = max(bits, 3)
    grid = CampusGrid(
        west=origin[0],
        south=origin[1],
        east=corner[0],
        north=corner[1],
        per_lon=per_degree[0],
        per_lat=per_degree[1],
        bits=bits,
        touched=np.zeros(4**bits // 32, np.uint32),
        near=np.zeros(4**bits // 32, np.uint32),
        head=np.full(4**bits, -1, np.int32),
        chain=np.empty(len(keys), np.int32),
        keys=keys,
        first=np.append(first, distinct.sum()),
        members=campus[distinct].astype(np.int32),
        cells=np.zeros((len(keys), _SIDE, _SIDE), np.uint8),
    )
    _fill(grid, edges, np.empty((_SIDE, _SIDE + 1), np.uint8))
    return grid


@kernel()
def _fill(grid: CampusGrid, edges: Edges, marks: NDArray[np.uint8]) -> None:
    """Link the tiles and paint their cells, each member over the weaker ones.

    In `marks`, bit 0 says that an edge crosses the row's middle just left of the cell's centre, and bit 1 that
    an edge passes through the cell.
    """
    wrap = (1 << grid.bits) - 1
    for tile in range(len(grid.keys)):
        tile_row, tile_column = grid.keys[tile] >> 32, grid.keys[tile] & 0xFFFFFFFF
        place = (tile_row & wrap) << grid.bits | (tile_column & wrap)
        grid.chain[tile] = grid.head[place]
        grid.head[place] = tile
        grid.near[place >> 5] |= 1 << (place & 31)
        for member in range(grid.first[tile + 1] - 1, grid.first[tile] - 1, -1):
            campus = grid.members[member]
            marks[:] = 0
            for edge in range(edges.start[campus], edges.start[campus + 1]):
                x0 = (edges.ends[edge, 0] - grid.west) * grid.per_lon - tile_column * _SIDE
                y0 = (edges.ends[edge, 1] - grid.south) * grid.per_lat - tile_row * _SIDE
                x1 = (edges.ends[edge, 2] - grid.west) * grid.per_lon - tile_column * _SIDE
                y1 = (edges.ends[edge, 3] - grid.south) * grid.per_lat - tile_row * _SIDE
                if y0 > y1:
                    x0, y0, x1, y1 = x1, y1, x0, y0
                flat = y1 - y0 < _SLACK
                slope = (x1 - x0) / (y1 - y0) if y1 > y0 else 0.0
                for row in range(max(0, int(y0 - _SLACK + 1) - 1), min(_SIDE, int(y1 + _SLACK + 1))):
                    below = x0 if flat else x0 + slope * (max(y0, row - _SLACK) - y0)
                    above = x1 if flat else x0 + slope * (min(y1, row + 1 + _SLACK) - y0)
                    left, right = min(below, above) - _SLACK, max(below, above) + _SLACK
                    for column in range(max(0, int(left + 1) - 1), min(_SIDE, int(right + 1))):
                        marks[row, column] |= 2
                    if y0 <= row + 0.5 < y1:
                        marks[row, min(_SIDE, max(0, int(x0 + slope * (row + 0.5 - y0) + 0.5)))] ^= 1
            code = min(member - grid.first[tile] + 1, _BORDER)
            painted = 0
            for row in range(_SIDE):
                inside = 0
                for column in range(_SIDE):
                    inside ^= marks[row, column] & 1
                    if marks[row, column] & 2 or inside:
                        grid.cells[tile, row, column] = _BORDER if marks[row, column] & 2 else code
                        painted = 1
            grid.touched[place >> 5] |= painted << (place & 31)


@kernel(inline="always")
def _cell(grid: CampusGrid, lat: float, lon: float) -> tuple[np.int32, np.int32]:
    """Row and column. NaN fails the first comparison, and so lands in the empty rim."""
    y = lat if lat > grid.south else grid.south
    x = lon if lon > grid.west else grid.west
    y = y if y < grid.north else grid.north
    x = x if x < grid.east else grid.east
    return np.int32((y - grid.south) * grid.per_lat), np.int32((x - grid.west) * grid.per_lon)


@kernel(inline="always")
def _place(bits: int, row: np.int32, column: np.int32) -> np.uint32:
    wrap = (1 << bits) - 1
    return np.uint32((row >> _SHIFT & wrap) << bits | (column >> _SHIFT & wrap))


@kernel(inline="always")
def _tile(grid: CampusGrid, row: np.int32, column: np.int32) -> int:
    key = np.int64(row >> _SHIFT) << 32 | column >> _SHIFT
    tile = grid.head[_place(grid.bits, row, column)]
    while tile >= 0 and grid.keys[tile] != key:
        tile = grid.chain[tile]
    return tile


@kernel()
def _prefilter_block(
    grid: CampusGrid,
    bitmap: NDArray[np.uint32],
    lat: Floats,
    lon: Floats,
    places: NDArray[np.uint32],
    passed: Flags,
) -> None:
    """Two loops without branches, so that the first runs on vectors."""
    for i in range(len(lat)):
        row, column = _cell(grid, lat[i], lon[i])
        places[i] = _place(grid.bits, row, column)
    for i in range(len(lat)):
        passed[i] = bitmap[places[i] >> np.uint32(5)] >> (places[i] & np.uint32(31)) & np.uint32(1)


@kernel()
def prefilter(grid: CampusGrid, lat: Floats, lon: Floats, passed: Flags) -> None:
    places = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(lat), _BLOCK):
        end = start + _BLOCK
        _prefilter_block(grid, grid.near, lat[start:end], lon[start:end], places, passed[start:end])


@kernel()
def _holds(ends: Floats, lat: float, lon: float) -> int:
    """1 or 0 by the crossings of a ray to the east, or `TOO_CLOSE`."""
    inside = 0
    for edge in range(len(ends)):
        y0, y1 = ends[edge, 1] - lat, ends[edge, 3] - lat
        if y0 * y1 <= 0:
            left, right = (ends[edge, 0] - lon) * y1, (ends[edge, 2] - lon) * y0
            if abs(left - right) <= 1e-14 * (abs(left) + abs(right)):
                return TOO_CLOSE
            if (y0 > 0) != (y1 > 0) and (left > right) == (y1 > y0):
                inside ^= 1
    return inside


@kernel()
def locate(
    grid: CampusGrid,
    edges: Edges,
    lat: Floats,
    lon: Floats,
    found: NDArray[np.int32],
) -> int:
    """Fill `found` with each point's campus, -1 or `TOO_CLOSE`, and return how many are too close."""
    places = np.empty(_BLOCK, np.uint32)
    passed = np.zeros(_BLOCK, np.bool_)
    queue = np.empty(_BLOCK + 1, np.uint32)
    too_close = 0
    for start in range(0, len(lat), _BLOCK):
        ys, xs, out = lat[start : start + _BLOCK], lon[start : start + _BLOCK], found[start : start + _BLOCK]
        _prefilter_block(grid, grid.touched, ys, xs, places, passed)
        out[:] = -1
        queued = np.uint64(0)
        for i in range(len(ys)):
            queue[queued] = i
            queued += np.uint64(passed[i])
        for position in range(queued):
            i = queue[position]
            row, column = _cell(grid, ys[i], xs[i])
            tile = _tile(grid, row, column)
            code = grid.cells[tile, row & (_SIDE - 1), column & (_SIDE - 1)] if tile >= 0 else 0
            if code == _BORDER:
                for member in range(grid.first[tile], grid.first[tile + 1]):
                    campus = grid.members[member]
                    held = _holds(edges.ends[edges.start[campus] : edges.start[campus + 1]], ys[i], xs[i])
                    if held:
                        out[i] = campus if held == 1 else TOO_CLOSE
                        too_close += held == TOO_CLOSE
                        break
            elif code:
                out[i] = grid.members[grid.first[tile] + code - 1]
    return too_close


@kernel()
def _tiles(grid: CampusGrid, lat: Floats, lon: Floats, tiles: NDArray[np.int32]) -> None:
    for i in range(len(lat)):
        row, column = _cell(grid, lat[i], lon[i])
        tiles[i] = _tile(grid, row, column)


def neighbours(grid: CampusGrid, lat: Floats, lon: Floats) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Pairs of a point and a campus, which include every campus within the margin of each point."""
    tiles = np.empty(len(lat), np.int32)
    _tiles(grid, lat, lon, tiles)
    counts = np.append(np.diff(grid.first), 0)[tiles]
    point = np.repeat(np.arange(len(lat), dtype=np.int32), counts)
    return point, grid.members[ranges(grid.first[tiles], counts)]
