"""The scene of two emergency departments with triage and boarding: the board, the report, beds and messages."""

from benchmarks.sweep.cases import INIT, NOW, Call, Command, Route, Scene, methods, saving

_OWN = "?hospital_id=h0"

DEPARTMENT = Scene(
    "department",
    "visits a day at each of two departments, for nine weeks",
    (30, 150, 1500),
    (
        INIT._replace(flat=True),
        Command("ingest visits history.parquet", "the history", needed=True),
        Command(f"update --now {NOW}", needed=True),
        Command("ingest visits hour.csv", "an hour", needed=True),
        Command("undo last"),
        Command("ingest visits day.hl7 --column started_at=PV1-7", "a day of messages"),
        Command(f"board --hospital h0 --now {NOW}"),
        Command(f"performance --now {NOW} --report report.html"),
        Command(f"beds --now {NOW}"),
        Command(f"beds history.parquet --now {NOW}", "training on a file"),
        Command("test-warning -w warning", flat=True),
    ),
    (
        Call("board", "carecast.board('history.parquet', NOW)"),
        Call("performance", "carecast.performance('history.parquet')"),
        Call("BedModel.fit", "beds = carecast.BedModel().fit('history.parquet')", needed=True),
        *methods(
            "BedModel",
            "beds",
            "predict('history.parquet', NOW)",
            "outlook('history.parquet', NOW)",
            "evaluate('history.parquet')",
        ),
        *saving("BedModel", "beds"),
        *methods("Workspace", "w", "ingest('visits', 'hour.csv', warn=False)", needed=True),
        *methods(
            "Workspace",
            "w",
            "board('h0', NOW)",
            "boards(now=NOW)",
            "beds(now=NOW)",
            "performance(now=NOW)",
            "measures(now=NOW).review()",
            "coming_expiry()",
            "undo()",
            "message_feed().receive(message)",
            "fold_messages(NOW)",
            "update(NOW)",
            "forget('visit', 'h0-7', 'h0')",
        ),
        *methods("Workspace", "w", "named_settings(AddressedFeed)", flat=True),
        *methods("Workspace", "carecast.Workspace('warning')", "send_test_warning()", flat=True),
    ),
    (
        Route("GET /api/v1/board"),
        Route("GET /api/v1/beds", _OWN),
        Route("GET /api/v1/performance"),
        Route("GET /ops/board"),
        Route("GET /ops/board/{hospital_id:path}"),
        Route("GET /ops/performance"),
        Route("GET /ops/performance/report.css", flat=True),
        Route("GET /ops/downloads/performance/{file}"),
    ),
    setup=f"""
from pathlib import Path
from carecast.service.addresses import AddressedFeed
w, NOW, message = carecast.Workspace('w'), '{NOW}', Path('one.hl7').read_bytes()
""",
)
