"""Open any saved model."""

from pkgutil import resolve_name
from typing import Any

from carecast import model_files
from carecast.errors import InputError
from carecast.files import source_name

# A file names only its kind, never a module or a class.
_CLASSES = {
    "bed-model": "api.beds:BedModel",
    "boosted-svr": "learn.boosted_svr:BoostedSVR",
    "compact-forest-classifier": "learn.compact:CompactForestClassifier",
    "compact-forest-regressor": "learn.compact:CompactForestRegressor",
    "compiled-forest": "learn.engine:CompiledForest",
    "dual-lstm": "forecasting.dual_lstm:DualLSTM",
    "kernel-ensemble": "learn.kernel_ensemble:KernelEnsemble",
    "table-forest": "api.forest:TableForest",
    "wait-model": "api.waits:WaitModel",
}


def load_model(path: model_files.ModelSource) -> Any:
    """The model that `save` wrote to this path, or that `to_bytes` returned.

    A file that is cut short, altered or from a later release raises `InputError`.
    """
    packed = model_files.read(path)
    if packed.kind not in _CLASSES:
        raise InputError(
            f'This release cannot open a "{packed.kind}" model. Upgrade carecast.',
            source=source_name(path),
        )
    return resolve_name(f"carecast.{_CLASSES[packed.kind]}").restore(packed, path)
