import json
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest

import pessopt
from pessopt.cli import run
from pessopt.commands.sweep_runs import LEARNERS
from pessopt.experiments.rates import estimator_errors, slopes
from pessopt.experiments.regret import plot_regret, read_sweep, summarise, tidy

RELEASED = Path(__file__).parent / "saved_by_0.1.0"
SMALL = {"episodes": 60, "features": 6, "horizon": 2, "attack": "lure", "seeds": 1}


def sweep(out, **changes):
    return pessopt.sweep(out=out, **SMALL | changes)


def scores(output):
    return output.table.drop(columns="seconds")


def test_every_learner_runs_on_the_log_that_generate_gives(tmp_path):
    learners = [name for name in LEARNERS if name not in ("paper", "srle1", "srle3")]
    learners += [f"{name}:iterations=2:sparsity=3" for name in ("paper", "srle1", "srle3")]
    output = sweep(tmp_path, learner=learners, seed=3)
    rows = output.table.set_index("learner")
    assert list(rows.index) == learners and rows.regret.notna().all()
    made = pessopt.generate(episodes=60, features=6, horizon=2, attack="lure", seed=3)
    for name, corruption in (("default", 0.1), ("non-robust", 0)):
        alone = pessopt.learn(made.log, corruption=corruption, seed=3)
        assert rows.regret[name] == pytest.approx(made.mdp.regret(alone.policy))
        assert rows.pessimistic_value[name] == pytest.approx(alone.pessimistic_value)
    assert pd.read_csv(output.table_file).regret.tolist() == pytest.approx(rows.regret.tolist())


def test_ctrl_c_keeps_finished_runs_and_never_the_one_that_it_cut_short(tmp_path):
    calls = []

    def uniform(log, corruption, seed):
        calls.append(seed)
        if calls == [0, 1, 2]:
            signal.raise_signal(signal.SIGINT)  # and it returns what it has, as `learn` does
        return pessopt.generate(features=6, horizon=2).mdp.uniform()

    handler = signal.getsignal(signal.SIGINT)
    first = sweep(tmp_path, learner=uniform, seeds=4)
    assert (first.interrupted, first.answered, first.finished) == (True, False, 2)
    assert len(pd.read_csv(first.table_file)) == 2
    assert signal.getsignal(signal.SIGINT) is handler
    second = sweep(tmp_path, learner=uniform, seeds=4)
    assert (second.interrupted, second.finished, second.resumed) == (False, 4, 2)
    assert calls == [0, 1, 2, 2, 3]
    assert second.table.regret.tolist() == pytest.approx([1] * 4)


def test_a_wider_grid_runs_only_what_is_new_or_damaged(tmp_path):
    sweep(tmp_path, learner="cloning", seeds=2, corruption=0)
    next((tmp_path / "runs").iterdir()).write_text("{")
    wider = sweep(tmp_path, learner="cloning", seeds=2, corruption=[0.0, 0.1])
    assert (wider.finished, wider.resumed) == (4, 1)
    (plot,) = map(Path, wider.plot_files)
    assert plot.name == "regret-by-corruption.png" and plot.read_bytes().startswith(b"\x89PNG")


def test_a_folder_of_an_earlier_release_keeps_its_runs(tmp_path):
    folder = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    table, old_files = read_sweep(folder / "sweep.csv"), set((folder / "runs").iterdir())
    assert list(table.learner) == ["cloning", "default"] and table.regret.notna().all()
    assert len(plot_regret(table, "attack").axes[0].containers) == 2
    output = sweep(folder, learner="cloning")
    assert list(output.table.columns) == list(table.columns)
    assert old_files < set((folder / "runs").iterdir())
    old = read_sweep(folder).query("attack == 'gross'").reset_index(drop=True)
    assert set(old.release) == {"0.1.0"} and len(read_sweep(folder)) == 3
    pd.testing.assert_frame_equal(old.loc[:, :"seconds"], table.loc[:, :"seconds"])


def test_outputs_that_are_one_file_are_refused_before_any_run(tmp_path):
    (tmp_path / "regret-by-attack.png").symlink_to("sweep.csv")
    with pytest.raises(pessopt.InputError, match="would overwrite"):
        sweep(tmp_path, learner="cloning")
    assert not list((tmp_path / "runs").iterdir())


def test_a_dask_cluster_gives_the_same_table(tmp_path, dask_cluster):
    grid = {"learner": ["cloning", "dense-lsvi"], "seeds": 2}
    remote = sweep(tmp_path / "remote", scheduler=dask_cluster.scheduler_address, **grid)
    assert dask_cluster.workers[0].state.executed_count >= 4
    pd.testing.assert_frame_equal(scores(remote), scores(sweep(tmp_path / "local", **grid)))


def test_the_adaptive_attack_reports_its_worst_attempt(tmp_path):
    policies = []

    def recorded(log, corruption, seed):
        policies.append(pessopt.learn(log, corruption=0, sparsity=3, algorithm="lsvi").policy)
        return policies[-1]

    output = sweep(tmp_path, learner=recorded, attack="adaptive", trials=2)
    regrets = list(map(pessopt.generate(features=6, horizon=2).mdp.regret, policies))
    assert len(regrets) == 8 + 2
    assert output.table.regret[0] == pytest.approx(max(regrets)) != min(regrets)


def test_a_refused_run_is_reported_beside_the_others(tmp_path, capsys):
    flags = "--instance table --attack none,decoy --learner lasso-fqi --features 4 --seeds 1"
    assert run(["sweep", "--out", str(tmp_path), *flags.split(), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["planned"], answer["finished"]) == (2, 1)
    assert "forges array features" in next(iter(answer["refused"]))
    assert answer["groups"][0]["regret"] < 0.3 and answer["groups"][0]["slack"] is None


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--learner best", "'best' is unknown"),
        ("--learner default:out=x", "'out' is unknown"),
        ("--learner default:alpha=big", "give a number"),
        ("--learner cloning:alpha=1", "no settings"),
        ("--learner default:sparsity=0 --features 6 --seeds 1", "--sparsity is 0"),
        ("--attack rude", "--attack 'rude'"),
        ("--instance maze", "--instance 'maze'"),
        ("--corruption 0.1,nan", "--corruption has nan"),
        ("--episodes 0", "--episodes has 0"),
        ("--seeds 0", "--seeds is 0"),
        ("--seeds 1000000", "over the limit"),
        ("--jobs 0", "--jobs is 0"),
    ],
)
def test_bad_flags_get_one_line(tmp_path, capsys, flags, cause):
    assert run(["sweep", "--out", str(tmp_path), *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_nameless_learner_and_a_file_for_a_folder_are_refused(tmp_path):
    with pytest.raises(pessopt.InputError, match="name of its own"):
        sweep(tmp_path, learner=lambda log, corruption, seed: None)
    (tmp_path / "file").touch()
    with pytest.raises(pessopt.InputError, match="change `out`"):
        sweep(tmp_path / "file")


def test_the_summary_counts_a_bound_above_the_value_as_a_failure():
    rows = [
        {"learner": "a", "regret": regret, "value": 1.0, "pessimistic_value": bound}
        for regret, bound in ((0.1, 0.5), (0.3, 1.1))
    ]
    (group,) = summarise(tidy(rows)).itertuples()
    assert (group.regret, group.worst, group.bound_held, group.slack) == pytest.approx(
        (0.2, 0.3, 0.5, 0.2)
    )


def test_each_estimator_improves_with_more_rows(tmp_path):
    centre = {"features": 20, "corruption": 0.02}
    found = slopes(estimator_errors(centre, {"rows": (50, 800)}, [0], tmp_path))
    assert len(found) == 3 and (found.slope < -0.2).all() and (found.largest_ratio < 1).all()
