"""The exact critic: problem (14) with every centre answering to the next step's weights."""

from dataclasses import replace
from itertools import islice
from math import comb, isfinite

import numpy as np

from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.problems.critic import CriticPoint, CriticProblem
from pessopt.problems.result import Result
from pessopt.progress import progress
from pessopt.solvers.bilevel.atlas import Stage, chart
from pessopt.solvers.bilevel.check import ExactCritic, backward_pass
from pessopt.solvers.bilevel.search import Search
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.options import Options

MOST_PATTERNS = 3_000_000  # of one regression
MOST_SUPPORTS = 20_000
MOST_FEATURES = 1_000
MOST_SPARSITY = 8
_QUICK_WORK = 3_000_000
_SLICE_WORK = 1_000  # what a slice costs beside its patterns, counted in patterns
_HEURISTIC_CHAINS = 200


def within_reach(problem: CriticProblem, options: Options) -> bool:
    """Whether the exact critic should take about a second, judged from the problem's size."""
    (n, d), s = problem.shape, problem.sparsity
    if _past_limit(problem) or not options.native or s > 3:
        return False
    supports = comb(d, s)
    work = (problem.horizon - 1) * supports * (supports * comb(n, problem.trim) + _SLICE_WORK)
    if work > _QUICK_WORK or problem.horizon > 4:
        return False
    # Below this ridge a pattern may be singular, and its centre not unique.
    return all(
        problem.ridge * n > 1e-9 * t.Z.squared_norms(np.ones(n)).max() for t in problem.steps
    )


def require_listable(problem: CriticProblem) -> None:
    excess = _past_limit(problem)
    require(not excess, f"the exact critic takes at most {excess}; use --coupling anchored")


def _past_limit(problem: CriticProblem) -> str | None:
    (n, d), s = problem.shape, problem.sparsity
    if d > MOST_FEATURES or s > MOST_SPARSITY:
        return f"{MOST_FEATURES:,} features and --sparsity {MOST_SPARSITY}"
    if comb(d, s) > MOST_SUPPORTS:
        return f"{MOST_SUPPORTS:,} supports, and {s} of {d} features give more"
    if comb(d, s) * comb(n, problem.trim) > MOST_PATTERNS:
        choices = f"{s} of {d} features with {problem.trim} of {n} episodes trimmed"
        return f"{MOST_PATTERNS:,} patterns a step, and {choices} give more"
    return None


def solve_exact(problem: CriticProblem, options: Options) -> Result[CriticPoint]:
    """A checked answer. The plain backward pass is feasible, so there is always one."""
    clock, exact = Clock(options.time_limit), ExactCritic(problem)
    if problem.sparsity == 0 or problem.steps[0].l1 == 0:
        return certify(exact, Claim("search", backward_pass(problem), 0.0), clock)
    require_listable(problem)
    if options.native:
        return certify(exact, search(exact, [], clock, options.solver == "heuristic"), clock)
    from pessopt.solvers.bilevel import mip

    return certify(exact, mip.solve(exact, options, clock), clock)


def search(
    exact: ExactCritic, stages: list[Stage], clock: Clock, heuristic: bool = False
) -> Claim[CriticPoint]:
    """Chart the problem into `stages`, then search them."""
    claim = Claim("heuristic" if heuristic else "search", backward_pass(exact.critic))
    tree = None
    try:
        with progress("exact critic: listing patterns", 1.0) as task:
            for share in chart(exact.critic, stages):
                task.update(share)
                if clock.expired:
                    return replace(claim, message="the time ran out while listing patterns")
        tree = Search(exact, stages, claim.point)
        with progress("exact critic") as task:
            for _ in islice(tree.steps(), _HEURISTIC_CHAINS if heuristic else None):
                task.update(note=f"value {tree.value:.7g}, gap {tree.value - tree.bound:.2g}")
                if clock.expired:
                    claim = replace(claim, message="stopped at the time limit")
                    break
    except KeyboardInterrupt:
        claim = replace(claim, interrupted=True, message="stopped by Ctrl-C")
    if tree is None:
        return claim
    bound = tree.bound if isfinite(tree.bound) and not heuristic else None
    return replace(claim, point=tree.point, bound=bound, nodes=tree.nodes)
