"""The little of a workspace's state that one batch of pings reads and writes.

It reads the stays of the days that it bears on, and the earlier stays of its own devices. The first batch of a day
also reads a sample of the last week's, for the live count to learn from. The days' sums stand in for all the others.
"""

from functools import partial

import numpy as np
import polars as pl

from carecast.arrays import Ints
from carecast.crowd import live
from carecast.crowd.completeness import LOOKS_BACK_S
from carecast.crowd.features import DRAW
from carecast.crowd.rules import SILENCE_S
from carecast.crowd.settled import CLOSES_AT_S, CORRECTIONS
from carecast.crowd.sightings import SIGHTINGS
from carecast.crowd.stays import REACH_S
from carecast.crowd.sums import DaySums
from carecast.crowd.tracks import CLASSIFIED_STAYS, PAIR, Tracks, joined, reopened
from carecast.crowd.volume import PingVolume
from carecast.crowd.window import Window, partial_stays_reach_s, sightings_reach_s, stays_reach_s
from carecast.inputs.pings.span import PingSpan
from carecast.inputs.pings.state import (
    KEPT_PARTIAL_STAYS,
    KEPT_SIGHTINGS,
    KEPT_STAYS,
    KEPT_SUMS,
    accepts_from_s,
    move_format_1_stays,
    save_volume,
)
from carecast.parallel import Shards
from carecast.store.store import Session
from carecast.times import DAY_S, HOUR_S

_READ_S = 3 * HOUR_S
"""Stored sightings are searched this much at a time, since most are of stays that have closed."""
_LEAD_IN_S = 3 * HOUR_S
"""The live count looks at the two marks before its own."""

_UNMASKS = pl.col("listed_from_s").is_between(1, pl.col("last_s"))
"""A stay that shows its device to be a regular's."""


def load_sums(session: Session, window: Window, batch: PingVolume) -> DaySums:
    """Those that stand. What was learned at a midnight rests on the pings before it, and on the hospitals."""
    sums = {name: kept.read(session, 0, window.summed_before_s) for name, kept in KEPT_SUMS.items()}
    fits = pl.col("seen").list.len() == 24 * len(session.hospitals)
    sums["chances"] = KEPT_SUMS["chances"].read(session, window.midnight_s, batch.first_s + 1).filter(fits)
    return DaySums(**sums)


def load_tracks(
    session: Session, sightings: pl.DataFrame, window: Window, earlier: PingVolume | None, sums: DaySums
) -> Tracks:
    """A batch's `sightings`, with all that counting them needs of earlier ones."""
    if earlier is None:
        return Tracks(sightings)
    move_format_1_stays(session)
    pairs, standing = reopened(sightings, _known(session, sightings["device"], window, sums), window)
    needed = [sightings]
    first_s = pairs.select(pl.col("from_s").min()).item() or earlier.newest_s + 1
    for start_s in range(first_s // _READ_S * _READ_S, earlier.newest_s + 1, _READ_S):
        open_by_then = pairs.filter(pl.col("from_s") < start_s + _READ_S)
        theirs = _among("device", open_by_then["device"])
        stored = KEPT_SIGHTINGS.read(session, start_s, start_s + _READ_S, theirs).join(open_by_then, on=PAIR)
        needed.append(stored.filter(pl.col("time_s") >= pl.col("from_s")).drop("from_s"))
    return standing._replace(sightings=pl.concat(needed, rechunk=False))


def _known(session: Session, devices: pl.Series, window: Window, sums: DaySums) -> Tracks:
    recent_s = max(window.summed_before_s - _LEAD_IN_S - REACH_S, 0)
    recent = KEPT_STAYS.read(session, recent_s)
    wanted = _among("device", pl.concat([devices.unique(), recent.filter(_UNMASKS)["device"]]))
    sampled = _sampled(window, sums, len(session.hospitals))
    # Whether a sampled stay was unmasked shows only in a later one.
    wanted = wanted if sampled is None else wanted | sampled | _UNMASKS
    older = KEPT_STAYS.read(session, window.midnight_s - stays_reach_s(window.rules), recent_s, wanted)
    stays = pl.concat([older, recent], rechunk=False)

    lead_in_s = window.new_from_s - _LEAD_IN_S
    partial_stays = [KEPT_PARTIAL_STAYS.read(session, lead_in_s)]
    if sampled is not None:
        week_s = window.midnight_s - partial_stays_reach_s(window.rules)
        theirs = _among("stay", stays.filter(sampled)["stay"])
        partial_stays.append(KEPT_PARTIAL_STAYS.read(session, week_s, lead_in_s, theirs))
    return Tracks(stays=stays, partial_stays=pl.concat(partial_stays, rechunk=False))


def _sampled(window: Window, sums: DaySums, hospitals: int) -> pl.Expr | None:
    """The stored stays that the live count may learn from, if it must. Stays yet to be summed only shrink a sample."""
    stays, marks_s = sums.by_hospital(window.calendar, hospitals), window.calendar.marks_s
    days = [
        day for day in live.unlearned(window, sums.chances) if marks_s[day.week.start] < window.new_from_s
    ]
    if not days:
        return None
    shares = pl.Series(np.max([day.sampled(stays) for day in days], axis=0))
    return pl.col("hospital").replace_strict(range(hospitals), shares) > DRAW


def _among(name: str, hashes: pl.Series) -> pl.Expr:
    """Passes these hashes, and about one in a hundred of the others. `is_in` would index them anew for each block."""
    passes = np.zeros(1 << (64 * len(hashes)).bit_length(), np.bool_)
    mask = np.uint64(len(passes) - 1)

    def slots(some: pl.Series) -> Ints:
        return (some.to_numpy() & mask).view(np.int64)

    passes[slots(hashes)] = True
    return pl.col(name).map_batches(
        lambda some: pl.Series(passes[slots(some)]), pl.Boolean, is_elementwise=True
    )


def save(
    session: Session,
    sightings: pl.DataFrame,
    classified: Shards[Tracks],
    sums: DaySums,
    window: Window,
    span: PingSpan | None,
    earlier: PingVolume | None,
) -> None:
    volume, rules, over_before_s = window.volume, window.rules, window.over_before_s
    closed_s = accepts_from_s(span, volume, rules)
    resumed_s = max(volume.resumed_s(rules.forget_days * DAY_S), span.resumed_s if span else 0)
    session.save_record(
        PingSpan.record, PingSpan(volume.first_s, volume.last_s, closed_s, over_before_s, resumed_s)
    )
    # The earliest midnight that a later batch can reach back to.
    midnight_s = closed_s - DAY_S
    oldest_s = {
        KEPT_SIGHTINGS: closed_s - sightings_reach_s(rules),
        KEPT_STAYS: midnight_s - stays_reach_s(rules),
        KEPT_PARTIAL_STAYS: midnight_s - partial_stays_reach_s(rules),
    } | dict.fromkeys(KEPT_SUMS.values(), midnight_s - stays_reach_s(rules) - DAY_S)
    for kept, before_s in oldest_s.items():
        kept.expire(session, before_s)
    save_volume(session, volume, oldest_s[KEPT_STAYS] - LOOKS_BACK_S)

    for name, rows in sums._asdict().items():
        kept, start_s = KEPT_SUMS[name], window.midnight_s if name == "chances" else window.summed_before_s
        rows = rows if name == "chances" else rows.filter(pl.col("day_s") < over_before_s)
        kept.replace(session, rows, max(start_s, oldest_s[kept]))

    stays_from_s = max(window.midnight_s - SILENCE_S, oldest_s[KEPT_STAYS])
    partial_stays_from_s = max(window.new_from_s, oldest_s[KEPT_PARTIAL_STAYS])
    changed = joined(classified.collect(partial(_since, stays_from_s, partial_stays_from_s, over_before_s)))
    # In one order, so that a replay leaves the same bytes.
    KEPT_STAYS.replace(session, changed.stays.sort("last_s", "stay"), stays_from_s)
    KEPT_PARTIAL_STAYS.replace(session, changed.partial_stays.sort("mark_s", "stay"), partial_stays_from_s)
    # Only those that are late, or a replay, need to be compared with the stored ones.
    unseen_from_s = max(earlier.newest_s + 1 if earlier else 0, oldest_s[KEPT_SIGHTINGS])
    late = KEPT_SIGHTINGS.timed(sightings.filter(pl.col("time_s") < unseen_from_s), oldest_s[KEPT_SIGHTINGS])
    session.blocks(KEPT_SIGHTINGS.dataset).upsert(late, SIGHTINGS.names())
    KEPT_SIGHTINGS.replace(session, sightings, unseen_from_s)


def _since(stays_from_s: int, partial_stays_from_s: int, over_before_s: int, own: Tracks) -> Tracks:
    """Without what is of no use: corrections that are not final, and the partial stays of a known regular."""
    final = pl.when(over_before_s > CLOSES_AT_S).then(pl.col(CORRECTIONS.names()))
    stays = own.stays.filter(pl.col("last_s") >= stays_from_s).with_columns(final)
    counted = stays.filter(pl.col("first_s") < pl.col("listed_from_s"))
    partial_stays = own.partial_stays.filter(pl.col("mark_s") >= partial_stays_from_s).join(
        counted, on="stay", how="semi"
    )
    return Tracks(stays=stays.select(CLASSIFIED_STAYS.names()), partial_stays=partial_stays)
