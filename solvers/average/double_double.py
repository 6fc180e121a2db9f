"""Double-double numbers for kernels, so that one piece of code runs at 16 or at 32 digits.

Values reach N while the residual must fall below 1/(2N²), which is past float64 from N ≈ 1e5.
A vector of shape (S,) holds floats; one of shape (S, 2) holds leading and trailing parts.
The algorithms are Dekker's, from "A floating-point technique for extending the available
precision".
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from pessopt.arrays import Array
from pessopt.solvers.jit import kernel


class DoubleDouble(NamedTuple):
    """lead + trail, with trail below lead's last digit, so that tuple order is numeric order."""

    lead: float
    trail: float


def at(vector: Array, i: int) -> float:
    """Entry i, as a float or a `DoubleDouble`. For kernels only."""
    raise TypeError("at() runs only inside a kernel")


def _is_double_double(numba_type: Any) -> bool:
    return getattr(numba_type, "instance_class", None) is DoubleDouble


def _at(vector: Any, i: Any) -> Any:
    if vector.ndim == 1:
        return lambda vector, i: vector[i]
    return lambda vector, i: DoubleDouble(vector[i, 0], vector[i, 1])


@kernel
def _exact_sum(a: float, b: float) -> DoubleDouble:
    total = a + b
    part = total - a
    return DoubleDouble(total, (a - (total - part)) + (b - part))


@kernel
def _exact_product(a: float, b: float) -> DoubleDouble:
    split = 2.0**27 + 1
    a1, b1 = split * a - (split * a - a), split * b - (split * b - b)
    a2, b2 = a - a1, b - b1
    return DoubleDouble(a * b, a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2)


@kernel
def _add(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    total = _exact_sum(a.lead, b.lead)
    return _exact_sum(total.lead, total.trail + (a.trail + b.trail))


@kernel
def _subtract(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    return _add(a, DoubleDouble(-b.lead, -b.trail))


@kernel
def _multiply(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    product = _exact_product(a.lead, b.lead)
    return _exact_sum(product.lead, product.trail + (a.lead * b.trail + a.trail * b.lead))


@kernel
def _divide(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    first = a.lead / b.lead
    return _exact_sum(first, _subtract(a, _multiply(b, DoubleDouble(first, 0.0))).lead / b.lead)


@kernel
def _root(a: DoubleDouble) -> DoubleDouble:
    first = math.sqrt(a.lead)
    if first == 0:
        return a
    return _exact_sum(first, _subtract(a, _exact_product(first, first)).lead / (2 * first))


def _teach(operation: Any, function: Callable[[DoubleDouble, DoubleDouble], DoubleDouble]) -> None:
    """Give kernels `DoubleDouble ∘ DoubleDouble` and `DoubleDouble ∘ number`."""

    def choose(a: Any, b: Any) -> Any:
        if not _is_double_double(a):
            return None
        if _is_double_double(b):
            return lambda a, b: function(a, b)
        return lambda a, b: function(a, DoubleDouble(np.float64(b), 0.0))

    overload(operation, strict=False)(choose)


overload(at, strict=False)(_at)
overload(math.sqrt)(lambda a: (lambda a: _root(a)) if _is_double_double(a) else None)
overload(float)(lambda a: (lambda a: a.lead) if _is_double_double(a) else None)
_teach(operator.add, _add)
_teach(operator.sub, _subtract)
_teach(operator.mul, _multiply)
_teach(operator.truediv, _divide)


def extended(vector: Array) -> Array:
    return np.column_stack([vector, np.zeros(len(vector))])


def rounded(vector: Array) -> Array:
    return vector if vector.ndim == 1 else vector[:, 0].copy()


def moved(vector: Array, step: Array) -> Array:
    """vector + step at the vector's own precision, lowered so that its least entry is 0."""
    if vector.ndim == 2:
        return _extended_moved(vector, step)
    total = vector + step
    total -= total.min()
    return total


@kernel
def _extended_moved(vector: Array, step: Array) -> Array:
    least = at(vector, 0) + step[0]
    for i in range(len(step)):
        if at(vector, i) + step[i] < least:
            least = at(vector, i) + step[i]
    total = np.empty((len(step), 2))
    for i in range(len(step)):
        total[i, 0], total[i, 1] = at(vector, i) + step[i] - least
    return total
