"""Forecasts of parts, such as each site's priorities, with totals that they add up to.

A total is forecast from its own history, which gives it a range that allows for how the parts move together. The
sites are then scaled to the whole, and each site's parts to that site.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from carecast.errors import InputError, Message, Option, Private
from carecast.forecasting.cycles import known, ratio
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.engine import plan, run
from carecast.forecasting.far import usual_steps
from carecast.forecasting.model import Model
from carecast.forecasting.request import ForecastRequest
from carecast.forecasting.results import Forecasts, Job
from carecast.forecasting.series import split
from carecast.forecasting.steps import Covariate, History, Reals
from carecast.tables import PART_MARK
from carecast.times import zone_of

ALL = "total"
MAX_PARTS = 2000
_LEAST_SHARE_READ = 0.8

Labels = tuple[str, ...]
"""A series' hospital, and then its value in each column that splits hospitals."""


def forecast_with_totals(
    series: pl.DataFrame,
    labels: Mapping[str, Labels],
    columns: Sequence[str],
    model: Model,
    request: ForecastRequest,
    start: datetime | None,
) -> Forecasts:
    """As `forecast_series`. `labels` are those of each series' id, and `columns` name all but their first."""
    if len(labels) > MAX_PARTS:
        raise InputError(f"The table has over {MAX_PARTS:,} parts. Pass a coarser ", Option("by"), ".")
    request = replace(request, sites={id_: own[0] for id_, own in labels.items()})
    planned = plan(split(series), request, start, zone_of(series["time"]))
    jobs = {job.history.hospital_id: job for job in planned.jobs}
    totals = _totals(labels)
    for own, members in totals.items():
        if job := _total_job(own, [jobs.get(id_) for id_ in members]):
            planned.jobs.append(job)
    made = run(planned, model, request)
    done = {job.history.hospital_id: (job, ahead) for job, ahead in made.done}
    for own, members in totals.items():
        if not {_name(own), *members} <= done.keys():
            done.pop(_name(own), None)
            made.notes.append(
                Message(
                    Private(f'"{_name(own)}"', "A total"),
                    " has no forecast, since its parts are not all forecast and read at the same steps. "
                    "To leave one out, pass ",
                    Option("where"),
                    ".",
                )
            )
    totals = {own: members for own, members in totals.items() if _name(own) in done}
    # What the user says of one site is not in the history of the whole.
    _reconcile(done, totals, trust_whole=not any(span.hospital_id for span in request.calendar.spans))
    everyone = {**labels, **{_name(own): own for own in totals}}
    order = sorted(done, key=lambda id_: [(label != ALL, label) for label in everyone[id_]])
    made.done = [done[id_] for id_ in order]
    made.labels = pl.DataFrame(
        [(id_, *everyone[id_]) for id_ in order],
        dict.fromkeys(["\0series", "hospital_id", *columns], pl.String),
        orient="row",
    )
    return made


def _name(labels: Labels) -> str:
    return PART_MARK.join(labels)


def _totals(labels: Mapping[str, Labels]) -> dict[Labels, list[str]]:
    """Each total's parts: the whole, each site, and each kind of part over all sites."""
    totals: dict[Labels, list[str]] = {}
    several_sites = len({own[0] for own in labels.values()}) > 1
    for id_, (site, *kind) in labels.items():
        every_kind = [ALL] * len(kind)
        wanted = [(site, *every_kind)] * bool(kind) + [(ALL, *every_kind), (ALL, *kind)] * several_sites
        for own in dict.fromkeys(wanted):
            totals.setdefault(own, []).append(id_)
    return totals


def _total_job(labels: Labels, members: Sequence[Job | None]) -> Job | None:
    jobs = [job for job in members if job]
    if len(jobs) < len(members) or not (history := _summed(labels, [job.history for job in jobs])):
        return None
    earliest = min(jobs, key=lambda job: job.history.end)
    return Job(history, earliest.times, np.maximum(earliest.history.end + earliest.leads - history.end, 0))


def _summed(labels: Labels, parts: Sequence[History]) -> History | None:
    """A step that lacks a few parts is scaled up by their usual share of it."""
    if len({part.grid for part in parts}) > 1:
        return None
    first, end = min(part.first for part in parts), max(part.end for part in parts)
    sums, read, whole = np.zeros((3, end - first))
    for part in parts:
        filled, seen = known(
            np.pad(part.values, (part.first - first, end - part.end), constant_values=np.nan)
        )
        usual = np.nanmean(part.values) + 1e-3 if part.grid.is_long else usual_steps(part, first, end - first)
        sums, read, whole = sums + filled, read + usual * seen, whole + usual
    shares = ratio(read, whole)
    values = ratio(sums, np.where(shares >= _LEAST_SHARE_READ, shares, np.nan))
    if len(steps := np.flatnonzero(values == values)) < 2:
        return None
    values = values[steps[0] : steps[-1] + 1]
    finer = [part.finer for part in parts if part.finer]
    return replace(
        parts[0],
        hospital_id=_name(labels),
        site=labels[0],
        values=values.round() if all(part.is_count for part in parts) else values,
        first=first + int(steps[0]),
        finer=_summed(labels, finer) if len(finer) == len(parts) else None,
        # A step's covariate is the mean of all that fall in it, and so of the parts'.
        covariates={
            name: Covariate(
                *map(np.concatenate, zip(*(part.covariates[name] for part in parts), strict=True))
            )
            for name in parts[0].covariates
        },
    )


def _reconcile(
    done: Mapping[str, tuple[Job, Distribution]], totals: Mapping[Labels, list[str]], trust_whole: bool
) -> None:
    means = {id_: ahead.mean[job.leads].astype(float) for id_, (job, ahead) in done.items()}

    def added(members: Sequence[str]) -> Reals:
        return np.nansum([means[id_] for id_ in members], axis=0)

    sites = [own for own in totals if own[0] != ALL]
    whole = [own for own in totals if set(own) == {ALL} and trust_whole]
    for own in sites + whole:
        factors = ratio(means[_name(own)], added(totals[own]))
        for id_ in totals[own]:
            means[id_] *= np.where(np.isfinite(factors), factors, 1)
    means |= {_name(own): added(members) for own, members in totals.items()}
    for id_, (job, ahead) in done.items():
        factors = np.ones(len(ahead.mean))
        factors[job.leads] = ratio(means[id_], ahead.mean[job.leads])
        ahead.scale(np.where(np.isfinite(factors), factors, 1))
