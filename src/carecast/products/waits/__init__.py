"""Waits from the visit log: retrain when that is due, and keep what is predicted."""

from datetime import datetime, timedelta

from carecast.errors import plural
from carecast.inputs.declaration import Export
from carecast.inputs.marks import VisitsAtMark
from carecast.inputs.visits.tables import stored_visits
from carecast.products.declaration import Product, Updated
from carecast.products.waits.audience import explain_unmet
from carecast.products.waits.expected import TABLES, Waits, expected_waits, issue_waits
from carecast.products.waits.issued import issued_waits
from carecast.products.waits.training import train_if_due
from carecast.store.store import Store


def _update(store: Store, now: datetime, done: Updated) -> None:
    settings, done.made["waits"] = store.settings(Waits), 0
    with done.failures.stage("wait training"):
        with store.read() as session:
            if not stored_visits(session):
                return
            # The public's waits come from this model too, so it must not know the last day's exact times.
            view = VisitsAtMark(session, now, exact_after=timedelta(days=1))
            training = train_if_due(
                view, view.mark, settings.retrain_days, settings.history_weeks, done.failures
            )
        if training:
            with store.write() as session:
                training.store(session)
            done.notes.append(training.note)
    done.made["waits"] = issue_waits(store, now, done.failures)
    if settings.priorities:
        with store.read() as session:
            done.notes += explain_unmet(
                expected_waits(session, now), settings.priorities, session.hospitals.ids
            )
    if done.made["waits"]:
        done.summary.append(f"Predicted waits for {plural(done.made['waits'], 'hospital')}.")


PRODUCT = Product(
    stage="wait prediction",
    update=_update,
    tables=TABLES,
    settings=(Waits,),
    exports={"waits": Export(issued_waits, "Ingest visits, then run carecast update")},
)
