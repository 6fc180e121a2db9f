"""The semidefinite program that chooses how to split the quadratics that a model declares.

Each product xⱼxₖ becomes a variable Xⱼₖ, with X ⪰ xxᵀ. A quadratic and the facts about it are then
linear, and a subset's hull reads X_g ⪰ when_on·when_onᵀ/on + when_off·when_offᵀ/off. These join
the model's own continuous relaxation, and their multipliers at the optimum are the best split.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import clarabel
import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.repn import generate_standard_repn
from scipy import sparse

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.models.built import Built
from pessopt.models.splitting import (
    NOISE,
    LimitedQuadratic,
    Split,
    cut,
    declare_order_one,
    on_and_off,
)
from pessopt.problems.result import Point
from pessopt.solvers.clarabel_solver import clarabel_solver
from pessopt.solvers.mip.compiling import active
from pessopt.solvers.mip.cones import nonconvex_parts
from pessopt.solvers.mip.conic import Conic, StandardForm, propagate
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.solve import scaled_program

# An iteration cannot be cut short, so a program that would far outlast its time is not begun.
_ITERATIONS, _OPERATIONS_A_SECOND = 20, 4e9  # 60 features took 12 CPU seconds


def with_best_cuts(built: Built[Point], clock: Clock) -> Built[Point]:
    """Give a cut to each block that has a quadratic `to_split`. Out of time, cuts are weaker."""
    model = built.model
    blocks = [b for b in model.block_data_objects(active=True) if hasattr(b, "to_split")]
    if not blocks:
        return built
    quadratics: list[LimitedQuadratic] = [b.to_split for b in blocks]
    seconds = _ITERATIONS * sum(map(_operations, quadratics)) / _OPERATIONS_A_SECOND
    require(
        seconds <= max(clock.remaining, 1.0),
        f"its semidefinite program takes about {seconds:.2g} s; raise `time_limit`",
    )
    program = scaled_program(model, relax=True)
    nonconvex = {id(quadratic) for quadratic in nonconvex_parts(program)}
    program = replace(program, quadratics=[q for q in program.quadratics if id(q) not in nonconvex])
    base = Conic(program).standard_form(*propagate(program, program.lower, program.upper))
    if base is None:
        return built
    rows = _Rows(program)
    liftings = [_lifted(quadratic, rows) for quadratic in quadratics]
    duals = _multipliers(base, rows, [part for lifted in liftings for part in lifted], clock)
    for b, quadratic, lifted in zip(blocks, quadratics, liftings, strict=True):
        if (split := _split(quadratic, [next(duals) for _ in lifted])) is not None:
            b.split = cut(quadratic, split)
            declare_order_one(b.split)
    return built


def _operations(quadratic: LimitedQuadratic) -> float:
    """Those of one iteration: it factorises a dense matrix with a row for each product."""
    products = len(quadratic.form) ** 2 / 2
    return products**2 * (products / 3 + len(quadratic.facts))


class _Rows:
    """Affine expressions as rows over 1, the program's variables, and any others that they name."""

    def __init__(self, program: Program) -> None:
        self.program, self.width = program, 1 + len(program.variables)
        self._columns = ComponentMap((v, k) for k, v in enumerate(program.variables, 1))

    def __call__(self, expressions: Iterable[Any]) -> sparse.csr_array:
        values: list[float] = []
        columns: list[int] = []
        ends = [0]
        for expression in expressions:
            affine = generate_standard_repn(expression, quadratic=False)
            values += [affine.constant, *affine.linear_coefs]
            columns += [0, *map(self._column, affine.linear_vars)]
            ends.append(len(values))
        return sparse.csr_array((values, columns, ends), (len(ends) - 1, self.width), float)

    def _column(self, variable: Any) -> int:
        if variable not in self._columns:
            self._columns[variable] = self.width
            self.width += 1
        return int(self._columns[variable])


@dataclass(frozen=True, eq=False)
class _Part:
    rows: sparse.csr_array  # they lie in the cones
    cones: list[Any]


def _lifted(quadratic: LimitedQuadratic, rows: _Rows) -> list[_Part]:
    """In order: the ceiling and the facts; each subset's hull; and what no split reads."""
    n, scratch = len(quadratic.x), on_and_off(quadratic, quadratic.subsets)
    scratch.product = pyo.Var(range(n * (n + 1) // 2))
    X = np.zeros((n + 1, n + 1), object)  # its lower triangle
    X[np.tril_indices(n + 1)] = [*scratch.product.values(), *quadratic.x, 1.0]
    whole = _semidefinite(X, rows)

    facts = quadratic.facts
    forms = np.array([_packed(form) for form in (-quadratic.form, *(f.form for f in facts))])
    sides = rows([-quadratic.ceiling, *(fact.linear for fact in facts)])
    limits = _Part(
        sparse.csr_array(sparse.csr_array(forms) @ _widened(whole.rows, rows.width) - sides),
        [_linear_cone(exact) for exact in (False, *(fact.exact for fact in facts))],
    )
    hulls = []
    for g, case in zip(quadratic.subsets, scratch.case.values(), strict=True):
        k = len(g)
        hull = np.zeros((k + 2, k + 2), object)
        hull[:k, :k] = X[np.ix_(g, g)]
        hull[k, : k + 1] = [*case.when_on, case.on]
        hull[k + 1] = [*case.when_off, 0.0, case.off]
        hulls.append(_semidefinite(hull[:-1, :-1] if case.rests_at_zero else hull, rows))
    ties = active(scratch, pyo.Constraint)
    slacks = [c.body - c.lb if c.ub is None else c.ub - c.body for c in ties]
    shares = [case.off for case in scratch.case.values()]
    cones = [_linear_cone(c.equality) for c in ties] + [clarabel.NonnegativeConeT(len(shares))]
    return [limits, *hulls, whole, _Part(rows([*slacks, *shares]), cones)]


def _multipliers(
    base: StandardForm, rows: _Rows, parts: Sequence[_Part], clock: Clock
) -> Iterator[Array]:
    """Each part's, at the last iterate. Any iterate gives a valid split."""
    program, known = rows.program, 1 + len(rows.program.variables)
    G = sparse.csc_array(sparse.vstack([_widened(part.rows, rows.width) for part in parts]))
    constant = G[:, :known] @ np.append(1.0, program.origin + program.units * base.x)
    lifted = sparse.hstack([(G[:, 1:known] * program.units).tocsc()[:, base.free], G[:, known:]])
    _, q, A, b, cones = base.data
    width = lifted.shape[1]
    solver = clarabel_solver(
        sparse.csc_array((width, width)),
        np.pad(q, (0, width - len(q))),
        sparse.vstack([-lifted, _widened(A, width)], format="csc"),
        np.append(constant, b),
        [*(cone for part in parts for cone in part.cones), *cones],
        tolerance=NOISE / 10,
    )
    solver.set_termination_callback(lambda _: clock.expired)
    ends = np.cumsum([part.rows.shape[0] for part in parts])
    return iter(np.split(np.array(solver.solve().z), ends))


def _split(quadratic: LimitedQuadratic, duals: Sequence[Array]) -> Split | None:
    """The multipliers, as multiples of the ceiling's."""
    ceiling, of_facts = duals[0][0], duals[0][1:]
    if not ceiling > 0 or not np.isfinite(np.concatenate(duals)).all():
        return None
    parts = {}
    for g, dual in zip(quadratic.subsets, duals[1:], strict=False):
        weights, D = _packed(np.ones((len(g), len(g)))), np.zeros((len(g), len(g)))
        D[np.tril_indices(len(g))] = dual[: len(weights)] / weights / ceiling
        parts[g] = D + np.tril(D, -1).T
    signed = np.array([fact.exact for fact in quadratic.facts], bool)
    return Split(parts, np.where(signed, of_facts, of_facts.clip(0)) / ceiling)


def _packed(matrix: Array) -> Array:
    """A symmetric matrix as Clarabel's vector, which keeps inner products."""
    i, j = np.tril_indices(len(matrix))
    packed: Array = matrix[i, j] * np.where(i == j, 1.0, math.sqrt(2))
    return packed


def _semidefinite(matrix: Any, rows: _Rows) -> _Part:
    weights = _packed(np.ones(matrix.shape))[:, None]
    entries = sparse.csr_array(rows(matrix[np.tril_indices(len(matrix))]) * weights)
    return _Part(entries, [clarabel.PSDTriangleConeT(len(matrix))])


def _linear_cone(equality: bool) -> Any:
    return clarabel.ZeroConeT(1) if equality else clarabel.NonnegativeConeT(1)


def _widened(matrix: Any, width: int) -> sparse.csr_array:
    rows = sparse.csr_array(matrix)
    return sparse.csr_array((rows.data, rows.indices, rows.indptr), (rows.shape[0], width))
