"""Clarabel: continuous cone programs, and what is left of a model once its choices are made."""

import math
from dataclasses import dataclass, replace
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Mask
from pessopt.errors import require
from pessopt.solvers.clarabel_solver import LOOSE_TOLERANCE, clarabel_solver
from pessopt.solvers.mip.cones import Cones, cones_of, require_convex
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import Answer, BackEnd, Ending, Run

# The tolerance and regularisation of each try. More of the latter gets past a degenerate optimum.
TRIES = (1e-10, 1e-8), (1e-8, 1e-8), (1e-8, 1e-7), (LOOSE_TOLERANCE, 1e-7)
_ENDINGS: dict[str, Ending] = {
    "Solved": "optimal",
    "AlmostSolved": "optimal",
    "PrimalInfeasible": "infeasible",
    "DualInfeasible": "unbounded",
}


@dataclass(frozen=True, eq=False)
class ConicAnswer(Answer):
    ratios: Array | None = None  # the tangents of the cones that prove the bound, or infeasibility


@dataclass(frozen=True, eq=False)
class StandardForm:
    data: tuple[Any, Array, Any, Array, list[Any]]  # P, q, A, b and the cones, over free columns
    free: Mask
    x: Array  # the fixed columns' values, and 0 elsewhere
    rows: sparse.csr_array  # makes A's first rows from the program's rows, then the free bounds
    order: list[int]  # where A's other rows stand among those of all the cones

    def cone_duals(self, z: Array, cones: Cones) -> Array:
        dual = np.zeros(2 * cones.P.shape[0] + len(cones.owner))
        dual[self.order] = z[self.rows.shape[0] :]
        return dual


class Conic:
    """The continuous part of a convex program."""

    def __init__(self, program: Program) -> None:
        require_convex(program.objective)
        self.program, self.cones = program, cones_of(program)
        n, products = len(program.lower), program.objective.products
        rows, columns = np.array(list(products), dtype=np.int64).reshape(-1, 2).T
        half = sparse.coo_array((list(products.values()), (rows, columns)), shape=(n, n))
        self.hessian = sparse.csr_array(half + half.T, dtype=float)
        self.gradient = np.zeros(n)
        self.gradient[list(program.objective.linear)] = list(program.objective.linear.values())

    def relaxation(self, run: Run | None = None) -> ConicAnswer:
        return self._solve(*propagate(self.program, self.program.lower, self.program.upper), run)

    def complete(self, hint: Array, run: Run | None = None) -> ConicAnswer:
        """The best point with the hint's integers and SOS1 choices. NaN leaves an integer open."""
        bounds = settled(self.program, hint)
        return ConicAnswer("unknown") if bounds is None else self._solve(*bounds, run)

    def multipliers(self, hint: Array) -> tuple[Array, Array] | None:
        """With the hint's choices, the optimum's slope in the side of each row and quadratic."""
        program = self.program
        # Other rows must stay rows: as bounds, they would lose their multipliers.
        links = np.flatnonzero(abs(program.A) @ program.integer)
        low, high = program.row_lower[links], program.row_upper[links]
        bounds = settled(replace(program, A=program.A[links], row_lower=low, row_upper=high), hint)
        if bounds is None or (form := self.standard_form(*bounds)) is None:
            return None
        status, solution = _clarabel(None, *form.data)
        if status != "optimal":
            return None
        x, z = form.x.copy(), np.array(solution.z)
        x[form.free] = solution.x
        of_rows = -(z[: form.rows.shape[0]] @ form.rows)[: program.A.shape[0]]
        # A cone pulls along the gradient of its quadratic, by that quadratic's multiplier.
        cones, dual, k = self.cones, form.cone_duals(z, self.cones), len(program.quadratics)
        owners = np.concatenate([np.arange(k), np.arange(k), cones.owner])
        weighted = sparse.csr_array((dual, (owners, np.arange(len(dual)))), shape=(k, len(dual)))
        pulls, of_quadratics = sparse.csr_array(weighted @ _cone_rows(cones)), np.zeros(k)
        for i, quadratic in enumerate(program.quadratics):
            slopes = {j: a for j, a in quadratic.gradient(x).items() if form.free[j] and a}
            if slopes:
                gradient = np.array(list(slopes.values()))
                of_quadratics[i] = (
                    pulls[[i]].toarray()[0, list(slopes)] @ gradient / (gradient @ gradient)
                )
        return of_rows, of_quadratics

    def standard_form(self, lower: Array, upper: Array) -> StandardForm | None:
        """Clarabel's data within these bounds, or None if they plainly hold no point.

        Fixed columns are substituted first: they leave an interior-point method no interior.
        """
        program = self.program
        if (lower > upper).any():
            return None
        free = lower < upper
        x = np.where(free, 0.0, lower)
        A = sparse.vstack(
            [program.A[:, free], sparse.eye_array(int(free.sum()), format="csr")], format="csr"
        )
        low = np.concatenate([program.row_lower - program.A @ x, lower[free]])
        high = np.concatenate([program.row_upper - program.A @ x, upper[free]])
        used = np.diff(A.indptr) > 0
        rounding = np.pad(LOOSE_TOLERANCE * (1 + abs(program.A) @ np.abs(x)), (0, int(free.sum())))
        if (~used & ((low > rounding) | (high < -rounding))).any():
            return None
        equal = used & (low == high)
        above, below = (used & ~equal & np.isfinite(side) for side in (low, high))
        G, order, sizes = _standard_cones(self.cones, x, free)
        room = np.concatenate([-low[above], high[below]])
        shrink = 1 / np.maximum(1, np.abs(room))  # a far bound would set the scale of every error
        picked = np.concatenate([np.flatnonzero(side) for side in (equal, above, below)])
        factors = np.append(
            np.ones(equal.sum()), np.repeat([-1, 1], [above.sum(), below.sum()]) * shrink
        )
        rows = sparse.csr_array(
            (factors, picked, np.arange(len(picked) + 1)), shape=(len(picked), len(low))
        )
        data = (
            sparse.triu(self.hessian[free][:, free], format="csc"),
            (self.gradient + self.hessian @ x)[free],
            sparse.vstack([rows @ A, -G[:, np.append(free, False)]], format="csr").tocsc(),
            np.concatenate([low[equal], room * shrink, G @ np.append(x, 1.0)]),
            [
                clarabel.ZeroConeT(int(equal.sum())),
                clarabel.NonnegativeConeT(len(room)),
                *map(clarabel.SecondOrderConeT, sizes),
            ],
        )
        return StandardForm(data, free, x, rows, order)

    def _solve(self, lower: Array, upper: Array, run: Run | None) -> ConicAnswer:
        if (form := self.standard_form(lower, upper)) is None:
            return ConicAnswer("infeasible")
        status, solution = _clarabel(run, *form.data)
        k, dual = self.cones.P.shape[0], form.cone_duals(np.array(solution.z), self.cones)
        weight = (dual[:k] + dual[k : 2 * k])[self.cones.owner]
        ratios = -dual[2 * k :] / np.where(weight > 0, weight, math.inf)
        if status != "optimal":
            proof = ratios if status == "infeasible" else None
            return ConicAnswer(status, reason=str(solution.status), ratios=proof)
        bound = self.program.objective(form.x) + min(solution.obj_val, solution.obj_val_dual)
        x = form.x.copy()
        x[form.free] = solution.x
        return ConicAnswer(status, np.clip(x, lower, upper), bound, ratios=ratios)


def _solve(program: Program, _: Array | None, run: Run) -> Answer:
    require(not run.options, "clarabel takes no `solver_options` here; drop them")
    return Conic(program).relaxation(run)


BACK_END = BackEnd("clarabel", frozenset({"convex"}), _solve, smallest=0.0)


def settled(program: Program, hint: Array) -> tuple[Array, Array] | None:
    """The bounds once the hint's choices are made, or None if an integer is still open."""
    given = program.integer & ~np.isnan(hint)
    lower = np.where(given, np.maximum(program.lower, hint.round()), program.lower)
    upper = np.where(given, np.minimum(program.upper, hint.round()), program.upper)
    lower, upper = propagate(program, lower, upper)
    if (lower < upper)[program.integer].any():
        return None
    for members, width in program.windows:
        size = np.nan_to_num(np.abs(hint[members]))
        size[(lower[members] == 0) & (upper[members] == 0)] = -1
        size[(lower[members] > 0) | (upper[members] < 0)] = math.inf
        first = int(np.convolve(size, np.ones(width), "valid").argmax())
        zero = np.append(members[:first], members[first + width :])
        lower[zero], upper[zero] = np.maximum(lower[zero], 0), np.minimum(upper[zero], 0)
    return propagate(program, lower, upper)


def _cone_rows(cones: Cones) -> sparse.csr_array:
    return sparse.csr_array(sparse.vstack([cones.P + cones.Q, cones.P - cones.Q, 2 * cones.U]))


def _standard_cones(
    cones: Cones, x: Array, free: Mask
) -> tuple[sparse.csr_array, list[int], list[int]]:
    """Rows (p + q, p − q, 2u) of each cone that is not switched off, their origins, and sizes."""
    k = cones.P.shape[0]
    probe = np.append(np.abs(x) + free, 1.0)
    alive = np.bincount(cones.owner, abs(cones.U) @ probe, k) + abs(cones.Q) @ probe > 0
    cone = np.concatenate([np.arange(k), np.arange(k), cones.owner])
    order = np.argsort(cone, kind="stable")
    order = order[alive[cone[order]]]
    return _cone_rows(cones)[order], order.tolist(), np.bincount(cone, minlength=k)[alive].tolist()


def propagate(program: Program, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Fix the columns that rows leave no room, until no more follow."""
    lower, upper = lower.copy(), upper.copy()
    A = program.A.tocoo()
    m = A.shape[0]
    while True:
        free = lower < upper
        counts = np.bincount(A.row, free[A.col], m)
        settled = program.A @ np.where(free, 0.0, lower)
        new_lower, new_upper = lower.copy(), upper.copy()
        for sign, side in (1, program.row_upper), (-1, program.row_lower):
            a, room = sign * A.data, sign * (side - settled)
            end = np.where(free[A.col] & (a != 0), np.where(a > 0, lower[A.col], upper[A.col]), 0.0)
            full = (np.bincount(A.row, a * end, m) >= room)[A.row] & free[A.col]
            alone = (counts == 1)[A.row] & free[A.col] & ~full
            for tighten, bounds, mine in (
                (np.minimum, new_upper, a > 0),
                (np.maximum, new_lower, a < 0),
            ):
                tighten.at(bounds, A.col[full & mine], end[full & mine])
                tighten.at(bounds, A.col[alone & mine], room[A.row[alone & mine]] / a[alone & mine])
        # Bounds that cross are fixed too: the rows then say whether that was only rounding.
        upper = np.where(free, np.maximum(new_upper, lower), upper)
        lower = np.where(free, np.minimum(new_lower, upper), lower)
        if (lower < upper).sum() == free.sum():
            return lower, upper


def _clarabel(run: Run | None, *data: Any) -> tuple[Ending, Any]:
    """Ask for less precision whenever rounding derails the last iterations."""
    for tolerance, regularisation in TRIES:
        solver = clarabel_solver(*data, tolerance=tolerance, regularisation=regularisation)
        if run is not None:
            solver.set_termination_callback(lambda _: run.clock.expired)
        solution = solver.solve()
        if str(solution.status) in _ENDINGS:
            return _ENDINGS[str(solution.status)], solution
    return "unknown", solution
