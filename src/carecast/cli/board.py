"""carecast board"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.console import say, show_table
from carecast.cli.options import Now, WorkspaceDir
from carecast.cli.outputs import check_tables, save_table
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError

if TYPE_CHECKING:
    from carecast.boards.tables import Board
    from carecast.tabular.options import ReadOptions

app = typer.Typer()


@app.command()
@with_read_options(without=("datum",), visits=True)
def board(
    options: "ReadOptions",
    visits: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VISITS]", help="Visit logs. Without any, the workspace's is used."),
    ] = None,
    folder: WorkspaceDir = Path(),
    hospital: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this one, with its patients.")
    ] = None,
    now: Now = None,
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PRIORITY=MIN", help="With VISITS: the wait after which one is overdue. Repeatable."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the patients: .csv, .parquet, .json or .xlsx."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it as JSON.")] = False,
) -> None:
    """Who is here now: present, waiting and boarding, as of the log's latest event.

    \b
    Examples:
      carecast board -w city
      carecast board -w city --hospital north
      carecast board visits.csv --now 2025-04-30T14:00 --target 2=10 --target 3=60
    """
    import msgspec

    from carecast.boards.tables import board_tables
    from carecast.tabular.options import ReadOptions, named_pairs

    check_tables([output], visits)
    simulated = False
    if visits:
        from carecast.api.boards import draw_boards
        from carecast.boards.board import BoardSettings

        settings = BoardSettings.parse({"targets_min": named_pairs(target, "--target PRIORITY=MIN")})
        boards, time, timezone, report = draw_boards(visits, options, now, hospital, settings)
        show_report(report, err=as_json)
    else:
        from carecast.cli.opening import open_workspace
        from carecast.times import moment

        if target or options != ReadOptions():
            raise InputError(
                "--target and the reading options go with VISITS. A workspace has its targets in its settings."
            )
        workspace = open_workspace(folder)
        time = moment(now, workspace.zone)
        timezone = workspace.region.timezone
        simulated = workspace.region.simulated
        boards = workspace.boards(None if hospital is None else [hospital], time)
    if as_json:
        typer.echo(msgspec.json.encode({"time": time, "simulated": simulated, "boards": boards}))
    else:
        show_boards(boards, time, simulated)
    if output:
        save_table(board_tables(boards, timezone).patients, output, err=as_json)


def show_boards(boards: list["Board"], now: datetime, simulated: bool = False) -> None:
    """A row for each hospital. One alone also gets its queues and its patients."""
    from carecast.boards.wording import STATES, duration, explain_state, with_no_figure
    from carecast.times import clock_text

    say(f"At {now:%a} {now.day} {now:%b %Y, %H:%M}" + ", simulated" * simulated + ":")
    if not boards:
        say(
            "There is no visit from the last four weeks. Add some with carecast ingest visits, or go back with --now."
        )
        return
    rows = [
        {
            "Hospital": each.hospital_id,
            "Log": STATES[each.state],
            "As of": clock_text(each.as_of, now),
            "Present": each.present,
            "Waiting": each.waiting,
            "Overdue": each.overdue,
            "Longest wait": duration(each.longest_wait_min),
            "Boarding": each.boarding,
            "Over 4 h": each.over_4h,
            "Soon 4 h": each.soon_4h,
            "Over 12 h": each.over_12h,
            "Soon 12 h": each.soon_12h,
        }
        for each in boards
    ]
    show_table(list(rows[0]), (list(row.values()) for row in rows))
    for each in boards:
        for sentence in filter(None, [" ".join(explain_state(each, now)), *each.notes]):
            say(f"{each.hospital_id}: {sentence}")
    for sentence in dict.fromkeys(sentence for each in boards for sentence in with_no_figure(each)):
        say(sentence)
    if len(boards) == 1:
        _show_patients(boards[0], now)


def _show_patients(own: "Board", now: datetime) -> None:
    from carecast.boards.wording import STAGES, duration
    from carecast.times import clock_text

    queues = [
        {
            "Priority": each.priority or "None yet",
            "Waiting": each.waiting,
            "Overdue": each.overdue,
            "Longest wait": duration(each.longest_wait_min),
            "Target": duration(each.target_min),
        }
        for each in own.priorities
    ]
    waiting = [
        {
            "Arrived": clock_text(each.arrived_at, now),
            "Booked for": clock_text(each.scheduled_at, now),
            "Priority": each.priority,
            "Service": each.service,
            "Waited": duration(each.waited_min),
            "Expected start": clock_text(each.expected_start, now),
            "": "Overdue" if each.overdue else "",
        }
        for each in own.patients
        if each.stage == "waiting"
    ]
    passing = [
        {
            "Arrived": clock_text(each.arrived_at, now),
            "Priority": each.priority,
            "Stage": STAGES[each.stage],
            "Passes": f"{each.passes_h} h",
            "At": clock_text(each.passes_at, now),
        }
        for each in sorted(own.patients, key=lambda each: (each.passes_at or now).timestamp())
        if each.passes_h
    ]
    _show_list("Waiting by priority", queues)
    _show_list("Waiting, the overdue first", waiting)
    _show_list("Soon to pass four or twelve hours", passing)


def _show_list(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Without the columns that are empty."""
    if rows:
        used = [name for name in rows[0] if any(row[name] is not None for row in rows)]
        say(f"\n{title}:")
        show_table(used, ([row[name] for name in used] for row in rows))
