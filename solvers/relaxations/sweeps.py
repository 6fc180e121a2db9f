"""One problem at several radii, sparsities or numbers of features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pessopt.errors import InputError, require, require_choice
from pessopt.problems.critic import CriticProblem
from pessopt.problems.matrix import DenseMatrix, Matrix
from pessopt.problems.regression import RegressionProblem

Swept = TypeVar("Swept", CriticProblem, RegressionProblem)

SETTINGS = ("alpha", "sparsity", "features")
_SYMBOLS = {"α": "alpha", "s": "sparsity", "d": "features"}


def setting_named(name: str) -> str:
    setting = _SYMBOLS.get(name, name)
    require_choice("`sweep`", setting, SETTINGS)
    return setting


def swept(problem: Swept, setting: str, values: Sequence[float] | None) -> dict[float, Swept]:
    """The problem at each value, with all else as it is. d features are the first d."""
    setting = setting_named(setting)
    d = problem.shape[1] if isinstance(problem, CriticProblem) else problem.X.shape[1]
    require(values is None or len(values), "`values` is empty; give at least one")
    if setting == "alpha":
        if not isinstance(problem, CriticProblem):
            raise InputError("a regression has no alpha; give `sweep='sparsity'` or features")
        alpha = max(step.alpha for step in problem.steps)
        radii = sorted(map(float, alpha * 2.0 ** np.arange(-2, 3) if values is None else values))
        return {
            radius: replace(problem, steps=tuple(replace(s, alpha=radius) for s in problem.steps))
            for radius in radii
        }
    least = 1 if isinstance(problem, CriticProblem) else max(1, len(problem.forced_groups))
    if values is None and setting == "sparsity":
        values = range(max(least, problem.sparsity - 3), min(d, problem.sparsity + 1) + 1)
    elif values is None:
        values = np.geomspace(min(d, problem.sparsity + 1), d, 5).round().tolist()
    require(
        all(1 <= value <= d and value == int(value) for value in values),
        f"`values` must be whole numbers from 1 to {d}, the number of features",
    )
    counts = sorted(map(int, values))
    if setting == "sparsity":
        return {s: replace(problem, sparsity=s) for s in counts}
    return {count: _first_features(problem, count) for count in counts}


def _first_features(problem: Swept, d: int) -> Swept:
    def cut(matrix: Matrix) -> Matrix:
        return DenseMatrix(np.ascontiguousarray(matrix.columns(np.arange(d))))

    if isinstance(problem, RegressionProblem):
        require(
            all(j < d for j in problem.include),
            f"the first {d} features lack a column of `include`; give larger `values`",
        )
        groups = (tuple(j for j in group if j < d) for group in problem.groups)
        return replace(problem, X=cut(problem.X), groups=tuple(filter(None, groups)))
    steps = (replace(s, Z=cut(s.Z), Psi=s.Psi and cut(s.Psi)) for s in problem.steps)
    return replace(problem, steps=tuple(steps), start=problem.start[:d])
