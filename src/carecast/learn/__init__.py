"""General estimators that know nothing of hospitals.

Names are imported on first use: predicting with a saved forest needs neither scikit-learn nor LightGBM.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from carecast.learn.boosted_svr import BoostedSVR as BoostedSVR
    from carecast.learn.compact import CompactForestClassifier as CompactForestClassifier
    from carecast.learn.compact import CompactForestRegressor as CompactForestRegressor
    from carecast.learn.engine import CompiledForest as CompiledForest
    from carecast.learn.sources import compile_forest as compile_forest

_HOMES = {
    "BoostedSVR": "boosted_svr",
    "CompactForestClassifier": "compact",
    "CompactForestRegressor": "compact",
    "CompiledForest": "engine",
    "compile_forest": "sources",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
