"""The critic's own interior-point and simplex methods, beside libraries on the same small programs.

Our time includes building each program from Python. A library's is its set-up and solve alone.
"""

import math
import time
from collections.abc import Iterator
from unittest import mock

import clarabel
import highspy
import numpy as np
from scipy import sparse

from benchmarks.harness import Comparison
from pessopt.solvers.clarabel_solver import clarabel_solver
from pessopt.solvers.critic import solve_critic
from pessopt.solvers.critic.anchored import refit
from pessopt.solvers.critic.anchored.geometry import geometry_of
from pessopt.solvers.critic.anchored.polytopes import Polytopes
from pessopt.solvers.critic.exact import paths
from pessopt.solvers.critic.exact.links import settle
from pessopt.solvers.options import Options

_REPEATS = 20


def _seconds(work) -> float:
    times = []
    for _ in range(_REPEATS):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def interior_point(case: str, problem) -> Iterator[Comparison]:
    """The cone program on the optimum's supports."""
    solution = solve_critic(problem, Options("search"), "anchored")
    supports = [np.flatnonzero(w) for w in solution.result.point.weights]
    geometry = geometry_of(solution.anchored, problem.shape[1])[0]
    numbered = np.sort([np.argsort(o)[S] for o, S in zip(geometry.order, supports, strict=True)])
    polytopes = Polytopes(geometry, problem.start, lambda: None)
    with mock.patch.object(refit, "clarabel_solver", wraps=clarabel_solver) as given:
        value = refit.solve_supports(solution.anchored, supports).value
    ours = _seconds(lambda: polytopes.bound(numbered, math.inf))
    theirs = _seconds(lambda: clarabel_solver(*given.call_args.args, tolerance=1e-9).solve())
    agree = abs(polytopes.bound(numbered, math.inf) - value) < 1e-6
    yield Comparison("one cone program", case, ours, None, "Clarabel", theirs, agree=agree)


def simplex(case: str, problem) -> Iterator[Comparison]:
    """The root relaxations of whole paths. The libraries are spared the rivals' cuts."""
    with mock.patch.object(paths, "settle", wraps=settle) as given:
        solve_critic(problem, Options("search"), "exact")
    for path, box, cutoff, gap, *_ in [c.args for c in given.call_args_list if c.args[-1]][:3]:
        ours = _seconds(lambda p=path, b=box, c=cutoff, g=gap: settle(p, b, c, g, 1, True))
        n, s = len(path.objective), problem.sparsity
        cones = np.zeros((len(path.maps), 2 * s, n + 1))
        for h, block in enumerate(path.maps):
            cones[h, :, s * h : s * h + 2 * s], cones[h, :, n] = block[:, :-1], block[:, -1]
        for peer, solve in ("Clarabel", _by_clarabel), ("HiGHS", _by_highs):
            theirs = solve(path.objective, box, cones, path.alphas)
            yield Comparison("one relaxation of a path", case, ours, None, peer, theirs)


def _by_clarabel(cost, box, cones, radii) -> float:
    n = len(cost)
    rows = [np.vstack([np.zeros(n), -cone[:, :n]]) for cone in cones]
    A = sparse.csc_array(np.vstack([np.eye(n), -np.eye(n), *rows]))
    b = np.concatenate([box[1], -box[0], *np.column_stack([radii, cones[:, :, n]])])
    kinds = [clarabel.SecondOrderConeT(len(block)) for block in rows]
    kinds, flat = [clarabel.NonnegativeConeT(2 * n), *kinds], sparse.csc_array((n, n))
    return _seconds(lambda: clarabel_solver(flat, cost, A, b, kinds, tolerance=1e-9).solve())


def _by_highs(cost, box, cones, radii) -> float:
    """Tangent cuts, with each solve warm, until the ellipsoids hold to 1e-7."""
    highs, n, seconds = highspy.Highs(), len(cost), 0.0
    highs.silent()
    highs.addVars(n, *box)
    highs.changeColsCost(n, np.arange(n), cost)
    while True:
        started = time.process_time()
        highs.run()
        seconds += time.process_time() - started
        moves = cones @ np.append(highs.getSolution().col_value, 1)
        excess = np.linalg.norm(moves, axis=1) - radii
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal or excess.max() < 2e-7:
            return seconds
        for h in np.flatnonzero(excess > 0):
            row = moves[h] @ cones[h] / np.linalg.norm(moves[h])
            highs.addRow(-math.inf, radii[h] - row[n], n, np.arange(n), row[:n])
