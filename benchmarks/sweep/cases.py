"""The kinds of case. A scene is one shape of input at three sizes, and the cases that run on it, in order."""

from typing import NamedTuple

NOW, EARLIER = "2025-03-17T12:30", "2025-03-17T09:30"
CITY = (40.005, 20.005)


class Command(NamedTuple):
    line: str
    """What follows `carecast`. {size} is the scene's size."""
    note: str = ""
    needed: bool = False
    """Later cases use what it makes, so it runs even when it is not asked for."""
    flat: bool = False
    """Its job is the same at every size."""


class Call(NamedTuple):
    name: str
    code: str
    needed: bool = False
    flat: bool = False


class Route(NamedTuple):
    name: str
    """The method and the pattern."""
    query: str = ""
    body: str | None = None
    """JSON, a form, or @FILE."""
    status: int = 200
    needed: bool = False
    flat: bool = False


class Scene(NamedTuple):
    inputs: str
    """The function in inputs.py."""
    unit: str
    sizes: tuple[int, ...]
    commands: tuple[Command, ...]
    calls: tuple[Call, ...] = ()
    routes: tuple[Route, ...] = ()
    """They are asked of `carecast serve` on the workspace `w`, whose start is a case too."""
    setup: str = ""
    """Python that runs before the calls, and is not timed."""


INIT = Command("init w --hospitals hospitals.csv --timezone UTC", needed=True)
STEPS = {"pack", "unpack", "restore", "compactor", "fit_with", "first_ping_s"}
"""Methods that are only a step of another, and are timed with it."""


def methods(kind, instance, *codes, **marks):
    """A call for each of `codes`, such as "predict(X)", on the variable `instance` of the class `kind`."""
    return tuple(Call(f"{kind}.{code.split('(')[0]}", f"{instance}.{code}", **marks) for code in codes)


def saving(kind, model):
    return (
        *methods(kind, model, f"save('{model}.model')", needed=True),
        *methods(kind, model, "to_bytes()"),
        *methods(kind, f"carecast.{kind}", f"load('{model}.model')"),
    )
