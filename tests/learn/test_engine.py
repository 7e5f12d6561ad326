import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, tree

from carecast import InputError, compile_forest, load_model

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 5))
X[:, 3] = rng.integers(0, 70, len(X))
X[rng.random(X.shape) < 0.1] = 0
Y = X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 3] % 3 + (X[:, 2] == 0) + (X[:, 4] > 0)
X[:, :4][rng.random((len(X), 4)) < 0.1] = np.nan
Y += np.isnan(X[:, 0])
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y, [1.5, 3])]
FRAME = pd.DataFrame(X, columns=["age", "heart rate", "c", "ward", "e"])


def lgbm(kind=lightgbm.LGBMRegressor, **settings):
    return kind(n_estimators=11, min_child_samples=5, n_jobs=1, verbose=-1, **settings)


def awkward_rows(forest, extra=()):
    """Training rows, and rows of values on and next to thresholds and zero."""
    cuts = forest.trees.thresholds.astype(float)
    cuts = cuts[np.abs(cuts) < 1e30]
    near32 = [np.nextafter(cuts.astype(np.float32), np.float32(side)) for side in (-9e9, 9e9)]
    tiny = float(np.float32(1e-35))
    odd = [np.nan, 0.0, -0.0, 1e-40, -1e-40, tiny, -tiny, -0.5, -1, 3.7, 1e12, *extra] * (len(cuts) // 9 + 1)
    pool = np.concatenate([cuts, np.nextafter(cuts, -9e9), np.nextafter(cuts, 9e9), *near32, odd])
    return np.vstack([X, np.random.default_rng(1).choice(pool, (2003, X.shape[1]))])


def assert_same(fitted, extra=()):
    forest = load_model(compile_forest(fitted).to_bytes())
    doubles = awkward_rows(forest, extra)
    for rows in (doubles, doubles.astype(np.float32), np.nan_to_num(X).astype(int)):
        expected = fitted.predict(rows)
        singly = np.array([forest.predict_one(row) for row in rows[-150:]])
        if hasattr(fitted, "classes_"):
            np.testing.assert_allclose(forest.predict_proba(rows), fitted.predict_proba(rows), atol=1e-12)
            np.testing.assert_array_equal(forest.predict(rows), expected)
            np.testing.assert_array_equal(singly, expected[-150:])
        else:
            np.testing.assert_allclose(forest.predict(rows), expected, rtol=1e-12, atol=1e-12)
            np.testing.assert_allclose(singly, expected[-150:], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (ensemble.RandomForestRegressor(9, random_state=0), Y),
        (ensemble.RandomForestRegressor(3, random_state=0), np.column_stack([Y, -(Y**2)])),
        (ensemble.RandomForestRegressor(3, random_state=0), np.ones(len(Y))),
        (ensemble.ExtraTreesRegressor(9, max_leaf_nodes=40, random_state=0), Y),
        (ensemble.RandomForestClassifier(10, class_weight="balanced", random_state=0), LABELS),
        (ensemble.RandomForestClassifier(2, random_state=0), np.ones(len(Y), int)),
        (ensemble.ExtraTreesClassifier(4, min_samples_leaf=3, random_state=0), Y > 2),
        (tree.DecisionTreeRegressor(random_state=0), Y),
        (tree.DecisionTreeClassifier(random_state=0), LABELS),
    ],
)
def test_agrees_with_scikit_learn(model, target):
    assert_same(model.fit(X, target))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        *(
            (lgbm(objective=name), np.abs(Y) + 1)
            for name in ("l2", "l1", "huber", "fair", "quantile", "mape")
        ),
        *((lgbm(objective=name), np.abs(Y) + 1) for name in ("poisson", "gamma", "tweedie")),
        *((lgbm(objective=name, reg_sqrt=True), np.abs(Y) + 1) for name in ("huber", "l1", "poisson")),
        *((lgbm(objective=name), Y > 2) for name in ("cross_entropy", "cross_entropy_lambda", "binary")),
        (lgbm(objective=lambda y, guess: (guess - y, np.ones(len(y)))), Y),
        (lgbm(reg_sqrt=True), Y - 2),
        (lgbm(zero_as_missing=True), Y),
        (lgbm(use_missing=False), Y),
        (lgbm(extra_trees=True), Y),
        (lgbm(boosting_type="dart"), Y),
        (lgbm(boosting_type="rf", subsample=0.6, subsample_freq=1, objective="poisson"), np.abs(Y)),
        (lgbm(), np.full(len(Y), 3.0)),
        (lgbm(lightgbm.LGBMClassifier, sigmoid=0.7), Y > 2),
        (lgbm(lightgbm.LGBMClassifier), LABELS),
        (lgbm(lightgbm.LGBMClassifier, objective="multiclassova", sigmoid=2), LABELS),
        (lgbm(lightgbm.LGBMClassifier, boosting_type="rf", subsample=0.6, subsample_freq=1), LABELS),
    ],
)
def test_agrees_with_lightgbm(model, target):
    assert_same(model.fit(X, target), extra=[np.inf, -np.inf])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (lgbm(zero_as_missing=True).set_params(n_estimators=60), Y),
        (lgbm(lightgbm.LGBMClassifier), LABELS),
        (lgbm(min_split_gain=20).set_params(n_estimators=60), Y),
        (lgbm(num_leaves=300).set_params(min_child_samples=1, n_estimators=3), Y),
        (ensemble.ExtraTreesRegressor(99, max_leaf_nodes=20, random_state=0), np.column_stack([Y, -Y])),
        (ensemble.RandomForestClassifier(60, max_depth=4, random_state=0), LABELS),
        (ensemble.RandomForestRegressor(9, random_state=0), Y),
    ],
)
def test_a_batch_of_any_size_gives_the_sums_of_its_single_rows(model, target):
    assert_same(model.fit(X, target))
    forest = compile_forest(model)
    rows = awkward_rows(forest)[::-1]
    singly = np.vstack([forest.outputs(row[None]) for row in rows[:300]])
    for count in (0, 2, 16, 17, 32, 33, 256, 257, 300):
        np.testing.assert_array_equal(forest.outputs(rows[:count]), singly[:count])


def test_lightgbm_categorical_splits_and_early_stopping():
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1, "min_data_per_group": 2, "cat_smooth": 1, "learning_rate": 0.6},
        lightgbm.Dataset(X[:400], Y[:400], categorical_feature=[3]),
        valid_sets=[lightgbm.Dataset(X[400:], Y[400:], categorical_feature=[3])],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    assert len(compile_forest(booster).trees.category_sets)
    assert_same(booster, extra=[np.inf, 64, 95, 96])


def test_pandas_categories_are_matched_by_label():
    frame = FRAME.assign(ward=pd.Categorical(LABELS))
    fitted = lgbm().fit(frame, Y)
    forest = load_model(compile_forest(fitted).to_bytes())
    later = frame.assign(ward=pd.Categorical(["new", "mid", "low"] * 200, ["new", "mid", "low"]))
    np.testing.assert_allclose(forest.predict(later), fitted.predict(later))
    assert forest.predict_one(later[1:2]) == pytest.approx(fitted.predict(later)[1])
    with pytest.raises(InputError, match="category columns"):
        forest.predict(FRAME)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lgbm(linear_tree=True).fit(X, Y), "linear trees"),
        (lambda: lgbm(lightgbm.LGBMClassifier, pred_early_stop=True).fit(X, LABELS), "pred_early_stop"),
        (lambda: tree.DecisionTreeClassifier().fit(X, np.column_stack([Y > 1, Y > 2])), "several targets"),
        (lambda: ensemble.AdaBoostRegressor(n_estimators=2).fit(X[:, 4:], Y), "Cannot compile"),
        (lambda: ensemble.IsolationForest(n_estimators=2).fit(X[:, 4:]), "Cannot compile"),
        (lambda: type("Own", (tree.DecisionTreeRegressor,), {"predict": len})(), "Cannot compile"),
        (ensemble.RandomForestRegressor, "not fitted"),
        (lgbm, "not fitted"),
    ],
)
def test_refuses_what_it_cannot_reproduce(make, message):
    with pytest.raises(InputError, match=message):
        compile_forest(make())


def test_more_features_than_narrow_nodes_can_name():
    wide = np.random.default_rng(2).normal(size=(300, 70_000)).astype(np.float32)
    fitted = ensemble.ExtraTreesRegressor(12, max_features=1, random_state=0).fit(wide, Y[:300])
    forest = compile_forest(fitted)
    rows = wide[:40].astype(float)[::-1] + 0.1
    np.testing.assert_allclose(forest.predict(rows), fitted.predict(rows))
    assert forest.predict_one(rows[0]) == pytest.approx(fitted.predict(rows)[0])


def test_a_tree_broader_than_narrow_nodes_can_span():
    column = np.arange(2.0**17)[:, None]
    forest = compile_forest(tree.DecisionTreeRegressor().fit(column, column[:, 0]))
    # The second value is above the threshold only until it is rounded to float32.
    np.testing.assert_array_equal(forest.predict(np.vstack([column, [[7.5 + 1e-9]]])), [*column[:, 0], 7])


@pytest.fixture(scope="module")
def named():
    fitted = ensemble.RandomForestRegressor(9, random_state=0).fit(FRAME, Y)
    return compile_forest(fitted), fitted.predict(FRAME)


@given(start=st.integers(0, 600), rows=st.integers(0, 600), stride=st.integers(1, 3))
def test_any_slice_gives_the_same_rows(named, start, rows, stride):
    forest, expected = named
    chosen = slice(start, start + rows, stride)
    np.testing.assert_allclose(forest.predict(X[chosen]), expected[chosen])


def test_every_form_of_input(named):
    forest, expected = named
    for rows in (FRAME, FRAME.convert_dtypes(), pl.from_pandas(FRAME), X.tolist(), np.ma.masked_invalid(X)):
        np.testing.assert_allclose(forest.predict(rows), expected)
    backwards = dict(reversed(FRAME.iloc[0].to_dict().items()))
    for row in (X[0], X[:1], list(X[0]), FRAME.iloc[0], FRAME[:1], backwards, pd.Series(backwards)):
        assert forest.predict_one(row) == pytest.approx(expected[0])
    assert forest.predict_one([None] * 5) == forest.predict_one([np.nan] * 5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(forest)).predict(X), expected)


@pytest.mark.parametrize(
    ("call", "rows", "message"),
    [
        ("predict", X[:, :4], "4 features"),
        ("predict", X[:1, :4], "4 features"),
        ("predict", X[0], "2D"),
        ("predict", FRAME[FRAME.columns[::-1]], "same order"),
        ("predict", FRAME.rename(columns={"c": "z"}), "unseen at fit time:\n- z"),
        ("predict", FRAME.assign(c="text"), "must be numbers"),
        ("predict", FRAME.assign(c=pd.Timestamp(0)), 'column "c"'),
        ("predict", np.vstack([X, [[0, 0, 1e39, 0, 0]]]), 'row 600, column "c": .*infinity'),
        ("predict", np.vstack([X[:2], [[0, 0, 1e39, 0, 0]]]), 'row 2, column "c": .*infinity'),
        ("predict_one", np.zeros(6), "6 features"),
        ("predict_one", np.array([0, np.inf, 0, 0, 0]), "infinity"),
        ("predict_one", {"age": 3}, "now missing"),
        ("predict_one", X, "one row"),
        ("predict_proba", X, "classifier"),
    ],
)
def test_bad_input(named, call, rows, message):
    with pytest.raises(InputError, match=message):
        getattr(named[0], call)(rows)


def test_threads_change_nothing(named):
    rows, serial = np.tile(X, (130, 1)), compile_forest(named[0], threads=1)
    shared = compile_forest(named[0], threads=3)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(shared.predict, [rows, rows]):
            np.testing.assert_array_equal(result, serial.predict(rows))
    leaves = shared.leaves(rows)
    np.testing.assert_allclose(shared.trees.values[leaves, 0].mean(axis=0), np.tile(named[1], 130))


def test_infinity_is_refused_whichever_thread_meets_it(named):
    for row in (0, 39_000, 77_999):
        rows = np.tile(X, (130, 1))
        rows[row, 2] = np.inf
        with pytest.raises(InputError, match=f'row {row}, column "c"'):
            compile_forest(named[0], threads=2).predict(rows)


def test_a_saved_forest_needs_no_learning_library(named, tmp_path):
    named[0].save(tmp_path / "model")
    script = (
        "import sys, carecast; print(carecast.load_model(sys.argv[1]).predict([[0.0] * 5] * 2)[0]);"
        "assert not {'sklearn', 'lightgbm', 'pandas'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True, check=True)
    assert float(done.stdout) == named[0].predict_one([0.0] * 5)
