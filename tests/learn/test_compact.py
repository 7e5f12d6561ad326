import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import brier_score_loss

from carecast import CarecastWarning, CompactForestClassifier, CompactForestRegressor, InputError
from carecast.learn import selection

X, Y = make_friedman1(1400, n_features=6, noise=1, random_state=0)
X, Y, LATER, TRUTH = X[:400], Y[:400], X[400:], Y[400:]


@pytest.fixture(scope="module")
def fitted():
    return RandomForestRegressor(60, oob_score=True, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def parent(fitted):
    return CompactForestRegressor(parent=fitted).compactor(X, Y).parent


def rmse(model):
    return np.sqrt(np.mean((model.predict(LATER) - TRUTH) ** 2))


def test_out_of_bag_answers_are_scikit_learns(fitted, parent):
    np.testing.assert_allclose(parent.out_of_bag()[0][:, 0], fitted.oob_prediction_)


def test_new_rows_are_unseen_by_every_tree(fitted):
    for count in (100, 400, 900):
        assert (
            CompactForestRegressor(parent=fitted).compactor(LATER[:count], TRUTH[:count]).parent.unseen.all()
        )


@pytest.mark.parametrize("rule", ["oob", "train", "random"])
def test_club_keeps_one_tree_from_each_cluster(fitted, parent, rule):
    answers = np.array([tree.predict(X) for tree in fitted.estimators_])
    clusters = KMeans(6, n_init=1, random_state=0).fit_predict(answers)
    chosen = selection.club(parent, Y[:, None], 6, rule, seed=0)
    assert sorted(clusters[chosen]) == list(range(6))
    if rule != "random":
        errors = (answers - Y) ** 2
        for own, drawn in zip(errors, fitted.estimators_samples_, strict=True):
            own[drawn if rule == "oob" else []] = np.nan
        errors = np.nanmean(errors, axis=1)
        assert all(errors[tree] == errors[clusters == clusters[tree]].min() for tree in chosen)
    small = CompactForestRegressor.from_forest(fitted, X, Y, n_trees=6, method="club", representative=rule)
    expected = np.mean([fitted.estimators_[tree].predict(LATER) for tree in chosen], axis=0)
    np.testing.assert_allclose(small.predict(LATER), expected)


def test_greedy_passes_over_bad_trees():
    uneven = RandomForestRegressor(30, max_depth=1, warm_start=True, random_state=0).fit(X, Y)
    uneven.set_params(n_estimators=40, max_depth=None).fit(X, Y)
    parent = CompactForestRegressor(parent=uneven).compactor(X, Y).parent
    chosen = selection.greedy(parent, Y[:, None], 5)
    assert len(set(chosen)) == 5
    assert (chosen >= 30).sum() >= 4


def test_a_student_is_as_good_as_its_parent_and_smaller(fitted):
    small = CompactForestRegressor.from_forest(fitted, X, Y, n_trees=10)
    assert (small.method_, small.n_trees_) == ("distill", 10)
    assert rmse(small) < 1.01 * rmse(fitted)
    assert small.n_nodes_ < small.parent_nodes_ / 10


def test_auto_selects_where_only_large_trees_will_do():
    rng = np.random.default_rng(0)
    codes = rng.integers(400, size=3200)
    model = CompactForestRegressor(5, parent=12).fit(codes[:, None], rng.normal(size=400)[codes])
    assert model.method_ == "greedy"
    assert "held-out training rows" in model.reason_


def test_with_groups_no_tree_is_judged_on_a_patient_that_it_saw():
    patients = np.arange(400) // 2
    y = np.random.default_rng(0).normal(size=200)[patients]
    beforehand = RandomForestRegressor(30, random_state=0).fit(X[patients], y)
    for recipe, groups, leaks in (
        (30, None, True),
        (30, patients.astype(str), False),
        (beforehand, patients, False),
    ):
        answers, known = (
            CompactForestRegressor(parent=recipe).compactor(X[patients], y, groups).parent.out_of_bag()
        )
        assert (np.mean((answers[known, 0] - y[known]) ** 2) < 0.7 * y.var()) == leaks


def test_max_loss_takes_the_smallest_size_that_will_do(fitted):
    model = CompactForestRegressor(25, "greedy", max_loss=0.1, parent=fitted)
    compactor = model.compactor(X, Y)
    model.fit_with(compactor)
    assert 1 < model.n_trees_ < 25
    assert model.estimated_loss_ <= 0.1
    assert all(
        compactor.estimated_loss("greedy", size) > 0.1 for size in (1, 2, 3, 5) if size < model.n_trees_
    )
    assert rmse(model) < 1.2 * rmse(fitted)
    with pytest.warns(CarecastWarning, match="No forest of up to 2 trees"):
        model.set_params(n_trees=2, max_loss=0).fit_with(compactor)


def test_class_probabilities():
    rows, kinds = load_wine(return_X_y=True)
    labels = np.array(["c", "a", "b"])[kinds]
    large = RandomForestClassifier(50, random_state=0).fit(rows[::2], labels[::2])
    small = CompactForestClassifier.from_forest(large, rows[::2], labels[::2], n_trees=10)
    assert small.n_trees_ == 10
    chances = small.predict_proba(rows[1::2])
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert brier_score_loss(labels[1::2], chances) < 1.15 * brier_score_loss(
        labels[1::2], large.predict_proba(rows[1::2])
    )
    assert [small.predict_one(row) for row in rows] == list(small.predict(rows))


def test_a_class_of_one_row_survives_the_folds():
    labels = np.digitize(TRUTH[:700], [14])
    labels[0] = -1
    model = CompactForestClassifier(3, parent=8).fit(LATER[:700], labels)
    assert model.predict_proba(X).shape == (400, 3)
    assert model.score(X, np.digitize(Y, [14])) > 0.75


def test_a_first_gap_is_not_taken_for_zero():
    ages = np.linspace(40, 90, 100)[:, None]
    assert 55 < CompactForestRegressor(5, parent=10).fit(ages, ages[:, 0]).predict_one([np.nan]) < 75


@pytest.mark.parametrize("method", ["auto", "club", "greedy"])
def test_nothing_to_learn(method):
    model = CompactForestRegressor(3, method, parent=20)
    assert model.fit(X, np.full(400, 7.0)).predict(LATER) == pytest.approx(7)
    assert model.fit(X * 0, Y).predict_one(LATER[0]) == pytest.approx(Y.mean(), abs=0.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_trees": 0}, "n_trees"),
        ({"method": "best"}, "auto, club, greedy, distill"),
        ({"max_loss": -1}, "max_loss"),
        ({"parent": RandomForestClassifier()}, "RandomForestRegressor"),
        ({"parent": RandomForestRegressor(2).fit(X[:, :2], Y)}, "6 features"),
        (
            {"parent": RandomForestRegressor(4, bootstrap=False), "method": "greedy", "n_trees": 2},
            "never saw",
        ),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        CompactForestRegressor(**settings).fit(X, Y)
