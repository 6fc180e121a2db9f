"""A Pyomo model as arrays, which every back end reads."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.gdp import Disjunct, Disjunction
from pyomo.repn import generate_standard_repn
from scipy import sparse

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require

TOLERANCES_SUMMED = 20  # however many squares there are, their errors add up to this many


class Unsupported(InputError):
    """The model has a part that is neither linear, quadratic, SOS1 nor an indicator."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Σ products[i, j]·xᵢ·xⱼ + Σ linear[j]·xⱼ + constant."""

    products: dict[tuple[int, int], float]
    linear: dict[int, float]
    constant: float = 0.0
    source: Any = None  # the Pyomo component

    def scaled(self, factor: float, shift: float = 0.0) -> "Quadratic":
        return Quadratic(
            {pair: factor * a for pair, a in self.products.items()},
            {j: factor * a for j, a in self.linear.items()},
            factor * (self.constant + shift),
            self.source,
        )

    def __call__(self, x: Any) -> Any:
        """The value at numbers, or the expression in a solver's variables."""
        return sum(self.terms(x))

    def terms(self, x: Any) -> list[Any]:
        products = [a * x[i] * x[j] for (i, j), a in self.products.items()]
        return [*products, *(a * x[j] for j, a in self.linear.items()), self.constant]


@dataclass(frozen=True, eq=False)
class Program:
    """min objective(x)  s.t.  row_lower ≤ Ax ≤ row_upper,  q(x) ≤ 0 for each quadratic, and so on.

    The first columns are the model's `variables`. The model's objective is objective/`factor`.
    """

    variables: list[Any]
    lower: Array
    upper: Array
    integer: Mask
    A: sparse.csr_array
    row_lower: Array
    row_upper: Array
    quadratics: list[Quadratic]
    sos1: list[Index]  # at most one nonzero in each
    indicators: list[Index]  # (binary, column): the binary at 1 holds the column at 0
    objective: Quadratic
    factor: float

    @property
    def exclusive(self) -> list[Index]:
        return self.sos1 + self.indicators

    @property
    def discrete(self) -> bool:
        return bool(self.integer.any() or self.exclusive)

    def rows(self, x: Any) -> list[list[Any]]:
        """The terms of each row, in a solver's variables."""
        terms = [a * x[j] for a, j in zip(self.A.data.tolist(), self.A.indices, strict=True)]
        return [terms[a:b] for a, b in zip(self.A.indptr, self.A.indptr[1:], strict=False)]

    def relaxed(self) -> "Program":
        return replace(self, integer=np.zeros_like(self.integer), sos1=[], indicators=[])

    def epigraph(self) -> "Program":
        """The same program with a linear objective: a last column bounds the quadratic part."""
        if not self.objective.products:
            return self
        t, objective = len(self.lower), self.objective
        bound = Quadratic(objective.products, {t: -1.0}, 0.0, objective.source)
        linear = Quadratic({}, objective.linear | {t: 1.0}, objective.constant)
        return replace(self._widened(1), quadratics=[*self.quadratics, bound], objective=linear)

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
        k, wide = len(squares), self._widened(2 * len(squares))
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
            ),
        )
        return flat, np.concatenate([x, roots @ x, (roots @ x) ** 2])

    def _widened(self, extra: int) -> "Program":
        m, n = self.A.shape
        return replace(
            self,
            lower=np.pad(self.lower, (0, extra), constant_values=-math.inf),
            upper=np.pad(self.upper, (0, extra), constant_values=math.inf),
            integer=np.pad(self.integer, (0, extra)),
            A=sparse.csr_array((self.A.data, self.A.indices, self.A.indptr), shape=(m, n + extra)),
        )

    def violation(self, x: Array) -> float:
        """The largest violation, each row's relative to its terms if those exceed one."""
        rows, size = self.A @ x, np.maximum(1, abs(self.A) @ np.abs(x))
        excess = [
            np.maximum(self.lower - x, x - self.upper) / np.maximum(1, np.abs(x)),
            np.maximum(self.row_lower - rows, rows - self.row_upper) / size,
            np.abs(x - x.round())[self.integer],
            [q(x) / max(1, *map(abs, q.terms(x))) for q in self.quadratics],
            [np.sort(np.abs(x[members]))[:-1].sum() for members in self.exclusive],
        ]
        return float(np.concatenate([np.asarray(part) for part in excess]).max(initial=0.0))

    def values(self) -> Array:
        """The model's present values; NaN where it has none."""
        values = np.array([v.value for v in self.variables], dtype=float)
        return np.pad(values, (0, len(self.lower) - len(values)), constant_values=math.nan)

    def load(self, x: Array) -> None:
        for variable, value in zip(self.variables, x.tolist(), strict=False):
            if not variable.fixed:
                variable.set_value(value, skip_validation=True)


def active(model: pyo.Block, kind: Any) -> list[Any]:
    return list(model.component_data_objects(kind, active=True))


def objective_of(model: pyo.Block) -> Any:
    objectives = active(model, pyo.Objective)
    require(len(objectives) == 1, f"the model has {len(objectives)} active objectives; keep one")
    return objectives[0]


def compile_model(model: pyo.Block, scale: float = 1.0) -> Program:
    """Read the model, with its objective times `scale`. Each `Disjunct` becomes indicators."""
    require(
        not active(model, pyo.LogicalConstraint),
        "solvers would ignore the model's logical constraints; first apply Pyomo's "
        "core.logical_to_linear transformation",
    )
    reader = _Reader()
    for variable in active(model, pyo.Var):
        reader.column(variable)
    constraints = [(reader.read(c.body, c), c.lb, c.ub) for c in active(model, pyo.Constraint)]
    for disjunction in active(model, Disjunction):
        chosen = sum(d.binary_indicator_var for d in disjunction.disjuncts)
        constraints.append((reader.read(chosen, disjunction), 1, 1 if disjunction.xor else None))
    conditional = [
        (reader.column(disjunct.binary_indicator_var), reader.read(c.body, c), c.lb, c.ub)
        for disjunct in active(model, Disjunct)
        for c in _constraints_of(disjunct)
    ]
    sos1 = [reader.members(sos) for sos in active(model, pyo.SOSConstraint)]
    goal = objective_of(model)
    factor = scale * int(goal.sense)
    objective = reader.read(goal.expr, goal).scaled(factor)

    columns, indicators = len(reader.variables), []
    for binary, body, low, high in conditional:
        require(not body.products, f"{body.source.name} is in a disjunct but not linear; use big-M")
        if len(body.linear) == 1 and low == high == body.constant:
            indicators.append(np.array([binary, *body.linear]))
        else:  # a free slack column frees the row unless the binary holds it at zero
            constraints.append((replace(body, linear={**body.linear, columns: 1.0}), low, high))
            indicators.append(np.array([binary, columns]))
            columns += 1

    rows = [_lifted(body, low, high) for body, low, high in constraints if not body.products]
    quadratics = [
        body.scaled(sign, -side)
        for body, low, high in constraints
        if body.products
        for sign, side in ((-1, low), (1, high))
        if side is not None
    ]
    entries = (
        np.array([a for body, _, _ in rows for a in body.linear.values()], dtype=float),
        np.array([j for body, _, _ in rows for j in body.linear], dtype=np.int32),
        np.cumsum([0, *(len(body.linear) for body, _, _ in rows)], dtype=np.int32),
    )
    constants = np.array([body.constant for body, _, _ in rows])
    slacks = [None] * (columns - len(reader.variables))
    lower = _sides([v.lb for v in reader.variables] + slacks, -math.inf)
    upper = _sides([v.ub for v in reader.variables] + slacks, math.inf)
    for j, v in enumerate(reader.variables):
        if v.fixed:
            lower[j], upper[j] = max(lower[j], v.value), min(upper[j], v.value)
    return Program(
        reader.variables,
        lower,
        upper,
        np.array([v.is_integer() for v in reader.variables] + slacks, dtype=bool),
        sparse.csr_array(entries, shape=(len(rows), columns)),
        _sides([low for _, low, _ in rows], -math.inf) - constants,
        _sides([high for _, _, high in rows], math.inf) - constants,
        quadratics,
        sos1,
        indicators,
        objective,
        factor,
    )


def _lifted(body: Quadratic, *sides: float | None) -> tuple[Quadratic, Any, Any]:
    """Scale up a row of small coefficients, which an absolute tolerance would hardly constrain."""
    largest = max(map(abs, body.linear.values()), default=1.0)
    factor = 1 / min(1.0, max(largest, 1e-9))  # anything smaller is rounding
    low, high = (None if side is None else factor * side for side in sides)
    return body if factor == 1 else body.scaled(factor), low, high


def _sides(values: list[Any], absent: float) -> Array:
    return np.array([absent if value is None else value for value in values], dtype=float)


def _constraints_of(disjunct: Any) -> list[Any]:
    require(
        not active(disjunct, Disjunct),
        f"{disjunct.name} holds further disjuncts; first apply one of Pyomo's gdp transformations",
    )
    return active(disjunct, pyo.Constraint)


class _Reader:
    def __init__(self) -> None:
        self.variables: list[Any] = []
        self._columns: dict[int, int] = {}

    def column(self, variable: Any) -> int:
        if id(variable) not in self._columns:
            self._columns[id(variable)] = len(self.variables)
            self.variables.append(variable)
        return self._columns[id(variable)]

    def members(self, sos: Any) -> Index:
        if sos.level != 1:
            raise Unsupported(f"{sos.name} is an SOS2 constraint; use `solver='scip'`")
        return np.array([self.column(v) for v in sos.get_variables()], dtype=np.int64)

    def read(self, expression: Any, source: Any) -> Quadratic:
        form = generate_standard_repn(expression, quadratic=True)
        if form.nonlinear_expr is not None:
            raise Unsupported(f"{source.name} is neither linear nor quadratic; use `solver='scip'`")
        products: dict[tuple[int, int], float] = {}
        for (u, v), a in zip(form.quadratic_vars, form.quadratic_coefs, strict=True):
            i, j = sorted((self.column(u), self.column(v)))
            products[i, j] = products.get((i, j), 0.0) + float(a)
        linear = zip(map(self.column, form.linear_vars), map(float, form.linear_coefs), strict=True)
        products = {pair: a for pair, a in products.items() if a}
        return Quadratic(products, dict(linear), float(form.constant), source)
