from itertools import combinations, product

import numpy as np
import pyomo.environ as pyo
import pytest

from pessopt.clock import Clock
from pessopt.models.regression.screening import read_fits, screening
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.screening import ScreeningProblem, StepRegression, without_largest
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.regression.screening import concentrate


def planted(seed):
    """Nine episodes, of which the first two are forged. The last ends after one step."""
    rng, steps = np.random.default_rng(seed), []
    for h, n in enumerate((9, 8)):
        X = rng.normal(size=(n, 3))
        y = 2 * X[:, h] + h + 0.1 * rng.normal(size=n) + 8 * (np.arange(n) < 2)
        steps.append(StepRegression(DenseMatrix(X), y, np.arange(n)))
    return ScreeningProblem(steps, 9, sparsity=1, trim=2)


def enumerated(problem):
    def squares(step, j, out):
        kept = ~np.isin(step.episode, out)
        design = np.c_[np.ones(kept.sum()), step.X.dense()[kept, j]]
        return np.linalg.lstsq(design, step.y[kept])[1][0]

    cases = product(combinations(range(9), 2), product(range(3), repeat=2))
    return min(sum(map(squares, problem.steps, columns, [out] * 2)) for out, columns in cases) / 9


@pytest.mark.parametrize("seed", range(3))
def test_the_model_the_search_and_enumeration_agree(seed):
    problem = planted(seed)
    model = screening(problem)
    assert solve_model(model, "scip").status == "optimal"
    first = problem.steps[0].y
    fits = concentrate(problem, [first, -first], Clock())
    assert problem.objective(fits) == pytest.approx(enumerated(problem))
    assert problem.objective(read_fits(model)) == pytest.approx(enumerated(problem), rel=1e-3)
    trimmed = [round(pyo.value(each)) for each in model.trimmed.values()]
    assert trimmed == (~without_largest(problem.misfits(fits), 2)).tolist() == [1, 1] + [0] * 7


def test_a_clock_that_has_run_out_allows_one_fit():
    problem = planted(0)
    suspicions = [-problem.steps[0].y, problem.steps[0].y]
    hurried, whole = (concentrate(problem, suspicions, Clock(limit)) for limit in (0, None))
    assert problem.objective(hurried) > 10 * problem.objective(whole)
