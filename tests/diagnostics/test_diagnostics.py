import math
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.linalg import eigh

from pessopt.diagnostics import coverage
from pessopt.diagnostics.assumptions import check_assumptions
from pessopt.diagnostics.theory import induced_rewards, jensen_gap
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import expanded_features, sample
from pessopt.instances.sparse import GENERATORS, sparse_mdp, table_mdp
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.problems.bonus import Bonus
from pessopt.problems.critic import AnchoredCritic
from pessopt.solvers.critic import solve_anchored
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.options import Options


@pytest.mark.parametrize("name", ["sparse", "correlated", "bernoulli"])
@pytest.mark.parametrize(("sparsity", "states"), [(2, 31), (4, 60), (7, 80)])
def test_every_generator_meets_the_assumptions(name, sparsity, states):
    mdp = GENERATORS[name](features=200, sparsity=sparsity, states=states, seed=states)
    found = check_assumptions(mdp, mdp.features, sparsity)
    assert found.hold
    assert len(found.support) == sparsity
    assert np.allclose(mdp.features @ found.mu, mdp.transitions)
    assert np.allclose(mdp.features @ found.theta, mdp.rewards)


def test_the_table_generator_is_linear_in_a_table_log_s_features():
    mdp = table_mdp(features=10, states=50)
    assert len(check_assumptions(mdp, expanded_features(mdp)[0]).support) <= 7


def test_each_broken_assumption_is_named():
    mdp = sparse_mdp(features=20, states=40)

    def failures(mdp, features, sparsity=4):
        checks = check_assumptions(mdp, features, sparsity).checks
        return " ".join(check.name for check in checks if not check.holds)

    assert "|feature|" in failures(mdp, mdp.features * 2)
    assert "θ" in failures(mdp, mdp.features / 2)
    assert "rank" in failures(mdp, mdp.features, 3)
    assert "misfit" in failures(mdp, mdp.features[:, :, 1:])
    assert "[0, 1]" in failures(replace(mdp, noise=0.6), mdp.features)


def test_xi_of_indicators_is_the_rarest_pair_s_probability():
    mdp = sparse_mdp(features=4, actions=2, states=5)
    policy = mdp.behaviour(0.5)
    steps = coverage.occupied_rows(mdp, np.eye(10).reshape(5, 2, 10), policy)
    xi = [coverage.uniform_coverage(rows) for rows in steps]
    assert xi == pytest.approx(mdp.occupancy(policy).min(axis=(1, 2)))
    assert xi[0] == 0 < xi[1]


@pytest.mark.parametrize("seed", range(4))
def test_kappa_is_exact_or_bracketed(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    target, data = (coverage.second_moment(rng.normal(size=(n, 9))) for n in (5, 30))
    blocks = [np.ix_(S, S) for S in combinations(range(9), 4)]
    exact = max(eigh(target[b], data[b], eigvals_only=True)[-1] for b in blocks)
    found = coverage.concentrability(target, data, 2)
    assert (found.lower, found.upper) == pytest.approx((exact, exact))
    monkeypatch.setattr(coverage, "MAX_SUPPORTS", 0)
    found = coverage.concentrability(target, data, 2)
    assert 0.7 * exact < found.lower <= exact * (1 + 1e-9) < found.upper


def test_kappa_where_the_data_are_singular():
    data = np.diag([1.0, 2.0, 0.0])
    assert coverage.concentrability(3 * data, data, 1).upper == pytest.approx(3)
    assert coverage.concentrability(np.eye(3), data, 1).lower == math.inf


def test_proposition_e1_the_induced_mdp_has_the_critic_s_q_function():
    mdp = sparse_mdp(features=6, states=20)
    weights, policy = np.random.default_rng(0).normal(size=(4, 6)), mdp.behaviour(0.4)
    rewards = induced_rewards(mdp, mdp.features, policy, weights)
    critic = np.moveaxis(mdp.features @ weights.T, 2, 0)
    assert np.allclose(mdp.q_values(policy, rewards), critic)


@pytest.mark.parametrize("seed", range(3))
def test_proposition_e6_on_the_good_event(seed):
    mdp = sparse_mdp(features=8, sparsity=3, horizon=3, actions=2, states=20, seed=seed)
    phi, policy, truth = mdp.features, mdp.uniform(), check_assumptions(mdp, mdp.features)
    data = Regressions(poison(sample(mdp, 200, seed=seed), "gross", 0.05).log())
    problem = data.critic(uniform, CriticSettings(3, 10, 1e-3, 0.051, [0.0] * 3, [3, 2, 1]))
    anchors = freeze(problem, Options("heuristic")).anchored.anchors

    def projected(w_next):
        return truth.theta + truth.mu @ (phi @ w_next).mean(axis=1)

    def error(h, w_next):
        return problem.distance(h, projected(w_next), anchors[h].centre(w_next))

    true = np.zeros((4, 8))
    for h in reversed(range(3)):
        true[h] = projected(true[h + 1])
    steps = [replace(s, alpha=1.01 * error(h, true[h + 1])) for h, s in enumerate(problem.steps)]
    result = solve_anchored(AnchoredCritic(replace(problem, steps=tuple(steps)), anchors))
    weights = np.vstack([result.point.weights, np.zeros(8)])
    rewards = induced_rewards(mdp, phi, policy, weights[:3])
    assert (mdp.occupancy(policy) * rewards).sum() == pytest.approx(result.objective)
    assert result.objective <= mdp.uniform_value

    bounds = np.empty_like(rewards)
    for h, step in enumerate(steps):
        alpha = max(step.alpha, error(h, weights[h + 1]))
        bonus = Bonus.of(step.Z, problem.regulariser, alpha, 3, "sparse")
        support = np.flatnonzero(weights[h] - projected(weights[h + 1]))
        bounds[h] = [[2 * bonus.on(row, support) for row in state] for state in phi]
    for other in policy, mdp.behaviour(1.0):
        visits = mdp.occupancy(other)
        assert abs((visits * rewards).sum() - mdp.value(other)) <= (visits * bounds).sum()


def test_the_jensen_gap_matches_enumeration():
    z = np.array(list(product((0, 1), repeat=9)))
    best = np.max([z[:, S].sum(axis=1) for S in combinations(range(9), 4)], axis=0)
    assert jensen_gap(9, 2, ridge=0.5).gap == pytest.approx((best.mean() - 2) / 0.5)


def test_proposition_4_4_fails_just_above_4s_for_larger_s():
    assert all(jensen_gap(4 * s + 1, s).holds for s in range(1, 5))
    broken = jensen_gap(41, 10)
    assert broken.gap < broken.claimed
    assert not broken.holds
    assert not jensen_gap(broken.holds_from - 1, 10).holds
    assert all(jensen_gap(d, 10).holds for d in [*range(broken.holds_from, 100), 100_000])
