"""A regression problem in the units and order that the kernels work in."""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.solvers.regression.search.rows import middles

OUTLYING = 1e4  # in units of a column's typical size
_TRIMMED_TRUST = 1e-4
_SAMPLE = 256  # rows from which a column's size is judged; no bound rests on that size
_CLIP = 5.0  # times the median size, which no normal entry in the sample reaches


class Table(NamedTuple):
    """What the kernels read. Costs are sums over the rows, and the row weights are multiplied in.

    The columns are the optional groups, most useful first; then those in every support, which
    are the forced ones and the intercept's; then the target.
    """

    columns: Array  # (columns, N)
    ridge: Array  # the penalty on each column's squared weight
    offset: Array  # the size of what was taken off each column, whose rounding remains
    starts: Index  # the first column of each optional group, then the number of their columns
    widths: Index  # the most columns in 0, 1, …, `places` optional groups
    trust: Array  # (N,) weights that shape the search's coordinates; no bound rests on them
    places: int  # for optional groups in a support
    trim: int
    outlying: bool  # some feature has an entry that large
    unit: float  # a cost near the optimum's


class Scaled(NamedTuple):
    """A table, and the way back to its problem."""

    table: Table
    price: Array | None  # each column's share of the ℓ1 ball, whose radius is 1
    groups: Index  # the problem's group behind each optional column
    rows: Index  # the problem's row behind each row
    cost_per_objective: float


def scaled(problem: RegressionProblem, fit: Fit, gone: Mask, keep_ties: bool) -> Scaled:
    """Centre, scale and sort the columns, on the rows that are not `gone`, that is, trimmed.

    Unless `keep_ties`, columns that no optimum needs are left out.
    """
    (n, d), rows = problem.X.shape, np.flatnonzero(~gone)
    columns = np.empty((d + 2, len(rows)))
    columns[:d], columns[d], columns[d + 1] = problem.X.dense()[rows].T, 0, problem.y[rows]
    origin = middles(columns) if problem.intercept else np.zeros(d + 2)
    columns -= origin[:, None]
    columns[d] = 1
    if problem.row_weights is not None:
        columns *= problem.row_scale[rows]
        origin *= problem.row_scale.max()
    residual, trim = problem.weighted_residuals(fit)[rows], problem.trim - (n - len(rows))
    kept = np.ones(len(rows), bool)
    kept[np.argpartition(np.abs(residual), -trim)[-trim:]] = False
    residual *= kept
    sizes = _sizes(columns, kept)
    scale = np.where(sizes > 0, sizes, 1.0)
    optional = np.full(d, problem.l1 > 0)
    forced = problem.columns_of(problem.forced_groups)
    optional[forced] = False
    if not keep_ties:
        optional &= sizes[:d] > 0
        if problem.ridge == 0 and not problem.groups:  # a ridge lets equal columns share a weight
            firsts = {columns[j].tobytes(): j for j in np.flatnonzero(optional)[::-1]}
            optional[:] = False
            optional[list(firsts.values())] = True
    features = np.flatnonzero(optional)
    use = np.bincount(problem.group_of, np.abs(fit.weights) * scale[:d])
    pull = np.bincount(problem.group_of, (columns[:d] @ residual / scale[:d]) ** 2)
    groups = problem.group_of[features]
    features = features[np.lexsort((groups, -pull[groups], -use[groups]))]
    groups = problem.group_of[features]
    first = np.ones(len(groups) + 1, bool)
    first[1:-1] = groups[1:] != groups[:-1]
    starts = first.nonzero()[0]
    places = min(problem.sparsity - len(problem.forced_groups), len(starts) - 1)
    widths = np.zeros(places + 1, np.int64)
    widths[1:] = np.sort(starts[1:] - starts[:-1])[::-1][:places].cumsum()
    order = np.concatenate(
        [features, forced[: None if problem.l1 else 0], np.arange(d + 1 - problem.intercept, d + 2)]
    )
    scale, is_feature = scale[order], order < d
    columns = columns[order]
    columns /= scale[:, None]
    per_objective = float(n / scale[-1] ** 2)
    table = Table(
        columns,
        is_feature * n * problem.ridge / scale**2,
        np.abs(origin[order]) / scale,
        starts,
        widths,
        np.maximum(kept, _TRIMMED_TRUST),
        places,
        int(trim),
        bool(np.abs(columns[:-1]).max(initial=0) > OUTLYING),
        float(residual @ residual / n + problem.ridge * fit.weights @ fit.weights) * per_objective,
    )
    price = is_feature * scale[-1] / scale / problem.l1 if 0 < problem.l1 < np.inf else None
    return Scaled(table, price, groups, rows, per_objective)


def centred(table: Table) -> Table:
    """With the intercept's column projected out on the trusted rows, outliers clipped."""
    ones = table.columns[-2] * table.trust
    shift = table.columns.clip(-_CLIP, _CLIP) @ ones / (ones @ table.columns[-2])
    shift[-2] = 0
    return table._replace(columns=table.columns - shift[:, None] * table.columns[-2])


def _sizes(columns: Array, kept: Mask) -> Array:
    """Each column's root mean square on the kept rows, with outliers clipped; 0 if it is all 0."""
    rows = np.flatnonzero(kept)
    sample = np.sort(np.abs(columns[:, rows[:: 1 + len(rows) // _SAMPLE]]), axis=1)
    middle = sample.shape[1] - 1 - (sample > 0).sum(axis=1) // 2  # of the nonzero entries
    typical = sample[np.arange(len(sample)), middle]
    unseen = typical == 0
    np.minimum(sample, _CLIP * typical[:, None], out=sample)
    sizes: Array = np.sqrt(np.einsum("ji,ji->j", sample, sample) / sample.shape[1])
    if unseen.any():
        sizes[unseen] = np.abs(columns[unseen]).max(axis=1) / np.sqrt(len(kept))
    return sizes
