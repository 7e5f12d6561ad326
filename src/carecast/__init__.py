"""Hospital crowding, forecasts, waits, and where a patient will be seen soonest.

Names are imported on first use, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "BoostedSVR": "learn",
    "CarecastError": "errors",
    "CarecastWarning": "errors",
    "CompactForestClassifier": "learn",
    "CompactForestRegressor": "learn",
    "InputError": "errors",
    "WaitModel": "api.waits",
    "backtest": "api.forecasting",
    "compile_forest": "learn",
    "count_outpatients": "api.counting",
    "forecast": "api.forecasting",
    "load_model": "api.models",
    "read_hospitals": "api.hospitals",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'carecast' has no attribute '{name}'")
    return getattr(import_module(f"carecast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
