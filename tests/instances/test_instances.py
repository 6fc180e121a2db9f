from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from pessopt import InputError, read_log
from pessopt.instances.attacks import ATTACKS, FORGERIES, poison
from pessopt.instances.episodes import sample
from pessopt.instances.public import from_gymnasium, icu_sepsis
from pessopt.instances.sparse import GENERATORS, sparse_mdp, table_mdp


def test_the_optimum_is_the_best_deterministic_policy():
    mdp = sparse_mdp(features=5, sparsity=3, horizon=2, actions=2, states=4)
    values = [mdp.value(np.eye(2)[np.reshape(a, (2, 4))]) for a in product(range(2), repeat=8)]
    assert mdp.optimal_value == pytest.approx(max(values))
    assert mdp.regret(mdp.behaviour(1.0)) == pytest.approx(0)
    assert mdp.regret(mdp.uniform()) == pytest.approx(1)


def test_a_mixture_draws_once_an_episode():
    mdp = sparse_mdp(features=5)
    worst = np.eye(4)[mdp.optimal_q.argmin(axis=2)]
    parts = [mdp.behaviour(1.0), worst]
    value = mdp.value(SimpleNamespace(components=parts))
    assert value == pytest.approx((mdp.optimal_value + mdp.value(worst)) / 2)
    assert abs(value - mdp.value(np.mean(parts, axis=0))) > 1e-6


def test_a_policy_s_actions_are_matched_by_label():
    mdp = table_mdp(features=4)
    only_two = SimpleNamespace(
        actions=["2", "0"], probabilities=lambda h, states: np.tile([1.0, 0.0], (len(states), 1))
    )
    assert mdp.value(only_two) == pytest.approx(mdp.value(np.eye(3)[np.full(300, 2)]))


@pytest.mark.parametrize("name", [*GENERATORS, "FrozenLake-v1", "CliffWalking-v1"])
def test_sampled_returns_average_to_the_exact_value(name):
    mdp = GENERATORS[name](features=8) if name in GENERATORS else from_gymnasium(name, 20)
    policy = mdp.behaviour(0.7)
    episodes = sample(mdp, 20_000, policy, seed=1)
    returns = episodes.rewards.sum(axis=1)
    assert abs(returns.mean() - mdp.value(policy)) < 4 * returns.std() / len(returns) ** 0.5
    low, high = mdp.reward_range
    paid = episodes.rewards[episodes.alive]
    assert low <= paid.min() <= paid.max() <= high
    backward = mdp.start @ (policy[0] * mdp.q_values(policy)[0]).sum(axis=1)
    assert backward == pytest.approx(mdp.value(policy))


def test_toy_text_values_are_the_known_ones():
    assert from_gymnasium("CliffWalking-v1", 30).optimal_value == pytest.approx(-13)
    assert from_gymnasium("Taxi-v4", 20).optimal_value == pytest.approx(7.93)
    assert from_gymnasium("FrozenLake-v1", 5, is_slippery=False).optimal_value == 0
    assert from_gymnasium("FrozenLake-v1", 6, is_slippery=False).optimal_value == 1
    with pytest.raises(InputError, match="toy-text"):
        from_gymnasium("CartPole-v1", 5)


def test_icu_sepsis():
    mdp, clinicians = icu_sepsis(10)
    assert mdp.value(clinicians) == pytest.approx(0.529, abs=5e-4)
    assert mdp.optimal_value == pytest.approx(0.636, abs=5e-4)


def test_a_table_reads_back_with_its_endings():
    episodes = sample(from_gymnasium("FrozenLake-v1", 8), 200, 0.5)
    table = episodes.table()
    assert (table.terminated.sum(), table.truncated.sum()) == (
        episodes.terminated.sum(),
        (~episodes.terminated).sum(),
    )
    log = read_log(table)
    assert np.array_equal(log.lengths, episodes.lengths)
    assert np.array_equal(log.rewards, episodes.rewards)


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_rewrites_its_share_and_no_more(attack):
    clean = sample(sparse_mdp(features=10), 100)
    before = clean.log()
    poisoned = poison(clean, attack, 0.29)
    after = poisoned.log()
    changed = (
        (after.features != before.features).any(axis=(1, 2, 3))
        | (after.actions != before.actions).any(axis=1)
        | (after.rewards != before.rewards).any(axis=1)
    )
    assert len(poisoned.poisoned) == 29
    assert np.array_equal(np.flatnonzero(changed), poisoned.poisoned)
    assert np.array_equal(clean.log().features, before.features)
    assert np.array_equal(clean.rewards, before.rewards)


@pytest.mark.parametrize("attack", ATTACKS)
def test_attacks_on_ragged_tables(attack):
    clean = sample(from_gymnasium("FrozenLake-v1", 8), 100)
    if attack in FORGERIES:
        with pytest.raises(InputError, match="forges"):
            poison(clean, attack, 0.1)
        return
    poisoned = poison(clean, attack, 0.1)
    assert not clean.mdp.terminal[poisoned.states[poisoned.alive]].any()
    assert np.array_equal(read_log(poisoned.table()).lengths, poisoned.lengths)


def test_the_reference_attacks():
    mdp = sparse_mdp(features=10)
    clean = sample(mdp, 100)
    flipped, gross, lure = (poison(clean, name, 0.1) for name in ("flipped", "gross", "lure"))
    rows = flipped.poisoned
    assert np.allclose(flipped.rewards[rows], 1 - clean.rewards[rows])
    assert np.allclose(gross.rewards[rows], 50 * (0.5 - clean.rewards[rows]))
    assert (lure.rewards[rows] == 1).all()
    assert np.array_equal(lure.actions[rows], mdp.rewards.argmin(axis=1)[lure.states[rows]])
    assert np.isin(lure.states[rows, 1:], np.argsort(mdp.rewards.min(axis=1))[:20]).all()


def test_an_invalid_mdp_is_refused():
    mdp = sparse_mdp(features=5)
    with pytest.raises(InputError, match="sum to 1"):
        replace(mdp, transitions=mdp.transitions * 0.9)
