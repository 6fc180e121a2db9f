"""The native back ends for SRLE2: the heuristic, and the exact search that starts from it."""

import os
from concurrent.futures import ThreadPoolExecutor

from pessopt.arrays import Array
from pessopt.clock import Clock
from pessopt.problems.regression import Fit, RegressionProblem
from pessopt.progress import progress
from pessopt.solvers.certify import Claim
from pessopt.solvers.options import Options
from pessopt.solvers.regression.heuristic import Heuristic
from pessopt.solvers.regression.search.design import scaled
from pessopt.solvers.regression.search.lanes import LANES
from pessopt.solvers.regression.search.prover import SLACK, read_leaf
from pessopt.solvers.regression.search.search import Search, Space

_AUTO_WORK = 1e10  # at most: `auto` stops once its share done is below (work / this)²
_AUTO_ENTRIES = 20_000_000
_AUTO_TRIMMED_ROWS = 50_000
_TRIAL_WORK = 4e8  # after this much, a search starts on a lower bound; `auto` may give up
_EXPLORING_WORK = 4e6  # a shorter proof is quicker than the heuristic's other starts
_RUNGS = (0.1, 0.25, 0.5, 0.75, 0.9)
_OUT_OF_TIME = "the time limit ended the proof; this is the best point found"
_UNPROVED = "no quick proof; this is the best point found (`solver='search'` goes on to a proof)"


def solve(problem: RegressionProblem, options: Options, start: Fit | None) -> Claim[Fit]:
    clock = Clock(options.time_limit)
    n, d = problem.X.shape
    small = n * d <= _AUTO_ENTRIES and (problem.trim == 0 or n <= _AUTO_TRIMMED_ROWS)
    proving = options.solver == "search" or (options.solver == "auto" and small)
    heuristic, proof = Heuristic(problem, clock), None
    try:
        heuristic.resume(start)
        if not proving:
            if start is None or not start.weights.any():
                heuristic.explore(options.seed)
            unproved = "" if options.solver == "heuristic" else _UNPROVED
            return Claim("heuristic", heuristic.fit, message=unproved)
        proof = _Proof(problem, heuristic.fit)
        return proof.claim(proof.run(options, clock, heuristic))
    except KeyboardInterrupt:
        message = "interrupted; this is the best point found"
        if proof is None:
            return Claim("heuristic", heuristic.fit, interrupted=True, message=message)
        return proof.claim(message, interrupted=True)


class _Proof:
    """The best point and the best bound, as the search improves them."""

    def __init__(self, problem: RegressionProblem, fit: Fit) -> None:
        self._problem, self._fit = problem, fit
        self._objective = self._promised = problem.objective(fit)
        self._bound, self._nodes = 0.0, 0

    def claim(self, message: str, interrupted: bool = False) -> Claim[Fit]:
        return Claim("search", self._fit, self._bound, False, self._nodes, interrupted, message)

    @property
    def _cutoff(self) -> float:
        return self._promised - SLACK / 1e-6 * self._problem.tolerance(self._promised)

    def run(self, options: Options, clock: Clock, heuristic: Heuristic) -> str:
        """Search until the proof is complete, or say why it stopped."""
        if self._objective <= self._problem.tolerance(self._objective):
            return ""
        if clock.expired:
            return _OUT_OF_TIME
        space, units = self._prepare()
        first, explored = self._objective, False
        budgeted = options.solver == "auto" and options.time_limit is None
        threads = min(LANES, options.threads or os.cpu_count() or 1)
        with ThreadPoolExecutor(threads) as pool, progress("Proving", 1.0) as task:
            search, rungs = Search(space, pool.map), list(_RUNGS)
            rung, climbed = None, 0.0
            while search.open and self._cutoff > 0:
                if clock.expired:
                    return _OUT_OF_TIME
                if not explored and search.work > _EXPLORING_WORK:
                    explored = True
                    heuristic.explore(options.seed)
                    self._adopt(heuristic.fit)
                    if 0 < self._cutoff < 0.9 * first:  # the point orders and scales the search
                        space, units = self._prepare()
                        search = Search(space, pool.map)
                    continue
                long = search.work > _TRIAL_WORK
                if budgeted and long and search.done < (search.work / _AUTO_WORK) ** 2:
                    return _UNPROVED
                # A search proves nothing until it ends, so an eighth of the work goes to easier
                # cutoffs. They give the gap that is shown, and the bound after an early stop.
                if long and rungs and 8 * climbed < search.work - _TRIAL_WORK:
                    rung, cutoff = rung or Search(space, pool.map), rungs[0] * self._cutoff * units
                    climbed += self._advance(rung, cutoff)
                    if not rung.open:
                        self._bound = max(self._bound, rung.bound(cutoff) / units)
                        rung, rungs = None, rungs[1:]
                else:
                    self._advance(search, self._cutoff * units)
                task.update(search.done, f"gap {1 - self._bound / (self._objective or 1):.0%}")
            self._bound = max(0.0, search.bound(self._cutoff * units) / units)
        if self._objective - self._bound > self._problem.tolerance(self._objective):
            return "the columns are too nearly dependent to close the gap in double precision"
        return ""

    def _prepare(self) -> tuple[Space, float]:
        self._scaled = scaled(self._problem, self._fit)
        return Space(self._scaled, self._fit), self._scaled.cost_per_objective

    def _advance(self, search: Search, cutoff: float) -> float:
        work, nodes = search.work, search.nodes
        for leaf in search.advance(cutoff):
            self._offer(leaf)
        self._nodes += search.nodes - nodes
        return search.work - work

    def _offer(self, node: Array) -> None:
        leaf = read_leaf(self._scaled.design, node)
        self._adopt(self._scaled.fit(leaf.columns, leaf.weights))
        self._promised = min(self._promised, leaf.cost / self._scaled.cost_per_objective)

    def _adopt(self, fit: Fit) -> None:
        objective = self._problem.objective(fit)
        if objective < self._objective:
            self._fit, self._objective = fit, objective
        self._promised = min(self._promised, objective)
