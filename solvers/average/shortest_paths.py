"""A strategy that heads for the best state.

Greedy rounds spread the news of a distant reward by one state each, which is slow in a corridor.
"""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from pessopt.arrays import Array
from pessopt.solvers.average.backup import quantile_state
from pessopt.solvers.average.greedy import Bellman, Strategy


def towards_best_state(bellman: Bellman, values: Array) -> Strategy:
    """Each state takes the usable pair whose successors are fewest hops from the best state."""
    counts = bellman.problem.counts
    hops = dijkstra(counts.links().T, indices=[int(values.argmax())], unweighted=True)[0]
    hops = np.minimum(hops, counts.n_states)
    distance = np.where(bellman.problem.usable, counts.expected(hops), np.inf)
    choice = np.lexsort((distance, counts.state))[counts.first_pair[:-1]]
    h = hops.max() - hops
    clips = np.array([quantile_state(bellman.pairs, pair, h) for pair in choice.tolist()])
    return Strategy(choice, clips, h, np.zeros(len(h)))
