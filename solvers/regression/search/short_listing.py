"""SRLE2 on few enough supports to list, proved in one kernel call.

On such problems, setting up the general search takes longer than this whole listing. It declines
whatever it cannot prove, and the general search then takes over.
"""

import math

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.problems.regression import RELATIVE_GAP, Fit, RegressionProblem
from pessopt.solvers.certify import Claim
from pessopt.solvers.jit import bare_entry, bare_kernel
from pessopt.solvers.kernels import insert_largest, sweep
from pessopt.solvers.regression.orthogonal import weighted_vectors

# Work is in nanoseconds. A support takes about the first amount, and may take the second: by then
# the general search, which has boxes for many trimmed rows, would have overtaken it.
_SUPPORT_WORK, _MOST_SUPPORT_WORK = 250, 5e6
_LEAST_ERROR = 1e-10  # of ‖y‖²: a proof then sorts the costs far more finely than its own gap
_RANGE = 1e60  # of squared lengths, so that no product of three overflows or vanishes
_BEST, _ERROR, _ROUNDING, _L1, _NODES, _WORK, _QUOTA = range(7)  # in `facts`


def short_listing(problem: RegressionProblem, quota: float) -> Claim[Fit] | None:
    """The optimum and its bound, if this much work proves it."""
    (n, d), free = problem.X.shape, int(problem.intercept)
    if problem.include or problem.groups or (free and problem.l1 < math.inf):
        return None
    size = math.comb(d, problem.sparsity) + n * d * (1 + d / 64) / 4
    if not (problem.sparsity and problem.l1 and size <= quota / _SUPPORT_WORK):
        return None
    data, origin = weighted_vectors(problem, np.arange(d))
    data, s, m = data[1 - free :], problem.sparsity + free, d + free
    gram = data.dot(data.T)
    lengths = gram.reshape(-1)[:: m + 2]
    lengths[free:m] += n * problem.ridge
    if not 1 / _RANGE < lengths.min() <= lengths.max() < _RANGE:
        return None
    total, weights = float(lengths[m]), np.zeros(m)
    rounding = 3 * s * (n + s) * math.ulp(total)
    facts = np.array([math.inf, _LEAST_ERROR * total, rounding, problem.l1, 0, 0, quota])
    room = (
        np.zeros((5, n + m), np.int64),
        np.zeros((2, s + 1, s + 1)),
        np.zeros((4, s + 4, m + 1)),
        np.zeros((3 * s + problem.trim + 6, n + s)),
    )
    ended = _list_supports(data, gram, free, facts, weights, *room)
    if not (ended and facts[_ERROR] <= RELATIVE_GAP / 2 * facts[_BEST]):
        return None
    intercept = float(origin[-1] + weights[0] - origin[1:-1] @ weights[1:]) if free else 0.0
    bound = float(facts[_BEST] - facts[_ERROR]) / n
    # Every support was well conditioned, and no weight is a difference along the lasso's path.
    precise = bool(facts[_ERROR] == _LEAST_ERROR * total and problem.l1 == math.inf)
    fit = Fit(weights[free:], intercept)
    return Claim("search", fit, bound, nodes=int(facts[_NODES]), precise=precise)


@bare_entry
def _list_supports(
    data: Array,
    gram: Array,
    forced: int,
    facts: Array,
    weights: Array,
    marks: Index,
    tables: Array,
    levels: Array,
    rows: Array,
) -> bool:
    """Depth first over s rows of `data`, which is Xᵀ above y, by Cholesky. False to decline.

    If `forced`, every support holds the first row.

    Trimming m rows with residuals e and leverages h saves at most Σ e²/(1 − m·h). Bounds on the
    peaks of e and h rule out most supports with no look at their rows, and one pass most others.
    """
    d, n, s = len(weights), data.shape[1], len(tables[0]) - 1
    # At each depth, for what the columns before it leave of each column: its squared length, its
    # product with y, and its product with that depth's unit column.
    norms, pulls, factor, peaks = levels[0], levels[1], levels[2], levels[3, 0]
    e_peaks, h_peaks, shares, scales = levels[3, 1], levels[3, 2], levels[3, 3], levels[3, 4]
    support, chosen, trim, first = marks[0], marks[1], len(rows) - 3 * s - 6, 0
    for j in range(d + 1):
        norms[0, j], pulls[0, j] = gram[j, j], gram[j, d]
        peaks[j] = _peak(data[j])
        if (
            j < d * (1 - forced)
            and pulls[0, j] ** 2 * norms[0, first] > pulls[0, first] ** 2 * norms[0, j]
        ):
            first = j  # the strongest column leads, so that a good fit comes early
    for i in range(n):  # each depth has rows for its residuals, its leverages and its unit column
        rows[0, i] = data[d, i]
    k, built, chosen[0], support[s], shares[0], e_peaks[0] = 0, 0, -1, d, 1.0, peaks[d]
    while k >= 0:
        chosen[k] += 1
        if chosen[k] > (0 if k < forced else d - s + k):
            k -= 1
            continue
        j = support[k] = chosen[k] + first - d * (chosen[k] + first >= d)
        inverse, share = 1 / norms[k, j], shares[k] * norms[k, j] / norms[0, j]
        if not _precise(facts, share):
            return False
        peak = peaks[j] + math.sqrt(abs(norms[0, j] - norms[k, j]) * h_peaks[k])
        h, built = h_peaks[k] + peak**2 * inverse, min(built, k)
        e = e_peaks[k] + abs(pulls[k, j]) * peak * inverse
        needed = max(pulls[k, d] - pulls[k, j] ** 2 * inverse - facts[_BEST], 0.0)
        if k + 1 == s and trim * e**2 < needed * (1 - trim * h):
            continue
        scales[k] = scale = math.sqrt(inverse)
        if k + 1 < s:
            for i in range(d + 1):
                entry = gram[j, i]
                for m in range(k):
                    entry -= factor[m, j] * factor[m, i]
                factor[k, i] = entry = entry * scale
                norms[k + 1, i] = norms[k, i] - entry**2
                pulls[k + 1, i] = pulls[k, i] - entry * pulls[k, j] * scale
            k += 1
            chosen[k], e_peaks[k], h_peaks[k], shares[k] = chosen[k - 1], e, h, share
            continue
        large = 0
        for m in range(built, s):
            column, scale = support[m], scales[m]
            x, q, along = data[column], rows[3 * m + 2], pulls[m, column] * scale
            residuals, leverages, last, entry = rows[3 * m], rows[3 * m + 1], x, 0.0
            for before in range(m):  # the last subtraction is left to the loops below
                for i in range(n if before else 0):
                    q[i] = x[i] - entry * last[i]
                x, last, entry = q if before else x, rows[3 * before + 2], factor[before, column]
            for i in range(n if m == k else 0):
                unit = (x[i] - entry * last[i]) * scale
                room = 1 - trim * (leverages[i] + unit**2)
                large += trim * (residuals[i] - along * unit) ** 2 >= needed * room
            if m < k:
                for i in range(n):
                    q[i] = (x[i] - entry * last[i]) * scale
                x, last = rows[3 * m + 3], rows[3 * m + 4]
                for i in range(n):
                    x[i], last[i] = residuals[i] - along * q[i], leverages[i] + q[i] ** 2
                e_peaks[m + 1], h_peaks[m + 1] = _peak(x), _peak(last)
        built, facts[_WORK] = k, facts[_WORK] + n * s / 2
        if large and not _list_rows(data, gram, facts, weights, marks, tables, rows[3 * s :]):
            return False
    return True


@bare_kernel
def _peak(v: Array) -> float:
    most = 0.0
    for i in range(len(v)):
        most = abs(v[i]) if abs(v[i]) > most else most
    return most


@bare_kernel
def _precise(facts: Array, share: float) -> bool:
    """Allow for rounding where the Gram matrix's determinant is this share of its diagonal's."""
    if not facts[_ROUNDING] <= facts[_ERROR] * share:
        facts[_ERROR] = facts[_ROUNDING] / share
    return share > 1e-9


@bare_kernel
def _list_rows(
    data: Array, gram: Array, facts: Array, weights: Array, marks: Index, tables: Array, rows: Array
) -> bool:
    """Depth first over one support's trimmed rows, the most promising first. False to decline."""
    n, s, trim = data.shape[1], tables.shape[1] - 1, len(rows) - 6
    support, trimmed, tried, kept, swept = marks[0], marks[2], marks[3], tables[0], tables[1]
    e, h, w, top, costs = rows[trim], rows[trim + 1], rows[trim + 2], rows[trim + 3], rows[trim + 4]
    y = data[-1]
    k, fresh, most = 0, True, min(facts[_QUOTA], facts[_WORK] + _MOST_SUPPORT_WORK)
    while k >= 0:
        if fresh:
            for a in range(s + 1):
                for b in range(s + 1):
                    entry = gram[support[a], support[b]]
                    for m in range(k):
                        entry -= data[support[a], trimmed[m]] * data[support[b], trimmed[m]]
                    kept[a, b] = swept[a, b] = entry
            share, norm, facts[_NODES] = 1.0, 0.0, facts[_NODES] + 1
            for a in range(s):
                share *= max(swept[a, a], 0.0) / gram[support[a], support[a]]
                sweep(swept, a)
            facts[_WORK] += (s + 1) ** 2 * (4 * s + k + 10) + n * (k < trim) * (4 + s * s / 3)
            if not _precise(facts, share) or facts[_WORK] > most:
                return False
            for i in range(n if k < trim else 0):
                e[i], h[i] = y[i], 1.0
            for a in range(s):
                w[a] = swept[a, s]
                norm += abs(w[a])
                for b in range(a + 1 if k < trim else 0):
                    x, z = data[support[a]], data[support[b]]
                    entry = (trim - k) * swept[a, b] * (1 if a == b else 2)
                    for i in range(n):
                        h[i] += entry * x[i] * z[i]
            costs[k] = swept[s, s]
            if norm > facts[_L1]:
                costs[k] = _fit_in_ball(kept, swept, facts, w, marks[4], top)
            if k < trim:
                for a in range(s):
                    x, entry = data[support[a]], w[a]
                    for i in range(n):
                        e[i] -= entry * x[i]
                gains = rows[k]
                for i in range(n):
                    gains[i] = (e[i] ** 2 + 1e-300) / (h[i] if h[i] > 0 else 0.0)
            elif costs[k] < facts[_BEST]:
                facts[_BEST] = costs[k]
                for j in range(len(weights)):
                    weights[j] = 0.0
                for a in range(s):
                    weights[support[a]] = w[a]
        more, saving, likeliest, gains = trim - k, 0.0, 0, rows[k]
        for i in range(more):
            top[i] = -1.0
        for i in range(n if more else 0):
            if gains[i] > top[more - 1] and not tried[i]:
                likeliest = i if gains[i] > top[0] else likeliest
                insert_largest(top, more, gains[i])
        for i in range(more):
            saving += top[i] if top[i] >= 0 else -math.inf
        fresh = more > 0 and saving > costs[k] - facts[_BEST]
        if fresh:
            trimmed[k], tried[likeliest], k = likeliest, k + 1, k + 1
        else:
            for i in range(n if more else 0):
                tried[i] = 0 if tried[i] > k else tried[i]
            k -= 1
    return True


@bare_kernel
def _fit_in_ball(
    gram: Array, swept: Array, facts: Array, w: Array, signs: Index, rates: Array
) -> float:
    """Move the free fit w along the lasso's path to the ℓ1 ball, and return its cost there.

    A weight on the path, or the pull on one at zero, is swept[a, s] + price·rates[a]. Nothing rests
    on the path: the duality gap at its end is added to the allowance for error.
    """
    s, price = len(gram) - 1, 0.0
    for a in range(s):
        signs[a] = 1 if w[a] > 0 else -1
    for _ in range(4 * s):
        excess, fall, changed, sign = -facts[_L1], 0.0, -1, 0
        for a in range(s):
            rates[a] = 0.0
            for b in range(s):
                rates[a] += swept[a, b] * signs[b]
            excess, fall = excess + signs[a] * swept[a, s], fall - signs[a] * rates[a]
        price = excess / fall
        for a in range(s):
            side = 0 if signs[a] else 1 if rates[a] > 0 else -1
            event = swept[a, s] / (side - rates[a])
            if (signs[a] * rates[a] < 0 if signs[a] else side * rates[a] > 1) and event < price:
                price, changed, sign = event, a, side
        for a in range(s):
            w[a] = swept[a, s] + price * rates[a] if signs[a] else 0.0
        if changed < 0:
            break
        signs[changed] = sign
        for a in range(s + 1):
            for b in range(s + 1):
                swept[a, b] = gram[a, b]
        for a in range(s):
            if signs[a]:
                sweep(swept, a)
        facts[_WORK] += 4 * (s + 1) ** 3
    cost, steepest, along = float(gram[s, s]), 0.0, 0.0
    for a in range(s):
        pull = gram[a, s]
        for b in range(s):
            pull -= gram[a, b] * w[b]
        cost -= w[a] * (gram[a, s] + pull)
        steepest, along = max(steepest, abs(pull)), along + pull * w[a]
    gap = 2 * (facts[_L1] * steepest - along)
    if not gap <= facts[_ERROR] / 2:
        facts[_ERROR] += gap
    return cost
