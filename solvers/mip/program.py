"""A Pyomo model as arrays of order one, which every back end reads."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunct, Disjunction
from scipy import sparse

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import require
from pessopt.models.scaling import unit_of
from pessopt.solvers.mip.expressions import Nonlinear, Quadratic, Reader, matrix_of
from pessopt.solvers.mip.units import Terms, column_units, row_units

TOLERANCES_SUMMED = 20  # however many squares there are, their errors add up to this many
NARROW = 0.01  # of a unit; a wider range costs a solver under two digits, and centring it only time

_KINDS = pyo.Var, pyo.Constraint, pyo.SOSConstraint, pyo.LogicalConstraint, Disjunct, Disjunction
_Row = tuple[Quadratic, float | None, float | None]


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
    def discrete(self) -> bool:
        return bool(self.integer.any() or self.exclusive or self.sos2)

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
        tied += [j for members in self.exclusive + self.sos2 for j in members]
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
        k, wide = len(squares), self.widened(2 * len(squares))
        weight = min(1.0, TOLERANCES_SUMMED / k)
        scales = np.sqrt(np.array([*squares.values()]) / weight)
        roots = sparse.eye_array(n, format="csr")[list(squares)] * scales[:, None]
        links = sparse.hstack([roots, -sparse.eye_array(k, 2 * k)])
        flat = replace(
            wide,
            A=sparse.csr_array(sparse.vstack([wide.A, links])),
            row_lower=np.pad(self.row_lower, (0, k)),
            row_upper=np.pad(self.row_upper, (0, k)),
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
            [np.sort(np.abs(x[members]))[:-1].sum() for members in self.exclusive],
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


def active(model: pyo.Block, kind: Any) -> list[Any]:
    return list(model.component_data_objects(kind, active=True))


def objective_of(model: pyo.Block) -> Any:
    objectives = active(model, pyo.Objective)
    require(len(objectives) == 1, f"the model has {len(objectives)} active objectives; keep one")
    return objectives[0]


def compile_model(model: pyo.Block, scale: float = 1.0, *, in_units: bool = True) -> Program:
    """Read the model, with its objective times `scale`. Each `Disjunct` becomes indicators.

    Unless `in_units` is off, each variable and constraint is divided by its unit.
    """
    reader, parts = Reader(), defaultdict[Any, list[Any]](list)
    for part in active(model, _KINDS):  # walking a model is slow, so it is done once
        parts[part.ctype].append(part)
    rows, indicators = _read_rows(parts, reader)
    sets = [
        (sos.level, np.array([reader.column(v) for v in sos.get_variables()], dtype=np.int64))
        for sos in parts[pyo.SOSConstraint]
    ]
    goal = objective_of(model)
    objective = reader.read(goal.expr, goal).scaled(scale * int(goal.sense))
    variables = reader.variables
    lower, upper = np.array([_bounds(v) for v in variables]).reshape(-1, 2).T
    integer = np.array([v is not None and v.is_integer() for v in variables], dtype=bool)
    units, factors = np.full(len(variables), math.nan), np.ones(len(rows))
    if in_units:
        units, factors = _units(variables, np.maximum(-lower, upper), integer, rows)

    linear = [k for k, (body, _, _) in enumerate(rows) if not body.products]
    bodies = [rows[k][0] for k in linear]
    A = matrix_of([body.linear for body in bodies], len(variables))
    A.data *= factors[linear].repeat(np.diff(A.indptr))
    constants = np.array([body.constant for body in bodies])
    program = Program(
        variables,
        np.zeros(len(variables)),
        np.ones(len(variables)),
        ~np.isnan(units),
        lower,
        upper,
        integer,
        A,
        (_sides([rows[k][1] for k in linear], -math.inf) - constants) * factors[linear],
        (_sides([rows[k][2] for k in linear], math.inf) - constants) * factors[linear],
        [(rows[k][0].source, float(factors[k])) for k in linear],
        [
            body.scaled(sign * factor, -side)
            for (body, low, high), factor in zip(rows, factors.tolist(), strict=True)
            if body.products
            for sign, side in ((-1, low), (1, high))
            if side is not None
        ],
        reader.nonlinear,
        [members for level, members in sets if level == 1],
        [members for level, members in sets if level != 1],
        indicators,
        objective,
    )
    return program.substituted(program.origin, np.nan_to_num(units, nan=1.0))


def _read_rows(parts: dict[Any, list[Any]], reader: Reader) -> tuple[list[_Row], list[Index]]:
    """The constraints, and the indicators that switch on those of the disjuncts."""
    require(
        not parts[pyo.LogicalConstraint],
        "solvers would ignore the model's logical constraints; first apply Pyomo's "
        "core.logical_to_linear transformation",
    )
    for variable in parts[pyo.Var]:
        reader.column(variable)
    rows = [(reader.read(c.body, c), c.lb, c.ub) for c in parts[pyo.Constraint]]
    for disjunction in parts[Disjunction]:
        chosen = sum(d.binary_indicator_var for d in disjunction.disjuncts)
        rows.append((reader.read(chosen, disjunction), 1, 1 if disjunction.xor else None))
    indicators = []
    for disjunct in parts[Disjunct]:
        require(
            not active(disjunct, Disjunct),
            f"{disjunct.name} holds further disjuncts; first apply one of Pyomo's gdp "
            "transformations",
        )
        binary = reader.column(disjunct.binary_indicator_var)
        for c in active(disjunct, pyo.Constraint):
            body = reader.read(c.body, c)
            require(not body.products, f"{c.name} is in a disjunct but not linear; use big-M")
            if len(body.linear) == 1 and c.lb == c.ub == body.constant:
                indicators.append(np.array([binary, *body.linear]))
            else:  # a free slack column frees the row unless the binary holds it at zero
                slack = reader.spare_column()
                rows.append((replace(body, linear={**body.linear, slack: 1.0}), c.lb, c.ub))
                indicators.append(np.array([binary, slack]))
    return rows, indicators


def _units(
    variables: list[Any], reach: Array, integer: Mask, rows: list[_Row]
) -> tuple[Array, Array]:
    """Each column's unit, or NaN, and the factor that puts each row in its own."""
    terms = Terms([body for body, _, _ in rows])
    units = np.array([math.nan if v is None else unit_of(v, math.nan) for v in variables])
    units[integer] = math.nan
    if not np.isnan(units).all():
        levels = [
            low - q.constant if low is not None and low == high else None for q, low, high in rows
        ]
        units = column_units(terms, units, integer | (reach == 1), reach, _sides(levels, math.nan))
    inferred = row_units(terms, units).tolist()
    declared = [
        unit_of(body.source, unit) for (body, _, _), unit in zip(rows, inferred, strict=True)
    ]
    return units, 1 / np.array(declared)


def _bounds(variable: Any) -> tuple[float, float]:
    lower, upper = (None, None) if variable is None else variable.bounds
    lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
    if variable is not None and variable.fixed:
        return float(max(lower, variable.value)), float(min(upper, variable.value))
    return float(lower), float(upper)


def _sides(values: list[Any], absent: float) -> Array:
    return np.array([absent if value is None else value for value in values], dtype=float)
