"""`pessopt regress`."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pessopt.choices import FormulationName, OracleName, SolverName
from pessopt.commands.base import (
    PYTHON_ONLY,
    Output,
    cell,
    json_fields,
    listing,
    named_nonzeros,
    plain,
    text_table,
)
from pessopt.commands.keywords import with_help_from
from pessopt.commands.regression_problem import Columns, Groups, regression_problem
from pessopt.commands.solving import SolverKeywords
from pessopt.errors import InputError
from pessopt.files import FilePath, check_outputs

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.models.formulations import Formulation
    from pessopt.problems.regression import Fit, RegressionProblem
    from pessopt.problems.result import Result
    from pessopt.solvers.oracles import Oracle
    from pessopt.solvers.regression.outliers import Reweighted


@dataclass(frozen=True, eq=False)
class Alternative:
    """The best fit on one support.

    Attributes:
        objective: Its objective.
        weights: A dense array in Python, and the nonzero weights by name in JSON.
        intercept: Its intercept.
    """

    objective: float
    weights: Array
    intercept: float

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


@dataclass(frozen=True, eq=False)
class RegressOutput(Output):
    """A regression's fit. Rows are given as positions, from 0, among the input's rows.

    Attributes:
        status: optimal if `bound` proves the fit, else feasible; unknown if there is no fit.
        objective: The fit's objective.
        bound: A proved lower bound on the optimum, if there is one.
        weights: A dense array in the order of `names`; in JSON, the nonzero weights by name.
        intercept: 0 if none was fitted.
        trimmed: The rows that the fit leaves out.
        omitted: The rows that were never fitted, for a missing value.
        alternatives: With `best`, the fits on that many best supports, best first.
        formulation: The Pyomo model that a MIP back end solved.
        presolved: Whether the native search had tightened that model.
        root_bound: That back end's own bound after its root node.
    """

    status: str
    objective: float | None
    bound: float | None
    weights: Array | None
    intercept: float | None
    trimmed: list[int]
    omitted: list[int]
    seconds: float
    solver: str
    nodes: int | None
    message: str
    alternatives: list[Alternative]
    formulation: str | None
    presolved: bool | None
    root_bound: float | None
    names: Sequence[str] = field(metadata=PYTHON_ONLY, repr=False)
    problem: RegressionProblem = field(metadata=PYTHON_ONLY, repr=False)
    result: Result[Fit] = field(metadata=PYTHON_ONLY, repr=False)

    @classmethod
    def of(cls, problem: RegressionProblem, result: Result[Fit]) -> RegressOutput:
        fit, labels = result.point, problem.labels
        return cls(
            status=result.status,
            objective=result.objective,
            bound=result.bound,
            weights=None if fit is None else fit.weights,
            intercept=None if fit is None else float(fit.intercept),
            trimmed=[] if fit is None else [labels.position(i) for i in problem.trimmed(fit)],
            omitted=list(labels.omitted),
            seconds=result.seconds,
            solver=result.solver,
            nodes=result.nodes,
            message=result.message,
            alternatives=[
                Alternative(objective, other.weights, float(other.intercept))
                for objective, other in result.alternatives
            ],
            formulation=result.formulation,
            presolved=result.presolved,
            root_bound=result.root_bound,
            names=list(labels.features) or [f"x{j}" for j in range(problem.X.shape[1])],
            problem=problem,
            result=result,
        )

    @cached_property
    def residuals(self) -> Array | None:
        """Target minus prediction, unweighted, for each row of the input; NaN for omitted rows."""
        import numpy as np

        if self.result.point is None:
            return None
        fitted = self.problem.residuals(self.result.point)
        gaps = np.array(self.omitted, int)
        return np.insert(fitted, gaps - np.arange(len(gaps)), np.nan)

    @property
    def scale(self) -> float | None:
        """The robust standard deviation of the residuals, after reweighting."""
        return None if self._reweighted is None else self._reweighted.scale

    @property
    def outliers(self) -> list[int]:
        """The rows that lie over 2.24 times `scale` from the reweighted fit, as in R's ltsReg."""
        flagged = () if self._reweighted is None else self._reweighted.outliers.nonzero()[0]
        return [self.problem.labels.position(i) for i in flagged]

    @cached_property
    def _reweighted(self) -> Reweighted | None:
        from pessopt.solvers.regression.outliers import reweighted

        return None if self.result.point is None else reweighted(self.problem, self.result.point)

    def predict(self, X: FilePath | DataFrame | ArrayLike) -> Array:
        """Predictions for a table with the fitted columns, or an array with them in order."""
        import numpy as np

        fit, encode = self.result.point, self.problem.labels.encode or np.asarray
        if fit is None:
            raise InputError(f"there is no fit to predict with; the status is {self.status}")
        predictions: Array = encode(X) @ fit.weights + fit.intercept
        return predictions

    def as_json(self) -> dict[str, Any]:
        fields = json_fields(replace(self, weights=None, alternatives=[]))
        if self.weights is not None:
            fields["weights"] = named_nonzeros(self.weights, self.names)
        fields["alternatives"] = [
            vars(other) | {"weights": named_nonzeros(other.weights, self.names)}
            for other in self.alternatives
        ]
        return fields | {
            key: plain(getattr(self, key)) for key in ("scale", "outliers", "residuals")
        }

    def summary(self) -> str:
        problem, fit, labels = self.problem, self.result.point, self.problem.labels
        n, d = problem.X.shape
        counted = f"of {problem.group_count} groups" if problem.groups else "nonzero"
        solver = [self.solver, self.formulation and f"{self.formulation} formulation"]
        lines = [
            f"{self.status}: objective {cell(self.objective)}, bound {cell(self.bound)} "
            f"({', '.join(filter(None, solver))}, {self.seconds:.2f} s)",
            *filter(None, [self.message]),
            f"{n} rows, {d} features, at most {problem.sparsity} {counted}, {problem.trim} trimmed",
        ]
        if fit is not None and self._reweighted is not None:
            terms = [("(intercept)", fit.intercept)] * problem.intercept
            terms += named_nonzeros(fit.weights, self.names).items()
            flagged = self._reweighted.outliers.nonzero()[0]
            trimmed = [bisect_left(labels.positions or range(n), at) for at in self.trimmed]
            lines += [
                "",
                text_table([("feature", "weight"), *terms]),
                "",
                f"trimmed: {listing([labels.row(i) for i in trimmed])}",
                f"outliers at a robust scale of {self.scale:.4g}: "
                + listing([labels.row(i) for i in flagged]),
            ]
        if self.omitted:
            lines.append(f"left out for a missing value: {listing(labels.omitted_rows)}")
        if self.alternatives:
            ranked = [
                (rank, other.objective, ", ".join(named_nonzeros(other.weights, self.names)))
                for rank, other in enumerate(self.alternatives, 1)
            ]
            lines += ["", text_table([("rank", "objective", "support"), *ranked])]
        return "\n".join(lines)


@with_help_from(regression_problem, SolverKeywords)
def regress(
    X: FilePath | DataFrame | ArrayLike,
    y: ArrayLike | None = None,
    *,
    target: str | None = None,
    sparsity: int,
    trim: int | None = None,
    corruption: float | None = None,
    ridge: float = 0.0,
    l1: float | None = None,
    intercept: bool = True,
    include: Columns = (),
    groups: Groups = (),
    group_text: bool = False,
    sample_weight: str | ArrayLike | None = None,
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    best: int = 1,
    method: OracleName | Oracle = "srle2",
    solver: SolverName = "auto",
    formulation: FormulationName | Formulation | None = None,
    time_limit: float | None = None,
    memory_limit: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
    warm_start: bool | None = None,
    solver_options: Mapping[str, Any] | None = None,
    solver_log: FilePath | None = None,
) -> RegressOutput:
    """Fit a sparse regression that trims its worst rows.

    SRLE2 minimises (1/N)·(sum of the N−K smallest squared residuals) + ridge·‖w‖², over weights
    with at most `sparsity` nonzeros, on the columns as given. Text columns become indicators.

    Args:
        best: How many of the best distinct supports to list, as `alternatives`.
        method: srle2 (best subset with trimming), or srle1 or srle3 (robust mirror descent).
    """
    from pessopt.solvers.options import Options
    from pessopt.solvers.regression.solve import solve_regression

    options = Options(
        solver=solver,
        formulation=formulation,
        time_limit=time_limit,
        memory_limit=memory_limit,
        seed=seed,
        threads=threads,
        oracle=method,
        best=best,
        warm_start=warm_start,
        solver_options=solver_options,
        solver_log=solver_log,
    ).as_given()
    check_outputs({"`solver_log`": solver_log}, [X])
    problem = regression_problem(
        X,
        y,
        target=target,
        sparsity=sparsity,
        trim=trim,
        corruption=corruption,
        ridge=ridge,
        l1=l1,
        intercept=intercept,
        include=include,
        groups=groups,
        group_text=group_text,
        sample_weight=sample_weight,
        drop=drop,
        drop_incomplete=drop_incomplete,
        categories=categories,
    )
    return RegressOutput.of(problem, solve_regression(problem, options))
