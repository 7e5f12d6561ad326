import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.datasets import make_friedman1
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from carecast import BoostedSVR, InputError
from carecast.learn.kernel_widths import _surprise
from carecast.learn.rbf import similarities
from carecast.learn.svr_members import Member, SharedMembers, boost

X, Y = map(scale, make_friedman1(900, n_features=7, noise=0.5, random_state=0))


def rmse(model):
    return np.sqrt(np.mean((model.fit(X[:500], Y[:500]).predict(X[500:]) - Y[500:]) ** 2))


def test_similarities_are_the_rbf_kernel():
    points = X[:200] * np.geomspace(0.01, 30, 200)[:, None]
    np.testing.assert_allclose(similarities(points, X[:37]), rbf_kernel(points, X[:37], gamma=1), atol=1e-9)


def test_a_shared_member_on_a_full_basis_is_the_weighted_svr():
    points, y, weights = X[:150] * 0.3, Y[:150], np.linspace(0.3, 1.7, 150)
    members = SharedMembers(points, y, 150, np.random.default_rng(0))
    for _ in range(10):
        member = members.fit(weights, 2.0, 0.1)
    expected = SVR(gamma=1, C=2, epsilon=0.1, tol=1e-6).fit(points, y, weights).predict(X[150:] * 0.3)
    answers = similarities(X[150:] * 0.3, members.candidates) @ member.coefficients + member.intercept
    np.testing.assert_allclose(answers, expected, atol=0.01)


def test_row_weights_and_votes_follow_adaboost_r2():
    class Fixed:
        def fit(self, row_weights, C, epsilon):
            seen.append(row_weights.copy())
            return Member(None, None, 0, np.array([0.0, 0, 2, 4]))

    seen = []
    _, votes = boost(Fixed(), np.zeros(4), 1, 0, 2, 0.5, "linear")
    odds = 0.375 / 0.625
    weights = odds ** (0.5 * np.array([1, 1, 0.5, 0]))
    assert votes[0] == pytest.approx(-0.5 * np.log(odds))
    np.testing.assert_allclose(seen[1], weights / weights.mean())


@pytest.mark.parametrize("members", ["shared", "exact"])
def test_the_answer_is_the_weighted_median_of_the_members(members):
    ensemble = BoostedSVR(7, members=members, learning_rate=0.7).fit(X[:300], Y[:300]).ensemble_
    near = rbf_kernel(ensemble.scaling.points(X), ensemble.centres.T, gamma=1)
    answers = near @ ensemble.coefficients.T + ensemble.intercepts
    votes = np.broadcast_to(ensemble.votes, answers.shape)
    assert len(ensemble.votes) > 2
    expected = np.quantile(answers, 0.5, axis=1, weights=votes, method="inverted_cdf")
    np.testing.assert_allclose(ensemble.predict(X), expected, atol=1e-6)


def test_the_likelihood_gradient():
    logs, arguments = np.linspace(-3, -1, 8), (X[:80], X[80:95], Y[:80])
    numerical = approx_fprime(logs, lambda logs: _surprise(logs, *arguments)[0], 1e-6)
    np.testing.assert_allclose(_surprise(logs, *arguments)[1], numerical, atol=1e-3)


def test_defaults_find_the_features_that_matter_and_beat_a_tuned_svr():
    model = BoostedSVR()
    assert rmse(model) < min(rmse(SVR(C=C, gamma=gamma)) for C in (1, 10, 100) for gamma in (0.03, 0.1, 0.3))
    assert model.gamma_[5:].max() < model.gamma_[:3].min() / 3
    assert model.search_results_ == []


def test_units_do_not_matter():
    plain = BoostedSVR().fit(X[:200], Y[:200]).predict(X)
    scaled = BoostedSVR().fit(X[:200] * 1e4 + 1e9, Y[:200] / 1e6).predict(X * 1e4 + 1e9)
    np.testing.assert_allclose(scaled * 1e6, plain, atol=0.02)


def test_a_gap_is_not_the_mean():
    column = np.tile([-1, 0, 1, np.nan], 30)[:, None]
    model = BoostedSVR().fit(np.column_stack([column, np.full(120, 0.1)]), 5 * np.isnan(column[:, 0]))
    np.testing.assert_allclose(model.predict([[0, 0.1], [np.nan, 0.2]]), [0, 5], atol=0.2)


def test_search_rescues_bad_settings():
    bad = {"C": 0.001, "gamma": 30, "epsilon": 0.1}
    searched = BoostedSVR(**bad, search={"C": [0.001, 10], "gamma": [0.05, 30]})
    assert rmse(searched) < 0.4 * rmse(BoostedSVR(**bad))
    assert (searched.C_, searched.gamma_[0], len(searched.search_results_)) == (10, 0.05, 4)


def test_search_with_groups_does_not_reward_recognising_the_patient():
    patients = np.arange(240) // 8
    rows, y = X[patients, :2], np.random.default_rng(0).normal(size=30)[patients]
    by_row, by_patient = BoostedSVR(search=True).fit(rows, y), BoostedSVR().fit(rows, y, patients)
    assert by_row.search_results_[0]["rmse"] < 0.4 * y.std()
    assert by_patient.search_results_[0]["rmse"] > 0.8 * y.std()


@pytest.mark.parametrize(
    "settings",
    [
        {"C": 0},
        {"gamma": "scale"},
        {"members": "all"},
        {"n_centres": 1.5},
        {"search": {"C": 3}},
        {"search": {"k": [1]}},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        BoostedSVR(**settings).fit(X, Y)
