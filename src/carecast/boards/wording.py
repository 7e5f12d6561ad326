"""The words that the terminal and the console share."""

from datetime import datetime

from carecast.boards.tables import Board
from carecast.times import MINUTE_MS, clock_text, to_ms

STATES = {"live": "Live", "silent": "Silent", "incomplete": "Incomplete", "none": "No visits"}
STAGES = {"waiting": "Waiting", "in_care": "In care", "boarding": "Boarding", "present": "Present"}


def duration(minutes: float | None) -> str | None:
    """In whole minutes, rounded down, as a clock would be read.

    >>> duration(59.9), duration(125), duration(3000)
    ('59 min', '2 h 05', '2 days')
    """
    if minutes is None:
        return None
    hours, rest = divmod(int(minutes), 60)
    return f"{hours // 24:,} days" if hours >= 48 else f"{hours} h {rest:02}" if hours else f"{rest} min"


def explain_state(board: Board, now: datetime) -> tuple[str, ...]:
    """A headline and a sentence, unless the log is live."""
    if board.as_of is None:
        return "There is no visit from the last four weeks.", "That does not mean that nobody is here."
    if board.state == "incomplete":
        return (
            "The log is missing events, so nobody can be counted.",
            "It has only just resumed after a silence, or its starts have stopped coming. Export the last day again.",
        )
    if board.state == "silent":
        return (
            f"The log has been silent for {duration((to_ms(now) - to_ms(board.as_of)) / MINUTE_MS)}.",
            f"These figures are from {clock_text(board.as_of, now)}, and are not how things stand now. Check the feed.",
        )
    return ()


def with_no_figure(board: Board) -> list[str]:
    """For each figure that the log cannot give, the column that it needs."""
    needs = {
        "Those present need departure times (ended_at).": board.present,
        "Those waiting need the time first seen (started_at).": board.waiting,
        "Boarding needs the decision to admit (decided_at), and departure times.": board.boarding,
    }
    return [need for need, figure in needs.items() if figure is None and board.state in ("live", "silent")]
