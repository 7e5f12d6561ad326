"""Questions put to a model about the queues as they stand at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints
from carecast.errors import InputError, Message, Option, Private, some_of
from carecast.times import MINUTE_MS, NEVER_MS, column_from_ms, from_ms, to_ms
from carecast.visits.log import EVENTS, VisitKind, known_at, latest_event
from carecast.visits.silence import trusted_until
from carecast.visits.unclosed import Closing, presumed_gone
from carecast.waits.cases import Moment, at_arrival, before_appointment, walking_in
from carecast.waits.constants import WAIT_COLUMNS
from carecast.waits.features import queue_features
from carecast.waits.model import Calibration, FittedWaits, per_visit
from carecast.waits.predictor import baseline
from carecast.waits.queue import MEMORY, Cases


class PredictedWait(NamedTuple):
    """All are None where the log has stopped."""

    start_at: datetime | None = None
    wait_min: float | None = None
    wait_min_q10: float | None = None
    wait_min_q90: float | None = None


class _Line(NamedTuple):
    """The rows of those who are waiting, and how many other open ones are presumed gone, by reason."""

    waiting: Ints
    walked_out: int
    overdue: int


class LiveQueues:
    """A log cut at `now`, by default its latest event. Later events play no part.

    Without `now`, or with `lagging`, the log is not trusted to be complete up to that moment: each hospital's
    queue is read where its events end, since the silence after them would look like a stall. A log that has been
    silent implausibly long has stopped: it gives null waits, except for bookings, which are predicted from its end.
    """

    def __init__(
        self, model: FittedWaits, visits: pl.DataFrame, now: datetime | None = None, *, lagging: bool = False
    ) -> None:
        present = latest_event(visits) if now is None else to_ms(now)
        if present is None:
            raise InputError(
                "Nothing has happened yet in this log, so it shows no present. Give one with ",
                Option("now"),
                ".",
            )
        self._now = present
        self._model, self._visits = model, known_at(visits, self._now)
        self._queues = queues = model.queues(self._visits, model.profile.by_kind)
        self._calibration: dict[Moment, Calibration] = {}
        self._read_at = np.full(len(queues.kinds), self._now + 1)
        self.as_of: dict[str, int] = {}
        """For each hospital with an arrival, the time up to which the log is known to be complete."""
        trusted = trusted_until(queues.log, self._now)
        self._stopped = np.array(
            [
                trusted.get(kind.lineage()[1], trusted.get(VisitKind(kind.hospital), -NEVER_MS)) < self._now
                for kind in queues.kinds
            ],
            dtype=bool,
        )
        for hospital, rows in queues.log.by_hospital().items():
            if (until := queues.log.complete_until(rows, self._now)) is not None:
                self.as_of[hospital] = until
                code = queues.position[VisitKind(hospital)]
                if lagging or now is None or self._stopped[code]:
                    self._read_at[queues.levels[0] == code] = until + 1
        # Where the export is empty because nobody has come yet, there is no silence to judge.
        self._stopped &= np.array([kind.hospital in self.as_of for kind in queues.kinds], dtype=bool)

    @cached_property
    def now(self) -> datetime:
        return column_from_ms(np.array([self._now]), self._queues.log.timezone)[0]

    def arriving(
        self,
        hospital_id: str | None = None,
        *,
        service: str | None = None,
        priority: str | None = None,
        scheduled_at: datetime | None = None,
    ) -> PredictedWait:
        """The wait of someone who arrives now, and is not in the log yet. Their features are the usual ones."""
        kind = VisitKind(self._only_hospital if hospital_id is None else hospital_id, service, priority)
        if kind not in self._queues.position:
            raise InputError(
                "Neither the model nor the log has such a hospital, service and priority together."
            )
        code, arrival = np.array([self._queues.position[kind]]), np.array([self._now + 1])
        if self._stopped[code[0]]:
            return PredictedWait()
        cases = walking_in(self._queues, code, self._read_at[code], arrival)
        if scheduled_at is not None:
            due = to_ms(scheduled_at if scheduled_at.tzinfo else scheduled_at.replace(tzinfo=self.now.tzinfo))
            cases = replace(cases, due=np.array([due]), booked=np.array([True]))
        # Only the walk-in predictor was trained on missing labels, and on a queue that was read earlier.
        exact = cases.now[0] == arrival[0] and kind in self._labelled
        if not exact:
            cases = replace(cases, kind=self._queues.levels[1][code])
        middle, low, high = self._answer("arrival" if exact else "walk_in", cases)[:, 0].tolist()
        start = from_ms(self._now) + timedelta(minutes=middle)
        zone = self.now.tzinfo
        return PredictedWait(
            start.astimezone(zone) if zone else start.replace(tzinfo=None), middle, low, high
        )

    def waiting(self) -> pl.DataFrame:
        """Those in the queue: the whole wait from arrival, and `left_min` of it still to come."""
        log, rows = self._queues.log, self._line.waiting
        cases = replace(at_arrival(log, rows), now=self._read_at[log.kind[rows]])
        left = np.where(self._stopped[cases.kind], np.nan, self._answer("waiting", cases))
        waited = (cases.now - 1 - cases.arrival) / MINUTE_MS
        table = per_visit(self._visits[rows], log, cases.arrival, left + waited)
        names = ("left_min", "left_min_q10", "left_min_q90")
        more = pl.DataFrame({"waited_min": waited, **dict(zip(names, left, strict=True))}, nan_to_null=True)
        return table.with_columns(more)

    def booked(self) -> pl.DataFrame:
        """Appointments still to come, with waits that count from the appointment."""
        log = self._queues.log
        untouched = self._visits.select(pl.coalesce(EVENTS[1:]).is_null()).to_series().to_numpy()
        rows = np.flatnonzero(untouched & (log.scheduled != NEVER_MS) & (log.scheduled >= self._now))
        cases = before_appointment(log, rows, self._read_at[log.kind[rows]])
        return per_visit(self._visits[rows], log, cases.due, self._answer("booking", cases))

    def walk_ins(self, leads_min: Sequence[float], also: Sequence[VisitKind] | None = None) -> pl.DataFrame:
        """For each hospital and service, the wait of someone who would walk in so many minutes from now.

        A null service is any. Hours at which the training log shows nobody coming have no row. `added_min`
        is how much one more walk-in now lengthens the wait, and `rolling_mean_min` is the baseline.
        With `also` there is a column `priority`, and rows for those of its kinds that the model knows.
        """
        queues, profile = self._queues, self._model.profile
        leads = np.asarray(leads_min, dtype=float)
        if not np.all((leads >= 0) & (leads <= 366 * 24 * 60)):
            raise InputError("A walk-in's lead must be from 0 minutes to a year.")
        kinds = [
            kind
            for kind in queues.kinds
            if kind.hospital in self.as_of
            and kind.priority is None
            and (kind.service is None or (kind in profile.by_kind and 1 in profile.depths))
        ]
        kinds += [kind for kind in also or () if kind in profile.by_kind and 2 in profile.depths]
        times = self._now + (leads * MINUTE_MS).round().astype(np.int64)
        open_times = [times[profile.is_open(kind.lineage()[1], times)] for kind in kinds]
        which = np.repeat(np.arange(len(kinds)), np.array([len(own) for own in open_times], dtype=np.int64))
        time = np.concatenate([times[:0], *open_times])
        codes = np.array([queues.position[kind] for kind in kinds], dtype=np.int64)
        minutes = self._answer(
            "walk_in", walking_in(queues, codes[which], self._read_at[codes][which], time + 1)
        )

        minutes = np.where(self._stopped[codes][which], np.nan, minutes)

        present = queue_features(
            queues, walking_in(queues, codes, self._read_at[codes], self._read_at[codes])
        )
        per_kind = pl.DataFrame(
            {
                "hospital_id": pl.Series([kind.hospital for kind in kinds], dtype=pl.String),
                "service": pl.Series([kind.service for kind in kinds], dtype=pl.String),
                **(
                    {}
                    if also is None
                    else {"priority": pl.Series([k.priority for k in kinds], dtype=pl.String)}
                ),
                "as_of": column_from_ms(
                    np.array([self.as_of[k.hospital] for k in kinds], np.int64), queues.log.timezone
                ),
                "added_min": present["pace_100"].astype(np.float64),
                "rolling_mean_min": baseline("rolling-mean", "walk_in", present),
            },
            nan_to_null=True,
        )[which]
        return per_kind.select(
            "hospital_id",
            "service",
            column_from_ms(time, queues.log.timezone).alias("time"),
            *(
                pl.Series(name, values, nan_to_null=True)
                for name, values in zip(WAIT_COLUMNS, minutes, strict=True)
            ),
            pl.exclude("hospital_id", "service"),
        )

    def explain_stopped(self) -> list[str]:
        """A sentence, if a log that was given has stopped."""
        kinds = [kind for kind, stopped in zip(self._queues.kinds, self._stopped, strict=True) if stopped]
        names = [
            " ".join(filter(None, kind))
            for kind in kinds
            if kind.priority is None and (kind.service is None or VisitKind(kind.hospital) not in kinds)
        ]
        said = Message(
            "The log has been silent implausibly long, or has only just resumed, so no wait is given",
            Private(f" for {some_of(names)}" * (not self._stopped.all())),
            ". Export it again.",
        )
        return [said] if names else []

    def explain_presumed_gone(self) -> list[str]:
        """Sentences that count the last days' open visits which `waiting` leaves out."""
        return presumed_gone(self._line.walked_out, routine=True) + presumed_gone(
            self._line.overdue, routine=False
        )

    def calibrate(self, moment: Moment, since: int) -> dict[str, float]:
        """Learn from the visits that arrived from `since`, and return the stretch of each hospital's ranges."""
        found = self._calibration[moment] = self._model.recalibrate(moment, self._queues, since)
        return {
            hospital: float(found.stretch[self._queues.position[VisitKind(hospital)]])
            for hospital in self.as_of
        }

    def assume_stretch(self, moment: Moment, stretch: Mapping[str, float]) -> None:
        """Use what `calibrate` returned earlier, and save its cost."""
        found = self._calibration[moment] = self._model.as_trained(moment, self._queues)
        for position, kind in enumerate(self._queues.kinds):
            found.stretch[position] = stretch.get(kind.hospital, found.stretch[position])

    def _answer(self, moment: Moment, cases: Cases) -> Floats:
        if moment not in self._calibration:
            self.calibrate(moment, -NEVER_MS)
        return self._model.answer(moment, self._queues, cases, self._calibration[moment])

    @cached_property
    def _line(self) -> _Line:
        log, waiting, walked_out, overdue = self._queues.log, [np.empty(0, np.int64)], 0, 0
        for hospital, rows in log.by_hospital().items():
            closing, now = Closing.at_end(log, rows), self._read_at[log.kind[rows[0]]]
            rows = rows[(log.arrived[rows] < now) & (log.outcome[rows] == NEVER_MS)]
            rows = rows[log.arrived[rows] >= now - MEMORY]
            if closing.leaves_waits_open or hospital in self._model.profile.leaves_waits_open:
                there = self._queues.stopped[rows] >= now
                walked_out += int(np.sum(~there))
            else:
                there = closing.waiting_until(log, rows) >= now
                overdue += int(np.sum(~there))
            waiting.append(rows[there])
        return _Line(np.sort(np.concatenate(waiting)), walked_out, overdue)

    @cached_property
    def _only_hospital(self) -> str:
        hospitals = set(self.as_of) or {kind.hospital for kind in self._queues.kinds}
        if len(hospitals) != 1:
            raise InputError(
                f"The log has {len(hospitals)} hospitals. Say which one, with ", Option("hospital_id"), "."
            )
        return hospitals.pop()

    @cached_property
    def _labelled(self) -> set[VisitKind]:
        """Kinds that are as specific as the log's own."""
        kinds = self._queues.kinds
        return set(kinds) - {parent for kind in kinds for parent in kind.lineage() if parent != kind}
