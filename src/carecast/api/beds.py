"""Predict how many beds a department will need, from its visit log."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Self

import numpy as np
import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.api.visit_logs import LogModel, feature_names
from carecast.beds.constants import HOURS
from carecast.beds.evaluation import evaluate
from carecast.beds.log import AdmissionLog, visits_by_hospital
from carecast.beds.model import FittedBeds, hours_until, public_columns
from carecast.errors import InputError, Message, Option, Private, some_of
from carecast.model_files import Packed
from carecast.tabular.names import naming
from carecast.tabular.report import ParsedTable, Report
from carecast.tabular.sources import origins
from carecast.times import column_from_ms, time_in_table, to_ms, zone_of
from carecast.visits.log import known_at
from carecast.visits.silence import unbroken_runs

Time = str | datetime


class BedModel(LogModel[FittedBeds]):
    """How many patients will a department decide to admit in the next hours?

    `features` names further columns that are known at arrival, such as age. A log is a path or a pandas or Polars
    frame, and every method that takes one also takes the reading options as keywords, such as `timezone`.

    >>> from datetime import timedelta
    >>> arrived = pl.datetime_range(datetime(2025, 1, 6), datetime(2025, 1, 20), "20m", eager=True)
    >>> visits = pl.DataFrame({"arrived_at": arrived, "ended_at": arrived + timedelta(minutes=125)})
    >>> visits = visits.with_columns(outcome=pl.lit("admitted"))
    >>> BedModel().fit(visits).predict(visits, hours=[4, 8])["q50"].to_list()
    [12, 24]
    """

    kind = FittedBeds.kind

    def __repr__(self) -> str:
        return f"BedModel(features={self.features!r})"

    def fit(self, visits: Table[Any], *, until: Time | None = None, **reading: Any) -> Self:
        """Learn from a log that has arrivals and outcomes, as it stood at `until`. Returns this model."""
        sources, given = origins(visits), self._options(reading)
        log = self._read_to_learn(sources, given)
        warn_of(log.report)  # A word that was not understood may be why fitting fails.
        self._fitted = FittedBeds.fit(_until(log.frame, until), feature_names(given), self.random_state)
        self._remember(sources, given, log.report)
        warn_of(Report(notes=list(self._fitted.notes)))
        return self

    def predict(
        self,
        visits: Table[Frame],
        now: Time | Sequence[Time] | None = None,
        hours: Sequence[float] = HOURS,
        *,
        by: str | None = None,
        free_beds: int | None = None,
        **reading: Any,
    ) -> Frame:
        """The decisions to admit in each of the next `hours`, or `by` a time of day such as "12:00".

        Returns `hospital_id, hours, mean, q10, q50, q90, from_present, from_arrivals, boarding`. With `free_beds`,
        `chance_over` is the chance that those boarding and these admissions come to more. `now` is by default the last
        arrival. A list of times is answered in one go, and adds `issued_at`. Later events play no part. Where the log
        has stopped, the figures are null, and a warning says so.
        """
        table = self.outlook(visits, now, hours, by=by, free_beds=free_beds, **reading)
        return like(public_columns(table, _is_several(now)), visits)

    def outlook(
        self,
        visits: Table[Any],
        now: Time | Sequence[Time] | None = None,
        hours: Sequence[float] = HOURS,
        *,
        by: str | None = None,
        free_beds: int | None = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """As `predict`, with all the columns of `Workspace.beds`."""
        fitted = self.fitted_
        log = self._read_as_learned(visits, reading, fitted.timezone, fitted.hospitals)
        times = _times(log, now if _is_several(now) else [now])  # type: ignore[arg-type, list-item]
        if by is not None:
            if len(times) > 1:
                raise InputError("With several times, give ", Option("hours"), " and not ", Option("by"), ".")
            hours = [hours_until(by, times[0])]
        table = fitted.predict(log.frame, np.array([to_ms(time) for time in times]), hours, free_beds)
        log.report.notes += fitted.explain_unfamiliar(log.frame, max(map(to_ms, times)))
        if table["withheld"].count():
            log.report.notes += _explain_withheld(table)
        warn_of(log.report)
        return table

    def evaluate(
        self,
        visits: Table[Frame],
        hours: Sequence[float] = HOURS,
        train_share: float = 0.75,
        *,
        until: Time | None = None,
        **reading: Any,
    ) -> Frame:
        """Train a model like this on the log's first days, and score it on the rest. This one is unchanged.

        Returns `hospital_id, hours, cases, admissions, mae, six_week_mae, bias, coverage`.
        """
        given = self._options(reading)
        log = self._read_to_learn(visits, given)
        warn_of(log.report)
        found = evaluate(
            _until(log.frame, until), hours, train_share, feature_names(given), self.random_state
        )
        return like(found, visits)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        return cls()._restored(FittedBeds.unpack(packed), packed)


def _until(visits: pl.DataFrame, until: Time | None) -> pl.DataFrame:
    if until is None:
        return visits
    known = known_at(visits, to_ms(time_in_table(until, zone_of(visits["arrived_at"]))))
    if known.is_empty():
        raise InputError("The log begins after that time, so nothing was known then. Give a later one.")
    return known


def _is_several(now: object) -> bool:
    return not (now is None or isinstance(now, str | date | np.datetime64))


def _times(log: ParsedTable, given: Sequence[Time | None]) -> list[datetime]:
    zone = zone_of(log.frame["arrived_at"])
    if not (times := [_end(log.frame) if each is None else time_in_table(each, zone) for each in given]):
        raise InputError("Give at least one time as ", Option("now"), ".")
    return times


def _end(visits: pl.DataFrame) -> datetime:
    """The last arrival that is not a stray, such as one with a mistyped year."""
    logs = map(AdmissionLog.of, visits_by_hospital(visits).values())
    runs = [run for log in logs for run in unbroken_runs(log.arrived)]
    if not (found := [run[-1] for run in runs if len(run) >= min(5, max(map(len, runs))) > 0]):
        raise InputError("Beds need arrival times. Name them with ", naming("arrived_at"), ".")
    return column_from_ms(np.array([max(found)]), zone_of(visits["arrived_at"]))[0]


def _explain_withheld(table: pl.DataFrame) -> list[str]:
    reasons = table.drop_nulls("withheld").group_by("withheld").agg(pl.col("hospital_id").unique().sort())
    return [
        Message("No figure is given", Private(f" for {some_of(ids)}"), f". {reason}")
        for reason, ids in sorted(reasons.rows())
    ]
