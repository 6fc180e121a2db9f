"""The exact critic: problem (14) with every centre answering to the next step's weights."""

from dataclasses import replace
from math import comb

import numpy as np

from pessopt.clock import Clock
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.result import Result
from pessopt.solvers.bilevel.check import ExactCritic, backward_pass
from pessopt.solvers.bilevel.native import limit_exceeded, require_listable, search
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.options import Options

_QUICK_WORK = 3_000_000
_SLICE_WORK = 1_000  # what a slice costs beside its patterns, counted in patterns
_HEURISTIC_CHAINS = 200


def within_reach(problem: CriticProblem, options: Options) -> bool:
    """Whether the exact critic should take about a second, judged from the problem's size."""
    (n, d), s = problem.shape, problem.sparsity
    if limit_exceeded(problem) or not options.native or s > 3:
        return False
    supports = comb(d, s)
    work = (problem.horizon - 1) * supports * (supports * comb(n, problem.trim) + _SLICE_WORK)
    if work > _QUICK_WORK or problem.horizon > 4:
        return False
    # Below this ridge a pattern may be singular, and its centre not unique.
    return all(
        problem.ridge * n > 1e-9 * t.Z.squared_norms(np.ones(n)).max() for t in problem.steps
    )


def solve_exact(problem: CriticProblem, options: Options) -> Result[CriticPoint]:
    """A checked answer. The plain backward pass is feasible, so there is always one."""
    clock, exact = Clock(options.time_limit), ExactCritic(problem)
    if problem.sparsity == 0 or problem.steps[0].l1 == 0:
        return certify(exact, Claim("search", backward_pass(problem), 0.0), clock)
    require_listable(problem)
    if options.solver == "heuristic":
        claim = search(exact, [], clock, _HEURISTIC_CHAINS)
        return certify(exact, replace(claim, solver="heuristic", bound=None), clock)
    if options.native:
        return certify(exact, search(exact, [], clock), clock)
    from pessopt.solvers.bilevel import mip

    return certify(exact, mip.solve(exact, options, clock), clock)
