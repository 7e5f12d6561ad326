"""What each export delivered, which lets a repeated one be known and any ingest be undone.

An undo folds again, in their order, the other exports that bear on the same visits.
"""

from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import NamedTuple

import polars as pl

from carecast.inputs.declaration import Undone
from carecast.inputs.visits.derived import derive
from carecast.inputs.visits.tables import (
    EXPORTS,
    LAST_NUMBER,
    OVERRULED,
    STILL_LISTED,
    UNDONE,
    VERSIONS,
    VISITS,
    note_change,
    placed,
)
from carecast.store.store import Session
from carecast.store.tables import without
from carecast.tables import VISIT_TIMES
from carecast.times import DAY_MS, TICK, from_ms, to_ms
from carecast.visits.exports import FIELDS, Folded, fold

CELLS = ["hospital_id", "visit_id", *FIELDS]
MATCHED_BACK = timedelta(weeks=1)
"""A visit is looked for from so long before an export, in case its time was corrected, and among all later rows."""


class Delivery(NamedTuple):
    """An export that is being ingested."""

    number: int
    hospitals: list[str]
    """Those for which it is not a repeat."""


def note_export(session: Session, ingest: int, whole: pl.DataFrame, hospitals: list[str]) -> Delivery:
    """Recognises a repeat, which then costs nothing and cannot undo a correction to a row with no id.

    That goes by hospital, so that an export can be ingested again for one that was added later.
    """
    # Without the columns that release 0.1.0 lacked, if they are empty, an export has the digest that it had then.
    empty = [name for name in ("triaged_at", "decided_at", "outcome", "features") if not whole[name].count()]
    plain = whole.select(CELLS).with_columns(pl.col(VISIT_TIMES).dt.epoch("us")).drop(empty)
    content = plain.sort(plain.columns).write_csv().encode()
    digest = blake2b(content, key=session.store.key, digest_size=16).hexdigest()
    number, table = (session.record(LAST_NUMBER, int) or 0) + 1, session.table(EXPORTS, digest=digest)
    # Only the day is kept, since an export of one visit outlasts the forgetting of it.
    time = from_ms(to_ms(whole["time"].sort()[-1]) // DAY_MS * DAY_MS)
    taken = dict(table.read(time, time + timedelta(days=2), ["hospital_id", "content"]).iter_rows())
    if None in taken:
        return Delivery(number, [])
    rows = pl.DataFrame(
        {"hospital_id": hospitals, "content": [taken.get(each, number) for each in hospitals]}
    )
    table.insert(rows.with_columns(time=pl.lit(time), ingest=ingest, number=number))
    return Delivery(number, [each for each in hospitals if each not in taken])


def numbered(session: Session, delivery: Delivery, export: pl.DataFrame) -> pl.DataFrame:
    """The export with each row's `number`, which is the one that it had if the export before also listed it."""
    table = session.table(VERSIONS, hospital_id=delivery.hospitals, until=STILL_LISTED)
    times = export["time"].sort()
    listed = table.read(times[0], times[-1].astimezone(UTC) + TICK, [*CELLS, "number"])
    nth = pl.int_range(pl.len()).over(CELLS)  # Identical rows with no id are different people.
    rows = export.with_columns(nth=nth).join(
        listed.with_columns(nth=nth), on=[*CELLS, "nth"], how="left", nulls_equal=True, maintain_order="left"
    )
    return rows.select(*CELLS, pl.col("number").fill_null(delivery.number + 1 + pl.int_range(pl.len())))


def keep_rows(session: Session, delivery: Delivery, export: pl.DataFrame) -> None:
    """`export` has each row's `number` and `visit`."""
    sql, new = session.transaction, pl.col("number") > delivery.number
    of_hospitals, hospitals = sql.among("hospital_id", delivery.hospitals)
    repeated, numbers = sql.among("number", [0, *export.filter(~new)["number"]])
    session.table(VERSIONS, since=delivery.number, until=STILL_LISTED).insert(placed(export.filter(new)))
    sql.change(
        VERSIONS.name,
        f"UPDATE {VERSIONS.name} SET until = ? WHERE until = ? AND since < ? AND {of_hospitals} AND NOT {repeated}",
        [delivery.number, STILL_LISTED, delivery.number, hospitals, numbers],
    )
    session.save_record(LAST_NUMBER, delivery.number + export.height)


def fold_in(
    known: pl.DataFrame, export: pl.DataFrame, overruled: pl.DataFrame, ingest: int
) -> tuple[pl.DataFrame, Folded]:
    """The `known` rows of `VISITS` once they have taken the export in, and what that came to."""
    rows = export.select(*CELLS, "number", ingest=pl.lit(ingest, pl.Int64))
    folded = fold(known.drop("time", "long_stay"), rows, overruled)
    changed = without(folded.visits.select(*CELLS, "number"), known)["number"].implode()
    last_change = pl.when(pl.col("number").is_in(changed)).then(ingest).otherwise("ingest")
    return placed(folded.visits.with_columns(ingest=last_change)).select(known.columns), folded


def undo(session: Session, ingest: int) -> Undone:
    """Leave the visits and their readings as they would be had that ingest never happened."""
    if (own := session.table(EXPORTS, ingest=ingest).read()).is_empty():
        return Undone()
    session.table(EXPORTS, ingest=ingest).delete()
    exports = session.table(EXPORTS).read().drop_nulls("content").sort("ingest", "number", "content")
    exports = exports.unique(["hospital_id", "content"], keep="first", maintain_order=True)
    versions = session.table(VERSIONS).read()

    # How one row of an export is taken depends on its others, so their visits are folded again too.
    theirs = _visits_of(versions, own)
    affected = pl.concat([theirs, _visits_of(versions, _listing(exports, _of(versions, theirs)))]).unique()
    history = _of(versions, affected)
    visits, overruled, links = _fold_again(session, _listing(exports, history), versions)

    links = links.filter(pl.col("number").is_in(history["number"].implode()))
    numbers = pl.concat([history["visit"], links["visit"]]).unique()
    redone = pl.col("number").is_in(numbers.implode())
    before, after = session.table(VISITS, number=numbers.to_list()).read(), visits.filter(redone)
    session.table(VISITS).remove(without(before, after))
    session.table(VISITS).insert(without(after, before))
    session.table(OVERRULED, number=numbers.to_list()).delete()
    session.table(OVERRULED).insert(overruled.filter(redone))
    # A version that no export lists any more has no link, and goes.
    relinked = history.drop("visit").join(links, on="number").select(history.columns)
    session.table(VERSIONS).remove(without(history, relinked))
    session.table(VERSIONS).insert(without(relinked, history))

    was, now = (rows.select(*CELLS, nth=pl.int_range(pl.len()).over(CELLS)) for rows in (before, after))
    gone, back = without(was, now), without(now, was)
    if gone.height or back.height:
        derive(session, pl.concat([gone, back]), None)
        note_change(session, after.height - before.height)
        session.save_record(UNDONE, [*(session.record(UNDONE, list[int]) or []), ingest])
    return Undone(max(gone.height - back.height, 0), back.height, max(len(theirs) - gone.height, 0))


def _fold_again(
    session: Session, exports: pl.DataFrame, versions: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The visits and overruled versions that these exports come to, and the `visit` of each version's `number`."""
    migrated = versions.filter(since=0)
    visits = placed(migrated).with_columns(ingest=pl.lit(None, pl.Int64)).select(list(VISITS.columns))
    overruled = session.table(OVERRULED).read().filter(pl.col("number").is_null())
    links = [migrated.select("number", visit="number")]
    for _, hospitals in exports.group_by("ingest", "number", "digest", maintain_order=True):
        rows = pl.concat(_rows(versions, *each) for each in hospitals.select("hospital_id", "content").rows())
        rows = rows.sort("number")
        near = pl.col("hospital_id").is_in(hospitals["hospital_id"].implode()) & (
            pl.col("time").dt.convert_time_zone("UTC") >= matched_from(rows)
        )
        merged, folded = fold_in(visits.filter(near), rows, overruled, hospitals["ingest"][0])
        visits = pl.concat([visits.filter(~near), merged])
        overruled = pl.concat([overruled, placed(folded.overruled).select(overruled.columns)]).unique()
        links.append(folded.links)
    return visits, overruled, pl.concat(links).unique("number", keep="first")


def matched_from(export: pl.DataFrame) -> datetime:
    return export["time"].sort()[0].astimezone(UTC) - MATCHED_BACK


def _rows(versions: pl.DataFrame, hospital_id: str, content: int) -> pl.DataFrame:
    return versions.filter(pl.col("since") <= content, pl.col("until") > content, hospital_id=hospital_id)


def _of(versions: pl.DataFrame, visits: pl.Series) -> pl.DataFrame:
    """With those of their lookalikes: a row with no id could have gone into any that was due at the same time."""
    own, due = pl.col("visit").is_in(visits.implode()), pl.coalesce("scheduled_at", "arrived_at")
    alike = pl.col("visit_id").is_null() & own.any().over("hospital_id", "service", due)
    return versions.filter(own | alike)


def _visits_of(versions: pl.DataFrame, exports: pl.DataFrame) -> pl.Series:
    """The visits that any of these exports listed."""
    following = versions.sort("since").join_asof(
        exports.drop_nulls("content").select("hospital_id", "content").sort("content"),
        left_on="since",
        right_on="content",
        by="hospital_id",
        strategy="forward",
        check_sortedness=False,
    )
    return following.filter(pl.col("content") < pl.col("until"))["visit"].unique()


def _listing(exports: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """The exports that listed any of these versions, each with all its hospitals, in their order."""
    reach = versions.sort("since").select(
        "hospital_id", "since", pl.col("until").cum_max().over("hospital_id")
    )
    found = exports.sort("content").join_asof(
        reach, left_on="content", right_on="since", by="hospital_id", check_sortedness=False
    )
    found = found.filter(pl.col("content") < pl.col("until"))
    return exports.join(found, on=["ingest", "number", "digest"], how="semi", maintain_order="left")
