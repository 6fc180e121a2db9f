"""A regression problem in the units and order that the exact search works in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.jit import vector_kernel
from pessopt.solvers.regression.search.rows import keep_smallest, middles, typical_size

OUTLYING = 1e4  # in units of a column's typical size
_TRIMMED_WEIGHT = 1e-4


class Design(NamedTuple):
    """What the kernels read. Costs are sums over the rows, not means."""

    columns: Array  # (d + 2, N): the features, most useful first; ones; the target
    ridge: Array  # (d + 2,) the penalty on each column's squared weight
    price: Array  # (d + 2,) each column's share of the ℓ1 ball, whose radius is 1
    trust: Array  # (N,) weights that shape the search's coordinates; no bound rests on them
    sparsity: int
    trim: int
    intercept: bool
    outlying: bool  # some feature has an entry that large
    unit: float  # a cost near the optimum's


@dataclass(frozen=True, eq=False)
class Scaled:
    problem: RegressionProblem
    design: Design
    features: Index  # the problem's column behind each of the design's features
    origin: Array  # (d + 2,)
    scale: Array  # (d + 2,)

    @property
    def cost_per_objective(self) -> float:
        return float(len(self.problem.y) / self.scale[-1] ** 2)

    def fit(self, columns: Index, w: Array) -> Fit:
        """The problem's own point, from weights on columns of the design."""
        w = w * self.scale[-1] / self.scale[columns]
        is_feature = columns < len(self.features)
        weights = np.zeros(self.problem.X.shape[1])
        weights[self.features[columns[is_feature]]] = w[is_feature]
        intercept = self.origin[-1] + w[~is_feature].sum() - w @ self.origin[columns]
        return Fit(weights, float(intercept))


def scaled(problem: RegressionProblem, incumbent: Fit) -> Scaled:
    """Centre, scale and sort the columns, without those that no optimum needs."""
    n, d = problem.X.shape
    residual, kept = problem.residuals(incumbent), np.empty(n)
    cost = keep_smallest(residual, n - int(problem.trim), kept)
    columns = np.empty((d + 2, n))
    columns[:d], columns[d], columns[d + 1] = problem.X.dense().T, 1, problem.y
    origin = np.zeros(d + 2)
    if problem.intercept:
        origin = middles(columns)
        origin[d] = 0
        columns -= origin[:, None]
    features = np.arange(d)
    if problem.ridge == 0:  # under a ridge, equal columns gain by sharing a weight
        features = np.array(list({columns[j].tobytes(): j for j in features[::-1]}.values()), int)
    scale, outliers = np.empty(d + 2), np.zeros(d + 2)
    _normalise(columns, kept, scale, outliers)
    features = np.sort(features[scale[features] > 0])
    scale[scale == 0] = 1
    use = np.abs(incumbent.weights) * scale[:d]
    pull = np.abs(columns[:d] @ (kept * residual))
    features = features[np.lexsort((-pull[features], -use[features]))]
    order = np.append(features, [d, d + 1])
    origin, scale = origin[order], scale[order]
    ridge, price = n * problem.ridge / scale**2, scale[-1] / scale / (problem.l1 or np.inf)
    ridge[-2:] = price[-2:] = 0
    design = Design(
        columns[order],
        ridge,
        price,
        np.maximum(kept, _TRIMMED_WEIGHT),
        min(problem.sparsity, len(features)) if problem.l1 > 0 else 0,
        int(problem.trim),
        bool(problem.intercept),
        bool(outliers[features].any()),
        float((cost + n * problem.ridge * incumbent.weights @ incumbent.weights) / scale[-1] ** 2),
    )
    return Scaled(problem, design, features, origin, scale)


@vector_kernel
def _normalise(columns: Array, kept: Array, scale: Array, outliers: Array) -> None:
    """Divide each column by its root mean square, with outliers clipped; zeros have scale 0."""
    n = len(kept)
    sample = np.empty(n)
    for j in range(len(columns)):
        typical = typical_size(columns[j], 0.0, sample)
        scale[j] = 0.0
        if typical > 0:
            total = weight = 0.0
            for i in range(n):
                trust = max(kept[i], _TRIMMED_WEIGHT)
                total += trust * min(abs(columns[j, i]) / typical, 5.0) ** 2
                weight += trust
            large = 0.0
            size = scale[j] = typical * np.sqrt(total / weight)
            for i in range(n):
                columns[j, i] /= size
                large += abs(columns[j, i]) > OUTLYING
            outliers[j] = large
