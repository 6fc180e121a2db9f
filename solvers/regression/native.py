"""The native back ends for SRLE2: the heuristic, and the exact search that starts from it."""

import math
from functools import partial

from pessopt.clock import Clock, interrupted, stoppable
from pessopt.errors import require
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.progress import progress
from pessopt.solvers.certify import Claim
from pessopt.solvers.options import Options
from pessopt.solvers.regression.heuristic import Heuristic
from pessopt.solvers.regression.search.exact import exact_search
from pessopt.solvers.regression.search.incumbents import BestSupports
from pessopt.solvers.regression.search.short_listing import short_listing
from pessopt.solvers.regression.search.untrimmed.search import tree_comes_first

_AUTO_WORK = 1e10  # at most: `auto` stops once its share done is below (work / this)²
_AUTO_ENTRIES = 20_000_000
_AUTO_TRIMMED_ROWS = 50_000
_TRIAL_WORK = 4e8  # after this much, `auto` may give up
_EXPLORING_WORK = 8e6  # a shorter proof is quicker than the heuristic's other starts
_LISTING_WORK = 2e6  # about what setting up the general search takes
_MOST_WAYS, _MOST_NODES = 300, 30_000  # beyond either, under half of 500 random listings ended
_BEST_FOUND = "this is the best point found"
_UNPROVED = f"no quick proof; {_BEST_FOUND} (`solver='search'` goes on to a proof)"
_INTERRUPTED = f"interrupted; {_BEST_FOUND}"
_OUT_OF_MEMORY = f"memory ran out; {_BEST_FOUND}"


def solve(problem: RegressionProblem, options: Options, start: Fit | None) -> Claim[Fit]:
    require(
        options.best == 1 or options.solver != "heuristic",
        "`best` ranks supports, which takes a search; use `solver='auto'`",
    )
    clock, proving = Clock(options.time_limit), options.solver != "heuristic"
    listing = proving and options.best == 1 and _is_tiny(problem) and not clock.expired
    if listing and (claim := short_listing(problem, _LISTING_WORK)):
        return claim
    with stoppable():
        heuristic = Heuristic(problem, clock)
        try:
            heuristic.resume(start, partial(tree_comes_first, problem) if proving else None)
            if _tries_a_proof(problem, options, heuristic.fit):
                return _prove(problem, options, clock, heuristic)
            if start is None or not start.weights.any():
                heuristic.explore(options.seed)
            message = "" if options.solver == "heuristic" else _UNPROVED
        except MemoryError:
            message = _OUT_OF_MEMORY
        message = _INTERRUPTED if interrupted() else message
        return Claim("heuristic", heuristic.fit, interrupted=interrupted(), message=message)


def _is_tiny(problem: RegressionProblem) -> bool:
    """Whether the short listing should end. A branch on rows closes once it keeps about s."""
    (n, d), s, trim = problem.X.shape, problem.sparsity, problem.trim
    ways = math.comb(s + problem.intercept + trim, trim) if n * d <= _MOST_NODES else math.inf
    return ways <= _MOST_WAYS and ways * math.comb(d, s) <= _MOST_NODES


def _tries_a_proof(problem: RegressionProblem, options: Options, fit: Fit) -> bool:
    if options.solver != "auto" or options.best > 1:
        return options.solver != "heuristic"
    n, d = problem.X.shape
    if n * d <= _AUTO_ENTRIES:
        return problem.trim == 0 or n <= _AUTO_TRIMMED_ROWS
    return tree_comes_first(problem, fit)  # that proof copies no data


def _prove(
    problem: RegressionProblem, options: Options, clock: Clock, heuristic: Heuristic
) -> Claim[Fit]:
    pool = BestSupports(problem, heuristic.fit, options.best)
    budgeted = options.solver == "auto" and options.time_limit is None
    bound, nodes, message, explored = 0.0, 0, "", False
    search = None if pool.cutoff == 0 or clock.expired else exact_search(problem, pool, options)
    try:
        with progress("Proving", 1.0) as task:
            while search is not None and search.open and not (message or clock.expired):
                if not explored and search.work > _EXPLORING_WORK:
                    explored = True
                    heuristic.explore(options.seed)
                    pool.offer(heuristic.fit)
                    continue
                search.advance()
                bound, nodes = max(bound, search.bound), search.nodes
                if search.work > _TRIAL_WORK:
                    done = search.done
                    task.update(done, f"gap {max(0, 1 - bound / (pool.objective or 1)):.1%}")
                    if budgeted and search.open and done < (search.work / _AUTO_WORK) ** 2:
                        message = _UNPROVED
        if search is not None:
            bound = max(bound, search.bound)
            if search.open and not interrupted():  # a swap may still improve what it found
                heuristic.resume(pool.fit)
                pool.offer(heuristic.fit)
    except MemoryError:
        message = _OUT_OF_MEMORY
    if not message and pool.cutoff > 0 and (search is None or search.open):
        message = (
            _INTERRUPTED if interrupted() else f"the time limit ended the proof; {_BEST_FOUND}"
        )
    if message and options.best > 1:
        message += "; better alternatives may exist"
    if not message and pool.objective - bound > problem.tolerance(pool.objective):
        message = "the columns are too nearly dependent to close the gap in double precision"
    return Claim(
        "search",
        pool.fit,
        min(bound, pool.objective),
        nodes=nodes,
        interrupted=interrupted(),
        message=message,
        alternatives=tuple(point.fit for point in pool.ranked) if options.best > 1 else (),
    )
