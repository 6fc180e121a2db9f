"""The exact critic: problem (14) with every centre answering to the next step's weights."""

from dataclasses import replace
from math import comb, inf

import numpy as np

from pessopt.clock import Clock
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.result import Result
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic.exact.check import ExactCritic, backward_pass
from pessopt.solvers.critic.exact.native import limit_exceeded, require_listable, search
from pessopt.solvers.options import Options

# Patterns listed, and dimensions of the weights that the patterns depend on.
_QUICK_SEARCH, _QUICK_MIP = (1_900_000, 4), (50_000, 2)
_SLICE_WORK = 1_000  # what a slice costs beside its patterns, counted in patterns
_HEURISTIC_CHAINS = 200
_AUTO_SECONDS = 60.0


def within_reach(problem: CriticProblem, options: Options) -> bool:
    """Whether the exact critic should take about a second, judged from the problem's size.

    This assumes radii so large that every support is reachable and no pattern can be skipped.
    """
    (n, d), s = problem.shape, problem.sparsity
    if limit_exceeded(problem) or not (options.native or options.solver in ("scip", "ortools")):
        return False
    most_work, most_dimensions = _QUICK_SEARCH if options.native else _QUICK_MIP
    supports = comb(d, s)
    slices = 1 + (problem.horizon - 1) * supports
    work = (
        slices * supports * (comb(n, problem.trim) + n) + problem.horizon * supports * _SLICE_WORK
    )
    if any(step.l1 < inf for step in problem.steps):
        work += slices * supports * 3**s
    if work > most_work or s * (problem.horizon - 1) > most_dimensions or (s > 2 and slices > 1):
        return False
    # Below this ridge a pattern may be singular, and its centre not unique.
    return all(
        problem.ridge * n > 1e-9 * t.Z.squared_norms(np.ones(n)).max() for t in problem.steps
    )


def solve_exact(problem: CriticProblem, options: Options) -> Result[CriticPoint]:
    """A checked answer. The problem is never infeasible, since each centre is in its ellipsoid."""
    clock, exact = Clock(options.time_limit), ExactCritic(problem)
    if problem.sparsity == 0 or problem.steps[0].l1 == 0:
        return certify(exact, Claim("search", backward_pass(problem), 0.0), clock)
    require_listable(problem)
    if options.solver == "heuristic":
        claim = search(exact, [], clock, _HEURISTIC_CHAINS)
        return certify(exact, replace(claim, solver="heuristic", bound=None), clock)
    if options.solver == "auto" and options.time_limit is None:
        clock.limit = _AUTO_SECONDS
        claim = search(exact, [], clock)
        if clock.expired:
            claim = replace(claim, message="best point found; `solver='search'` keeps going")
        return certify(exact, claim, clock)
    if options.native:
        return certify(exact, search(exact, [], clock), clock)
    from pessopt.solvers.critic.exact import mip

    return certify(exact, mip.solve(exact, options, clock), clock)
