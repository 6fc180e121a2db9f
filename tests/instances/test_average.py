import math
from itertools import product

import numpy as np
import pytest

from pessopt.errors import InputError
from pessopt.experiments.average_baselines import plan
from pessopt.instances.average import families
from pessopt.instances.average.chain import PolicyChain
from pessopt.instances.average.lower_bounds import rate_instance, transient_instance
from pessopt.instances.average.mdp import TabularMDP
from pessopt.instances.average.structure import diameter, is_communicating, is_weakly_communicating
from pessopt.solvers.average.gain import optimal_gain


def deterministic(successors):
    successors = np.array(successors)
    return TabularMDP.from_dense(np.eye(len(successors))[successors], np.zeros(successors.shape))


@pytest.mark.parametrize("seed", range(12))
def test_gain_bias_and_radius_match_their_definitions(seed):
    mdp = families.garnet(7, 1, 1 + seed % 2, seed)
    chain = PolicyChain(mdp, [0] * 7)
    p, identity = chain.matrix.toarray(), np.eye(7)
    limit = np.linalg.matrix_power((p + identity) / 2, 2**20)
    gain = limit @ chain.rewards
    assert chain.gain == pytest.approx(gain)
    bias = np.linalg.solve(identity - p + limit, chain.rewards - gain)
    assert chain.bias == pytest.approx(bias, abs=1e-6)
    assert len(chain.recurrent_classes) == round(np.trace(limit))
    radii = [
        np.linalg.solve(np.delete(np.delete(identity - p, c, 0), c, 1), np.ones(6)).max()
        for c in np.flatnonzero(limit.min(axis=0) > 1e-12)
    ]
    assert chain.hitting_radius == pytest.approx(min(radii, default=math.inf))
    assert chain.span <= 4 * chain.hitting_radius


@pytest.mark.parametrize("seed", range(6))
def test_the_linear_program_matches_enumeration(seed):
    mdp = families.garnet(4, 2, 1 + seed % 2, seed)
    best = np.max([PolicyChain(mdp, pi).gain for pi in product(range(2), repeat=4)], axis=0)
    assert optimal_gain(mdp) == pytest.approx(best)


@pytest.mark.parametrize(
    "family", ["river_swim", "controlled_queue", "inventory", "machine_repair", "slippery_grid"]
)
def test_planning_reaches_the_optimal_gain(family):
    mdp = getattr(families, family)()
    assert PolicyChain(mdp, plan(mdp)).gain == pytest.approx(optimal_gain(mdp), abs=1e-5)
    assert is_weakly_communicating(mdp)
    assert 0 <= mdp.rewards.min() < mdp.rewards.max() <= 1


def test_hitting_radius_of_a_cycle_and_of_uniform_jumps():
    assert PolicyChain(deterministic([[1], [2], [3], [0]]), [0] * 4).hitting_radius == 3
    jumps = TabularMDP.from_dense(np.full((4, 1, 4), 0.25), np.zeros((4, 1)))
    assert PolicyChain(jumps, [0] * 4).hitting_radius == pytest.approx(4)


@pytest.mark.parametrize(
    ("successors", "communicating", "weakly", "longest"),
    [
        ([[0, 1], [2, 2], [0, 1]], True, True, 2),
        ([[1, 2], [2, 2], [2, 2]], False, True, math.inf),
        ([[1, 2], [0, 2], [2, 2]], False, False, math.inf),
        ([[1, 2], [1, 1], [2, 2]], False, False, math.inf),
    ],
)
def test_structure(successors, communicating, weakly, longest):
    mdp = deterministic(successors)
    assert (is_communicating(mdp), is_weakly_communicating(mdp)) == (communicating, weakly)
    assert diameter(mdp) == pytest.approx(longest)


def test_the_transient_family_has_its_closed_forms():
    mdp, visits, optimal = transient_instance(10, 100, staying=1, returning=7)
    chain, p = PolicyChain(mdp, optimal), 1 / 330
    assert mdp.n_actions == 528
    assert (visits[0, :3].tolist(), set(visits[1])) == ([115, 115, 0], {15})
    assert optimal_gain(mdp) == pytest.approx([1, 1])
    assert chain.gain == pytest.approx([1, 1])
    assert [chain.span, chain.hitting_radius, diameter(mdp)] == pytest.approx([10] * 3)
    assert PolicyChain(mdp, [0, 7]).gain == pytest.approx(1 / (1 + 10 * p))
    assert PolicyChain(mdp, [0, 8]).gain == pytest.approx(1 / 17)


def test_the_rate_family_has_its_closed_forms():
    bits = np.random.default_rng(0).integers(2, size=32)
    mdp, visits, optimal = rate_instance(10, 400, bits.tolist())
    chain, epsilon = PolicyChain(mdp, optimal), math.sqrt(10 * 33 / 400) / 256
    assert (visits[0, 0], visits[5, 1], visits[5, 2]) == (400, 25, 0)
    assert optimal_gain(mdp) == pytest.approx(1 / (2 - epsilon))
    assert chain.gain == pytest.approx(1 / (2 - epsilon))
    assert chain.stationary[0] == pytest.approx((1 - epsilon) / (2 - epsilon))
    assert chain.span == pytest.approx(8 / (2 - epsilon))
    assert chain.hitting_radius == pytest.approx(8 / (1 - epsilon))
    assert PolicyChain(mdp, [0, *(1 - bits)]).gain == pytest.approx(0.5)
    assert diameter(mdp) == pytest.approx(10 - 4 / 33)


def test_the_coverage_condition_asks_for_transient_visits():
    mdp, visits, optimal = transient_instance(4, 10)
    chain, needed = PolicyChain(mdp, optimal), 2 * (576 * 4) ** 2 + 4
    visits[0] = needed + 50
    thin = chain.coverage(visits, alpha=2)
    assert (thin.short.tolist(), thin.effective_size) == ([1], 0)
    visits[1] = needed + 1
    assert chain.coverage(visits, alpha=2).effective_size == pytest.approx(50)


def test_logs_follow_the_dynamics():
    mdp = families.garnet(4, 2, 3)
    for log in (mdp.sample(4000), mdp.walk(np.full((4, 2), 0.5), 60_000)):
        seen = np.zeros((8, 4))
        np.add.at(seen, (log.state * 2 + log.action, log.next_state), 1)
        frequencies = seen / seen.sum(axis=1, keepdims=True)
        assert frequencies == pytest.approx(mdp.transitions.toarray(), abs=0.04)


def test_bad_models_and_policies_are_refused():
    with pytest.raises(InputError, match="sum to 1"):
        TabularMDP.from_dense(np.ones((2, 1, 2)), np.zeros((2, 1)))
    with pytest.raises(InputError, match="actions below 2"):
        PolicyChain(families.river_swim(2), [0, 2])


def test_dense_transitions_are_checked_for_shape_and_may_be_single_precision():
    p = np.random.default_rng(0).dirichlet(np.ones(7), (7, 3))
    rewards = np.zeros((7, 3))
    single = TabularMDP.from_dense(p.astype(np.float32), rewards).transitions.toarray()
    np.testing.assert_allclose(single, p.reshape(21, 7), rtol=1e-6)
    np.testing.assert_allclose(single.sum(axis=1), 1, rtol=1e-14)
    with pytest.raises(ValueError, match=r"\(A, S, S\)"):
        TabularMDP.from_dense(p.transpose(1, 0, 2), rewards)
    with pytest.raises(ValueError, match="sum to 1"):
        TabularMDP.from_dense(p * 0.999, rewards)
