import math
from dataclasses import replace

import numpy as np
import pytest

from pessopt import Log, load_policy, read_log
from pessopt.algorithms.lsvi import lsvi
from pessopt.algorithms.presets import paper_preset
from pessopt.instances.adaptive import adaptive_attack
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.public import from_gymnasium
from pessopt.instances.sparse import sparse_mdp
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.models.critic.uniform import uniform_critic_model
from pessopt.problems.bonus import Bonus
from pessopt.solvers.backward import step_oracle
from pessopt.solvers.critic.uniform import solve_uniform_critic
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE1, SRLE2, SRLE3

QUICK = step_oracle(Options("heuristic"))


def bonuses(data, settings, reading):
    sizes = settings.regulariser, settings.alpha[0], settings.sparsity
    return [Bonus.of(Z, *sizes, reading) for Z in data.Z if reading != "none"]


def settings(trim, horizon=4, sparsity=4, alpha=0.05):
    return CriticSettings(sparsity, trim, 0.0, 0.1, [alpha] * horizon, [math.inf] * horizon)


@pytest.mark.parametrize("oracle", ["srle2", "srle1", "srle3"])
def test_lsvi_resists_gross_poison_only_when_it_trims(oracle):
    mdp = sparse_mdp()
    data = Regressions(poison(sample(mdp, 300), "gross", 0.1).log())
    options = step_oracle(Options("heuristic", oracle=oracle))
    assert mdp.regret(lsvi(data, settings(30), options).policy) <= 0.2
    assert mdp.regret(lsvi(data, settings(0), options).policy) > 0.8


def test_lsvi_on_a_tabular_log_is_value_iteration():
    mdp = replace(
        sparse_mdp(features=4, horizon=3, actions=2, states=3),
        features=np.eye(6).reshape(3, 2, 6),
        start=np.full(3, 1 / 3),
    )
    result = lsvi(Regressions(sample(mdp, 4000).log()), settings(0, 3, sparsity=6), QUICK)
    assert np.allclose(result.policy.weights.reshape(3, 3, 2), mdp.optimal_q, atol=0.03)
    assert result.value == pytest.approx(mdp.optimal_value, abs=0.03)


def test_bonuses_lower_the_value_and_the_policy_reloads(tmp_path):
    mdp = sparse_mdp(features=12, states=40)
    data = Regressions(sample(mdp, 300).log())
    plain, tight, printed = (
        lsvi(data, settings(0), QUICK, bonuses(data, settings(0), reading))
        for reading in ("none", "tight", "sparse")
    )
    assert printed.value < tight.value < mdp.value(tight.policy)
    assert tight.value < plain.value
    for result in plain, printed:
        result.policy.save(tmp_path / "policy.json")
        restored = load_policy(tmp_path / "policy.json")
        assert np.array_equal(mdp.tabulate(restored), mdp.tabulate(result.policy))


def test_a_bonus_turns_away_from_a_thinly_covered_action():
    actions = (np.arange(100) < 2).astype(int)[:, None]
    features = np.broadcast_to(np.eye(3), (100, 1, 3, 3))
    data = Regressions(Log(features, actions, np.where(actions, 0.6, 0.5) - 1))
    for bonus, choice in ("none", 1), ("sparse", 0):
        given = settings(0, 1, alpha=0.2)
        policy = lsvi(data, given, QUICK, bonuses(data, given, bonus), (-1, 0)).policy
        # Action 2 is never logged, so its estimate of 0 would otherwise win.
        assert policy.probabilities(0, np.eye(3)[None])[0, choice] == 1


def test_lsvi_on_a_ragged_table():
    mdp = from_gymnasium("FrozenLake-v1", 6, is_slippery=False)
    data = Regressions(read_log(sample(mdp, 300, 0.7).table()))
    given = settings(0, 6, sparsity=8, alpha=0.01)
    result = lsvi(data, given, QUICK, bonuses(data, given, "tight"))
    assert mdp.value(result.policy) == pytest.approx(1)


def test_the_uniform_critic_matches_its_model_and_the_truth():
    mdp = sparse_mdp(features=50)
    data = Regressions(poison(sample(mdp, 400), "gross", 0.05).log())
    roomy = data.critic(uniform, replace(settings(20), l1=[4, 3, 2, 1]))
    first = solve_uniform_critic(roomy)
    assert first.result.objective == pytest.approx(mdp.uniform_value, abs=0.1)
    again = solve_uniform_critic(roomy, previous=first).result
    assert again.objective == pytest.approx(first.result.objective, abs=0.02)

    radii = [4, 1.0, 0.8, 0.5]
    point = solve_uniform_critic(data.critic(uniform, replace(settings(20), l1=radii))).result.point
    outcome = solve_model(uniform_critic_model(point.centres, radii), "highs")
    assert outcome.objective > 0.1
    assert np.abs(point.weights - point.centres).sum() == pytest.approx(outcome.objective)
    assert np.allclose(np.abs(point.weights[1:]).sum(axis=1), radii[1:])


def test_the_theorems_settings():
    sizes = {"episodes": 300, "features": 600, "horizon": 4, "actions": 4, "sparsity": 4}
    one, two, three = (
        paper_preset(each, corruption=0.1, **sizes) for each in (SRLE1, SRLE2, SRLE3)
    )
    assert two.settings.ridge == pytest.approx(0.10675, abs=1e-5)
    assert two.settings.alpha == pytest.approx(np.array([4, 3, 2, 1]) * 2.0224, rel=1e-4)
    assert three.settings.alpha[-1] == pytest.approx(2.1807, rel=1e-4)
    assert (three.settings.ridge, three.settings.regulariser) == (0, two.settings.regulariser)
    assert (one.step_size, two.step_size) == pytest.approx((0.067978, 0.016994), rel=1e-4)
    assert (two.iterations, two.settings.trim, two.settings.l1) == (300, 30, (4, 3, 2, 1))
    assert [preset.uniform_coverage for preset in (one, two, three)] == [True, False, False]


def test_the_adaptive_attack_finds_worse_than_the_fixed_ones():
    mdp = sparse_mdp(features=20)

    def learner(episodes):
        return lsvi(Regressions(episodes.log()), settings(15), QUICK).policy

    worst = adaptive_attack(sample(mdp, 150), learner, 0.1, trials=15)
    assert len(worst.episodes.poisoned) == 15
    assert worst.regret == mdp.regret(learner(worst.episodes))
    assert worst.regret > max(worst.regrets[:-15])
