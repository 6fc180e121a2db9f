"""A model's expressions, as functions of numbered columns."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from pessopt.arrays import Array
from pessopt.errors import InputError

_OPERATORS: dict[str, Callable[..., Any]] = {  # by Pyomo's names
    "sum": lambda *terms: sum(terms),
    "prod": operator.mul,
    "mon": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
    "abs": abs,
}


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Σ products[i, j]·xᵢ·xⱼ + Σ linear[j]·xⱼ + constant: `factor` times the source's body."""

    products: dict[tuple[int, int], float]
    linear: dict[int, float]
    constant: float = 0.0
    source: Any = None  # the Pyomo component
    factor: float = 1.0

    def scaled(self, factor: float, shift: float = 0.0) -> "Quadratic":
        return Quadratic(
            {pair: factor * a for pair, a in self.products.items()},
            {j: factor * a for j, a in self.linear.items()},
            factor * (self.constant + shift),
            self.source,
            factor * self.factor,
        )

    def substituted(self, origin: Array, unit: Array) -> "Quadratic":
        """The same function of the columns t, where x = origin + unit·t."""
        return Quadratic(
            {(i, j): float(a * unit[i] * unit[j]) for (i, j), a in self.products.items()},
            {j: float(a * unit[j]) for j, a in self.gradient(origin).items() if a},
            float(self(origin)),
            self.source,
            self.factor,
        )

    def gradient(self, x: Array) -> dict[int, float]:
        slopes = dict(self.linear)
        for (i, j), a in self.products.items():
            slopes[i] = slopes.get(i, 0.0) + a * x[j]
            slopes[j] = slopes.get(j, 0.0) + a * x[i]
        return slopes

    def __call__(self, x: Any) -> Any:
        """The value at numbers, or the expression in a solver's variables."""
        return sum(self.terms(x))

    def terms(self, x: Any) -> list[Any]:
        products = [a * x[i] * x[j] for (i, j), a in self.products.items()]
        return [*products, *(a * x[j] for j, a in self.linear.items()), self.constant]


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """Column `result` equals an expression that is neither linear nor quadratic."""

    expression: Any
    columns: dict[int, int]  # by the id of each variable in it
    result: int
    source: Any

    def __call__(self, x: Any, library: Any = math) -> Any:
        """The expression at the variables x, with exp, log and so on from the `library`."""

        def visit(node: Any) -> Any:
            if not pyo.is_potentially_variable(node):
                return pyo.value(node)
            if node.is_variable_type():
                return x[self.columns[id(node)]]
            arguments = [visit(argument) for argument in node.args]
            if node.is_named_expression_type():
                return arguments[0]
            name = node.getname() if node.is_numeric_type() else "a comparison"
            try:
                return (_OPERATORS.get(name) or getattr(library, name))(*arguments)
            except (AttributeError, TypeError) as error:  # as for a power of two variables
                raise InputError(
                    f"{self.source.name} uses {name} in a way that this solver lacks; rewrite it"
                ) from error

        return visit(self.expression)


def matrix_of(rows: list[dict[int, float]], width: int) -> sparse.csr_array:
    """A negative column counts from the end."""
    entries = (
        np.array([a for row in rows for a in row.values()], dtype=float),
        np.array([j % width for row in rows for j in row], dtype=np.int32),
        np.cumsum([0, *map(len, rows)], dtype=np.int32),
    )
    return sparse.csr_array(entries, shape=(len(rows), width))
