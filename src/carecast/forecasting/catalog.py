"""Forecasters by name."""

from importlib import import_module
from typing import Any

from carecast.errors import InputError
from carecast.forecasting.model import Model

_HOMES = {
    "auto": ("auto", "Auto"),
    "affinity": ("affinity", "Affinity"),
    "neural": ("neural", "FourLagNetwork"),
    "dual-lstm": ("dual_lstm", "DualLSTM"),
    "seasonal-naive": ("baselines", "SeasonalNaive"),
    "weekly-mean": ("baselines", "WeeklyMean"),
}
MODEL_NAMES = tuple(_HOMES)


def model_named(model: str | Model, **options: Any) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in _HOMES:
        raise InputError(f'There is no model "{model}". Choose from: {", ".join(MODEL_NAMES)}.')
    module, name = _HOMES[model]
    return getattr(import_module(f"carecast.forecasting.{module}"), name)(**options)
