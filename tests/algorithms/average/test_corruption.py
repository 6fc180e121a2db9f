import numpy as np
import pandas as pd
import pytest

import pessopt
from pessopt.algorithms.average.confidence import forged_successor_balls
from pessopt.instances.average.chain import PolicyChain
from pessopt.instances.average.families import controlled_queue, river_swim
from pessopt.instances.average.mdp import TabularMDP
from pessopt.problems.average import among_highest, tally
from pessopt.solvers.average.robust import least_means

RIVER = river_swim()
BEST = 0.4286
COLUMNS = ["state", "action", "reward", "next_state", "count"]


def logged(mdp, visits, *forged, seed=0):
    counted = mdp.sample(visits, seed).table().value_counts().reset_index()
    return pd.concat([counted, pd.DataFrame(forged, columns=COLUMNS)]) if forged else counted


def true_gain(mdp, result):
    return PolicyChain(mdp, [result.policy[s] for s in range(mdp.n_states)]).gain.min()


@pytest.mark.parametrize(
    "forged",
    [
        [(0, 0, 1e9, 0, 1)],
        [(5, 1, -1e9, 5, 1)],
        [(5, 1, 1, 99, 40)],
        [(5, 1, 1, 99, 40), (99, 0, 0, 99, 8)],
        [(0, 0, 100, 0, 48)],
    ],
    ids=["a jackpot", "a ruin", "a dead end", "a trap", "many prizes"],
)
def test_forged_rows_ruin_the_policy_only_if_undeclared(forged):
    table = logged(RIVER, 4000, *forged)
    assert true_gain(RIVER, pessopt.average(table)) < 0.1
    result = pessopt.average(table, corruption=0.001)
    assert (result.status, result.forged, result.doubted) == ("optimal", 48, 48)
    assert result.gain_bound <= true_gain(RIVER, result) == pytest.approx(BEST, abs=1e-3)


@pytest.mark.parametrize("forged", [(0, 0, 0.005, 5, 40), (0, 2, 1, 0, 40)], ids=["jump", "loop"])
def test_forged_rows_of_ordinary_size_are_withstood(forged):
    visits = np.tile([200, 8000], (6, 1))
    table = logged(RIVER, visits, forged)
    assert pessopt.average(table).policy[0] != 1
    result = pessopt.average(table, corruption=0.001)
    assert true_gain(RIVER, result) == pytest.approx(BEST, abs=1e-3)
    assert 0.25 < result.gain_bound < BEST


def test_a_stated_range_rules_a_forged_loss_out_of_the_bound():
    table = logged(RIVER, 4000, (5, 1, -1e9, 5, 1))
    assert pessopt.average(table, corruption=1e-4).gain_bound < -1e4
    assert 0.25 < pessopt.average(table, corruption=1e-4, reward_range=(0, 1)).gain_bound < BEST
    with pytest.raises(pessopt.InputError, match="raise `corruption`"):
        pessopt.average(table, corruption=1e-4, reward_range=(0, 0.5))


@pytest.mark.parametrize("erased", ["losses", "falls"])
def test_the_bound_holds_when_the_worst_rows_were_rewritten(erased):
    mdp = TabularMDP.from_dense([[[0.99, 0.01]], [[0.02, 0.98]]], [[1], [0]])
    table = mdp.sample(20_000).table()
    if erased == "falls":
        truth = 2 / 3
        table.loc[table.state == 0, "next_state"] = 0
    else:
        truth = 0.99 * 2 / 3  # one reward in a hundred was 0, and all of those now read 1
        table = pd.DataFrame(
            [(0, 0, 1, 0, 99), (0, 0, 1, 1, 1), (1, 0, 0, 0, 2), (1, 0, 0, 1, 98)], columns=COLUMNS
        )
        table["count"] *= 10**7
    assert pessopt.average(table).gain_bound > truth
    assert 0.1 < pessopt.average(table, corruption=0.006).gain_bound < truth


def test_doubt_is_relaxed_where_it_would_erase_every_reward(caplog):
    rows = [(0, "a", 1, 0, 100), (0, "a", 0, 0, 9900), (0, "b", 1, 0, 300), (0, "b", 0, 0, 8700)]
    jackpots = [(0, "a", 1e9, 0, 20)]
    result = pessopt.average(pd.DataFrame(rows + jackpots, columns=COLUMNS), corruption=0.05)
    assert (result.policy[0], result.gain_bound) == ("b", 0)
    assert 20 <= result.doubted < 300 and "risks little" in caplog.text


def test_rare_rewards_that_decide_the_matter_are_named_when_doubted(caplog):
    rows = [(0, "a", 1, 0, 5000), (0, "b", 0, 0, 4950), (0, "b", 500, 0, 50)]
    table = pd.DataFrame(rows, columns=COLUMNS)
    assert pessopt.average(table, corruption=0.001).policy[0] == "b" and not caplog.text
    assert pessopt.average(table, corruption=0.01).policy[0] == "a"
    assert "would gain 4 if some rare rows are real, and lose 1 " in caplog.text


@pytest.fixture(scope="module")
def random_swim():
    """Its one large reward is in about 70 of the 50,000 rows."""
    return RIVER.walk(np.full((6, 2), 0.5), 50_000).table().value_counts().reset_index()


@pytest.mark.parametrize("corruption", [0.01, 0.05])
@pytest.mark.parametrize("forged", [(0, 0, 0.005, 0, 1), (0, 0, 1e9, 0, 1), (5, 1, 1, 99, 1)])
def test_a_rare_reward_in_a_stated_range_is_worth_a_small_risk(random_swim, corruption, forged):
    table = pd.concat([random_swim, pd.DataFrame([forged], columns=COLUMNS)])
    result = pessopt.average(table, corruption=corruption, reward_range=(0, 1))
    assert result.gain_bound <= true_gain(RIVER, result) == pytest.approx(BEST, abs=1e-3)


def test_without_a_range_that_reward_could_be_forged_to_take_the_whole_gain(random_swim, caplog):
    barren = TabularMDP(RIVER.transitions, np.where(RIVER.rewards == 1, 0, RIVER.rewards))
    result = pessopt.average(random_swim, corruption=0.01)
    assert result.gain_bound <= true_gain(barren, result) == pytest.approx(0.005)
    assert "or give `reward_range`" in caplog.text


@pytest.mark.parametrize("price", [0.02, 0.1])
def test_a_forger_can_take_only_a_small_share_of_the_range(price):
    table = pd.DataFrame([(0, "a", price, 0, 9950), (0, "b", 1, 0, 50)], columns=COLUMNS)
    policy = pessopt.average(table, corruption=0.01, reward_range=(0, 1)).policy
    assert (policy[0] == "b") == (price < 0.05)
    assert pessopt.average(table, corruption=0.01).policy[0] == "a"


def test_a_vast_promise_is_refused_where_a_thin_state_hides_its_risk():
    rows = [(0, "a", 1, 0, 300), (0, "b", 0.99, 0, 250), (0, "b", 1e3, 0, 400)]
    table = pd.DataFrame([*rows, (1, "a", 0, 0, 5000), (1, "a", 1, 0, 50)], columns=COLUMNS)
    assert pessopt.average(table, corruption=0.07).policy[0] == "a"


def test_states_that_are_seldom_visited_do_not_become_traps():
    mdp = controlled_queue()
    table = mdp.walk(np.full(mdp.rewards.shape, 1 / 3), 50_000).table()
    assert true_gain(mdp, pessopt.average(table, corruption=0.05)) > table.reward.mean() + 0.05


def test_the_cone_model_agrees_under_corruption():
    table = logged(river_swim(3), 300, (0, 0, 1e9, 2, 5))
    native, mip = (pessopt.average(table, corruption=0.01, solver=s) for s in ("search", "scip"))
    assert (mip.status, mip.policy) == ("optimal", native.policy)
    assert mip.pessimistic_gain == pytest.approx(native.pessimistic_gain)


@pytest.mark.parametrize("law", [[0.5, 0.5], [0.9, 0.06, 0.04]])
def test_the_balls_bound_the_true_mean_after_any_rewriting(law):
    rng, n, forged, values = np.random.default_rng(0), 400, 20, np.arange(len(law))[::-1] * 1.0
    means = []
    for _ in range(100):
        successors = np.sort(rng.choice(len(law), n, p=law))
        successors[-forged:] = 0
        counts = tally(0 * successors, 0 * successors, np.zeros(n), successors, (len(law), 1))
        balls_at, states = forged_successor_balls(counts, np.array([0]), 0.1, forged)
        entries = np.append(values[states[:-1]], 0)
        means.append(least_means(balls_at(entries), entries)[0][0])
    assert np.mean(np.array(means) > values @ law) <= 0.1
    assert np.mean(means) > 0.7 * values @ law


def test_the_highest_copies_match_sorting():
    rng = np.random.default_rng(0)
    group, values, count = rng.integers(4, size=30), rng.random(30), rng.integers(4, size=30)
    taken = among_highest(group, values, count, 5)
    for g in range(4):
        own = group == g
        highest = np.sort(np.repeat(values[own], count[own]))[-5:]
        np.testing.assert_equal(np.sort(np.repeat(values[own], taken[own])), highest)
