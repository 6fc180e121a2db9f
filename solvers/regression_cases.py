"""A regression as a `Case`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyomo.environ as pyo

from pessopt.arrays import Array
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.formulations import DEFAULT
from pessopt.models.naming import name_regression
from pessopt.models.regression.lasso import lasso_model, read_lasso
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.cases import Case, Choices, Chosen, largest_of, require_free, term_sizes
from pessopt.solvers.export.meanings import regression_meanings
from pessopt.solvers.export.names import Facts, Meanings
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE2, Oracle
from pessopt.solvers.regression import mip as regression_mip
from pessopt.solvers.regression.solve import solve_regression


@dataclass(eq=False)
class RegressionCase(Case[Fit]):
    source: RegressionProblem
    rival: Oracle = SRLE2  # another estimator, whose point is shown too

    kind, has_steps = "regress", False
    title, optimum = "SRLE2", "the objective of `pessopt regress`"

    @property
    def problem(self) -> RegressionProblem:
        return self.source

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.problem.X.shape[1]

    @property
    def coefficients(self) -> int:
        n, d = self.problem.X.shape
        return d * (n if self.problem.trim else min(n, d))

    @property
    def default_formulations(self) -> tuple[str, ...]:
        """With neither a ridge nor a ball, the textbook has no M to offer."""
        bounded = self.problem.ridge or self.problem.l1 < math.inf
        return DEFAULT.name, "big-m" if bounded else "sos1"

    def formulate(
        self, formulation: Chosen, options: Options, keep_all: bool = False
    ) -> Built[Fit]:
        return regression_mip.formulate(self.problem, formulation, options, keep_all=keep_all)

    def name_parts(self, model: pyo.ConcreteModel) -> None:
        name_regression(model, self.labels, len(self.problem.y))

    def with_parameters(self, built: Built[Fit], moved: set[str]) -> "RegressionCase":
        m, problem, free = built.model, self.problem, set[str]()
        if built.ceiling == math.inf:  # no bound in the model rests on a cost
            free = {"s", "lam"} | ({"K"} if problem.trim else set())
            free |= {"B"} if len(m.ball) and m.B.value < problem.l1 else set()
        require_free(moved, free)
        return RegressionCase(
            replace(problem, sparsity=m.s.value, trim=m.K.value, ridge=m.lam.value, l1=m.B.value)
        )

    def solve(self, options: Options) -> Result[Fit]:
        return solve_regression(self.problem, options)

    def complete(self, choices: Choices, options: Options) -> Fit | None:
        """Rows that the choices leave open are trimmed as best they can be."""
        problem, (support,) = self.problem, choices.supports
        gone = [i for i in choices.trimmed if i < len(problem.y)]
        gone = gone if len(gone) <= problem.trim else []
        rows = np.delete(np.arange(len(problem.y)), gone)
        on_support = RegressionProblem(
            DenseMatrix(problem.X.columns(support)[rows]),
            problem.y[rows],
            len(support),
            problem.trim - len(gone),
            problem.ridge * len(problem.y) / len(rows),  # the loss is a mean over the rows
            problem.l1,
            problem.intercept,
            row_weights=None if problem.row_weights is None else problem.row_weights[rows],
        )
        if (fit := solve_regression(on_support, options).point) is None:
            return None
        weights = np.zeros(self.shape[1])
        weights[support] = fit.weights
        return Fit(weights, fit.intercept)

    def largest(self, weights: Array) -> Choices:
        problem, share = self.problem, self.problem.row_scale**2
        sizes = term_sizes(weights[0], problem.X, share / share.sum(), centred=problem.intercept)
        by_group = np.bincount(problem.group_of, sizes, problem.group_count).astype(np.float64)
        by_group[problem.forced_groups] = math.inf
        return Choices([problem.columns_of(largest_of(by_group, problem.sparsity))])

    def explain(self, built: Built[Fit]) -> tuple[Meanings, Facts]:
        trimmed = [] if built.incumbent is None else self.problem.trimmed(built.incumbent).tolist()
        gone = [i for i in trimmed if i not in built.model.rows]
        facts = {"always_trimmed": [self.labels.position(i) for i in gone]}
        return regression_meanings(self.labels, len(self.problem.y)), facts

    def other_points(self, options: Options) -> dict[str, Callable[[], Result[Fit]]]:
        return {} if self.rival.exact else {self.rival.name: partial(self._by_rival, options)}

    def _by_rival(self, options: Options) -> Result[Fit]:
        result = self.solve(replace(options, oracle=self.rival))
        if result.point is not None and self.problem.violation(result.point) is not None:
            result = self.rounded(self.largest(result.point.weights[None]), options)
            result = replace(result, message="rounded to the sparsity")
        return result


class LassoCase(RegressionCase):
    """Problem (20), which SRLE1 and SRLE3 descend on. It has no sparsity and no trimming."""

    has_binaries = False
    optimum = "the least cost over all rows and features, with no trimming or sparsity"

    def __init__(self, regression: RegressionProblem, oracle: Oracle) -> None:
        d = regression.X.shape[1]
        super().__init__(replace(regression, sparsity=d, trim=0, include=(), groups=()))
        self.title = f"the ℓ1-constrained least squares (20) that {oracle.name} descends on"

    def formulate(
        self, formulation: Chosen, options: Options, keep_all: bool = False
    ) -> Built[Fit]:
        require(formulation is None, "(20) has one model; drop `formulation` or `method`")
        model = lasso_model(self.problem)
        return Built(model, read_lasso, [model.w], "")
