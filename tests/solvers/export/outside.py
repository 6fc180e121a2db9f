"""Outside solvers at their default settings: each solves a file, and may write its solution."""

import pytest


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
