"""Whether a log is enough like the one that a model learned from for its answers to hold."""

import polars as pl

from carecast.errors import InputError, Message, Private, some_of
from carecast.waits.profile import WaitProfile

_LABELS = {"hospital_id": "hospital", "service": "service", "priority": "priority"}
"""Columns, and the fields of `VisitKind` that they fill."""


def with_learned_labels(profile: WaitProfile, visits: pl.DataFrame) -> pl.DataFrame:
    """Services and priorities as the model spells them, where only the case differs."""

    def respelled(name: str) -> pl.Expr:
        learned = _learned(profile, name)
        spelling = {label.casefold(): label for label in sorted(learned)}
        others = set(visits[name].drop_nulls().unique()) - learned
        return pl.col(name).replace({label: spelling.get(label.casefold(), label) for label in others})

    return visits.with_columns(respelled("service"), respelled("priority"))


def unlearned_labels(profile: WaitProfile, visits: pl.DataFrame) -> list[str]:
    """A sentence for each label that the model goes by and that this log lacks, or has new values of."""
    notes = []
    for depth, (name, label) in enumerate(_LABELS.items()):
        if depth not in profile.depths:
            continue
        given = visits[name].drop_nulls()
        new = given.filter(~given.is_in(_learned(profile, name)))
        if given.is_empty():
            notes.append(f"This log has no {label}, so each visit is taken for an average one.")
        elif len(new):
            notes.append(
                Message(
                    f"The model has not learned the {label} of {len(new):,} of {visits.height:,} visits",
                    Private(f" ({some_of(sorted(new.unique()), 3)})"),
                    ", and takes each for an average one. Train it on a log that has them.",
                )
            )
    return notes


def check_times(profile: WaitProfile, visits: pl.DataFrame, uses_queue: bool) -> None:
    """Refuse a log that lacks times which the model leans on: its queues would look quite different."""
    arrived, started = pl.col("arrived_at"), pl.col("started_at")
    filled = visits.select(
        arrived.count(),
        started.count(),
        pl.col("scheduled_at").count(),
        # Some logs end a visit with left_at. That of someone who left unseen ends no care.
        pl.coalesce("ended_at", "left_at").filter(started.is_not_null()).count(),
    ).row(0, named=True)
    leaned_on = {
        "ended_at": profile.has_ends and filled["started_at"] >= 200,
        "scheduled_at": profile.overall.booked > 0.5 and filled["arrived_at"] >= 50,
        "arrived_at": not profile.unclocked and filled["started_at"] >= 10,
    }
    for name, needed in leaned_on.items():
        if uses_queue and needed and not filled[name]:
            raise InputError(
                f"The model was trained with {name}, and this log has none. Add that column, or train without it."
            )
    if visits.filter(pl.col("hospital_id").is_in(profile.unclocked))["arrived_at"].count():
        raise InputError(
            "The model was trained without arrival times, and this log has them. Train on a log like this one."
        )


def _learned(profile: WaitProfile, column: str) -> set[str]:
    return {getattr(kind, _LABELS[column]) for kind in profile.by_kind} - {None}
