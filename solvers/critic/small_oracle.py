"""SRLE2 on a few thousand supports, proved in one kernel call.

A critic solves many such regressions, and setting up the general search takes longer than this
whole listing. It declines whatever it cannot prove, and the general search then takes over.
"""

import math

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.problems.result import Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.jit import bare_entry, bare_kernel
from pessopt.solvers.kernels import insert_largest
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE2
from pessopt.solvers.regression.search.rows import dot
from pessopt.solvers.regression.solve import solve_regression

_MOST_WORK = 2_000_000  # rows visited: about what the general search takes at its quickest
# Each column keeps some share of its squared length once the others are projected out. While the
# product of those shares is above the first figure, a cost errs by less than the second of ‖y‖².
_LEAST_SHARE, _ROUNDING = 1e-5, 1e-10


def solve_centre(
    problem: RegressionProblem, options: Options, start: Fit | None = None
) -> Result[Fit]:
    """As `solve_regression`, for a critic's step."""
    return listed_proof(problem, options) or solve_regression(problem, options, start)


def listed_proof(problem: RegressionProblem, options: Options) -> Result[Fit] | None:
    """None unless the options ask for a native proof, and the optimum is inside the ℓ1 ball."""
    (n, d), s, clock = problem.X.shape, problem.sparsity, Clock(options.time_limit)
    proving = options.solver in ("auto", "search") and options.formulation is None
    small = s > 0 and 4 * math.comb(d, s) * n <= _MOST_WORK
    if not (proving and small and options.estimator is SRLE2) or clock.expired:
        return None
    depth, X = s + problem.trim, np.ascontiguousarray(problem.X.dense().T, float)
    vectors, weights = np.zeros((3, depth + 1, n + 2 * s)), np.zeros(d)
    vectors[1, 0, :n] = problem.y
    room = vectors, np.zeros((2, n + depth), np.int64), np.zeros((7, depth + d))
    cost = _least_cost(X, n * problem.ridge, weights, *room)
    if not 0 <= cost < math.inf:
        return None
    bound = (cost - _ROUNDING * float(problem.y @ problem.y)) / n
    result = certify(problem, Claim("search", Fit(weights), bound), clock)
    return result if result.status == "optimal" else None


@bare_entry
def _least_cost(
    X: Array, ridge: float, weights: Array, vectors: Array, marks: Index, scalars: Array
) -> float:
    """Depth first over s columns of Xᵀ and then the trimmed rows, by Gram–Schmidt; −1 to decline.

    Trimming a row is fitting its unit vector. Trimming m rows with residuals e and leverages h
    saves at most Σ e²/(1 − m·h). A vector has N entries for the rows, s for the ridge, and s
    outside every inner product, which say how much of each column it holds.
    """
    (d, n), depth, size = X.shape, vectors.shape[1] - 1, vectors.shape[2]
    s, basis, residuals, leverages = (size - n) // 2, vectors[0], vectors[1], vectors[2]
    costs, shares, top, norms = scalars[0], scalars[1], scalars[2], scalars[3]
    x_peaks, e_peaks, h_peaks = scalars[4], scalars[5], scalars[6]
    for j in range(d):
        norms[j], x_peaks[j] = dot(X[j], X[j]) + ridge, _peak(X[j])
    chosen, tried, best, k, work = marks[0], marks[1], np.inf, 0, 0
    chosen[0], shares[0] = -1, 1.0
    while k >= 0:
        v, e, h, j = basis[k], residuals[k], leverages[k], chosen[k] + 1
        if k >= s:  # the untried row that could save most, if trimming can still win
            more, saving = depth - k, 0.0
            for i in range(more):
                top[i] = -1.0
            for i in range(n):
                room = 1 - more * h[i]
                if (e[i] ** 2 > top[more - 1] * room or room <= 0) and not tried[i]:
                    gain = e[i] ** 2 / room if room > 0 else np.inf
                    j = i if gain > top[0] else j
                    insert_largest(top, more, gain)
            for i in range(more):
                saving += top[i]
            if top[more - 1] < 0 or saving <= costs[k] - best:
                for i in range(n):
                    tried[i] = 0 if tried[i] == k else tried[i]
                k -= 1
                continue
            tried[j] = k
        elif j > d - s + k:
            k -= 1
            continue
        chosen[k], work = j, work + n
        if 0 < k == s - 1:  # the largest entries alone rule out most last columns
            inside, along = 0.0, dot(X[j], e)
            for m in range(k):
                inside += dot(X[j], basis[m]) ** 2
            after = norms[j] - inside
            peak = (x_peaks[j] + math.sqrt(inside * h_peaks[k])) / after
            saving = (depth - s) * (e_peaks[k] + abs(along) * peak) ** 2
            room = 1 - (depth - s) * (h_peaks[k] + peak**2 * after)
            precise = shares[k] * after > _LEAST_SHARE * norms[j]
            if precise and room > 0 and saving < (costs[k] - along**2 / after - best) * room:
                continue
        for i in range(size):
            v[i] = 0.0
        for i in range(n if k < s else 0):
            v[i] = X[j, i]
        if k < s:
            v[n + k], v[n + s + k] = math.sqrt(ridge), 1.0
        else:
            v[j] = 1.0
        for m in range(k):
            q, overlap = basis[m], dot(v[:-s], basis[m])
            for i in range(size):
                v[i] -= overlap * q[i]
        after = dot(v[:-s], v)
        shares[k + 1] = shares[k] * after / (norms[j] if k < s else 1.0)
        if not shares[k + 1] > _LEAST_SHARE or work > _MOST_WORK:
            return -1.0
        scale, along = 1 / math.sqrt(after), dot(v[:-s], e) / after
        e_next, h_next = residuals[k + 1], leverages[k + 1]
        for i in range(size):
            e_next[i], h_next[i] = e[i] - along * v[i], h[i] + (scale * v[i]) ** 2
            v[i] *= scale
        cost = dot(e_next[:-s], e_next)
        if k + 1 < depth:
            k += 1
            chosen[k], costs[k] = j, cost
            if k == s - 1:
                e_peaks[k], h_peaks[k] = _peak(e_next[:n]), _peak(h_next[:n])
        elif cost < best:
            best = cost
            for i in range(d):
                weights[i] = 0.0
            for m in range(s):
                weights[chosen[m]] = -e_next[n + s + m]
    return best


@bare_kernel
def _peak(v: Array) -> float:
    most = 0.0
    for value in v:
        most = max(most, abs(value))
    return most
