"""A public transport timetable, and the trips that it runs in a given stretch of time."""

from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from carecast.hospitals.sphere import distance_m
from carecast.ragged import Array
from carecast.times import DAY_S
from carecast.travel.array_file import ArrayBundle, unpacked
from carecast.travel.street_map import Line

FORBIDDEN = -1
_SHAPE_STRAY_M = 300


@dataclass(eq=False)
class Timetable(ArrayBundle):
    """Times are seconds into a service day. Days are ordinals, and texts are positions in `texts`."""

    stop_lat: Array
    """Ascending."""
    stop_lon: Array
    stop_name: Array
    stop_station: Array
    """Equal for the platforms of one station, and -1 for a stop by itself."""
    call_stop: Array
    call_arrive_s: Array
    call_depart_s: Array
    call_boards: Array
    call_alights: Array
    call_m: Array
    """Grows from each call to the next by the distance between their stops."""
    trip_first_call: Array
    trip_calls: Array
    trip_shift_s: Array
    """Added to the times of the calls, which the trips of a frequency share."""
    trip_start_s: Array
    trip_end_s: Array
    trip_every_s: Array
    trip_service: Array
    trip_line: Array
    trip_vehicle: Array
    trip_headsign: Array
    trip_shape: Array
    """-1 for none."""
    service_weekdays: Array
    service_days: Array
    """The first and the last."""
    exception_day: Array
    exception_service: Array
    exception_runs: Array
    first_shape_point: Array
    shape_lat: Array
    shape_lon: Array
    rule_from: Array
    rule_to: Array
    rule_s: Array
    """The agency's time for a change between two stops, or `FORBIDDEN`."""
    days: Array
    """The first and the last on which anything runs."""
    packed_zone: Array
    packed_texts: Array

    @cached_property
    def texts(self) -> list[str]:
        return unpacked(self.packed_texts)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(unpacked(self.packed_zone)[0])

    @property
    def first_day(self) -> date:
        return date.fromordinal(self.days[0])

    @property
    def last_day(self) -> date:
        return date.fromordinal(self.days[1])

    @cached_property
    def _latest_s(self) -> int:
        return int(self.trip_end_s.max())

    def journeys(self, start: int, span_s: int) -> tuple[Array, Array]:
        """Every trip that is under way within `span_s` of the Unix time `start`, once for each day.

        Beside each is the offset that turns the times of its calls into seconds after `start`.
        """
        first, last = (datetime.fromtimestamp(at, self.zone).toordinal() for at in (start, start + span_s))
        trips, offsets = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        earliest = max(first - 1 - self._latest_s // DAY_S, self.days[0])
        for day in range(earliest, min(last + 1, self.days[1]) + 1):
            # A service day starts 12 hours before its noon, which is not midnight when the clocks change.
            noon = datetime.combine(date.fromordinal(day), time(12), self.zone)
            base_s = int(noon.timestamp()) - DAY_S // 2 - start
            if base_s <= span_s and base_s + self._latest_s >= 0:
                under_way = (self.trip_end_s >= -base_s) & (self.trip_start_s <= span_s - base_s)
                trips.append(np.flatnonzero(under_way & self.running(day).take(self.trip_service)))
                offsets.append(self.trip_shift_s[trips[-1]].astype(np.int64) + base_s)
        return np.concatenate(trips), np.concatenate(offsets)

    def running(self, day: int) -> Array:
        """Whether each service runs."""
        first, last = self.service_days.T
        running = self.service_weekdays[:, date.fromordinal(day).weekday()] & (first <= day) & (day <= last)
        today = self.exception_day == day
        running[self.exception_service[today]] = self.exception_runs[today]
        return running

    def line(self, trip: int, board: int, alight: int) -> Line:
        """Between two of a trip's calls: along its shape, or from stop to stop if it has none that fits."""
        first = self.trip_first_call[trip]
        stops = self.call_stop[first : first + self.trip_calls[trip]]
        lat, lon = self.stop_lat[stops], self.stop_lon[stops]
        points = np.column_stack((lon, lat))[board - first : alight - first + 1]
        if (shape := self.trip_shape[trip]) >= 0:
            own = slice(*self.first_shape_point[shape : shape + 2])
            drawn = np.column_stack((self.shape_lon[own], self.shape_lat[own]))
            gaps = distance_m(lat[:, None], lon[:, None], drawn[:, 1], drawn[:, 0])
            at = _in_order(gaps)
            if max(gaps[call - first, at[call - first]] for call in (board, alight)) <= _SHAPE_STRAY_M:
                points = np.vstack((points[0], drawn[at[board - first] + 1 : at[alight - first]], points[-1]))
        return [(lon, lat) for lon, lat in points.tolist()]


def _in_order(gaps: Array) -> list[int]:
    """For each stop a point of the shape, never going back, with the least total gap. Loops need that."""
    totals = gaps.copy()
    for stop in range(1, len(totals)):
        totals[stop] += np.minimum.accumulate(totals[stop - 1])
    at = [totals.shape[1] - 1]
    for row in totals[::-1]:
        at.append(int(row[: at[-1] + 1].argmin()))
    return at[:0:-1]
