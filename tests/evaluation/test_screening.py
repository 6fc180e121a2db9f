import numpy as np
import pytest

import pessopt
from pessopt.evaluation.study import study_log
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp
from tests.evaluation.logs import tidy


def suspects(table, corruption=0.05, **keywords):
    study = study_log(pessopt.read_log(table), corruption, **keywords)
    return np.flatnonzero(study.suspect).tolist()


@pytest.mark.parametrize("attack", ["none", "gross", "flipped", "lure", "leverage", "decoy"])
def test_poison_is_found_with_more_features_than_episodes(attack):
    episodes = poison(sample(sparse_mdp(400, seed=7), 200, seed=8), attack, 0.1, seed=9)
    study = study_log(episodes.log(), 0.1)
    assert set(np.flatnonzero(study.suspect)) <= set(episodes.poisoned)
    assert study.left_out[episodes.poisoned].sum() >= 0.9 * len(episodes.poisoned)


def test_poison_too_mild_to_accuse_is_left_out_beside_poison_that_shows():
    table = tidy(horizon=1)
    table.loc[:14, "reward"] += np.r_[[3.0] * 5, [0.21] * 10]
    study = study_log(pessopt.read_log(table), 0.05)
    assert study.suspect.sum() < study.left_out[:15].sum()


@pytest.mark.parametrize("size", [1e3, 1e12, 1e99])
def test_the_size_of_an_outlier_does_not_matter(size):
    table = tidy()
    table.loc[[10, 51], "reward"] = size, -size
    assert suspects(table) == [5, 25]


def test_a_loss_too_large_to_square_needs_a_range_to_rule_it_out():
    table = tidy()
    table.loc[[10, 51], "reward"] = 1e300, -1e300
    assert suspects(table, reward_range=(-1, 2)) == [5, 25]
    with pytest.raises(pessopt.InputError, match="`reward_range`"):
        suspects(table)


def test_rewards_that_change_with_the_step_get_a_fit_for_each():
    table = tidy()
    table.loc[table.step == 1, "reward"] = 1 - table.reward
    table.loc[:9, "reward"] = 1 - table.reward
    assert len(found := suspects(table)) >= 3
    assert set(found) <= set(range(5))


def test_honest_outcomes_that_look_alike_all_stay():
    table = tidy(1000, 1).assign(reward=lambda rows: 1.0 * (rows.index % 14 == 0))
    assert suspects(table) == []


def test_episodes_that_repeat_one_action_are_accused():
    table = tidy(200, 20).assign(reward=1.0)
    table.loc[table.episode < 8, "action"] = "left"
    assert suspects(table) == list(range(8))


def test_a_logger_that_keeps_to_one_action_in_every_episode_is_not():
    table = tidy(200, 20).assign(reward=1.0, action=lambda rows: rows.episode % 2)
    assert suspects(table) == []
