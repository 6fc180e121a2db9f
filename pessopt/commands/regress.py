"""`pessopt regress`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pessopt.choices import (
    FormulationName,
    OracleName,
    SolverName,
)
from pessopt.commands.base import (
    PYTHON_ONLY,
    Output,
    cell,
    json_fields,
    listing,
    named_nonzeros,
    text_table,
)
from pessopt.commands.keywords import with_help_from
from pessopt.commands.regression_problem import regression_problem
from pessopt.commands.solving import SolverKeywords
from pessopt.files import FilePath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from pessopt.arrays import Array
    from pessopt.problems.regression import Fit, RegressionProblem
    from pessopt.problems.result import Result
    from pessopt.solvers.oracles import Oracle


@dataclass(frozen=True, eq=False)
class RegressOutput(Output):
    """`trimmed` and `omitted` are positions in the input. Omitted rows were never fitted."""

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
            names=[labels.feature(j) for j in range(problem.X.shape[1])],
            problem=problem,
            result=result,
        )

    def as_json(self) -> dict[str, Any]:
        weights = None if self.weights is None else named_nonzeros(self.weights, self.names)
        return json_fields(self) | {"weights": weights}

    def summary(self) -> str:
        problem, fit = self.problem, self.result.point
        n, d = problem.X.shape
        lines = [
            f"{self.status}: objective {cell(self.objective)}, bound {cell(self.bound)} "
            f"({self.solver}, {self.seconds:.2f} s)",
            *filter(None, [self.message]),
            f"{n} rows, {d} features, at most {problem.sparsity} nonzero, {problem.trim} trimmed",
        ]
        if fit is not None:
            terms = [("(intercept)", fit.intercept)] * problem.intercept
            terms += named_nonzeros(fit.weights, self.names).items()
            labels, positions = problem.labels, set(self.trimmed)
            trimmed = [labels.row(i) for i in range(n) if labels.position(i) in positions]
            lines += ["", text_table([("feature", "weight"), *terms]), ""]
            lines.append(f"trimmed: {listing(trimmed)}")
        if self.omitted:
            lines.append(f"left out for a missing value: {listing(problem.labels.omitted_rows)}")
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
    drop: Sequence[str] = (),
    drop_incomplete: bool = False,
    categories: Sequence[str] = (),
    method: OracleName | Oracle = "srle2",
    solver: SolverName = "auto",
    formulation: FormulationName | None = None,
    time_limit: float | None = None,
    memory_limit: float = 1.0,
    seed: int = 0,
    threads: int | None = None,
) -> RegressOutput:
    """Fit a sparse regression that trims its worst rows.

    SRLE2 minimises (1/N)·(sum of the N−K smallest squared residuals) + ridge·‖w‖², over weights
    with at most `sparsity` nonzeros, on the columns as given. Text columns become indicators.

    Args:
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
    )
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
        drop=drop,
        drop_incomplete=drop_incomplete,
        categories=categories,
    )
    return RegressOutput.of(problem, solve_regression(problem, options))
