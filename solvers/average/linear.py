"""Evaluating a Markov chain at a discount next to 1, by whichever method suits its shape."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph, linalg

from pessopt.arrays import Array
from pessopt.solvers.jit import kernel, vector_kernel

Unsigned = NDArray[np.uint32]  # spares the kernel its test for negative indices

_SWEEPS_TO_HALVE = 8  # a chain that mixes more slowly goes to the other methods
_MOST_FACTOR_WORK = 3e10  # in flops, by a bound that SuperLU's ordering usually beats by far
_KRYLOV_RESTARTS = 20


class Chain(NamedTuple):
    """A transition matrix in compressed rows, where a column may repeat."""

    first: Unsigned
    column: Unsigned
    probability: Array

    def matrix(self) -> sparse.csr_array:
        size = len(self.first) - 1
        parts = self.probability, self.column.astype(np.int32), self.first.astype(np.int32)
        matrix = sparse.csr_array(parts, shape=(size, size), copy=True)
        matrix.eliminate_zeros()
        return matrix


@kernel
def empty_chain(first_entry: NDArray[np.int64], choice: NDArray[np.int64]) -> Chain:
    """Room in each row for the chosen pair's successors and one more state."""
    first = np.zeros(len(choice) + 1, np.uint32)
    for state, pair in enumerate(choice):
        first[state + 1] = first[state] + first_entry[pair + 1] - first_entry[pair] + 1
    return Chain(first, np.zeros(first[-1], np.uint32), np.zeros(first[-1]))


def relative_value(chain: Chain, reward: Array, leak: float, accuracy: float) -> Array:
    """x such that reward + (1 − leak)·Px − x is constant, to within about `accuracy`."""
    x, converged = _sweep(chain, reward, 1 - leak, accuracy)
    if converged:
        return x
    return _solve(_system(chain, leak), reward - reward.mean(), accuracy, x - x.mean())


def occupancy(chain: Chain, leak: float) -> Array:
    """The discounted share of time in each state, from a uniform start."""
    size = len(chain.first) - 1
    uniform = np.full(size, 1 / size)
    system = _system(chain, leak).T.tocsr()
    shares = np.maximum(uniform + _solve(system, leak * uniform - system @ uniform, 1e-10), 0)
    return np.asarray(shares / shares.sum())


def _system(chain: Chain, leak: float) -> sparse.csr_array:
    matrix = chain.matrix()
    return sparse.csr_array(sparse.eye_array(matrix.shape[0]) - (1 - leak) * matrix)


def _solve(
    system: sparse.csr_array, target: Array, accuracy: float, start: Array | None = None
) -> Array:
    if _factor_work(system) <= _MOST_FACTOR_WORK:
        return linalg.splu(system.tocsc()).solve(target)
    # Adding the mean moves the eigenvalue 1 − γ to about 1 and changes x only by a constant.
    deflated = linalg.LinearOperator(system.shape, lambda x: system @ x + x.mean(), dtype=float)
    scaling = sparse.diags_array(1 / system.diagonal())
    x, _ = linalg.lgmres(
        deflated, target, start, rtol=1e-9, atol=accuracy, maxiter=_KRYLOV_RESTARTS, M=scaling
    )
    return np.asarray(x)


def _factor_work(system: sparse.csr_array) -> float:
    """The cost of a banded factorisation, hubs aside: small for queues, huge for random graphs."""
    size = system.shape[0]
    if size**3 <= _MOST_FACTOR_WORK:
        return size**3
    links = abs(system) + abs(system.T)
    ordinary = np.flatnonzero(np.diff(links.indptr) <= 10 * np.sqrt(size))
    links = links[ordinary][:, ordinary]
    if not len(ordinary):
        return size**3
    place = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    widths = place - np.minimum.reduceat(place[links.indices], links.indptr[:-1])
    return float(np.sum((widths + float(size - len(ordinary))) ** 2))


@vector_kernel
def _sweep(chain: Chain, reward: Array, discount: float, accuracy: float) -> tuple[Array, bool]:
    """Relative value iteration, for as long as it converges quickly."""
    first, column, probability = chain
    x, following = np.zeros(len(reward)), np.zeros(len(reward))
    earlier, sweeps = np.inf, 0
    while True:
        low, high = np.inf, -np.inf
        for state in range(len(reward)):
            future = 0.0
            for entry in range(first[state], first[state + 1]):
                future += probability[entry] * x[column[entry]]
            following[state] = reward[state] + discount * future - x[0]
            change = following[state] - x[state]
            low, high = min(low, change), max(high, change)
        x, following = following, x
        if high - low <= accuracy:
            return x, True
        if sweeps % _SWEEPS_TO_HALVE == 0:
            if not high - low < earlier / 2:
                return x, False
            earlier = high - low
        sweeps += 1
