"""A polyhedron around a convex program, refined by tangent cuts."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from pessopt.arrays import Array, Index
from pessopt.models.scaling import set_unit, unit_of
from pessopt.models.sparsity import dot
from pessopt.solvers.mip.back_ends import back_end, require_takes
from pessopt.solvers.mip.compiling import compile_model, objective_of
from pessopt.solvers.mip.cones import cones_of
from pessopt.solvers.mip.conic import Conic, ConicAnswer
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import OBJECTIVE_SIZE

LEAST_RATIO, MOST_RATIO = 1e-5, 1e4  # beyond these a cut's coefficients are too far apart
EXPORTED_RATIOS = 0.02 * 1.5 ** np.arange(16)


class Outer:
    """Columns: those of the program's epigraph, then a piece sᵢ for each term of each cone, then 1.

    A cone Σ uᵢ² ≤ p·q becomes Σ sᵢ ≤ p and sᵢ·q ≥ uᵢ², and the tangent of that at uᵢ/q = ρ is
    2ρ·uᵢ − ρ²·q ≤ sᵢ. Cutting term by term needs far fewer rounds than cutting whole cones.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.flat, self.conic = program, program.epigraph(), Conic(program)
        self.cones = cones = cones_of(self.flat)
        n, self.terms = len(self.flat.lower), len(cones.owner)
        lower = np.append(self.flat.lower, np.zeros(self.terms))
        self.linear = replace(self.flat.widened(self.terms).relaxed(), lower=lower, quadratics=[])
        self._pieces = sparse.eye_array(self.terms, n + self.terms + 1, k=n, format="csr")
        self._U, self._Q = self._widen(cones.U), self._widen(cones.Q)[cones.owner]
        each = np.arange(self.terms)
        owns = sparse.csr_array(
            (np.ones(self.terms), (cones.owner, each)), shape=(cones.P.shape[0], self.terms)
        )
        self.budgets = sparse.csr_array(owns @ self._pieces - self._widen(cones.P))  # each ≤ 0

    def _widen(self, rows: sparse.csr_array) -> sparse.csr_array:
        gap = sparse.csr_array((rows.shape[0], self.terms))
        return sparse.csr_array(sparse.hstack([rows[:, :-1], gap, rows[:, -1:]]))

    def cuts(self, ratios: Array, terms: Index | None = None) -> sparse.csr_array:
        """Rows that are at most 0 on the cones: the tangent of each term at its ratio."""
        terms = np.arange(self.terms) if terms is None else terms
        terms = terms[np.abs(ratios[terms]) > LEAST_RATIO]
        rho = ratios[terms].clip(-MOST_RATIO, MOST_RATIO)[:, None]
        size = np.maximum(1, np.abs(rho))
        rows = self._U[terms] * (2 * rho / size) - self._Q[terms] * (rho**2 / size)
        return sparse.csr_array(rows - self._pieces[terms] * (1 / size))

    def grid(self, sizes: Array) -> list[sparse.csr_array]:
        return [self.cuts(np.full(self.terms, rho)) for rho in (*sizes, *-sizes)]

    def supporting(self, answer: ConicAnswer) -> list[sparse.csr_array]:
        """The cuts that make the polyhedron as tight as the cones for a solved subproblem."""
        if answer.ratios is None:
            return []
        ratios = np.zeros(self.terms)
        if answer.x is not None:  # the objective's own terms come last, and have no multipliers
            ratios = self.cones.ratios(self.program.lifted(answer.x))
        ratios[: len(answer.ratios)] = answer.ratios
        return [self.cuts(ratios)]

    def separating(self, point: Array, tolerance: float) -> sparse.csr_array:
        """The cuts that a point of the polyhedron breaks."""
        ratios = self.cones.ratios(point[: len(self.flat.lower)])
        whole = np.append(point, 1.0)
        excess = 2 * ratios * (self._U @ whole) - ratios**2 * (self._Q @ whole)
        return self.cuts(ratios, np.flatnonzero(excess - self._pieces @ whole > tolerance))

    def lifted(self, x: Array) -> Array:
        """The point of the polyhedron that a feasible x stands for."""
        whole = np.concatenate([self.program.lifted(x), np.zeros(self.terms), [1.0]])
        pieces = (self._U @ whole) ** 2 / np.maximum(self._Q @ whole, 1e-12)
        return np.append(self.program.lifted(x), pieces)


def outer_approximation(model: pyo.Block, unit: float | None = None) -> pyo.ConcreteModel:
    """A linear copy of a convex model, whose optimum bounds the model's, in the same units.

    The new block `outer` holds a grid of tangents, those at the continuous relaxation's optimum,
    and those at the best point for the model's present integer values, if it has any. `unit` is the
    objective's typical size, if the model declares none.
    """
    copy = model.clone()
    program = compile_model(copy, OBJECTIVE_SIZE / pyo.value(unit or unit_of(objective_of(copy))))
    require_takes(back_end("highs"), program)
    if not program.quadratics and not program.objective.products:
        return copy
    outer = Outer(program)
    solved = outer.conic.relaxation(), outer.conic.complete(program.values())
    cuts = [cut for answer in solved for cut in outer.supporting(answer)]
    rows = sparse.csr_array(sparse.vstack([outer.budgets, *outer.grid(EXPORTED_RATIOS), *cuts]))
    copy.outer = b = pyo.Block(concrete=True)
    b.level = pyo.Var(range(bool(program.objective.products)))
    b.piece = pyo.Var(range(outer.terms), domain=pyo.NonNegativeReals)
    own = zip(program.variables, program.units.tolist(), strict=True)
    columns = [
        *(0 if v is None else v / unit for v, unit in own),
        *b.level.values(),
        *b.piece.values(),
        1,
    ]

    def cut(_: pyo.Block, i: int) -> object:
        span = slice(rows.indptr[i], rows.indptr[i + 1])
        return dot(rows.data[span], (columns[j] for j in rows.indices[span])) <= 0

    b.cut = pyo.Constraint(range(rows.shape[0]), rule=cut)
    for part in b.level, b.piece, b.cut:
        set_unit(part, 1.0)
    for quadratic in program.quadratics:
        quadratic.source.deactivate()
    if b.level:
        objective_of(copy).expr = outer.flat.objective(columns) / program.factor
    return copy
