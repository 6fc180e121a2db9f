import math

import pytest

from pessopt.errors import InputError
from pessopt.models.critic.exact import drop_nonconvex_cuts
from pessopt.models.formulations import names_for
from pessopt.solvers.critic.exact import mip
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
        ("ortools", None, {}),
        ("scip", "enumerated", {"l1": 0.3, "sparsity": 1}),
        *(("scip", name, {"sparsity": 1}) for name in names_for("exact")),
    ],
)
def test_back_ends_prove_the_native_optimum(solver, formulation, settings):
    problem = small(3, **settings)
    result = solve_exact(problem, Options(solver, formulation))
    assert (result.status, result.solver) == ("optimal", solver)
    assert_feasible(problem, result.point)
    assert result.objective == pytest.approx(solve_exact(problem, Options()).objective, abs=1e-6)


@pytest.mark.parametrize(("l1", "seed"), [(math.inf, 3), (0.3, 46)])
def test_the_built_model_needs_its_cuts_and_no_more(l1, seed):
    problem = small(seed, l1=l1)
    model, optimum = formulate(problem).model, solve_exact(problem, Options()).objective
    assert solve_model(model, "scip").objective == pytest.approx(optimum, abs=1e-6)
    drop_nonconvex_cuts(model)
    assert solve_model(model, "scip").objective < optimum - 5e-5


def test_the_enumerated_model_owes_nothing_to_the_native_search(monkeypatch):
    problem = small(3)
    optimum = solve_exact(problem, Options()).objective
    for name in "candidates", "good_point", "best_on_supports":
        monkeypatch.setattr(mip, name, None)
    result = solve_exact(problem, Options("scip", "enumerated"))
    assert (result.status, result.formulation, result.presolved) == ("optimal", "enumerated", False)
    assert result.objective == pytest.approx(optimum, abs=1e-6)
    with pytest.raises(InputError, match="listing every pattern would take"):
        formulate(lively_critic(0, n=40, d=12), "enumerated")


def test_highs_is_refused_with_a_solver_that_works():
    with pytest.raises(InputError, match="`solver='scip'`"):
        solve_exact(small(0), Options("highs"))
