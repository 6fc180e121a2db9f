import numpy as np
import pandas as pd
import pytest

from pessopt import read_log, write_archive

N = 3000


def logged(n_actions=2, seed=0):
    """A log, the logger's chance of every action, and that of the logged one."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=N)
    chances = np.exp(np.outer(x, np.linspace(0, 1, n_actions)))
    chances /= chances.sum(axis=1, keepdims=True)
    action = (rng.random((N, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    frame = pd.DataFrame({"x": x, "action": action, "reward": rng.random(N)})
    return frame, chances, chances[range(N), action]


@pytest.mark.parametrize(
    "name", ["propensity", "Propensity Score", "pscore", "action_prob", "probability", "prob"]
)
def test_a_probability_is_found_and_is_never_a_feature(name, caplog):
    frame, _, p = logged(4)
    log = read_log(frame.assign(**{name: p}))
    assert log.encoder.state_names == ["intercept", "x"]
    np.testing.assert_equal(log.checked_propensities()[:, 0], p)
    assert "probability of the logged action" in caplog.text


@pytest.mark.parametrize("n_actions", [2, 5])
def test_true_probabilities_pass_even_when_rounded(n_actions):
    for seed in range(20):
        frame, _, p = logged(n_actions, seed)
        log = read_log(frame.assign(q=p.round(3)), propensity="q")
        np.testing.assert_equal(log.checked_propensities()[:, 0], p.round(3))


@pytest.mark.parametrize("treatment", [0, 1])
def test_a_chance_of_treatment_is_converted(treatment, caplog):
    frame, chances, p = logged()
    log = read_log(frame.assign(propensity_score=chances[:, treatment]))
    np.testing.assert_allclose(log.checked_propensities()[:, 0], p)
    assert f"chance of taking action {treatment}" in caplog.text


@pytest.mark.parametrize("corruption", [0, 0.05])
@pytest.mark.parametrize(("low", "high"), [(0.05, 0.95), (0.3, 0.7), (1, 1), (5, 95)])
def test_a_risk_score_is_not_used(low, high, corruption, caplog):
    log = read_log(logged()[0].assign(prob=np.random.default_rng(1).uniform(low, high, N)))
    assert log.checked_propensities(corruption) is None
    assert "did not use column 'prob'" in caplog.text and "prob" not in log.names


def test_declared_poison_does_not_fail_the_check():
    frame, _, p = logged(4)
    frame = frame.assign(pscore=p)
    frame.loc[: N // 20 - 1, ["action", "pscore"]] = 0, 0.01
    frame.loc[0, "pscore"] = np.nan
    log = read_log(frame)
    assert log.checked_propensities(0) is None
    np.testing.assert_equal(log.checked_propensities(0.05)[N // 20 :, 0], p[N // 20 :])


def test_the_check_knows_unavailable_actions_and_survives_an_archive(tmp_path):
    frame, _, p = logged()
    closed = frame["x"] > 0
    frame = frame.assign(allowed_1=~closed, action=frame["action"] * ~closed)
    log = read_log(frame.assign(pscore=np.where(closed, 1, p)), cost="reward")
    write_archive(log, tmp_path / "log.npz")
    again = read_log(tmp_path / "log.npz")
    assert again.is_cost and again.checked_propensities() is not None
    np.testing.assert_equal((again.propensities, again.allowed), (log.propensities, log.allowed))
