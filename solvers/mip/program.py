"""A Pyomo model as arrays of order one, which every back end reads."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from pessopt.arrays import Array, Index, Mask
from pessopt.solvers.mip.expressions import Nonlinear, Quadratic

TOLERANCES_SUMMED = 20  # however many squares there are, their errors add up to this many
NARROW = 0.01  # of a unit; a wider range costs a solver under two digits, and centring it only time


@dataclass(frozen=True, eq=False)
class Program:
    """min objective(x)  s.t.  row_lower ≤ Ax ≤ row_upper,  q(x) ≤ 0 for each quadratic, and so on.

    Column j stands for `variables[j]` = origin[j] + units[j]·x[j], or for no variable of the model.
    The model's objective is objective/`factor`.
    """

    variables: list[Any]
    origin: Array
    units: Array
    measured: Mask  # the columns whose units make them of order one
    lower: Array
    upper: Array
    integer: Mask
    A: sparse.csr_array
    row_lower: Array
    row_upper: Array
    row_sources: list[tuple[Any, float]]  # each row's constraint, and what it was multiplied by
    quadratics: list[Quadratic]
    nonlinear: list[Nonlinear]  # in the model's own units
    sos1: list[Index]  # at most one nonzero in each
    sos2: list[Index]  # at most two, which are neighbours
    indicators: list[Index]  # (binary, column): the binary at 1 holds the column at 0
    objective: Quadratic

    @property
    def factor(self) -> float:
        return self.objective.factor

    @property
    def exclusive(self) -> list[Index]:
        return self.sos1 + self.indicators

    @property
    def windows(self) -> list[tuple[Index, int]]:
        """Each set of columns, with how many neighbours among them may be nonzero."""
        return [(m, 1) for m in self.exclusive] + [(m, 2) for m in self.sos2]

    @property
    def discrete(self) -> bool:
        return bool(self.integer.any() or self.windows)

    def rows(self) -> Iterator[tuple[dict[int, float], float, float]]:
        """Each row's coefficients by column, and its two sides."""
        A, sides = self.A, zip(self.row_lower.tolist(), self.row_upper.tolist(), strict=True)
        for (first, last), (low, high) in zip(pairwise(A.indptr), sides, strict=True):
            entries = zip(A.indices[first:last].tolist(), A.data[first:last].tolist(), strict=True)
            yield dict(entries), low, high

    def equations(self, x: Sequence[Any], library: Any = math) -> list[Any]:
        """What must be zero for each nonlinear part, at numbers or in a solver's variables."""
        if not self.nonlinear:
            return []
        own = [unit * column for unit, column in zip(self.units.tolist(), x, strict=True)]
        return [
            part(own, library) / self.units[part.result] - x[part.result] for part in self.nonlinear
        ]

    def relaxed(self) -> "Program":
        return replace(self, integer=np.zeros_like(self.integer), sos1=[], sos2=[], indicators=[])

    def centred(self) -> "Program":
        """Measure from the middle of its range each column that lies in a narrow one, far from 0.

        A weight that is known to nine digits then needs no more of a solver than any other.
        """
        tied = [j for q in self.quadratics for pair in q.products for j in pair]
        tied += [j for part in self.nonlinear for j in (part.result, *part.columns.values())]
        tied += [j for members, _ in self.windows for j in members]
        narrow = (
            self.measured
            & ((self.lower > 0) | (self.upper < 0))
            & (self.upper < self.lower + NARROW)
        )
        narrow &= self.lower < self.upper
        narrow[tied] = False
        if not narrow.any():
            return self
        origin, units = np.zeros(len(narrow)), np.ones(len(narrow))
        origin[narrow] = (self.upper[narrow] + self.lower[narrow]) / 2
        units[narrow] = (self.upper[narrow] - self.lower[narrow]) / 2
        return self.substituted(origin, units)

    def substituted(self, origin: Array, units: Array) -> "Program":
        """The same program in the columns t, where x = origin + units·t."""
        A, moved = self.A.copy(), self.A @ origin
        A.data *= units[A.indices]
        return replace(
            self,
            origin=self.origin + self.units * origin,
            units=self.units * units,
            lower=(self.lower - origin) / units,
            upper=(self.upper - origin) / units,
            A=A,
            row_lower=self.row_lower - moved,
            row_upper=self.row_upper - moved,
            quadratics=[q.substituted(origin, units) for q in self.quadratics],
            objective=self.objective.substituted(origin, units),
        )

    def epigraph(self) -> "Program":
        """The same program with a linear objective: a last column bounds the quadratic part."""
        if not self.objective.products:
            return self
        t, objective = len(self.lower), self.objective
        bound = Quadratic(objective.products, {t: -1.0}, 0.0, objective.source)
        linear = Quadratic({}, objective.linear | {t: 1.0}, objective.constant, factor=self.factor)
        return replace(self.widened(1), quadratics=[*self.quadratics, bound], objective=linear)

    def lifted(self, x: Array) -> Array:
        """The point of `epigraph()` that x stands for."""
        products = self.objective.products
        return np.append(x, Quadratic(products, {})(x)) if products else x

    def by_square(self, x: Array) -> tuple["Program", Array]:
        """An epigraph with its own v ∝ xᵢ and v² ≤ t for each square of the objective; x in it."""
        n, objective = len(self.lower), self.objective
        squares = {i: a for (i, j), a in objective.products.items() if i == j and a > 0}
        if not squares or len(squares) < len(objective.products):
            return self.epigraph(), self.lifted(x)
        k = len(squares)
        weight = min(1.0, TOLERANCES_SUMMED / k)
        scales = np.sqrt(np.array([*squares.values()]) / weight)
        roots = sparse.eye_array(n, format="csr")[list(squares)] * scales[:, None]
        links = sparse.hstack([roots, -sparse.eye_array(k, 2 * k)])
        flat = replace(
            self.widened(2 * k).with_rows(links, 0.0, 0.0),
            quadratics=self.quadratics
            + [Quadratic({(v, v): 1.0}, {v + k: -1.0}) for v in range(n, n + k)],
            objective=Quadratic(
                {},
                objective.linear | dict.fromkeys(range(n + k, n + 2 * k), weight),
                objective.constant,
                factor=self.factor,
            ),
        )
        return flat, np.concatenate([x, roots @ x, (roots @ x) ** 2])

    def with_rows(self, A: Any, lower: Array | float, upper: Array | float) -> "Program":
        return replace(
            self,
            A=sparse.csr_array(sparse.vstack([self.A, A])),
            row_lower=np.append(self.row_lower, np.broadcast_to(lower, A.shape[0])),
            row_upper=np.append(self.row_upper, np.broadcast_to(upper, A.shape[0])),
        )

    def widened(self, extra: int) -> "Program":
        """With more columns, which are free and unused."""
        m, n = self.A.shape
        return replace(
            self,
            variables=self.variables + [None] * extra,
            origin=np.pad(self.origin, (0, extra)),
            units=np.pad(self.units, (0, extra), constant_values=1.0),
            measured=np.pad(self.measured, (0, extra)),
            lower=np.pad(self.lower, (0, extra), constant_values=-math.inf),
            upper=np.pad(self.upper, (0, extra), constant_values=math.inf),
            integer=np.pad(self.integer, (0, extra)),
            A=sparse.csr_array((self.A.data, self.A.indices, self.A.indptr), shape=(m, n + extra)),
        )

    def violation(self, x: Array) -> float:
        """The largest violation, each row's relative to its terms if those exceed one."""
        rows, size = self.A @ x, np.maximum(1, abs(self.A) @ np.abs(x))
        try:
            equations = np.abs(self.equations(x.tolist()))
        except (ValueError, ArithmeticError):  # outside a function's domain
            return math.inf
        excess = [
            np.maximum(self.lower - x, x - self.upper) / np.maximum(1, np.abs(x)),
            np.maximum(self.row_lower - rows, rows - self.row_upper) / size,
            np.abs(x - x.round())[self.integer],
            [q(x) / max(1, *map(abs, q.terms(x))) for q in self.quadratics],
            equations / np.maximum(1, np.abs(x[[part.result for part in self.nonlinear]])),
            [_outside_window(np.abs(x[members]), width) for members, width in self.windows],
        ]
        return float(np.concatenate([np.asarray(part) for part in excess]).max(initial=0.0))

    def values(self) -> Array:
        """The model's present values; NaN where it has none."""
        values = np.array([None if v is None else v.value for v in self.variables], dtype=float)
        for part in self.nonlinear:
            with suppress(ValueError, ArithmeticError):
                values[part.result] = part(values.tolist())
        scaled: Array = (values - self.origin) / self.units
        return scaled

    def load(self, x: Array) -> None:
        for variable, value in zip(self.variables, self.origin + self.units * x, strict=True):
            if variable is not None and not variable.fixed:
                variable.set_value(float(value), skip_validation=True)


def _outside_window(sizes: Array, width: int) -> float:
    first = int(np.convolve(sizes, np.ones(width), "valid").argmax())
    return float(sizes[:first].sum() + sizes[first + width :].sum())
