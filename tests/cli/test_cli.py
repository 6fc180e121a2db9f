import inspect
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pessopt
from pessopt.cli import run
from pessopt.cli.flags import as_flags
from pessopt.commands.keywords import read_signature
from pessopt.commands.registry import COMMANDS, command, kinds_of

ROOT = Path(__file__).parents[2]


def shell(*words, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, "-m", "pessopt", *words],
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | environment,
    )


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from pessopt.cli import run; run(['learn', '--help']); print(*sys.modules)"
    )
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "--corruption" in output.stdout
    assert not {"numpy", "pandas", "numba", "pyomo"} & set(output.stdout.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_keyword_has_help(name):
    function = command(name)
    assert getattr(pessopt, name) is function
    for signed in kinds_of(function).values() or [function]:
        keywords = read_signature(signed)[1]
        assert not [k.name for k in keywords if not k.help and not k.positional]


@pytest.mark.parametrize("name", [name for name in COMMANDS if not kinds_of(command(name))])
def test_keywords_are_written_out(name):
    function = inspect.unwrap(command(name))
    assert not function.__code__.co_flags & inspect.CO_VARKEYWORDS
    assert "__signature__" not in vars(function)


@pytest.mark.parametrize(
    ("call", "blamed"),
    [
        (lambda: pessopt.learn("log.csv", corruption=0, episod="e"), r"^learn\(\).*'episod'"),
        (lambda: pessopt.export("critic", "log.csv", outt="a.lp"), r"^export\('critic'\).*'outt'"),
        (lambda: pessopt.compare("regress", "table.csv"), r"^compare\('regress'\).*'sparsity'"),
    ],
)
def test_a_wrong_keyword_blames_the_function_that_was_called(call, blamed):
    with pytest.raises(TypeError, match=blamed):
        call()


def test_python_names_keywords_and_the_command_line_names_flags(capsys):
    with pytest.raises(pessopt.InputError, match="`time_limit` is -1"):
        pessopt.regress("table.csv", target="y", sparsity=1, time_limit=-1)
    assert run(["regress", "table.csv", "--target=y", "--sparsity=1", "--time-limit=-1"]) == 2
    assert "--time-limit is -1" in capsys.readouterr().err
    text = "`solver='scip'`, `screen=False`, `drop_incomplete=True` or `other`"
    flags = as_flags(text, ["solver", "screen", "drop_incomplete"])
    assert flags == "--solver scip, --no-screen, --drop-incomplete or `other`"


def test_output_in_a_windows_code_page():
    done = shell("critic", "--help", PYTHONIOENCODING="cp1252")
    assert done.returncode == 0
    assert "--alpha" in done.stdout.decode("cp1252")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [["--help"], ["generate", "--features=5", "--episodes=5"]])
def test_a_full_disk_under_standard_output_is_one_line(words):
    with open("/dev/full", "w") as full:
        done = shell(*words, stdout=full)
    assert done.returncode == 2
    assert done.stderr.decode() == "error: cannot write the output: No space left on device\n"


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
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=300), "action": rng.integers(2, size=300)})
    log.assign(reward=1.0 * (log.action == (log.x > 0))).to_csv(tmp_path / "log.csv", index=False)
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
    assert demo.improves
    assert 0.75 * demo.true_value < demo.pessimistic_value <= demo.true_value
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
