"""Outside solvers at their default settings: each solves a file, and may write its solution."""

import re
import shutil
import subprocess

import pytest


def program(name, *arguments):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, timeout=120)
    return done.stdout


def cbc(path, solution=None):
    solution = solution or path.with_suffix(".cbc")
    program("cbc", path, "solve", "solution", solution)
    status, _, value = solution.read_text().partition("\n")[0].partition(" - objective value ")
    assert status == "Optimal"
    return float(value)


def glpk(path, solution=None, style="--output"):
    solution = solution or path.with_suffix(".glpk")
    program("glpsol", {".lp": "--lp", ".mps": "--freemps"}[path.suffix], path, style, solution)
    assert re.search(r"Status: +(INTEGER )?OPTIMAL", solution.read_text())
    return float(re.search(r"Objective: .*?(\S+) \(M", solution.read_text())[1])


def glpk_raw(path, solution=None):
    return glpk(path, solution, "--write")


def ipopt(path, solution=None):
    """It writes its solution beside the model."""
    printed = program("ipopt", path, "-AMPL")
    assert "Optimal Solution Found" in printed
    return float(re.search(r"^Objective\.+: +\S+ +(\S+)", printed, re.M)[1])


def scip(path, solution=None):
    from pyscipopt import Model

    model = Model()
    model.hideOutput()
    model.readProblem(str(path))
    model.optimize()
    assert model.getStatus() == "optimal"
    if solution:
        model.writeBestSol(str(solution))
    return model.getObjVal()


def gurobi(path, solution=None):
    gurobipy = pytest.importorskip("gurobipy")
    with (
        gurobipy.Env(params={"OutputFlag": 0, "Threads": 1, "MIPGap": 1e-7}) as env,
        gurobipy.read(str(path), env) as model,
    ):
        model.optimize()
        assert model.Status == gurobipy.GRB.OPTIMAL
        if solution:
            model.write(str(solution))
        return model.ObjVal


def highs(path, solution=None):
    import highspy

    model = highspy.Highs()
    model.silent()
    model.setOptionValue("mip_rel_gap", 1e-7)
    assert model.readModel(str(path)) != highspy.HighsStatus.kError
    model.run()
    assert model.getModelStatus() == highspy.HighsModelStatus.kOptimal
    if solution:
        model.writeSolution(str(solution), 0)
    return model.getInfo().objective_function_value
