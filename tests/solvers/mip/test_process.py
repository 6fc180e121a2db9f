"""A solve leaves the rest of the process alone: its streams, its threads, its forks and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pessopt.clock import Clock
from pessopt.solvers.mip.back_ends import installed
from pessopt.solvers.mip.run import Run
from pessopt.solvers.mip.solve import solve_model
from tests.solvers.mip.cases import BACK_ENDS, CBC, GUROBI, market_split, plane


@pytest.mark.parametrize("solver", [*BACK_ENDS, GUROBI])
def test_ctrl_c_keeps_the_best_point_and_prints_nothing(solver, monkeypatch, capfd):
    """The key is pressed once the solver has looked at the clock a few times."""
    looks, expired = iter(range(10**9)), Clock.expired.fget

    def look(clock):
        if next(looks) == 60:
            os.kill(os.getpid(), signal.SIGINT)
        return expired(clock)

    monkeypatch.setattr(Clock, "expired", property(look))
    if solver == "ortools":  # it calls no Python while it works, but for its log
        monkeypatch.setattr(Run, "record", lambda run, _: [run.clock.expired for _ in range(3)])
    before = signal.getsignal(signal.SIGINT)
    outcome = solve_model(
        market_split(squared=False), solver, time_limit=60, warm_start=True, solver_log=os.devnull
    )
    assert (outcome.status, outcome.interrupted) == ("feasible", True)
    assert signal.getsignal(signal.SIGINT) is before
    assert capfd.readouterr() == ("", "") or solver == "ortools"  # where SCIP answers the key
    assert outcome.message not in ("time", "timelimit", "time limit", "Time limit reached")


@pytest.mark.parametrize("solver", [*BACK_ENDS, "scip_direct", CBC, GUROBI])
def test_solves_in_threads_leave_standard_output_alone(solver, capfd):
    stream, done = sys.stdout, threading.Event()

    def solve(_):
        return solve_model(plane(whole=True), solver).objective

    def chatter():
        lines = 0
        while not done.wait(0.001):
            os.write(1, b"line\n")
            lines += 1
        return lines

    with ThreadPoolExecutor(4) as pool:
        lines = pool.submit(chatter)
        try:
            assert list(pool.map(solve, range(6))) == pytest.approx([27] * 6)
        finally:
            done.set()
    assert sys.stdout is stream
    assert capfd.readouterr() == ("line\n" * lines.result(), "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_child_forked_after_a_solve_can_solve():
    script = """
import os, signal
import pyomo.environ as pyo
from pessopt.solvers.mip.solve import solve_model

def solve(solver):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(8), domain=pyo.Binary)
    m.ball = pyo.Constraint(expr=sum((j + 1) * x**2 for j, x in m.x.items()) <= 11.5)
    m.goal = pyo.Objective(expr=-sum((j + 2) * x for j, x in m.x.items()))
    return round(solve_model(m, solver).objective)

first = [solve(name) for name in ("scip", "highs", "ortools")]
if os.fork() == 0:
    signal.alarm(60)
    os._exit([solve(name) for name in ("scip", "highs", "ortools")] != first)
print(first, os.wait()[1])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout == "[-15, -15, -15] 0\n"


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGINT for a child")
@pytest.mark.parametrize("solver", ["gurobi" if installed("gurobi") else "ortools"])
def test_ctrl_c_leaves_the_json_valid(solver, tmp_path):
    """Trimming half of pure noise is far too hard to finish."""
    table, log = tmp_path / "noise.csv", tmp_path / "solver.log"
    values = np.random.default_rng(0).normal(size=(50, 5))
    np.savetxt(table, values, delimiter=",", header="a,b,c,d,y", comments="")
    flags = f"--target y --sparsity 3 --trim 22 --ridge 0.001 --formulation big-m --solver {solver}"
    command = [sys.executable, "-m", "pessopt", "regress", table, *flags.split()]
    with subprocess.Popen([*command, "--solver-log", log, "--json"], stdout=subprocess.PIPE) as run:
        while run.poll() is None and not (log.exists() and "node" in log.read_text().lower()):
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        answer = json.loads(run.communicate()[0])
    assert (answer["status"], answer["message"]) == ("feasible", f"{solver} was stopped by Ctrl-C")
