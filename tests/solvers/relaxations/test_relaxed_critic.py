import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pessopt
from pessopt.clock import Clock
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp
from pessopt.solvers.critic import solve_critic
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations import dense, solve_relaxed_critic
from pessopt.solvers.relaxations.continuous import relaxations_for
from tests.solvers.critic.cases import enumerate_critic, random_critic


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    n=st.sampled_from([6, 20]),
    alpha=st.sampled_from([0.05, 0.4, 10.0, (0.2, 0.0, 0.2)]),
    l1=st.sampled_from([math.inf, 0.3, 0.8]),
)
def test_the_l1_critic_matches_one_cone_program_on_all_features(seed, n, alpha, l1):
    anchored = freeze(random_critic(seed, n, d=9, horizon=3, alpha=alpha, l1=l1)).anchored
    without_l0 = replace(anchored, critic=replace(anchored.critic, sparsity=9))
    if l1 == math.inf:
        weights, bound = dense.closed_form(anchored)
    else:
        weights, bound = dense.by_admm(anchored, 1e-5, Clock())
    point, optimum = anchored.point(weights), enumerate_critic(without_l0)
    assert without_l0.violation(point) is None and bound <= optimum + 1e-6
    assert [bound, anchored.objective(point)] == approx([optimum] * 2, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("relaxation", relaxations_for("anchored"))
def test_a_relaxed_critic_is_more_pessimistic_and_never_optimal(relaxation):
    problem = random_critic(1, d=5, horizon=3, l1=0.6)
    sparse = solve_critic(problem, coupling="anchored").result
    first = solve_relaxed_critic(problem, relaxation)
    relaxed = solve_relaxed_critic(problem, relaxation, Options(), first).result
    assert relaxed.status == "feasible" and np.count_nonzero(relaxed.point.weights) > 6
    assert relaxed.bound == approx(relaxed.objective, abs=1e-5) and relaxed.bound < sparse.objective


def test_what_cannot_be_relaxed_is_refused():
    with pytest.raises(pessopt.InputError, match="choose from l1"):
        solve_relaxed_critic(random_critic(0), "l2")
    with pytest.raises(pessopt.InputError, match="`oracle='srle2'`"):
        solve_relaxed_critic(random_critic(0), "l1", Options(oracle="srle1"))
    with pytest.raises(pessopt.InputError, match="`relaxation='l1'`"):
        solve_relaxed_critic(random_critic(0, d=600), "perspective")


def test_learn_runs_on_the_l1_critic_with_more_features_than_episodes():
    mdp = sparse_mdp(250, horizon=2, seed=0)
    log = poison(sample(mdp, 200), "gross", 0.1).log()
    learned = pessopt.learn(log, corruption=0.1, sparsity=4, relaxation="l1")
    assert learned.status == "feasible" and mdp.regret(learned.policy) < 0.2
