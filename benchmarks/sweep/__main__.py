"""Time every command, public Python call and HTTP route on a tiny input, a usual one and ten times that.

python -m benchmarks.sweep [NAME]... [--keep FOLDER]

A NAME is part of a case's name, which starts with its scene: "pings", "update" or "country GET /ops". Each cell
is wall time / CPU time / peak MB, and a route's ends with the wall time of asking again. It exits with 1 if a case
fails, and marks those that seem to grow faster than their job.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.sweep import measure
from benchmarks.sweep.cases import Command, Route
from benchmarks.sweep.scenes import SCENES
from benchmarks.timing import print_table

SERVE = Command("serve", "to its first answer")
_SLACK = 1.5
_NOISE = {"cpu_s": 0.05, "peak_mb": 30}


def label(case):
    if isinstance(case, Command):
        words = case.line.split()
        grouped = words[0] in ("hospitals", "ingest", "keys", "travel", "waits", "forest")
        return f"`carecast {' '.join(words[: 1 + grouped])}`" + f", {case.note}" * bool(case.note)
    return f"`{case.name}{case.query if isinstance(case, Route) else ''}`"


def outgrown(tiny, usual, large, flat):
    """Which of time and memory grow faster than the job. What the tiny input costs is taken for start-up."""
    found = []
    for name, noise in _NOISE.items():
        fixed, middle, last = (getattr(cost, name) for cost in (tiny, usual, large))
        # Work under a tenth of the start-up is lost in its noise.
        work = max(middle - fixed, fixed / 10)
        # A route's memory is the whole server's, which holds every hospital.
        growth = 1 if flat and not (name == "peak_mb" and large.again_s) else 10
        if last > _SLACK * (fixed + growth * work) + noise:
            found.append("time" if name == "cpu_s" else "memory")
    return found


def chosen(cases, is_wanted):
    """The wanted cases, and those before the last of them that they may need."""
    upto = list(itertools.dropwhile(lambda case: not is_wanted(case), reversed(cases)))
    return [case for case in reversed(upto) if case.needed or is_wanted(case)]


def run(scene, size, folder, is_wanted):
    """The cost of each case that ran."""
    served = chosen((SERVE._replace(needed=True), *scene.routes), is_wanted) if scene.routes else []
    commands = chosen(scene.commands, is_wanted)
    calls = chosen(scene.calls, is_wanted)
    if served or (calls and "Workspace(" in scene.setup):
        commands = [case for case in scene.commands if case.needed or is_wanted(case)]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    measure.write_inputs(scene, size, folder)
    costs = {case: measure.command(case, size, folder) for case in commands}
    if calls:
        costs.update(zip(calls, measure.calls(scene.setup, calls, folder), strict=True))
    if served:
        costs.update(zip(served, measure.routes(served[1:], folder), strict=True))
    return costs


def cell(cost):
    def span(seconds):
        return (
            f"{seconds:.2f}" if seconds >= 0.1 else f"{seconds:.4f}" if seconds < 0.01 else f"{seconds:.3f}"
        )

    again = "" if cost.again_s is None else f" ({span(cost.again_s)})"
    return f"{span(cost.wall_s)} / {span(cost.cpu_s)} / {cost.peak_mb:.0f}{again}"


def sweep(name, scene, folder, names, warm_up):
    """Prints the scene's table. False if it has none of the named cases."""

    def is_wanted(case):
        title = f"{name} {label(case)}".replace("`", "").replace("carecast ", "")
        return not names or any(part in title for part in names)

    if not any(map(is_wanted, (*scene.commands, *scene.calls, *scene.routes, *[SERVE] * bool(scene.routes)))):
        return False
    sizes = scene.sizes[:1] * warm_up + scene.sizes
    costs = [run(scene, size, folder / f"{name}-{size}", is_wanted) for size in sizes][warm_up:]
    rows = []
    for case in filter(is_wanted, costs[0]):
        own = [each[case] for each in costs]
        grown = " and ".join(outgrown(*own, case.flat)) if len(own) > 1 else ""
        rows.append([label(case) + f" **({grown})**" * bool(grown), *map(cell, own)])
    print_table([f"{name.capitalize()}: {scene.unit}", *(f"{size:,}" for size in scene.sizes)], rows)
    return True


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"the scenes are {', '.join(SCENES)}")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="leave each scene's files here, as NAME-SIZE"
    )
    parser.add_argument("--warm", action="store_true", help="kernels are compiled already: skip the warm-up")
    given, faults, matched = parser.parse_args(), [], False
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
        for name, scene in SCENES.items():
            try:
                matched |= sweep(name, scene, folder, given.names, not given.warm)
            except measure.CaseError as error:
                faults.append(str(error))
    if not (matched or faults):
        parser.error("no case has such a name")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
