"""Solve a critic with any coupling, oracle and back end."""

from dataclasses import dataclass, replace
from functools import partial

from pessopt.clock import Clock, interrupted, stoppable
from pessopt.errors import InputError, require, require_choice
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.regression import Fit
from pessopt.problems.result import Result
from pessopt.solvers.certify import certify
from pessopt.solvers.critic.anchored import native
from pessopt.solvers.critic.anchored.freeze import Frozen, freeze, is_consistent
from pessopt.solvers.critic.anchored.refit import refit, without_dust
from pessopt.solvers.critic.budget import unproving, within
from pessopt.solvers.options import Options

COUPLINGS = ("anchored", "exact")
# A MIP back end's work cannot be counted. It is tried unasked only on a small model, and briefly.
_MIP_PATTERNS, _MIP_SECONDS = 100, 5.0
_DEFAULTS = Options()


@dataclass(frozen=True, eq=False)
class CriticSolution:
    result: Result[CriticPoint]
    coupling: str  # the problem that `result` answers
    consistent: bool | None  # the oracle, rerun at the point, returns its centres; None: not known
    anchored: AnchoredCritic | None
    regressions: tuple[Result[Fit], ...] = ()  # the oracle's answers that froze `anchored`


@stoppable()
def solve_critic(
    problem: CriticProblem,
    options: Options = _DEFAULTS,
    coupling: str | None = None,
    previous: CriticSolution | None = None,
    *,
    check_consistency: bool = True,
) -> CriticSolution:
    """A checked answer. With no `coupling`, the exact critic if quickly proved, or the anchored.

    A driver passes its last solution on the same log as `previous`. That warms the oracle, and
    `auto` does not try again for a proof that it has given up on. It may also skip the consistency
    check, which runs the oracle a second time.
    """
    if coupling is not None:
        require_choice("`coupling`", coupling, COUPLINGS)
    options = options.resolved()
    clock = Clock(options.time_limit)
    oracle = options.estimator
    require(
        options.best == 1 or (oracle.exact and options.solver in ("auto", "search")),
        "`best` ranks supports, which takes the native search; "
        "use `solver='auto'` and `oracle='srle2'`",
    )
    if not oracle.exact:
        from pessopt.solvers.critic.anchored import iteration

        require(
            coupling != "anchored" and not problem.discounted,
            f"{oracle.name} has no pattern to anchor; "
            f"drop `{'discount' if problem.discounted else 'coupling'}`, or use `oracle='srle2'`",
        )
        result = certify(problem, iteration.solve(problem, options), clock)
        return CriticSolution(result, "exact", True if result.point else None, None)
    if options.solver == "auto" and previous is not None and previous.result.status != "optimal":
        options = unproving(options)
    fell_back = previous is not None and previous.coupling == "anchored"
    if tried := coupling == "exact" or (coupling is None and not fell_back):
        exact = exact_answer(problem, options, required=coupling == "exact")
        if exact is not None:
            return CriticSolution(exact, "exact", True if exact.point else None, None)

    frozen = freeze(problem, within(options, clock) if tried else options, _frozen(previous))
    result = _with_patterns(frozen, within(options, clock))
    consistent = None
    checkable = not interrupted() and not frozen.unprovable
    if check_consistency and checkable and result.point is not None:
        rerun = options if frozen.proved else unproving(options)
        consistent = is_consistent(problem, result.point, within(rerun, clock))
    result = replace(result, seconds=clock.elapsed)
    return CriticSolution(
        result, coupling or "anchored", consistent, frozen.anchored, frozen.regressions
    )


@stoppable()
def solve_anchored(anchored: AnchoredCritic, options: Options = _DEFAULTS) -> Result[CriticPoint]:
    """A checked answer to a critic whose patterns are taken as given."""
    options = options.resolved()
    clock = Clock(options.time_limit)
    if options.native:  # its points are already the best on their supports
        claim = native.solve(anchored, options)
        return certify(anchored, claim, clock, partial(without_dust, anchored))
    from pessopt.solvers.critic.anchored import mip

    return certify(anchored, mip.solve(anchored, options, None), clock, partial(refit, anchored))


def _frozen(solution: CriticSolution | None) -> Frozen | None:
    if solution is None or solution.anchored is None or not solution.regressions:
        return None
    return Frozen(solution.anchored, solution.regressions)


def exact_answer(
    problem: CriticProblem, options: Options, required: bool
) -> Result[CriticPoint] | None:
    """The exact critic's answer, or None if the anchored critic should answer instead."""
    if not required and (options.solver == "heuristic" or problem.discounted):
        return None
    from pessopt.solvers.critic.exact.reachable import has_few_patterns
    from pessopt.solvers.critic.exact.solve import solve_exact

    # One step has nothing to couple: the critics can differ only in which tied centre they take.
    if required and problem.successor(0) is not None:
        return solve_exact(problem, options)
    limit = None if options.time_limit is None else options.time_limit / 2
    if not options.native:
        if not has_few_patterns(problem, _MIP_PATTERNS):
            return None
        limit = _MIP_SECONDS if limit is None else min(limit, _MIP_SECONDS)
    try:
        result = solve_exact(problem, replace(options, time_limit=limit), quickly=True)
    except InputError:  # beyond its limits, or beyond the back end
        return None
    proved = result.status == "optimal" and (options.best == 1 or not result.message)
    return result if proved or (interrupted() and result.point) else None


def _with_patterns(frozen: Frozen, options: Options) -> Result[CriticPoint]:
    """An unproved pattern may be the wrong one, and then no bound on its critic means anything."""
    if frozen.proved or options.solver == "heuristic":
        return solve_anchored(frozen.anchored, options)
    # The failed proof may have taken all the time.
    brief = unproving(options) if options.best == 1 else replace(options, solver="auto")
    result = solve_anchored(frozen.anchored, replace(brief, time_limit=None))
    step = max(h for h, r in enumerate(frozen.regressions) if r.status != "optimal")
    remedy = "`solver='search'` keeps going" if options.solver == "auto" else "allow it more time"
    reason = frozen.unprovable or f"the regression of step {step + 1} is not proved; {remedy}"
    status = "feasible" if result.point else result.status
    return replace(result, status=status, bound=None, message=f"best point found: {reason}")
