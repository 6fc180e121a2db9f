"""Fits over a grid of sparsities and trimmed-row counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.estimators.regressor import SparseRobustRegressor, point_of
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.progress import progress
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_LABELLED = 10


def solve_grid(
    problem: RegressionProblem, sparsities: Sequence[int], trims: Sequence[int], options: Options
) -> Iterator[tuple[RegressionProblem, Result[Fit]]]:
    """Row by row over two rising sequences. SRLE2's objective never rises along either."""
    fits: dict[tuple[int, int], Fit] = {}
    with progress("regression path", len(sparsities) * len(trims)) as task:
        for (i, sparsity), (k, trim) in product(enumerate(sparsities), enumerate(trims)):
            here = replace(problem, sparsity=sparsity, trim=trim)
            result = solve_regression(here, options)
            if result.interrupted:
                raise KeyboardInterrupt
            if options.oracle == "srle2" and result.status != "optimal":
                earlier = [fits[cell] for cell in ((i - 1, k), (i, k - 1)) if cell in fits]
                best = min([point_of(result), *earlier], key=here.objective)
                if best is not result.point:
                    result = solve_regression(here, options, best)
            fits[i, k] = point_of(result)
            task.update(len(fits))
            yield here, result


@dataclass(frozen=True, eq=False)
class RegressionPath:
    """Entry [i, k] of each array belongs to `sparsities[i]` and `trims[k]`."""

    sparsities: list[int]
    trims: list[int]
    names: list[str]
    coefs: Array  # (S, K, d)
    intercepts: Array  # (S, K)
    inlier_masks: Mask  # (S, K, N)
    objectives: Array  # (S, K)
    certificates: list[list[Result[Fit]]]

    def frame(self) -> "pd.DataFrame":
        """A row for each fit."""
        import pandas as pd

        return pd.DataFrame(
            {
                "sparsity": sparsity,
                "trim": trim,
                "status": result.status,
                "objective": result.objective,
                "bound": result.bound,
                "features": [self.names[j] for j in point_of(result).support],
            }
            for sparsity, results in zip(self.sparsities, self.certificates, strict=True)
            for trim, result in zip(self.trims, results, strict=True)
        )

    def plot(self, trim: int | None = None) -> "Figure":
        """The objective over the grid, beside the coefficients at `trim` (default: the largest)."""
        from matplotlib import pyplot
        from matplotlib.ticker import MaxNLocator

        require(trim is None or trim in self.trims, f"trim is {trim}; choose from {self.trims}")
        k = -1 if trim is None else self.trims.index(trim)
        figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
        shades = pyplot.get_cmap("viridis")(np.linspace(0, 0.9, len(self.sparsities)))
        for sparsity, objectives, shade in zip(
            self.sparsities, self.objectives, shades, strict=True
        ):
            left.plot(self.trims, objectives, "o-", color=shade, label=f"s = {sparsity}")
        left.set(xlabel="trimmed rows K", ylabel="objective", title="Fit")
        left.set_yscale("log" if (self.objectives > 0).all() else "linear")
        left.legend(fontsize="small", ncols=2)

        coefs = self.coefs[:, k]
        entering = np.argsort(-np.count_nonzero(coefs, axis=0), kind="stable")
        used = [j for j in entering if coefs[:, j].any()]
        right.plot(self.sparsities, coefs[:, used[_MOST_LABELLED:]], color="0.8")
        lines = right.plot(self.sparsities, coefs[:, used[:_MOST_LABELLED]], "o-")
        names = [self.names[j] for j in used[:_MOST_LABELLED]]
        legend = right.legend(
            lines, names, fontsize="small", bbox_to_anchor=(1, 1), loc="upper left"
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # a $ in a column's name is no formula
        right.set(xlabel="sparsity s", title=f"Coefficients at K = {self.trims[k]}")
        for axes in (left, right):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return figure


def default_sparsities(problem: RegressionProblem) -> list[int]:
    """Every size up to 6, then steps of about a third, to at most 30 and a third of the rows."""
    sizes = (1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30)
    most = min(problem.group_count, max(1, len(problem.y) // 3))
    return sorted({max(min(size, most), len(problem.forced_groups)) for size in sizes})


def regression_path(
    X: Any,
    y: Any,
    *,
    sparsities: Sequence[int] | None = None,
    trims: Sequence[int] | None = None,
    solver: str = "heuristic",
    sample_weight: Any = None,
    **parameters: Any,
) -> RegressionPath:
    """Fit every pair of a sparsity and a count of trimmed rows (default: 0 to 25% of them).

    Other keywords are those of `SparseRobustRegressor`. `solver="search"` proves every fit.
    """
    fixed = sorted({"sparsity", "trim", "corruption"} & set(parameters))
    require(not fixed, f"a path varies {', '.join(fixed)}; give sparsities= and trims= instead")
    regressor = SparseRobustRegressor(solver=solver, **parameters)
    whole = regressor._problem(X, y, sample_weight)
    n, d = whole.X.shape
    sizes = sorted(set(default_sparsities(whole) if sparsities is None else sparsities))
    counts = sorted(
        {n * twentieths // 20 for twentieths in range(6)} if trims is None else set(trims)
    )
    require(sizes and counts, "the path is empty; give at least one sparsity and one trim")
    solved = list(solve_grid(whole, sizes, counts, regressor._options()))
    results = [result for _, result in solved]
    fits = [point_of(result) for result in results]
    inliers = np.array([problem.kept(point_of(result)) for problem, result in solved])
    grid = (len(sizes), len(counts))
    return RegressionPath(
        sizes,
        counts,
        list(whole.labels.features),
        np.reshape([fit.weights for fit in fits], (*grid, d)),
        np.reshape([fit.intercept for fit in fits], grid),
        inliers.reshape(*grid, n),
        np.array([result.objective for result in results], np.float64).reshape(grid),
        [results[i : i + len(counts)] for i in range(0, len(results), len(counts))],
    )
