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
from pessopt.solvers.jit import vector_kernel
from pessopt.solvers.kernels import insert_largest
from pessopt.solvers.options import Options
from pessopt.solvers.oracles import SRLE2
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
    vectors, path = np.zeros((3, depth + 1, n + s)), np.zeros((2, depth + 1), np.int64)
    vectors[1, 0, :n] = problem.y
    room = vectors, path, np.zeros(n, np.int64), np.zeros((4, depth + 1))
    cost = _least_cost(X, math.sqrt(n * problem.ridge), *room)
    if not 0 <= cost < math.inf:
        return None
    support, kept, weights = path[1, :s], np.ones(n, bool), np.zeros(d)
    kept[path[1, s:depth]] = False
    columns = X[support] * kept
    gram = columns @ columns.T + n * problem.ridge * np.eye(s)
    weights[support] = np.linalg.solve(gram, columns @ problem.y)
    bound = (cost - _ROUNDING * float(problem.y @ problem.y)) / n
    result = certify(problem, Claim("search", Fit(weights), bound), clock)
    return result if result.status == "optimal" else None


@vector_kernel
def _least_cost(
    X: Array, root_ridge: float, vectors: Array, path: Index, tried: Index, scalars: Array
) -> float:
    """Depth first over s columns of Xᵀ and then the trimmed rows, by Gram–Schmidt; −1 to decline.

    Trimming a row is fitting its unit vector. Trimming rows with residuals e and leverages that
    sum to θ < 1 saves at most ‖e‖²/(1 − θ). The best choice is left in `path[1]`.
    """
    (d, n), depth, size = X.shape, path.shape[1] - 1, vectors.shape[2]
    s, basis, residuals, leverages = size - n, vectors[0], vectors[1], vectors[2]
    costs, shares, squares, heights = scalars[0], scalars[1], scalars[2], scalars[3]
    chosen, best, k, work = path[0], np.inf, 0, 0
    chosen[0], shares[0] = -1, 1.0
    while k >= 0:
        v, e, h, j = basis[k], residuals[k], leverages[k], chosen[k] + 1
        if k >= s:  # the untried row with the largest residual, if trimming can still win
            more, saving, theta = depth - k, 0.0, 0.0
            for i in range(more):
                squares[i] = heights[i] = -1.0
            for i in range(n):
                if (e[i] ** 2 > squares[more - 1] or h[i] > heights[more - 1]) and not tried[i]:
                    j = i if e[i] ** 2 > squares[0] else j
                    insert_largest(squares, more, e[i] ** 2)
                    insert_largest(heights, more, h[i])
            for i in range(more):
                saving, theta = saving + squares[i], theta + heights[i]
            if squares[more - 1] < 0 or (theta < 1 and saving <= (costs[k] - best) * (1 - theta)):
                for i in range(n):
                    tried[i] = 0 if tried[i] == k else tried[i]
                k -= 1
                continue
            tried[j] = k
        elif j > d - s + k:
            k -= 1
            continue
        chosen[k], before, after, along, cost = j, 0.0, 0.0, 0.0, 0.0
        for i in range(size):
            v[i] = 0.0
        for i in range(n if k < s else 0):
            v[i] = X[j, i]
        v[n + k if k < s else j] = root_ridge if k < s else 1.0
        for i in range(size):
            before += v[i] ** 2
        for m in range(k):
            q, overlap = basis[m], 0.0
            for i in range(size):
                overlap += q[i] * v[i]
            for i in range(size):
                v[i] -= overlap * q[i]
        for i in range(size):
            after, along = after + v[i] ** 2, along + v[i] * e[i]
        shares[k + 1], work = shares[k] * after / before, work + n
        if not shares[k + 1] > _LEAST_SHARE or work > _MOST_WORK:
            return -1.0
        scale, e_next, h_next = 1 / math.sqrt(after), residuals[k + 1], leverages[k + 1]
        e_fourth = h_square = 0.0
        for i in range(size):
            v[i] *= scale
            e_next[i], h_next[i] = e[i] - along * scale * v[i], h[i] + v[i] ** 2
            cost += e_next[i] ** 2
        for i in range(n):
            e_fourth, h_square = e_fourth + e_next[i] ** 4, h_square + h_next[i] ** 2
        if k + 1 < depth:
            # Cauchy–Schwarz bounds both sums without finding their rows, which settles most.
            saving, theta = math.sqrt((depth - s) * e_fourth), math.sqrt((depth - s) * h_square)
            if k + 1 == s and theta < 1 and saving < (cost - best) * (1 - theta):
                continue
            k += 1
            chosen[k], costs[k] = j, cost
        elif cost < best:
            best = cost
            for m in range(depth):
                path[1, m] = chosen[m]
    return best
