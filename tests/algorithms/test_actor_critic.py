"""Algorithm 2 alone, with critics that are exact."""

from itertools import islice

import numpy as np
import pytest

from pessopt.algorithms.actor_critic import Verdict, actor_critic
from pessopt.instances.sparse import sparse_mdp
from pessopt.policies.weights import softmax

MDP = sparse_mdp(features=4, horizon=3, actions=3, states=5)


def policy(v):
    """With a feature for each state and action, v is a table of logits."""
    return softmax(v.reshape(-1, MDP.n_actions)).reshape(v.shape)


def exact_critic(v):
    return Verdict(MDP.q_values(policy(v)), MDP.value(policy(v)))


def run(critic, step_size, count):
    start = np.zeros((MDP.horizon, MDP.n_states, MDP.n_actions))
    return list(islice(actor_critic(critic, start, lambda t, _: step_size(t)), count))


def test_each_iterate_adds_the_critics_weights_times_the_step_size():
    (first, one), (second, two), (third, _) = run(exact_critic, lambda t: 2.0 + t, 3)
    assert not first.any()
    assert second == pytest.approx(2 * one.weights)
    assert third == pytest.approx(2 * one.weights + 3 * two.weights)


def test_the_mixture_meets_the_regret_bound_of_mirror_ascent():
    count, horizon = 400, MDP.horizon
    step_size = np.sqrt(8 * np.log(MDP.n_actions) / count) / horizon
    values = [verdict.value for _, verdict in run(exact_critic, lambda _: step_size, count)]
    bound = horizon**2 * np.sqrt(np.log(MDP.n_actions) / (2 * count))
    assert MDP.optimal_value - np.mean(values) <= bound
    assert (np.diff(values) >= -1e-12).all()
    assert MDP.optimal_value - values[-1] < 0.3 * (MDP.optimal_value - values[0])


def test_a_critic_with_no_point_ends_the_run():
    verdicts = iter([exact_critic, lambda _: Verdict(None, None, "infeasible")])
    iterates = run(lambda v: next(verdicts)(v), lambda _: 1.0, 10)
    assert [verdict.status for _, verdict in iterates] == ["feasible", "infeasible"]
