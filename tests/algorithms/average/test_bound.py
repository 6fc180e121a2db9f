import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import rel_entr

import pessopt
from pessopt.algorithms.average.confidence import reward_bounds, successor_balls
from pessopt.instances.average.chain import PolicyChain
from pessopt.instances.average.families import garnet, river_swim
from pessopt.instances.average.lower_bounds import transient_instance
from pessopt.instances.average.mdp import TabularMDP
from pessopt.problems.average import tally
from pessopt.solvers.average.robust import Balls, least_means

PAIRS = 1000


def replicated(visits, rewards, successors):
    """One pair in each of many states, all with the same law."""
    state = np.repeat(np.arange(PAIRS), visits)
    return tally(state, 0 * state, rewards, successors, (PAIRS, 1)), np.arange(PAIRS)


def true_gain(mdp, result):
    return PolicyChain(mdp, [result.policy[s] for s in range(mdp.n_states)]).gain.min()


@pytest.mark.parametrize("seed", range(5))
def test_the_least_mean_matches_a_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    centre, values = np.append(rng.dirichlet([2] * 3), 0), np.append(1 + rng.random(3), 0)
    radius = 10.0 ** -(seed + 0.5)
    (mean,), law = least_means(Balls(np.array([0, 4]), centre, np.array([radius])), values)
    ball = {"type": "ineq", "fun": lambda p: 1 - rel_entr(centre, p).sum() / radius}
    total = {"type": "eq", "fun": lambda p: p.sum() - 1}
    best = minimize(
        values.dot, centre, bounds=[(1e-12, 1)] * 4, constraints=[ball, total], tol=1e-12
    )
    assert mean == pytest.approx(best.fun, abs=1e-6)
    assert law @ values == pytest.approx(mean)


@pytest.mark.parametrize("visits", [2, 30, 300])
@pytest.mark.parametrize("law", [[0.5, 0.5], [0.97, 0.02, 0.01], [0.6] + [0.004] * 100])
def test_the_balls_hold_the_true_law(visits, law):
    successors = np.random.default_rng(0).choice(len(law), PAIRS * visits, p=law)
    balls, states = successor_balls(*replicated(visits, 0.0 * successors, successors), delta=0.2)
    distance = np.add.reduceat(rel_entr(balls.centre, np.array(law)[states]), balls.first[:-1])
    assert np.mean(distance > balls.radius) <= 0.2
    assert np.median(balls.radius) * visits < 6 + 3 * len(law) or visits == 2


@pytest.mark.parametrize("visits", [1, 30, 300])
@pytest.mark.parametrize("shape", [(0.01, 0.01), (1, 0.02), (0.05, 2), (50, 50)])
def test_the_reward_bounds_lie_below_the_true_reward(visits, shape):
    rewards = np.random.default_rng(0).beta(*shape, PAIRS * visits)
    bounds = reward_bounds(*replicated(visits, rewards, np.zeros(len(rewards), int)), delta=0.2)
    mean = shape[0] / sum(shape)
    assert np.mean(bounds > mean) <= 0.2
    assert bounds.mean() > mean - np.sqrt(3 / visits)


@pytest.mark.parametrize("noise", ["coin", "normal"])
def test_the_bound_survives_choosing_the_luckiest_of_equal_actions(noise):
    rewards = np.tile([[0.3], [0.7]], 30)
    mdp = TabularMDP.from_dense(np.full((2, 30, 2), 0.5), rewards)
    results = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table = mdp.sample(150, rng).table()
        noisy = rng.binomial(1, table.reward) if noise == "coin" else rng.normal(table.reward, 0.5)
        results.append(pessopt.average(table.assign(reward=40 * noisy - 10), delta=0.1))
    bounds = np.array([result.gain_bound for result in results])
    assert np.mean([result.pessimistic_gain > 10 for result in results]) > 0.9
    assert np.mean(bounds > 10) <= 0.1
    assert bounds.mean() > -5


def test_the_bound_holds_and_is_close_on_single_trajectories():
    slack = []
    for seed in range(20):
        mdp = garnet(5, 2, 4, seed)
        result = pessopt.average(mdp.walk(np.full((5, 2), 0.5), 20_000, seed=seed).table())
        slack.append(true_gain(mdp, result) - result.gain_bound)
    assert np.mean(np.array(slack) < 0) <= 0.05
    assert np.median(slack) < 0.05


def test_the_bound_allows_for_an_unseen_exit_without_transient_coverage():
    gains = []
    for seed in range(20):
        mdp, visits, _ = transient_instance(4, 20, staying=seed % 2, returning=9, delta=0.3)
        result = pessopt.average(mdp.sample(visits, seed).table())
        gains.append(true_gain(mdp, result))
        assert result.gain_bound <= gains[-1]
        assert result.limiting_states[0].state == 1
    assert min(gains) < 0.5


def test_logging_the_named_state_raises_the_bound_most():
    mdp, visits = river_swim(), np.full((6, 2), 20_000)
    visits[2] = 25
    before = pessopt.average(mdp.sample(visits).table())
    assert (before.limiting_states[0].state, before.limiting_states[0].visits) == (2, 25)
    bounds = []
    for state in range(6):
        more = mdp.sample(2000 * (np.arange(6) == state)[:, None], seed=1).table()
        bounds.append(pessopt.average(pd.concat([mdp.sample(visits).table(), more])).gain_bound)
    assert np.argmax(bounds) == 2
    assert before.gain_bound + 0.1 < bounds[2] < 3 / 7
