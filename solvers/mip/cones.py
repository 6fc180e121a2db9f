"""Recognise convex quadratic constraints as rotated second-order cones."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pessopt.arrays import Array, Index
from pessopt.errors import InputError
from pessopt.solvers.mip.expressions import Quadratic, matrix_of
from pessopt.solvers.mip.program import Program

Affine = dict[int, float]  # column to coefficient
ONE = -1  # the column of the constant
ROUNDING = 1e-11


class Nonconvex(InputError):
    """A quadratic is neither convex nor a second-order cone."""


@dataclass(frozen=True, eq=False)
class Cones:
    """Cone k says Σ uᵢ² ≤ p_k·q_k and p_k, q_k ≥ 0, summing over the terms i that it owns.

    Each row of U, P and Q acts on (x, 1).
    """

    U: sparse.csr_array
    P: sparse.csr_array
    Q: sparse.csr_array
    owner: Index

    def ratios(self, x: Array) -> Array:
        """u/q at the boundary point whose tangent cuts x off most deeply."""
        point = np.append(x, 1.0)
        u, p, q = self.U @ point, self.P @ point, self.Q @ point
        squares = np.bincount(self.owner, u**2, len(p))
        deepest = (np.sqrt(4 * squares + (p - q) ** 2) - (p - q)) / 2
        varies = np.diff(self.Q[:, :-1].indptr) > 0
        return np.asarray(u / np.maximum(np.where(varies, deepest, q), ROUNDING)[self.owner])


def cones_of(program: Program) -> Cones:
    found = [_cone(quadratic, program) for quadratic in program.quadratics]
    width = len(program.lower) + 1
    return Cones(
        matrix_of([u for terms, _, _ in found for u in terms], width),
        matrix_of([p for _, p, _ in found], width),
        matrix_of([q for _, _, q in found], width),
        np.repeat(np.arange(len(found)), [len(terms) for terms, _, _ in found]),
    )


def require_convex(quadratic: Quadratic) -> None:
    if _squares(quadratic.products)[1]:
        raise _refusal(quadratic)


def nonconvex_parts(program: Program) -> list[Quadratic]:
    """The constraints that are not cones, and the objective if it is not convex."""
    parts = []
    for quadratic in program.quadratics:
        try:
            _cone(quadratic, program)
        except Nonconvex:
            parts.append(quadratic)
    return parts + [program.objective] * bool(_squares(program.objective.products)[1])


def _cone(quadratic: Quadratic, program: Program) -> tuple[list[Affine], Affine, Affine]:
    rest = {j: -a for j, a in quadratic.linear.items() if a} | {ONE: -quadratic.constant}
    mixed = {pair: a for pair, a in quadratic.products.items() if pair[0] != pair[1] or a < 0}
    if len(mixed) == 1 and len(rest) == 1 and rest[ONE] <= 0:  # Σ u² + constant ≤ a·xᵢ·xⱼ
        [((i, j), a)] = mixed.items()
        others = {pair: b for pair, b in quadratic.products.items() if pair != (i, j)}
        alone = not any(k in (i, j) for k, _ in others)  # else the form may be convex as it is
        if a < 0 and alone and min(program.lower[[i, j]]) >= 0:
            constant = [{ONE: math.sqrt(-rest[ONE])}] if rest[ONE] else []
            return _squares(others)[0] + constant, {i: math.sqrt(-a)}, {j: math.sqrt(-a)}
    plus, minus = _squares(quadratic.products)
    if not minus:
        return _convex(plus, rest)
    # In (x, 1), a cone has one negative square, whose root the bounds keep on one side of zero.
    plus, minus = _squares(quadratic.products | {(ONE, j): -a for j, a in rest.items() if a})
    if len(minus) == 1:
        for root in minus[0], {j: -a for j, a in minus[0].items()}:
            if _least(root, program) >= -ROUNDING:
                return plus, root, root
    raise _refusal(quadratic)


def _convex(terms: list[Affine], rest: Affine) -> tuple[list[Affine], Affine, Affine]:
    """Σ u² ≤ rest, with the squares completed. The terms are orthogonal."""
    size = max(map(abs, rest.values()))
    for u in terms:
        shift = -sum(a * rest.get(j, 0.0) for j, a in u.items()) / sum(a * a for a in u.values())
        if shift:
            rest |= {j: rest.get(j, 0.0) + shift * a for j, a in u.items()}
            rest[ONE] += shift**2 / 4
            u[ONE] = shift / 2
    rest = {j: a for j, a in rest.items() if j == ONE or abs(a) > ROUNDING * size}
    if len(rest) == 1 and rest[ONE] > 0:
        radius = math.sqrt(rest[ONE])
        return [{j: a / radius for j, a in u.items()} for u in terms], {ONE: 1.0}, {ONE: 1.0}
    return terms, rest, {ONE: 1.0}


def _squares(products: dict[tuple[int, int], float]) -> tuple[list[Affine], list[Affine]]:
    """The quadratic form as a sum of squares minus another, block by block to stay sparse."""
    tangled = sorted({k for i, j in products if i != j for k in (i, j)})
    place = {j: k for k, j in enumerate(tangled)}
    squares = [(a, {i: 1.0}) for (i, _), a in products.items() if i not in place]
    if tangled:
        form = np.zeros((len(tangled), len(tangled)))
        for (i, j), a in products.items():
            if i in place:
                form[place[i], place[j]] += a / 2
                form[place[j], place[i]] += a / 2
        count, block = connected_components(sparse.csr_array(form), directed=False)
        for members in (np.flatnonzero(block == k) for k in range(count)):
            values, vectors = np.linalg.eigh(form[np.ix_(members, members)])
            for value, vector in zip(values, vectors.T, strict=True):
                if abs(value) > ROUNDING * np.abs(values).max():
                    entries = zip(members, vector.tolist(), strict=True)
                    squares.append((value, {tangled[k]: a for k, a in entries if abs(a) > 1e-15}))
    roots = [(a > 0, {j: math.sqrt(abs(a)) * b for j, b in u.items()}) for a, u in squares]
    return [u for plus, u in roots if plus], [u for plus, u in roots if not plus]


def _least(affine: Affine, program: Program) -> float:
    ends = program.upper, program.lower
    return sum(a if j == ONE else a * ends[a > 0][j] for j, a in affine.items())


def _refusal(quadratic: Quadratic) -> Nonconvex:
    return Nonconvex(
        f"{quadratic.source.name} is not convex, nor a cone whose radius is bounded below by 0; "
        "use `solver='scip'`"
    )
