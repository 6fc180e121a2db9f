"""The bonus (8): proved for one φ on any back end, and bounded from above for many at once."""

import math

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.clock import Clock, interrupted, stoppable
from pessopt.problems.bonus import Bonus, BonusProblem
from pessopt.problems.result import Result
from pessopt.solvers.bonus.search import search
from pessopt.solvers.certify import Claim, certify
from pessopt.solvers.options import Options

MAX_SEARCH_FEATURES = 128
EFFORT = 300_000  # pair terms for each φ in bulk; a count, so that a policy acts alike everywhere
_AUTO_EFFORT = 1_000_000_000
_DEFAULTS = Options()


def upper_bounds(bonus: Bonus, rows: Array) -> Array:
    """Γ for each row where the search ends within `EFFORT`, and otherwise a bound above it."""
    d = rows.shape[1]
    if bonus.size == 0 or bonus.alpha == 0:
        return np.zeros(len(rows))
    sizes = np.abs(rows)
    largest = _top(sizes, bonus.size)
    squares = (largest**2).sum(axis=1) / bonus.regulariser  # Σ ⪰ regulariser·I
    if len(bonus.factor):
        # The search's bound at its root, with each row of |Σ⁻¹| paired with the largest |φ|.
        diagonal = np.diag(bonus.precision)
        pairs = _top(np.abs(bonus.precision - np.diag(diagonal)), bonus.size)
        gains = sizes * (sizes * diagonal + largest[:, :-1] @ pairs[:, :-1].T)
        squares = np.minimum(squares, _top(gains, bonus.size).sum(axis=1))
    if d <= MAX_SEARCH_FEATURES:
        distinct, copies = np.unique(rows, axis=0, return_inverse=True)
        searched = np.array([_search(bonus, phi, EFFORT)[1] for phi in distinct])
        squares = np.minimum(squares, searched[copies.ravel()])
    bounds: Array = bonus.alpha * np.sqrt(squares)
    return bounds


@stoppable()
def solve_bonus(problem: BonusProblem, options: Options = _DEFAULTS) -> Result[Index]:
    """The maximising support. The result's objective and bound are those of −Γ."""
    clock = Clock(options.time_limit)
    claim = (
        _by_search(problem, options, clock)
        if options.native
        else _by_model(problem, options, clock)
    )
    return certify(problem, claim, clock)


def _top(values: Array, count: int) -> Array:
    """Each row's largest entries, largest first."""
    return -np.sort(np.partition(-values, count - 1, axis=1)[:, :count], axis=1)


def _search(bonus: Bonus, phi: Array, effort: int) -> tuple[float, float, Index]:
    phi = np.array(phi, dtype=np.float64)
    return search(
        phi, bonus.covariance, bonus.precision, bonus.size, bonus.reading == "tight", effort
    )


def _by_search(problem: BonusProblem, options: Options, clock: Clock) -> Claim[Index]:
    """Restart with four times the effort, which lets the clock and Ctrl-C in between."""
    bonus = problem.bonus
    effort = EFFORT + bonus.size * len(problem.phi) ** 2  # enough to reach a first full support
    most = {"heuristic": effort, "auto": _AUTO_EFFORT}.get(options.solver, math.inf)
    best, upper, support = _search(bonus, problem.phi, effort)
    spent = 0.0
    while upper > best * (1 + 1e-9) and 4 * effort <= most and 4 * spent < clock.remaining:
        effort, lap = 4 * effort, Clock()
        best, upper, support = _search(bonus, problem.phi, effort)
        spent = lap.elapsed
    bound = None if options.solver == "heuristic" else -bonus.alpha * math.sqrt(upper)
    name = "heuristic" if bound is None else "search"
    return Claim(name, np.sort(support), bound, interrupted=interrupted())


def _by_model(problem: BonusProblem, options: Options, clock: Clock) -> Claim[Index]:
    from pessopt.models.bonus import bonus_model
    from pessopt.solvers.mip.proof import run_model

    model = bonus_model(problem)
    unit = float(upper_bounds(problem.bonus, problem.phi[None])[0]) or 1.0
    outcome = run_model(model, options, clock, unit=unit / 10)
    support = None
    if outcome.objective is not None:
        support = np.flatnonzero([on.value > 0.5 for on in model.v.on.values()])
    bound = None if outcome.bound is None else -outcome.bound
    return Claim(
        options.solver, support, bound, nodes=outcome.nodes, interrupted=outcome.interrupted
    )
