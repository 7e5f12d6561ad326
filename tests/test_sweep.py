import inspect
import sys

import pytest
import typer
from fastapi.routing import iter_route_contexts

import carecast
from benchmarks.sweep import __main__ as sweep
from benchmarks.sweep import measure
from benchmarks.sweep.cases import STEPS, Call, Command
from benchmarks.sweep.scenes import SCENES
from carecast.cli import app
from carecast.web.app import create_app
from carecast.workspace import Workspace


def commands(group, prefix="carecast"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def cases(kind):
    return [case for scene in SCENES.values() for case in getattr(scene, kind)]


def public_calls():
    for name in carecast.__all__:
        found = getattr(carecast, name)
        if not inspect.isclass(found):
            yield name
        elif not issubclass(found, Exception):
            for method, function in inspect.getmembers(found, inspect.isroutine):
                if method[0] != "_" and function.__module__.startswith("carecast."):
                    yield from [f"{name}.{method}"] * (method not in STEPS)


def test_every_command_is_swept():
    swept = {sweep.label(case).split("`")[1] for case in (*cases("commands"), sweep.SERVE)}
    assert swept - {"carecast --help"} == {name for name, _ in commands(typer.main.get_command(app))}


def test_every_public_call_is_swept():
    assert {case.name for case in cases("calls")} == set(public_calls())
    assert [case.name for case in cases("calls") if f".{case.name.split('.')[-1]}(" not in case.code] == []


def test_every_route_is_swept(tmp_path, cli):

    (tmp_path / "hospitals.csv").write_text("name,lat,lon\nNorth,40,20\n")
    cli("init", tmp_path / "w", "--hospitals", tmp_path / "hospitals.csv", "--timezone", "UTC")
    routes = [
        route for route in iter_route_contexts(create_app(Workspace(tmp_path / "w")).routes) if route.methods
    ]
    # The routes that take every method only refuse.
    served = {
        f"{method} {route.path}" for route in routes for method in route.methods if len(route.methods) < 5
    }
    assert {case.name for case in cases("routes")} - {
        "GET /static/site.css",
        "GET /ops/{rest:path}",
    } == served


@pytest.mark.parametrize(
    ("cpu_s", "peak_mb", "flat", "expected"),
    [
        ((1, 2, 11), (100, 200, 1100), False, []),
        ((1, 2, 30), (100, 200, 1100), False, ["time"]),
        ((1, 2, 11), (100, 110, 1100), False, ["memory"]),
        ((1, 0.9, 1.2), (100, 100, 110), False, []),
        ((1, 2, 11), (100, 200, 210), True, ["time"]),
    ],
)
def test_growth_past_the_job_is_flagged(cpu_s, peak_mb, flat, expected):
    assert sweep.outgrown(*map(measure.Cost, cpu_s, cpu_s, peak_mb), flat) == expected


def test_a_subset_runs_only_what_it_needs():
    steps = [Command("a", needed=True), Command("b"), Command("c"), Command("d", needed=True)]
    assert [case.line for case in sweep.chosen(steps, lambda case: case.line == "c")] == ["a", "c"]


@pytest.mark.skipif(sys.platform != "linux", reason="The sweep reads /proc.")
def test_each_call_has_a_peak_of_its_own(tmp_path):
    large, small = measure.calls("", [Call("large", "len(b'x' * 2**27)"), Call("small", "pass")], tmp_path)
    assert large.peak_mb - small.peak_mb == pytest.approx(128, abs=8)


def test_a_case_that_fails_has_no_cost(tmp_path):
    with pytest.raises(measure.CaseError, match="no-such-command"):
        measure.command(Command("no-such-command"), 1, tmp_path)
