"""A plan in sentences."""

from carecast.errors import Message, Option, plural
from carecast.staffing.doctor_time import Replay
from carecast.staffing.planning import HospitalPlan
from carecast.staffing.roster import name_hours
from carecast.staffing.simulation import Estimate, RosterResult

_NOTABLE_UNSEEN = 0.02


def verdict(plan: HospitalPlan) -> list[str]:
    first = plan.before or plan.outcome
    subject = {"planned": "The roster", "budget": "The best use of the budget", "given": "Your roster"}[
        plan.kind
    ]
    sentences = [*(_replayed(plan.replay) if plan.replay else ()), *_judged(subject, first)]
    if plan.kind != "given" and first.keeps_up:
        sentences += _thinnest(first)
    if not first.roster.by_minute(len(first.demand.mean)).all():
        sentences.append("At times no doctor is on duty. Whoever is waiting then waits for the next shift.")
    if plan.before:
        sentences += [*_judged("With the changes it", plan.outcome), *effect(plan.outcome, plan.before)]
    return sentences


def doubts(plan: HospitalPlan) -> list[str]:
    """What someone who only takes the tables must still hear."""
    found: list[str] = []
    if plan.kind == "budget" and (first := plan.before or plan.outcome).short.any():
        found.append(
            Message(
                f"No roster was found that meets the target of {first.care.target} within the budget. Leave out ",
                Option("budget_hours"),
                " to see how many doctor-hours that takes.",
            )
        )
    if plan.replay and not plan.replay.is_close:
        found.append(
            "The simulation does not reproduce this log's waits, so do not rely on its waits or its roster. "
            "Patients may wait for more than a doctor, such as a room, or the roster may not be the one worked."
        )
    return found


def _judged(subject: str, outcome: RosterResult) -> list[str]:
    short, share, wait = outcome.short, outcome.share_within, outcome.wait_min
    start = f"{subject} has {outcome.roster.doctor_hours:,g} doctor-hours, and"
    if not outcome.keeps_up or share is None or wait is None:
        return [f"{start} cannot keep up: {overload(outcome)}"]
    where = "meets the target in every hour."
    if short.any():
        hours = name_hours(outcome.demand.period.hour_starts().filter(short))
        where = f"misses the target in {short.sum():,} of {len(short):,} hours, at {hours}."
    return [
        f"{start} {where}",
        f"Simulated: {share.mean:.0%} are seen in time ({share.q10:.0%} to {share.q90:.0%}), and the mean wait is "
        f"{wait.mean:,.0f} min ({wait.q10:,.0f} to {wait.q90:,.0f}).",
    ]


def _thinnest(outcome: RosterResult) -> list[str]:
    """A gap between shifts can meet a target for waits, and still be no way to run a department."""
    demand = outcome.demand
    on_duty = outcome.roster.by_minute(len(demand.mean)).reshape(-1, 60).min(axis=1)
    thin = on_duty < demand.mean * outcome.care.minutes_per_patient / 60 / 2
    if not thin.any():
        return []
    fewest = int(on_duty[thin].min())
    hours = name_hours(demand.period.hour_starts().filter(thin & (on_duty == fewest)))
    return [
        Message(
            f"It has as few as {plural(fewest, 'doctor')} on duty, at {hours}. If that is too few, set ",
            Option("min_on_duty", fewest + 1),
            ".",
        )
    ]


def overload(outcome: RosterResult) -> str:
    work_hours = outcome.demand.mean.sum() * outcome.care.minutes_per_patient / 60
    return f"the patients bring {work_hours:,.0f} hours of work, and the simulated queue grows without end."


def effect(after: RosterResult, before: RosterResult) -> list[str]:
    share, wait = after.gain_over(before)
    if share is None or wait is None:
        return []
    hours = after.roster.doctor_hours - before.roster.doctor_hours
    cost = f"{abs(hours):,g} {'more' if hours > 0 else 'fewer'}" if hours else "the same"
    points = Estimate(*(figure * 100 for figure in share))
    return [
        f"With {cost} doctor-hours, the simulated share seen in time {_moves(points, 'points')}, and the mean wait "
        f"{_moves(wait, 'min')}."
    ]


def _moves(change: Estimate, unit: str) -> str:
    """
    >>> _moves(Estimate(-4.7, -8, -1.8), "min")
    'falls by 4.7 min (1.8 to 8.0)'
    """
    sign = -1 if change.mean < 0 else 1
    low, high = sorted((change.q10 * sign, change.q90 * sign))
    return (
        f"{'falls' if sign < 0 else 'rises'} by {abs(change.mean):,.1f} {unit} ({low:z,.1f} to {high:z,.1f})"
    )


def _replayed(replay: Replay) -> list[str]:
    sentences = []
    if replay.estimated:
        sentences.append(
            f"The log and its roster put the doctor's time at {replay.minutes_per_patient:g} min a patient."
        )
    days = plural(replay.days, "day") + ", which that estimate did not use" * replay.estimated
    waits, shares = (
        [replay.overall(f"{s}_{name}") for s in ("logged", "simulated")]
        for name in ("wait_min", "share_within")
    )
    sentences += [
        f"On the log's last {days}, the mean wait was {waits[0]:,.0f} min and {shares[0]:.0%} were seen within "
        f"{replay.within_min:g} min.",
        f"The simulation gives {waits[1]:,.0f} min and {shares[1]:.0%}, and hour by hour it is "
        f"{'close' if replay.is_close else 'not close'}.",
    ]
    if replay.unseen_share >= _NOTABLE_UNSEEN:
        sentences.append(
            f"{replay.unseen_share:.0%} of the log's patients were never seen. The plan is for all of them to be."
        )
    return sentences
