"""Solve a critic with any coupling, oracle and back end."""

from dataclasses import dataclass, replace
from functools import partial

from pessopt.clock import Clock
from pessopt.errors import require, require_choice
from pessopt.problems.critic import AnchoredCritic, CriticPoint, CriticProblem
from pessopt.problems.regression import Fit
from pessopt.problems.result import Result
from pessopt.solvers.certify import certify
from pessopt.solvers.critic.anchored import iteration, native
from pessopt.solvers.critic.anchored.freeze import Frozen, freeze, is_consistent, unproving, within
from pessopt.solvers.critic.anchored.refit import refit, without_dust
from pessopt.solvers.options import Options

COUPLINGS = ("anchored", "exact")
_EXACT_SECONDS = 5.0  # spent on the exact critic when nobody asked for it
_DEFAULTS = Options()


@dataclass(frozen=True, eq=False)
class CriticSolution:
    result: Result[CriticPoint]
    coupling: str  # the problem that `result` answers
    consistent: bool | None  # the oracle, rerun at the point, returns its centres; None: not known
    anchored: AnchoredCritic | None
    regressions: tuple[Result[Fit], ...] = ()  # the oracle's answers that froze `anchored`


def solve_critic(
    problem: CriticProblem,
    options: Options = _DEFAULTS,
    coupling: str | None = None,
    previous: CriticSolution | None = None,
    *,
    check_consistency: bool = True,
) -> CriticSolution:
    """A checked answer. With no `coupling`, the exact critic where within reach, else the anchored.

    A driver passes its last solution on the same log as `previous`. That warms the oracle, and
    `auto` does not try again for a proof that it has given up on. It may also skip the consistency
    check, which runs the oracle a second time.
    """
    if coupling is not None:
        require_choice("`coupling`", coupling, COUPLINGS)
    options = options.resolved()
    clock = Clock(options.time_limit)
    if options.oracle != "srle2":
        require(
            coupling != "anchored",
            f"{options.oracle} has no pattern to anchor; drop `coupling`, or use `oracle='srle2'`",
        )
        result = certify(problem, iteration.solve(problem, options), clock)
        return CriticSolution(result, "exact", True if result.point else None, None)
    if options.solver == "auto" and previous is not None and previous.result.status != "optimal":
        options = unproving(options)
    fell_back = previous is not None and previous.coupling == "anchored"
    if coupling == "exact" or (coupling is None and not fell_back):
        exact = _exact(problem, options, required=coupling == "exact")
        if exact is not None:
            return CriticSolution(exact, "exact", True if exact.point else None, None)

    frozen = freeze(problem, within(options, clock), _frozen(previous))
    result = _with_patterns(frozen, within(options, clock))
    consistent = None
    checkable = not result.interrupted and not frozen.unprovable
    if check_consistency and checkable and result.point is not None:
        rerun = options if frozen.proved else unproving(options)
        consistent = is_consistent(problem, result.point, within(rerun, clock))
    result = replace(result, seconds=clock.elapsed)
    return CriticSolution(
        result, coupling or "anchored", consistent, frozen.anchored, frozen.regressions
    )


def solve_anchored(anchored: AnchoredCritic, options: Options = _DEFAULTS) -> Result[CriticPoint]:
    """A checked answer to a critic whose patterns are taken as given."""
    options = options.resolved()
    clock = Clock(options.time_limit)
    if options.native:  # its points are already the best on their supports
        claim = native.solve(anchored, options)
        return certify(anchored, claim, clock, partial(without_dust, anchored))
    from pessopt.solvers.critic.anchored import mip as critic

    return certify(anchored, critic.solve(anchored, options, None), clock, partial(refit, anchored))


def _frozen(solution: CriticSolution | None) -> Frozen | None:
    if solution is None or solution.anchored is None or not solution.regressions:
        return None
    return Frozen(solution.anchored, solution.regressions)


def _exact(problem: CriticProblem, options: Options, required: bool) -> Result[CriticPoint] | None:
    if not required and options.solver == "heuristic":
        return None
    from pessopt.solvers.critic.exact.solve import solve_exact, within_reach

    # One step has nothing to couple: the critics can differ only in which tied centre they take.
    if not (required and problem.horizon > 1) and not within_reach(problem, options):
        return None
    if required:
        return solve_exact(problem, options)
    half = _EXACT_SECONDS if options.time_limit is None else options.time_limit / 2
    result = solve_exact(problem, replace(options, time_limit=min(half, _EXACT_SECONDS)))
    return result if result.status == "optimal" or result.interrupted else None


def _with_patterns(frozen: Frozen, options: Options) -> Result[CriticPoint]:
    """An unproved pattern may be the wrong one, and then no bound on its critic means anything."""
    if frozen.proved:
        return solve_anchored(frozen.anchored, options)
    if options.solver == "heuristic":
        result = solve_anchored(frozen.anchored, options)
        return replace(result, interrupted=result.interrupted or frozen.interrupted)
    # The failed proof may have taken all the time.
    result = solve_anchored(frozen.anchored, replace(unproving(options), time_limit=None))
    step = max(h for h, r in enumerate(frozen.regressions) if r.status != "optimal")
    remedy = "`solver='search'` keeps going" if options.solver == "auto" else "allow it more time"
    reason = frozen.unprovable or f"the regression of step {step + 1} is not proved; {remedy}"
    return replace(
        result,
        interrupted=result.interrupted or frozen.interrupted,
        message=f"best point found: {reason}",
    )
