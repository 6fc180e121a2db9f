import numpy as np
import pytest

from pessopt.experiments import baselines
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp
from pessopt.logs.log import Log
from pessopt.logs.states import ArrayStates

BOTH = [baselines.dense_lsvi, baselines.lasso_fqi]


@pytest.mark.parametrize("baseline", BOTH)
def test_a_baseline_is_near_optimal_on_an_easy_log_and_resists_gross_rewards(baseline):
    mdp = sparse_mdp(features=8, states=40)
    clean = sample(mdp, 600)
    learned = baseline(clean.log(), (0, 1))
    assert mdp.regret(learned) < 0.1
    assert learned.value == pytest.approx(mdp.value(learned), abs=0.25)
    assert mdp.regret(baseline(poison(clean, "gross", 0.05).log(), (0, 1))) < 0.3


@pytest.mark.parametrize("n, d", [(12, 30), (30, 5)])
def test_dense_lsvi_is_the_textbook_formula_at_the_best_leave_one_out_ridge(n, d):
    rng = np.random.default_rng(n)
    X, new = rng.normal(size=(n, d)), rng.normal(size=(4, 2, d))
    y = X[:, 0] + 0.3 * rng.normal(size=n)

    def fit(X, y, ridge):
        """With a free intercept, first."""
        Z = np.column_stack([np.ones(len(X)), X])
        inverse = np.linalg.inv(Z.T @ Z + ridge * np.diag([0, *[1] * d]))
        return inverse @ Z.T @ y, inverse

    def left_out(ridge):
        fits = [fit(np.delete(X, i, 0), np.delete(y, i), ridge)[0] for i in range(n)]
        return np.mean([(w[0] + x @ w[1:] - t) ** 2 for w, x, t in zip(fits, X, y, strict=True)])

    mean_eigenvalue = n * X.var(axis=0).sum() / min(n - 1, d)
    ridge = min(baselines._RIDGES * mean_eigenvalue, key=left_out)
    w, inverse = fit(X, y, ridge)
    phi = np.concatenate([np.ones((4, 2, 1)), new], axis=2)
    expected = phi @ w - 1.5 * np.sqrt(left_out(ridge) * ((phi @ inverse) * phi).sum(axis=2))
    q = baselines._pessimistic_ridge(X, y, 1.5)(ArrayStates(new))
    np.testing.assert_allclose(q, expected, rtol=1e-4)


@pytest.mark.parametrize("baseline", BOTH)
def test_a_log_with_no_signal_leaves_the_logged_actions_tied(baseline):
    features = np.random.default_rng(0).normal(size=(6, 2, 3, 4))
    actions = np.arange(12).reshape(6, 2) // 6
    log = Log(features=features, actions=actions, rewards=np.ones((6, 2)))
    probabilities = baseline(log, (0, 1)).probabilities(0, features[:, 0])
    np.testing.assert_allclose(probabilities, [[0.5, 0.5, 0]] * 6)
