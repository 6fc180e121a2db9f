"""A dense interior-point method for the search's cone programs, which take microseconds each.

    min cost·x   s.t.   Aᵀ(x, 1) lies in a product of a nonnegative orthant and second-order cones.

`edges[0]` rows are linear, and cone k spans rows edges[k] to edges[k + 1]. The method is Mehrotra's
predictor–corrector with Nesterov–Todd scaling. Nothing rests on its convergence: the caller turns
whatever multipliers come back into a bound of its own.
"""

import math

from pessopt.arrays import Array, Index
from pessopt.solvers.jit import bare_kernel

_ITERATIONS = 50
_ACCURACY = 1e-9


@bare_kernel
def cholesky(M: Array, n: int, least: float) -> bool:
    """Factor the lower triangle in place. False if a pivot fell to `least` of its entry."""
    definite = True
    for i in range(n):
        for j in range(i + 1):
            value = M[i, j]
            for k in range(j):
                value -= M[i, k] * M[j, k]
            if j < i:
                M[i, j] = value / M[j, j]
            elif value > least * M[i, i]:
                M[i, i] = math.sqrt(value)
            else:
                M[i, i], definite = 1e100, False  # so large that solves leave this direction out
    return definite


@bare_kernel
def _unscale(w: Array, eta: Array, edges: Index, V: Array, out: Array) -> None:
    """out = W⁻¹v for each row v of V."""
    for r in range(len(V)):
        for i in range(edges[0]):
            out[r, i] = V[r, i] * w[i]
        for k in range(len(edges) - 1):
            a, inner = edges[k], 0.0
            for i in range(a + 1, edges[k + 1]):
                inner += w[i] * V[r, i]
            shift = inner / (1 + w[a]) - V[r, a]
            out[r, a] = (w[a] * V[r, a] - inner) / eta[k]
            for i in range(a + 1, edges[k + 1]):
                out[r, i] = (V[r, i] + shift * w[i]) / eta[k]


@bare_kernel
def _lorentz(u: Array, v: Array, a: int, b: int) -> float:
    total = u[a] * v[a]
    for i in range(a + 1, b):
        total -= u[i] * v[i]
    return float(total)


@bare_kernel
def _blockage(point: Array, move: Array, edges: Index) -> float:
    """1 over the longest step along `move` that stays in the cones, or 0 if all do."""
    worst = 0.0
    for i in range(edges[0]):
        worst = max(worst, -move[i] / point[i])
    for k in range(len(edges) - 1):
        a, b = edges[k], edges[k + 1]
        norm = math.sqrt(_lorentz(point, point, a, b))
        along = _lorentz(point, move, a, b) / norm
        shift, across = (along + move[a]) / (point[a] + norm), 0.0
        for i in range(a + 1, b):
            across += (move[i] - shift * point[i]) ** 2
        worst = max(worst, (math.sqrt(across) - along) / norm)
    return worst


@bare_kernel
def interior_point(
    A: Array,
    cost: Array,
    edges: Index,
    cutoff: float,
    x: Array,
    best: Array,
    rows: Array,
    normal: Array,
) -> int:
    """Fill x and the multipliers `best`, and return the iterations taken.

    Variable 0 is an elastic slack that row 0 keeps nonnegative; the others lie in [−1, 1], so every
    iterate bounds the problem without slack. The method stops once that bound passes `cutoff`.
    `rows` (n + 9, m) and `normal` (n + 2, n) are zeros to work in.
    """
    n, m, linear, cones = len(cost), len(best), edges[0], len(edges) - 1
    scaled = rows[8:]
    s, z, w, eta, lam, target, ds, dz = (
        rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7],
    )  # fmt: skip
    dual_error, dx, primal_error = normal[n], normal[n + 1], scaled[n]
    for i in range(linear):
        s[i] = max(A[n, i], 1.0) if i else 1 / cost[0]
        z[i] = 1 / s[i]
    for k in range(cones):
        s[edges[k]] = z[edges[k]] = 1.0
    highest, iteration = -math.inf, 0
    for iteration in range(_ITERATIONS):  # noqa: B007
        gap = bound = infeasibility = dual_infeasibility = 0.0
        for i in range(m):
            gap += s[i] * z[i]
            bound -= A[n, i] * z[i]
            ds[i] = A[n, i] - s[i]
        for j in range(n):
            error = cost[j]
            for i in range(m):
                error -= A[j, i] * z[i]
                ds[i] += A[j, i] * x[j]
            dual_error[j] = error
            dual_infeasibility += abs(error) if j else 0.0
        for i in range(m):
            infeasibility = max(infeasibility, abs(ds[i]))
        if bound - dual_infeasibility > highest:
            highest = bound - dual_infeasibility
            for i in range(m):
                best[i] = z[i]
        error = max(gap, infeasibility, min(dual_infeasibility, 1e3 * gap))
        if highest >= cutoff or error < _ACCURACY:
            break

        for i in range(linear):
            w[i] = math.sqrt(z[i] / s[i])
        for k in range(cones):
            a, b = edges[k], edges[k + 1]
            s_norm, z_norm = math.sqrt(_lorentz(s, s, a, b)), math.sqrt(_lorentz(z, z, a, b))
            inner = 2 * s[a] * z[a] - _lorentz(s, z, a, b)
            twice_gamma = math.sqrt(2 + 2 * inner / (s_norm * z_norm))
            for i in range(a, b):
                w[i] = (s[i] / s_norm + (z[i] if i == a else -z[i]) / z_norm) / twice_gamma
            eta[k] = math.sqrt(s_norm / z_norm)
        _unscale(w, eta, edges, rows[0:1], rows[4:5])
        _unscale(w, eta, edges, A[:n], scaled[:n])
        _unscale(w, eta, edges, rows[6:7], scaled[n:])
        for j in range(n):
            for k in range(j + 1):
                total = 0.0
                for i in range(m):
                    total += scaled[j, i] * scaled[k, i]
                normal[j, k] = total
        cholesky(normal, n, 1e-16)

        # In scaled terms ds + dz = target, which is −λ for the predictor.
        for i in range(m):
            target[i] = -lam[i]
        blockage = 0.0
        for corrector in range(2):
            if corrector:
                centring = (1 - 1 / max(blockage, 1.0)) ** 3 * gap / (linear + cones)
                _aim(lam, ds, dz, edges, centring, target)
            for j in range(n):
                total = -dual_error[j]
                for i in range(m):
                    total += scaled[j, i] * (target[i] - primal_error[i])
                for k in range(j):
                    total -= normal[j, k] * dx[k]
                dx[j] = total / normal[j, j]
            for i in range(m):
                ds[i] = primal_error[i]
            for j in range(n - 1, -1, -1):
                dx[j] /= normal[j, j]
                for k in range(j):
                    dx[k] -= normal[j, k] * dx[j]
                for i in range(m):
                    ds[i] += scaled[j, i] * dx[j]
            for i in range(m):
                dz[i] = target[i] - ds[i]
            blockage = max(_blockage(lam, ds, edges), _blockage(lam, dz, edges))

        step = 1 / max(blockage / 0.98, 1.0)
        _unscale(w, eta, edges, rows[7:8], rows[5:6])
        check = step
        for i in range(m):
            check += target[i]
            ds[i] = A[n, i] - s[i]
        if not (math.isfinite(check) and step > 1e-6):
            break
        for j in range(n):
            for i in range(m):
                ds[i] += A[j, i] * (x[j] + dx[j])
            x[j] += step * dx[j]
        for i in range(m):
            s[i] += step * ds[i]
            z[i] += step * target[i]
    return iteration + 1


@bare_kernel
def _aim(lam: Array, ds: Array, dz: Array, edges: Index, centring: float, target: Array) -> None:
    """Solve λ∘(target + λ) = centring·e − ds∘dz in the cones' Jordan product."""
    for i in range(edges[0]):
        target[i] = (centring - ds[i] * dz[i]) / lam[i] - lam[i]
    for k in range(len(edges) - 1):
        a, b = edges[k], edges[k + 1]
        for i in range(a + 1, b):
            target[i] = -ds[a] * dz[i] - dz[a] * ds[i]
        target[a] = centring - 2 * ds[a] * dz[a] + _lorentz(ds, dz, a, b)
        first = _lorentz(lam, target, a, b) / _lorentz(lam, lam, a, b)
        for i in range(a + 1, b):
            target[i] = (target[i] - first * lam[i]) / lam[a] - lam[i]
        target[a] = first - lam[a]
