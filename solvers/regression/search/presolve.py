"""Bounds on the weights of every near-optimal fit, for the Pyomo models."""

from dataclasses import dataclass

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.models.box import Box
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.search.design import Scaled, scaled
from pessopt.solvers.regression.search.prover import Leaf, read_leaf
from pessopt.solvers.regression.search.search import Search, Space

_MARGIN = 1.02  # fits this close to the best stay in, which leaves a solver room for tolerances
_WORK = 3e9
_MAX_LEAVES = 2000
_MAX_CONDITION = 1e12


@dataclass(frozen=True, eq=False)
class Presolved:
    """The bounds hold for `start` and for an optimum. They are infinite where nothing is known."""

    start: Fit
    weights: Box
    intercept: tuple[float, float]


def presolve(problem: RegressionProblem, start: Fit, clock: Clock) -> Presolved:
    """List the supports and rows that come near the optimum, if that is quick; box their fits."""
    d, objective = problem.X.shape[1], problem.objective(start)
    low, high = np.full(d + 1, -np.inf), np.full(d + 1, np.inf)
    if objective > problem.tolerance(objective):
        units = scaled(problem, start)
        leaves = _near_optimal(units, start, objective * units.cost_per_objective, clock)
        if leaves:
            best = min(leaves, key=lambda leaf: leaf.cost)
            start = min(start, units.fit(best.columns, best.weights), key=problem.objective)
            low = high = np.append(start.weights, start.intercept)
            for leaf in leaves:
                centre, reach = _enclose(units, leaf, _MARGIN * best.cost)
                low, high = np.minimum(low, centre - reach), np.maximum(high, centre + reach)
    intercept = (float(low[d]), float(high[d])) if problem.intercept else (0.0, 0.0)
    return Presolved(start, Box(low[:d], high[:d]), intercept)


def _near_optimal(units: Scaled, start: Fit, best: float, clock: Clock) -> list[Leaf]:
    """Every leaf within the margin of the optimum, or none if the search is cut short."""
    search = Search(Space(units, start), map, keep=True)
    leaves: list[Leaf] = []
    while search.open:
        if clock.expired or search.work > _WORK or len(leaves) > _MAX_LEAVES:
            return []
        found = [read_leaf(units.design, node) for node in search.advance(_MARGIN * best)]
        best = min([best, *(leaf.cost for leaf in found)])
        leaves = [leaf for leaf in leaves + found if leaf.cost <= _MARGIN * best]
    return leaves if search.bound(best) >= best * (1 - 1e-6) else []


def _enclose(units: Scaled, leaf: Leaf, level: float) -> tuple[Array, Array]:
    """The centre and half-widths, intercept last, of the leaf's points that cost at most `level`.

    Away from the leaf's optimum the cost rises by at least the quadratic form of its Hessian.
    """
    columns = units.design.columns[leaf.columns][:, leaf.kept]
    hessian = columns @ columns.T + np.diag(units.design.ridge[leaf.columns])

    def point(w: Array) -> Array:
        fit = units.fit(leaf.columns, w)
        return np.append(fit.weights, fit.intercept)

    centre, p = point(leaf.weights), len(leaf.columns)
    along = np.array([point(w) - point(0 * w) for w in np.eye(p)]).reshape(p, len(centre))
    if p and not np.linalg.cond(hessian) < _MAX_CONDITION:
        return centre, np.where(along.any(axis=0), np.inf, 0)
    spread = np.einsum("kj,kj->j", along, np.linalg.solve(hessian, along))
    return centre, 1.01 * np.sqrt(max(0.0, level - leaf.cost) * spread)
