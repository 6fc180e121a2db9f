import math

import pyomo.environ as pyo
import pytest

from pessopt.errors import InputError
from pessopt.solvers.critic.exact.mip import formulate
from pessopt.solvers.critic.exact.solve import solve_exact
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from tests.solvers.critic.exact.reference import assert_feasible, lively_critic


def small(seed, **settings):
    return lively_critic(seed, n=6, d=3, alpha=0.15, **settings)


@pytest.mark.parametrize(
    ("solver", "formulation", "settings"),
    [
        ("scip", None, {"horizon": 3, "sparsity": 1}),
        ("scip", "big-m", {"l1": 0.3}),
        ("scip", "sos1", {}),
        ("scip", "perspective", {}),
        ("scip", "hull", {"horizon": 1}),
        ("ortools", None, {}),
        ("scip", "enumerated", {}),
        ("scip", "enumerated", {"l1": 0.3, "sparsity": 1}),
    ],
)
def test_back_ends_prove_the_native_optimum(solver, formulation, settings):
    problem = small(3, **settings)
    result = solve_exact(problem, Options(solver, formulation, time_limit=60))
    assert (result.status, result.solver) == ("optimal", solver)
    assert_feasible(problem, result.point)
    assert result.objective == pytest.approx(solve_exact(problem, Options()).objective, abs=1e-6)


@pytest.mark.parametrize(("l1", "seeds"), [(math.inf, [3, 10]), (0.3, [46, 53])])
def test_the_built_model_needs_its_cuts_and_no_more(l1, seeds):
    optima, relaxed = [], []
    for seed in seeds:
        problem = small(seed, l1=l1)
        model, optimum = formulate(problem).model, solve_exact(problem, Options()).objective
        assert solve_model(model, "scip", time_limit=60).objective == pytest.approx(
            optimum, abs=1e-5
        )
        for block in model.component_objects(pyo.Block):
            if block.local_name == "rival":
                block.deactivate()
        optima.append(optimum)
        relaxed.append(solve_model(model, "scip", time_limit=60).objective)
    assert sum(relaxed) < sum(optima) - 1e-4


def test_highs_is_refused_with_a_solver_that_works():
    with pytest.raises(InputError, match="`solver='scip'`"):
        solve_exact(small(0), Options("highs"))
