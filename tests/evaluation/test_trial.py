import numpy as np
import pytest

import pessopt
from pessopt.evaluation.study import study_log
from pessopt.evaluation.trial import judge
from pessopt.instances.episodes import sample
from pessopt.instances.public import from_gymnasium
from pessopt.policies.matching import rule_for
from tests.evaluation.logs import best, tidy


def trial_of(table, policy, corruption=0.0):
    study = study_log(pessopt.read_log(table), corruption, (0, 1))
    return judge(study, [(rule_for(policy, study.log), np.ones(len(study.fold), bool))])


@pytest.mark.parametrize("horizon", [1, 4])
def test_the_advantage_is_the_gain_over_the_logger(horizon):
    assert trial_of(tidy(horizon=horizon), best).advantage.mean() == pytest.approx(
        0.2 * horizon, rel=0.15
    )


@pytest.mark.parametrize(("honest", "worth"), [(0, 0.0), (12, 0.3)])
def test_an_action_is_not_believed_once_its_witnesses_are_gone(honest, worth):
    table = tidy(600, 1)
    table.loc[: 29 + honest, "action"] = "lure"
    table.loc[: 29 + honest, "reward"] = np.r_[[0.95] * 30, [0.3] * honest]
    trial = trial_of(table, "always:lure")
    witnesses = trial.witnesses(30)
    assert np.flatnonzero(witnesses).tolist() == list(range(30))
    rest = trial.without(witnesses)
    assert rest.estimate[rest.judged].mean() == pytest.approx(worth, abs=0.05)


def test_a_state_that_one_fold_lacks_does_not_lower_the_estimate():
    made = pessopt.generate(instance="correlated", features=20, seed=10)
    study = study_log(made.log, 0.0)
    trial = judge(study, [(rule_for("uniform", made.log), np.ones(300, bool))])
    assert study.recur
    assert trial.estimate.mean() == pytest.approx(study.logged_value, abs=0.02)


def test_a_step_that_only_hints_at_the_state_does_not_split_the_counts():
    mdp = from_gymnasium("CliffWalking-v1", 30)
    table = sample(mdp, 300, 0.3).table()
    table["row"], table["column"] = np.divmod(table.pop("state").str[1:].astype(int), 12)
    assert study_log(pessopt.read_log(table), 0.0).pooled


def test_steps_are_pooled_unless_they_differ():
    table = tidy(400, 4)
    assert trial_of(table, "uniform").study.pooled
    table.loc[table.step == 3, "reward"] = 1 - table.reward
    trial = trial_of(table, best)
    assert not trial.study.pooled
    assert trial.estimate.mean() == pytest.approx(3 * 0.7 + 0.3, abs=0.05)
