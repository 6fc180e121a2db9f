"""The exact critic: problem (14) with every centre answering to the next step's weights."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pessopt.arrays import Index
from pessopt.clock import Clock, stoppable
from pessopt.errors import require
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.result import Result
from pessopt.progress import progress
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.critic.anchored import iteration
from pessopt.solvers.critic.anchored.freeze import freeze, plain_point
from pessopt.solvers.critic.budget import Budget, NoProof, reason
from pessopt.solvers.critic.exact.check import ExactCritic
from pessopt.solvers.critic.exact.forms import ROUNDING
from pessopt.solvers.critic.exact.search import ExactSearch
from pessopt.solvers.critic.huge_targets import fits_within, huge_targets_message
from pessopt.solvers.critic.incumbents import Incumbents
from pessopt.solvers.options import Options

MOST_ROW_SETS = 10**12
MOST_SUPPORTS = 50_000
MOST_FEATURES = 1_000
MOST_SPARSITY = 8
QUICK_WORK = 5e9  # a few seconds: what the exact critic gets when nobody asked for it
_START_AFTER = 1e8  # work after which the fixed-point iteration's point is worth its cost
_WORK = {"search": math.inf, "auto": 4e10, "heuristic": QUICK_WORK}


def require_listable(problem: CriticProblem) -> None:
    (n, d), s = problem.shape, problem.sparsity
    require(not problem.discounted, "a discounted critic is always anchored; drop `coupling`")
    for within, limit in [
        (d <= MOST_FEATURES, f"{MOST_FEATURES:,} features"),
        (s <= MOST_SPARSITY, f"`sparsity={MOST_SPARSITY}`"),
        (
            math.comb(d, s) <= MOST_SUPPORTS,
            f"{MOST_SUPPORTS:,} supports, and {s} of {d} features give more",
        ),
        (
            math.comb(n, problem.trim) <= MOST_ROW_SETS,
            f"{MOST_ROW_SETS:.0e} ways to trim, and {problem.trim} of {n} episodes give more",
        ),
    ]:
        require(within, f"the exact critic takes at most {limit}; use `coupling='anchored'`")


@stoppable()
def solve_exact(
    problem: CriticProblem, options: Options, quickly: bool = False
) -> Result[CriticPoint]:
    """A checked answer. The problem is never infeasible, since each centre is in its ellipsoid.

    To solve it `quickly` is to give up as soon as the work looks like passing `QUICK_WORK`.
    """
    clock, exact = Clock(options.time_limit), ExactCritic(problem)
    if problem.sparsity == 0 or problem.steps[0].l1 == 0:
        return certify(exact, Claim("search", first_pass(exact)[1], 0.0), clock)
    require_listable(problem)
    if not options.native:
        from pessopt.solvers.critic.exact import mip

        return certify(exact, mip.solve(exact, options, clock), clock)
    timed = options.solver == "auto" and options.time_limit is not None
    work = QUICK_WORK if quickly else math.inf if timed else _WORK[options.solver]
    claim = search(exact, Budget(clock, work, options.memory_limit, quickly), options.best)
    if options.solver == "heuristic":
        claim = replace(claim, solver="heuristic", bound=None, message="")
    result = certify(exact, claim, clock)
    closed = result.status == "optimal" and options.best == 1  # a stop's last bound can do that
    return replace(result, message="") if closed else result


def search(
    exact: ExactCritic, budget: Budget, best: int = 1, needed: Sequence[Index] | None = None
) -> Claim[CriticPoint]:
    """What the search reaches within the budget. `needed` is as for `list_steps`."""
    problem, tree, message = exact.critic, None, ""
    incumbents, seeded = Incumbents(problem, best), needed is not None

    def seed() -> None:
        nonlocal seeded
        found, seeded = None if seeded else iteration.solve(problem, Options("heuristic")), True
        if found and found.point and exact.violation(found.point) is None:
            incumbents.offer(found.point)

    try:
        likely, point = first_pass(exact)
        if point is not None and needed is None:
            incumbents.offer(point)
        _require_precision(likely)
        tree = ExactSearch(exact, likely, incumbents, budget)
        with progress("exact critic") as task:
            for _ in tree.steps(needed):
                if budget.spent > _START_AFTER:
                    seed()
                task.update(note=f"value {incumbents.value:.7g}, bound {tree.bound:.7g}")
    except (NoProof, MemoryError) as stop:
        message = reason(stop, best)
        if tree and incumbents.points and not budget.foresees:  # its check is then sure and quick
            seed()
        if tree:
            tree.catch_up()
    return incumbents.claim(tree.bound if tree else None, tree.nodes if tree else None, message)


def frozen_optimum(anchored: AnchoredCritic, clock: Clock) -> float | None:
    """The anchored optimum, if this search proves it quickly.

    Beside an exact answer, that halves a first run, which need not compile the anchored search.
    """
    problem, incumbents = anchored.critic, Incumbents(anchored.critic)
    if problem.sparsity == 0 or problem.steps[0].l1 == 0:
        return 0.0
    incumbents.offer(plain_point(anchored))
    budget = Budget(clock, QUICK_WORK / 10, foresees=True)
    tree = ExactSearch(anchored, anchored, incumbents, budget)
    with suppress(NoProof):
        list(tree.steps())
    proved = incumbents.value - tree.bound <= problem.tolerance(incumbents.value)
    return incumbents.value if proved else None


def first_pass(exact: ExactCritic) -> tuple[AnchoredCritic, CriticPoint | None]:
    """The patterns of the plain backward pass, and its point if the oracle proved them."""
    frozen = freeze(exact.critic, Options("auto", threads=1))
    point = plain_point(frozen.anchored)
    if frozen.proved:
        exact.passed.add(point)
    usable = (frozen.proved or frozen.unprovable) and exact.violation(point) is None
    return frozen.anchored, point if usable else None


def _require_precision(likely: AnchoredCritic) -> None:
    """Patterns whose costs differ only by rounding would all count as tied."""
    following = likely.critic.following(np.array([anchor.fit.weights for anchor in likely.anchors]))
    for h, (anchor, w_next) in enumerate(zip(likely.anchors, following, strict=True)):
        regression = likely.critic.regression(h, w_next)
        if fits_within(regression, anchor.fit, ROUNDING * regression.objective(anchor.fit)):
            raise NoProof(huge_targets_message(h))
