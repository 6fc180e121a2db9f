"""The defaults, on instances whose exact values are known."""

import numpy as np
import pytest

import pessopt
from examples import breast_cancer
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.public import from_gymnasium, icu_sepsis
from pessopt.instances.sparse import sparse_mdp


@pytest.mark.parametrize(
    ("expertise", "attack", "most"),
    [
        (0, "none", 0.05),
        (0, "flipped", 0.05),
        (0, "gross", 0.05),
        (0, "lure", 0.05),
        (0.7, "lure", 0.15),
    ],
)
def test_regret_and_bound_with_more_features_than_episodes(expertise, attack, most):
    mdp = sparse_mdp(seed=7)
    episodes = poison(sample(mdp, 300, expertise, seed=8), attack, 0.1, seed=9)
    result = pessopt.learn(episodes.log(), corruption=0.1)
    value = mdp.value(result.policy)
    assert mdp.regret(result.policy) <= most
    assert value - 0.45 <= result.pessimistic_value <= value
    assert len(set(result.suspects) - set(episodes.poisoned)) <= 2
    assert len(result.suspects) >= 0.7 * len(episodes.poisoned)


def test_poison_does_fool_a_trusting_learner():
    mdp = sparse_mdp(seed=7)
    log = poison(sample(mdp, 300, seed=8), "gross", 0.1, seed=9).log()
    assert mdp.regret(pessopt.learn(log, corruption=0, sparsity=4).policy) > 0.5
    assert mdp.regret(pessopt.learn(log, corruption=0.1, algorithm="lsvi").policy) <= 0.2
    assert mdp.regret(pessopt.learn(log, corruption=0.1, sparsity=4, screen=False).policy) <= 0.15


def test_breast_cancer():
    log, patients, truth = breast_cancer.split()
    result = pessopt.learn(log, corruption=0.1, sparsity=6)
    assert (
        0.7
        <= result.pessimistic_value
        <= 0.88
        <= breast_cancer.score(result.policy, patients, truth)
    )
    assert sorted(result.suspects) == np.flatnonzero(log.reward.abs() > 1).tolist()


def test_icu_sepsis_is_no_worse_than_the_clinicians():
    mdp, clinicians = icu_sepsis(10)
    table = poison(sample(mdp, 4000, clinicians, seed=11), "gross", 0.02, seed=11).table()
    result = pessopt.learn(table, corruption=0.02)
    assert 0.25 <= result.pessimistic_value <= mdp.value(clinicians) <= mdp.value(result.policy)


@pytest.mark.parametrize(("name", "horizon"), [("FrozenLake-v1", 12), ("Taxi-v4", 16)])
def test_the_bound_is_safe_where_values_are_not_sparse(name, horizon):
    mdp = from_gymnasium(name, horizon)
    table = poison(sample(mdp, 600, 0.8, seed=3), "gross", 0.02, seed=3).table()
    result = pessopt.learn(table, corruption=0.02, sparsity=6, horizon=horizon)
    assert result.pessimistic_value <= mdp.value(result.policy)
    assert max(it.value for it in result.iterations) > result.pessimistic_value


def test_the_bound_holds_with_no_allowance_for_poison():
    """With ε = 0 only the sampling margin protects it."""
    slack = []
    for seed in range(12):
        mdp = sparse_mdp(20, horizon=2, seed=seed)
        result = pessopt.learn(sample(mdp, 150, seed=seed).log(), corruption=0, solver="heuristic")
        slack.append(mdp.value(result.policy) - result.pessimistic_value)
    assert min(slack) >= 0
    assert np.mean(slack) < 0.2
