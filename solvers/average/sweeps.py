"""The paper's own method: apply T to zero K = ⌈N·log(2N²)⌉ times."""

import math

import numpy as np

from pessopt.arrays import Array
from pessopt.clock import Clock, interrupted
from pessopt.errors import require
from pessopt.problems.average import AverageProblem, Values
from pessopt.progress import progress
from pessopt.solvers.average.backup import Pairs, backup
from pessopt.solvers.average.greedy import Bellman
from pessopt.solvers.certify import Claim
from pessopt.solvers.jit import kernel

MOST_WORK = 1e11  # successors visited, which takes the better part of an hour
_WORK_BETWEEN_CHECKS = 1e6


def sweep_count(total: int) -> int:
    return math.ceil(total * math.log(2 * total**2))


def solve(problem: AverageProblem, clock: Clock) -> Claim[Values]:
    bellman, counts = Bellman(problem), problem.counts
    needed, work = sweep_count(counts.total), len(counts.successor)
    require(
        needed * work <= MOST_WORK or clock.limit < math.inf,
        f"`solver='sweeps'` needs {needed:,} sweeps of {work:,} successors, over the limit of "
        f"{MOST_WORK:.0e} in all; use `solver='search'`, or give `time_limit`",
    )
    h, done = np.zeros(counts.n_states), 0
    with progress("Sweeping", needed) as task:
        while done < needed and not clock.expired:
            batch = min(needed - done, math.ceil(_WORK_BETWEEN_CHECKS / work))
            sweep(bellman.pairs, h, batch)
            done += batch
            task.update(done)
    values = bellman.bracket(bellman.greedy(h))
    return Claim("sweeps", values, -values.high, nodes=done, interrupted=interrupted())


@kernel
def sweep(pairs: Pairs, h: Array, times: int) -> None:
    """Apply F in place. T commutes with shifts, so only V − min V is kept."""
    following = np.empty(len(h))
    for _ in range(times):
        least = np.inf
        for state in range(len(h)):
            best = -np.inf
            for pair in range(pairs.first_pair[state], pairs.first_pair[state + 1]):
                best = max(best, backup(pairs, state, pair, h)[0])
            following[state] = h[state] + best
            least = min(least, following[state])
        for state in range(len(h)):
            h[state] = following[state] - least
