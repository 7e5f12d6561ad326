"""Tell the user which columns were not read, and which of those look worth reading."""

import re

from carecast.errors import Part
from carecast.readers.columns import VISITS
from carecast.tabular.names import Kind, key, listing, naming
from carecast.tabular.report import Report

_LOOKS_LIKE = {
    "priority": (
        "a triage level",
        r"^(?!.*(?:time|date|nurse|note|triagedat)).*(?:triage|acuity|priority|urgency)",
    ),
    "left_at": (
        "a departure",
        r"^(?!.*(?:status|code|dest|disp|diag|type|ment)).*(?:depart|discharge|outtime)",
    ),
    "started_at": ("the start of care", r"^(?!.*(?:by|within)).*(?:seen|treatmenttime)"),
    "hospital_id": (
        "the hospital",
        r"^(?!.*(?:type|region)).*(?:hospital|facility|installation|site(?:id|name|code))",
    ),
}


def note_unused(report: Report, kind: Kind) -> None:
    if not report.unused:
        return
    hints: list[Part] = []
    for ours, (what, pattern) in _LOOKS_LIKE.items():
        found = [name for name in report.unused if re.search(pattern, key(name))][:1]
        if not found or ours in report.columns:
            continue
        if ours in kind.aliases:
            hints += [" ", listing(found), f" looks like {what}: if so, pass ", naming(ours, found[0]), "."]
        elif ours in VISITS.aliases and report.shape == "arrivals":
            hints += [
                " ",
                listing(found),
                f" looks like {what}, which is used if the table is read as visits.",
            ]
    report.note("Columns not used: ", listing(report.unused, 100), ".", *hints)
