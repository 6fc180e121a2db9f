import inspect
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import pessopt
from pessopt.cli import run
from pessopt.cli.flags import split_docstring, typer_parameters
from pessopt.commands.registry import MODULES, command
from tests.learning.test_hard_logs import tidy

ROOT = Path(__file__).parents[2]


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from pessopt.cli import run; run(['learn', '--help']); print(*sys.modules)"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "--corruption" in output.stdout
    assert not {"numpy", "pandas", "numba", "pyomo"} & set(output.stdout.split())


@pytest.mark.parametrize("name", MODULES)
def test_every_flag_is_a_keyword_with_help(name):
    function = command(name)
    flags = {parameter.name for parameter in typer_parameters(function)}
    assert flags <= set(inspect.signature(function).parameters)
    assert flags <= set(split_docstring(function)[1])
    assert callable(getattr(pessopt, name.split()[0]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nonsense"], "nonsense"),
        (["learn", "log.csv"], "--corruption"),
        (["learn", "log.csv", "--corruption", "lots"], "--corruption is 'lots'"),
        (["learn", "log.csv", "--corruption", "0.1", "--sparsty", "2"], "--sparsty"),
        (["learn", "log.csv", "--corruption", "0.1", "--time-limit", "-1"], "--time-limit"),
        (["learn", "missing.csv", "--corruption", "0.1"], "missing.csv"),
    ],
)
def test_bad_input_exits_2_with_one_line(arguments, cause, capsys):
    assert run(arguments) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.count("\n") == 1
    assert cause in printed.err


def test_json_has_the_promised_keys(tmp_path, capsys):
    tidy().to_csv(tmp_path / "log.csv", index=False)
    flags = [
        "--corruption",
        "0.05",
        "--reward-range",
        "-1,1",
        "--no-screen",
        "--solver",
        "heuristic",
    ]
    assert run(["learn", str(tmp_path / "log.csv"), *flags, "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    promised = {
        "pessimistic_value",
        "suspects",
        "support",
        "status",
        "coupling",
        "iterations",
        "seconds",
    }
    assert promised <= set(answer)
    assert answer["reward_range"] == [-1, 1]
    assert answer["settings"]["trim"] == 15


def test_the_demo_learns_and_proves():
    demo = pessopt.demo()
    assert demo.non_robust_value < demo.true_value <= demo.optimal_value
    assert demo.uniform_value < demo.pessimistic_value <= demo.true_value
    assert [proof.status for proof in demo.proofs] == ["optimal", "optimal"]
    assert demo.proofs[0].value == pytest.approx(demo.proofs[1].value, abs=1e-6)
    assert "non-robust learner" in demo.summary()


def test_the_wheel_lists_every_subpackage():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(("pessopt", *file.parent.relative_to(ROOT).parts[top == "pessopt" :]))
        for top in ("pessopt", "models", "solvers", "instances")
        for file in (ROOT / top).rglob("*.py")
    }
    assert found == set(listed)
