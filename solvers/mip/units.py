"""Units for the variables and constraints that a model has declared none for."""

from collections.abc import Sequence

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.models.scaling import round_unit
from pessopt.solvers.mip.expressions import Quadratic

_LEAST_SHARE = 1e-9  # of a row's largest term; solvers take no wider range of coefficients


class Terms:
    """Every term a·xᵢ·xⱼ of every row, side by side. In a linear term xⱼ is a last column, of 1."""

    def __init__(self, rows: Sequence[Quadratic]) -> None:
        pairs = np.array([pair for q in rows for pair in q.products], np.int64).reshape(-1, 2)
        singles = np.fromiter((j for q in rows for j in q.linear), np.int64)
        self.count, each = len(rows), np.arange(len(rows))
        self.row = np.append(
            each.repeat([len(q.products) for q in rows]), each.repeat([len(q.linear) for q in rows])
        )
        self.i = np.append(pairs[:, 0], singles)
        self.j = np.append(pairs[:, 1], np.full(len(singles), -1))
        products = [a for q in rows for a in q.products.values()]
        self.a = np.abs(products + [a for q in rows for a in q.linear.values()], dtype=float)

    def sizes(self, units: Array) -> Array:
        """Each term's size; NaN where a unit is not known."""
        units = np.append(units, 1.0)
        sizes: Array = self.a * units[self.i] * units[self.j]
        return sizes

    def touching(self, columns: Mask) -> Mask:
        columns = np.append(columns, False)
        touched: Mask = columns[self.i] | columns[self.j]
        return touched

    def largest(self, sizes: Array, among: Mask | None = None) -> Array:
        """For each row, its largest known term, or 0."""
        most = np.zeros(self.count)
        np.fmax.at(most, self.row, sizes if among is None else sizes * among)
        return most


def column_units(terms: Terms, declared: Array, pure: Mask, reach: Array, levels: Array) -> Array:
    """Spread the `declared` units: a variable gets the size that makes its term matter in a row.

    Of several rows the smallest size wins, and no unit exceeds the variable's `reach`. `pure`
    numbers, such as binaries, have no unit to take or give. `levels` holds each equation's
    right side, and NaN for an inequality. What no row reaches stays NaN.
    """
    units, equation = declared.copy(), ~np.isnan(levels)
    while True:
        known = np.where(pure & np.isnan(units), 1.0, units)
        sizes = terms.sizes(known)
        row = terms.largest(sizes, terms.touching(~np.isnan(units)))
        row = np.where(equation & (row > 0), np.fmax(terms.largest(sizes), np.abs(levels)), row)
        wanted = np.divide(row[terms.row], terms.a, out=np.zeros(len(terms.a)), where=terms.a > 0)
        found, other = np.full(len(units) + 1, np.nan), np.append(known, 1.0)
        for own, partner in (terms.i, terms.j), (terms.j, terms.i):
            size = np.where(own == partner, np.sqrt(wanted), wanted / other[partner])
            np.fmin.at(found, own[wanted > 0], size[wanted > 0])
        new = np.isnan(known) & ~np.isnan(found[:-1])
        if not new.any():
            return units
        units[new] = round_unit(np.minimum(found[:-1], np.where(reach > 0, reach, np.inf))[new])


def row_units(terms: Terms, units: Array) -> Array:
    """A row is measured in its largest term that has a unit.

    A row with no such term is scaled up if all its coefficients are small, since an absolute
    tolerance would hardly constrain it.
    """
    sizes = terms.sizes(np.nan_to_num(units, nan=1.0))
    measured, largest = terms.largest(sizes, terms.touching(~np.isnan(units))), terms.largest(sizes)
    plain = np.where(largest > 0, np.minimum(largest, 1.0), 1.0)
    return np.where(measured > 0, np.maximum(measured, _LEAST_SHARE * largest), plain)
