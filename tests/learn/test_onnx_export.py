import json

import numpy as np
import onnx
import onnxruntime
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from carecast import CompactForestClassifier, CompactForestRegressor, InputError, compile_forest

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))
Y = X[:, 0] + X[:, 1] ** 2
X[rng.random(X.shape) < 0.1] = np.nan
SMALL = {"n_estimators": 5, "n_jobs": 1, "verbose": -1}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RandomForestRegressor(4), Y),
        (RandomForestRegressor(2), np.ones(150)),
        (RandomForestClassifier(4), Y > 1),
        (CompactForestRegressor(3, parent=5), Y),
        (CompactForestClassifier(3, parent=5), np.digitize(Y, [0, 1])),
        (LGBMRegressor(reg_sqrt=True, **SMALL), Y),
        (LGBMRegressor(objective="poisson", **SMALL), np.abs(Y)),
        (LGBMRegressor(objective="cross_entropy_lambda", **SMALL), Y > 1),
        (LGBMClassifier(**SMALL), Y > 1),
        (LGBMClassifier(**SMALL), np.digitize(Y, [0, 1])),
    ],
)
def test_onnx_runtime_gives_the_sources_answers(model, y, tmp_path):
    forest = compile_forest(model.set_params(random_state=0).fit(X, y))
    forest.export_onnx(tmp_path / "forest.onnx")
    onnx.checker.check_model(tmp_path / "forest.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "forest.onnx")
    rows = np.vstack([X, np.repeat(forest.trees.thresholds.clip(-9, 9)[:, None], 3, axis=1)])
    rows = rows.astype(forest.trees.thresholds.dtype)
    if hasattr(model, "classes_"):
        expected = model.predict_proba(rows)
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes_.tolist()
    else:
        expected = model.predict(rows)[:, None]
    np.testing.assert_allclose(session.run(None, {"X": rows})[0], expected, atol=1e-5)


def test_splits_that_onnx_lacks_are_refused(tmp_path):
    with pytest.raises(InputError, match="zero_as_missing"):
        compile_forest(LGBMRegressor(zero_as_missing=True, **SMALL).fit(X, Y)).export_onnx(tmp_path / "x")
