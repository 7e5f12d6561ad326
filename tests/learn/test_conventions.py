"""The estimators behave as scikit-learn expects of any."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from carecast import BoostedSVR, CompactForestClassifier, CompactForestRegressor, InputError, load_model

SMALL = [BoostedSVR(), CompactForestRegressor(3, parent=6), CompactForestClassifier(3, parent=6)]
OTHER_METHODS = [
    BoostedSVR(2, members="exact"),
    CompactForestRegressor(3, "club", parent=6),
    CompactForestClassifier(3, "greedy", parent=6),
]
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(150, 3)), columns=["a", "b", "c"])
Y = (X["a"] + X["b"] > 0).astype(int)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", SMALL + OTHER_METHODS, ids=repr)
def test_check_estimator(model):
    check_estimator(model)
    check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("model", SMALL, ids=repr)
def test_in_a_searched_pipeline(model):
    pipeline = make_pipeline(StandardScaler(), model)
    setting = "n_estimators" if isinstance(model, BoostedSVR) else "n_trees"
    grid = {f"{pipeline.steps[1][0]}__{setting}": [1, 4]}
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), error_score="raise")
    assert search.fit(X, Y, groups=np.arange(150) // 5).best_score_ > 0.5


@pytest.mark.parametrize("model", SMALL + OTHER_METHODS, ids=repr)
def test_saved_and_loaded(model, tmp_path):
    fitted = clone(model).fit(X.mask(X > 2), Y)
    fitted.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    np.testing.assert_array_equal(loaded.predict(X.mask(X > 1)), fitted.predict(X.mask(X > 1)))
    assert clone(model).fit(X.mask(X > 2), Y).to_bytes() == loaded.to_bytes()
    with pytest.raises(InputError, match="same order"):
        loaded.predict(X[["b", "a", "c"]])


@pytest.mark.parametrize("model", SMALL, ids=repr)
@pytest.mark.parametrize(
    ("y", "groups", "message"),
    [
        (Y.mask(Y.index == 3), None, "target is unknown"),
        (np.where(Y, np.inf, 0), None, "infinity"),
        (Y, [1, 2], "one entry for each"),
        (Y, [None, "a", "b"] * 50, "missing"),
        (Y, ["a"] * 150, "one group"),
    ],
)
def test_bad_training_data(model, y, groups, message):
    with pytest.raises(InputError, match=message):
        clone(model).fit(X, y, groups)
