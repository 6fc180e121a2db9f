import io
import json

import numpy as np
import pytest

import pessopt
from pessopt.cli import run
from pessopt.logs.archives import write_archive
from tests.solvers.critic.cases import random_log

SETTINGS = {"sparsity": 2, "corruption": 0.1, "ridge": 0.01, "alpha": 0.25, "l1": np.inf}
FLAGS = [f"--{name}={value}" for name, value in SETTINGS.items()]


@pytest.fixture
def path(tmp_path):
    write_archive(random_log(0, n=12), tmp_path / "log.npz")
    return str(tmp_path / "log.npz")


def test_json_has_the_promised_keys_and_echoes_the_settings(path, capsys):
    assert run(["critic", path, *FLAGS, "--json"]) == 0
    shown, result = json.loads(capsys.readouterr().out), pessopt.critic(path, **SETTINGS)
    assert (shown["status"], shown["coupling"], shown["consistent"]) == ("optimal", "exact", True)
    assert shown["bound"] <= shown["value"] == result.value and shown["seconds"] > 0
    echoed = [shown[key] for key in ("sparsity", "corruption", "trim", "ridge", "alpha", "l1")]
    assert echoed == [2, 0.1, 1, 0.01, [0.25, 0.25], None]
    for stage, dense in zip(shown["stages"], result.stages, strict=True):
        for key in "weights", "centre":
            assert [stage[key].get(name, 0) for name in result.names] == list(getattr(dense, key))
            assert 0 not in stage[key].values()
        assert len(stage["trimmed"]) == 1 and stage["alpha"] == 0.25


def test_the_first_line_says_when_the_anchored_critic_stands_in(monkeypatch):
    log = random_log(0, n=12)
    asked, exact = (pessopt.critic(log, **SETTINGS, coupling=c) for c in ("anchored", None))
    monkeypatch.setattr("pessopt.solvers.critic.exact.solve.QUICK_WORK", 1e5)
    result = pessopt.critic(log, **SETTINGS)
    assert (result.coupling, result.anchored_value, result.value) == ("anchored", None, asked.value)
    assert "approximation, which does not bound problem (14)" in str(result).splitlines()[0]
    assert (result.approximate, asked.approximate, exact.approximate) == (True, False, False)
    assert str(asked).startswith("status") and str(exact).startswith("status")


@pytest.mark.parametrize("coupling", ["anchored", "exact"])
@pytest.mark.parametrize("l1", [np.inf, 0.3])
def test_prices_and_multipliers_match_finite_differences(coupling, l1):
    ties = balls = 0
    for seed in range(4):
        log, radii, step = random_log(seed, n=12), np.array([0.25, 0.3]), 1e-4

        def solved(alpha, l1=l1, log=log):
            return pessopt.critic(log, **SETTINGS | {"alpha": alpha, "l1": l1}, coupling=coupling)

        stages = solved(list(radii)).stages
        for stage, move in zip(stages, step * np.eye(2), strict=True):
            change = solved(list(radii + move)).value - solved(list(radii - move)).value
            assert stage.price == pytest.approx(change / (2 * step), abs=3e-3)
            pull = stage.multipliers.get("ellipsoid", 0.0)
            assert -2 * stage.alpha * pull == pytest.approx(stage.price, abs=1e-5)
            assert set(stage.multipliers) - {"tie"} == set(stage.tight) - {"sparsity"}
            ties += "tie" in stage.multipliers
            balls += "l1" in stage.multipliers
    assert (bool(ties), bool(balls)) == (coupling == "exact", l1 < np.inf)


def test_the_ball_s_multiplier_is_the_value_s_slope_while_the_centre_is_inside():
    log = random_log(0, n=12, horizon=1)
    log = pessopt.Log(log.features, log.actions, -log.rewards)
    low, result, high = (pessopt.critic(log, **SETTINGS | {"l1": b}) for b in (0.699, 0.7, 0.701))
    assert np.abs(result.stages[0].centre).sum() < 0.69
    slope = (high.value - low.value) / 0.002
    assert result.stages[0].multipliers["l1"] == pytest.approx(-slope, abs=1e-3) and slope < -0.01


@pytest.mark.parametrize("coupling", ["anchored", "exact"])
def test_at_no_radius_the_price_is_the_slope_from_the_right(coupling):
    low, high = (
        pessopt.critic(random_log(0, n=12), **SETTINGS | {"alpha": [0.1, a]}, coupling=coupling)
        for a in (0.0, 1e-3)
    )
    assert low.stages[1].price == pytest.approx((high.value - low.value) / 1e-3, abs=3e-3)


def test_the_best_supports_are_listed_in_json_and_text(path, capsys):
    assert run(["critic", path, *FLAGS, "--best", "3", "--json"]) == 0
    shown, result = json.loads(capsys.readouterr().out), pessopt.critic(path, **SETTINGS, best=3)
    values = [other["objective"] for other in shown["alternatives"]]
    assert values == sorted(values) == [other.objective for other in result.alternatives]
    assert shown["alternatives"][0]["weights"] == [stage["weights"] for stage in shown["stages"]]
    assert len({other.describe() for other in result.alternatives}) == 3
    assert result.alternatives[2].describe() in str(result)
    assert "reach only 1 " in pessopt.critic(path, **SETTINGS | {"alpha": 1e-3}, best=3).message
    assert run(["critic", path, *FLAGS, "--best", "3", "--solver", "heuristic"]) == 2


def test_a_back_end_s_result_names_its_formulation(path):
    native = pessopt.critic(path, **SETTINGS, coupling="anchored")
    model = pessopt.critic(path, **SETTINGS, coupling="anchored", formulation="big-m")
    assert (native.formulation, native.presolved) == (None, None)
    assert (model.formulation, model.presolved) == ("big-m", False)
    assert model.stages[0].price == pytest.approx(native.stages[0].price, abs=1e-4)


def test_a_user_s_own_oracle_gives_the_centres():
    def first_two_columns(problem, options, start):
        weights = np.linalg.lstsq(problem.X.columns(np.arange(2)), problem.y)[0]
        return pessopt.Fit(np.append(weights, np.zeros(3)))

    log = random_log(0, n=12)
    result = pessopt.critic(log, **SETTINGS, oracle=pessopt.Oracle("mine", first_two_columns))
    assert (result.status, result.solver, result.coupling) == ("feasible", "mine", "exact")
    regression = result.problem.regression(0, result.stages[1].weights)
    assert result.stages[0].centre == pytest.approx(
        first_two_columns(regression, None, None).weights
    )
    dense = pessopt.Oracle("dense", lambda *_: pessopt.Fit(np.ones(5)))
    with pytest.raises(pessopt.InputError, match="nonzero"):
        pessopt.critic(log, **SETTINGS, oracle=dense)


def test_switches_are_the_differences_from_the_anchored_critic():
    seen = 0
    for seed in range(6):
        log = random_log(seed, n=12)
        exact = pessopt.critic(log, **SETTINGS, coupling="exact")
        anchored = pessopt.critic(log, **SETTINGS, coupling="anchored")
        assert exact.anchored_value == pytest.approx(anchored.value, abs=1e-6)
        assert not anchored.consistent or exact.value <= anchored.value + 1e-6
        for ours, frozen in zip(exact.stages, anchored.stages, strict=True):
            gained = [
                exact.names[j] for j in np.flatnonzero((ours.centre != 0) > (frozen.centre != 0))
            ]
            trimmed = sorted(set(ours.trimmed) - set(frozen.trimmed))
            assert (ours.switched is not None) == bool(gained or trimmed)
            if ours.switched:
                assert (ours.switched.features_in, ours.switched.now_trimmed) == (gained, trimmed)
                assert ours.switched.describe(exact.problem.labels) in str(exact)
                seen += 1
    assert seen


def test_tight_constraints_are_named():
    log = random_log(0, n=12)
    loose = pessopt.critic(log, **SETTINGS).stages[0]
    assert loose.tight == ["ellipsoid", "sparsity"]
    assert pessopt.critic(log, **SETTINGS | {"l1": 0.01}).stages[0].tight == ["l1"]


def test_the_drawing_holds_the_optimum_on_its_slice():
    log = random_log(0, n=12)
    log = pessopt.Log(
        log.features, log.actions, log.rewards, names=[f"$\\no{j}$" for j in range(5)]
    )
    result = pessopt.critic(log, **SETTINGS)
    figure = result.plot(0)
    figure.savefig(io.BytesIO(), dpi=20)
    axes = figure.axes[0]
    shown = [result.names.index(name) for name in (axes.get_xlabel(), axes.get_ylabel())]
    (rim,) = [patch.xy for patch in axes.patches if patch.get_label() == "slice of the optimum"]
    assert (rim @ result.problem.start[shown]).min() == pytest.approx(result.value, abs=1e-3)


def test_bad_input_exits_2(path, capsys):
    assert run(["critic", path, *FLAGS, "--coupling", "loose"]) == 2
    assert "--coupling" in capsys.readouterr().err
