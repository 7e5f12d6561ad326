"""Predict each visit's wait from a visit log."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.api.visit_logs import LogModel, feature_names
from carecast.errors import InputError
from carecast.model_files import Packed
from carecast.spark.engines import use_engine
from carecast.tabular.names import naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable, Report
from carecast.tabular.sources import origins
from carecast.times import HOUR_MS, time_in_table, to_ms, zone_of
from carecast.visits.features import split_features
from carecast.visits.log import VisitLog, check_kinds, latest_event
from carecast.visits.unclosed import explain_presumed_gone
from carecast.waits.compatibility import check_times, unlearned_labels, with_learned_labels
from carecast.waits.constants import FEWEST_TO_LEARN
from carecast.waits.evaluation import Evaluation, evaluate
from carecast.waits.live import LiveQueues
from carecast.waits.model import FittedWaits, model_name

WALK_IN_LEADS_MIN = tuple(range(0, 24 * 60 + 1, 60))


class WaitModel(LogModel[FittedWaits]):
    """When will each patient be called?

    `model` is `auto`, `boosted-svr`, `paper`, `compact-forest`, `median` or `rolling-mean`. A log is a path or a
    pandas or Polars frame, and every method that takes one also takes the reading options as keywords, such as
    `timezone` and `columns`. `features` names further columns that are known at arrival, such as age.

    >>> from datetime import timedelta
    >>> arrived = pl.datetime_range(datetime(2025, 1, 6), datetime(2025, 1, 9), "15m", eager=True)
    >>> visits = pl.DataFrame({"arrived_at": arrived, "started_at": arrived + timedelta(minutes=20)})
    >>> WaitModel("median").fit(visits).predict_walk_in(visits, leads_min=[30])["wait_min"].item()
    20.0
    """

    kind = FittedWaits.kind

    def __init__(self, model: str = "auto", random_state: int = 0, *, features: Sequence[str] = ()) -> None:
        super().__init__(features, random_state)
        self.model = model_name(model)

    def __repr__(self) -> str:
        return f"WaitModel(model={self.model!r})"

    @property
    def metrics_(self) -> pl.DataFrame:
        """For each moment, the model in use and its error on the last fifth of the training log."""
        specs = [predictor.spec for predictor in self.fitted_.predictors.values()]
        rows = [(each.moment, each.model, each.error_min, each.median_error_min) for each in specs]
        schema = {
            "moment": pl.String,
            "model": pl.String,
            "mae_min": pl.Float64,
            "median_mae_min": pl.Float64,
        }
        return pl.DataFrame(rows, schema, orient="row")

    def fit(
        self, visits: Table[Any], *, engine: str | None = None, master: str | None = None, **reading: Any
    ) -> Self:
        """Learn from a log that has `started_at`, and `arrived_at` or `scheduled_at`. Returns this model.

        `engine` and `master` are those of `use_engine`.
        """
        sources, given = origins(visits), self._options(reading)
        log = self._read_to_learn(sources, given)
        with use_engine(engine, master):
            self._fitted = FittedWaits.fit(
                log.frame, self.model, seed=self.random_state, features=feature_names(given)
            )
        self._remember(sources, given, log.report)
        waits = self._fitted.profile.overall.waits
        if waits < FEWEST_TO_LEARN and self.model not in ("median", "rolling-mean"):
            log.report.notes.append(
                f"The log is too short to learn from: it has {waits} known waits, and {FEWEST_TO_LEARN} are "
                "needed. The model gives their median."
            )
        warn_of(log.report)
        return self

    def predict(self, visits: Table[Frame], **reading: Any) -> Frame:
        """Each visit's wait as it would have been predicted at arrival, from earlier events in this log only.

        Returns `visit_id, start_at, wait_min, wait_min_q10, wait_min_q90, hospital_id`, in the log's order.
        """
        return like(self.fitted_.at_arrival(self._read(visits, reading)), visits)

    def predict_waiting(
        self, visits: Table[Frame], now: str | datetime | None = None, **reading: Any
    ) -> Frame:
        """Those waiting at `now`, by default where the log ends, with the time that each has left."""
        queues = self.live(visits, now, **reading)
        warn_of(Report(notes=queues.explain_presumed_gone()))
        return like(queues.waiting(), visits)

    def predict_booked(
        self, visits: Table[Frame], now: str | datetime | None = None, **reading: Any
    ) -> Frame:
        """The start of each appointment that is still to come at `now`."""
        return like(self.live(visits, now, **reading).booked(), visits)

    def predict_walk_in(
        self,
        visits: Table[Frame],
        leads_min: Sequence[float] = WALK_IN_LEADS_MIN,
        now: str | datetime | None = None,
        **reading: Any,
    ) -> Frame:
        """For each hospital and service, the wait of someone who would walk in so long after `now`."""
        return like(self.live(visits, now, **reading).walk_ins(leads_min), visits)

    def live(self, visits: Table[Any], now: str | datetime | None = None, **reading: Any) -> LiveQueues:
        """The queues at `now`, ready for any number of quick questions."""
        frame = self._read(visits, reading)
        time = None if now is None else time_in_table(now, zone_of(frame["started_at"]))
        queues, last = LiveQueues(self.fitted_, frame, time), latest_event(frame)
        notes = queues.explain_stopped()
        if time and last is not None and (silence_h := (to_ms(time) - last) / HOUR_MS) > 1:
            ends = f"The log ends {silence_h:,.1f} hours before the time asked about."
            assumed = "Nobody is taken to have come or been called since. If the export is old, export again."
            notes = [ends, *(notes or [assumed])]
        warn_of(Report(notes=notes))
        return queues

    def evaluate(
        self,
        visits: Table[Any],
        train_share: float = 0.75,
        *,
        engine: str | None = None,
        master: str | None = None,
        **reading: Any,
    ) -> Evaluation:
        """Train a model of this kind on the log's first days and score it on the rest. This one is unchanged."""
        given = self._options(reading)
        log = self._read_to_learn(visits, given)
        warn_of(log.report)
        with use_engine(engine, master):
            return evaluate(log.frame, self.model, train_share, self.random_state, feature_names(given))

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        fitted = FittedWaits.unpack(packed)
        return cls(fitted.model)._restored(fitted, packed)

    def _read_to_learn(self, visits: Table[Any], given: ReadOptions) -> ParsedTable:
        log = _with_starts(super()._read_to_learn(visits, given))
        arrays = VisitLog.of(log.frame)
        log.report.notes += arrays.explain_missing_waits() + explain_presumed_gone(arrays)
        return log

    def _read(self, visits: Table[Any], reading: dict[str, Any]) -> pl.DataFrame:
        profile = self.fitted_.profile
        hospitals = {kind.hospital for kind in profile.by_kind}
        log = _with_starts(self._read_as_learned(visits, reading, profile.timezone, hospitals))
        check_kinds(log.frame)
        frame = with_learned_labels(profile, log.frame)
        check_times(profile, frame, uses_queue=self.model != "median")
        log.report.notes += unlearned_labels(profile, frame)
        codings = self.fitted_.codings
        columns = split_features(frame["features"], [coding.name for coding in codings])
        for coding, values in zip(codings, columns, strict=True):
            log.report.notes += coding.explain_unfamiliar(values)
        warn_of(log.report)
        return frame


def _with_starts(log: ParsedTable) -> ParsedTable:
    if not log.report.columns.keys() & {"started_at", "wait_min"}:
        raise InputError(
            "Waits need the time at which each visit was first seen, and nothing is known to hold it. Name it with ",
            naming("started_at"),
            ", or the minutes waited since arrival with ",
            naming("wait_min"),
            ". carecast check shows what could be named.",
        )
    return log
