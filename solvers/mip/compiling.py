"""Reading a Pyomo model into a `Program`."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.component import ActiveComponent
from pyomo.core.expr import identify_variables
from pyomo.gdp import Disjunct, Disjunction
from pyomo.repn import generate_standard_repn

from pessopt.arrays import Array, Index, Mask
from pessopt.errors import InputError, require
from pessopt.models.scaling import unit_of
from pessopt.solvers.mip.expressions import Nonlinear, Quadratic, matrix_of
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.units import Terms, column_units, row_units

_KINDS = pyo.Var, pyo.Constraint, pyo.SOSConstraint, Disjunct, Disjunction
_Row = tuple[Quadratic, float | None, float | None]


class _Reader:
    """Numbers the variables as it meets them. A column of None is the reader's own."""

    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.nonlinear: list[Nonlinear] = []
        self._columns: dict[int, int] = {}

    def column(self, variable: Any) -> int:
        if id(variable) not in self._columns:
            self._columns[id(variable)] = len(self.variables)
            self.variables.append(variable)
        return self._columns[id(variable)]

    def spare_column(self) -> int:
        self.variables.append(None)
        return len(self.variables) - 1

    def read(self, expression: Any, source: Any) -> Quadratic:
        form = generate_standard_repn(expression, quadratic=True)
        products: dict[tuple[int, int], float] = {}
        for (u, v), a in zip(form.quadratic_vars, form.quadratic_coefs, strict=True):
            i, j = sorted((self.column(u), self.column(v)))
            products[i, j] = products.get((i, j), 0.0) + float(a)
        columns = map(self.column, form.linear_vars)
        linear = dict(zip(columns, map(float, form.linear_coefs), strict=True))
        if (rest := form.nonlinear_expr) is not None:
            used = {id(v): self.column(v) for v in identify_variables(rest)}
            self.nonlinear.append(Nonlinear(rest, used, self.spare_column(), source))
            linear[self.nonlinear[-1].result] = 1.0
        products = {pair: a for pair, a in products.items() if a}
        return Quadratic(products, linear, float(form.constant), source)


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
    _require_only(model, pyo.Objective, *_KINDS)
    reader, parts = _Reader(), defaultdict[Any, list[Any]](list)
    for part in active(model, _KINDS):  # walking a model is slow, so it is done once
        parts[part.ctype].append(part)
    rows, indicators = _read_rows(parts, reader)
    sets = [(sos.level, _members(sos, reader)) for sos in parts[pyo.SOSConstraint]]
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
        [members for level, members in sets if level == 2],
        indicators,
        objective,
    )
    return program.substituted(program.origin, np.nan_to_num(units, nan=1.0))


def _require_only(block: pyo.Block, *kinds: Any) -> None:
    """Refuse what could restrict the model but is not read, such as a complementarity."""
    for kind in block.collect_ctypes(active=True) - {pyo.Block, pyo.Suffix, *kinds}:
        for part in active(block, kind)[:1] if issubclass(kind, ActiveComponent) else ():
            raise InputError(
                f"solvers would ignore {part.name}, a {kind.__name__} in {block.name}; first apply "
                "one of Pyomo's transformations, such as core.logical_to_linear or gdp.bigm"
            )


def _members(sos: Any, reader: _Reader) -> Index:
    """In the order of their weights, which says who are neighbours."""
    require(sos.level in (1, 2), f"{sos.name} is an SOS of level {sos.level}; give 1 or 2")
    ordered = sorted(sos.get_items(), key=lambda item: item[1])
    return np.array([reader.column(variable) for variable, _ in ordered], dtype=np.int64)


def _read_rows(parts: dict[Any, list[Any]], reader: _Reader) -> tuple[list[_Row], list[Index]]:
    """The constraints, and the indicators that switch on those of the disjuncts."""
    for variable in parts[pyo.Var]:
        reader.column(variable)
    rows = [(reader.read(c.body, c), c.lb, c.ub) for c in parts[pyo.Constraint]]
    for disjunction in parts[Disjunction]:
        chosen = sum(d.binary_indicator_var for d in disjunction.disjuncts)
        rows.append((reader.read(chosen, disjunction), 1, 1 if disjunction.xor else None))
    indicators = []
    for disjunct in parts[Disjunct]:
        _require_only(disjunct, pyo.Constraint)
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
    if variable is None:
        return -math.inf, math.inf
    lower, upper = variable.bounds
    lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
    if variable.fixed:
        if variable.value is None:
            raise InputError(f"{variable.name} is fixed but has no value; give it one")
        return float(max(lower, variable.value)), float(min(upper, variable.value))
    if not (variable.is_continuous() or variable.is_integer()):
        raise InputError(f"{variable.name}'s domain has gaps; use integers and a constraint")
    return float(lower), float(upper)


def _sides(values: list[Any], absent: float) -> Array:
    return np.array([absent if value is None else value for value in values], dtype=float)
