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


def test_the_default_is_anchored_beyond_reach():
    result = pessopt.critic(random_log(0, n=60, d=12), **SETTINGS | {"alpha": 0.05})
    assert (result.coupling, result.anchored_value) == ("anchored", None)
    assert "anchored (" in str(result)


def test_switches_are_the_differences_from_the_anchored_critic():
    seen = 0
    for seed in range(6):
        log = random_log(seed, n=12)
        exact = pessopt.critic(log, **SETTINGS, coupling="exact")
        anchored = pessopt.critic(log, **SETTINGS, coupling="anchored")
        assert exact.anchored_value == anchored.value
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
